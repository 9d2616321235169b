"""Observed series, and the equation that a plan of lags makes of them."""

from dataclasses import dataclass

import numpy as np

from ._clock import Clock
from ._inputs import MIN_ROWS, Inputs
from ._projection import Block, Equation, centre, find_copies, require_outcome_absent, require_room
from ._seasons import Seasons

ROLES = ("y", "X", "nuisance", "instruments", "given")
# A calendar's next level is foreseeable in this share of rows; gaps and holidays spoil the rest.
_FORESEEABLE = 0.9
_MAX_CALENDAR_LEVELS = 1000  # beyond the days of a year; bounds the table of moves

# For each role, the series that play it and their lags behind the outcome.
Plan = dict[str, list[tuple[str, range]]]


@dataclass
class Series:
    """Centred blocks in the clock's order: y, X, instruments, given and calendar."""

    blocks: dict[str, Block]
    clock: Clock

    def stack(self, *names: str) -> np.ndarray:
        """Give a copy of several blocks as one."""
        return np.vstack([self.blocks[name].values for name in names])

    def take(self, kept: np.ndarray) -> "Series":
        """Select rows by a mask."""
        blocks = {name: Block(b.values[:, kept], b.names) for name, b in self.blocks.items()}
        return Series(blocks, self.clock.take(kept))

    def adjust(self, seasons: Seasons) -> "Series":
        """Give the series with their trends and cycles taken out."""
        values = self.stack(*self.blocks)
        seasons.remove(values, self.clock)
        blocks = _split(values, [block.names for block in self.blocks.values()])
        return Series(dict(zip(self.blocks, blocks, strict=True)), self.clock)

    def _terms(self, plan: Plan, role: str) -> list[tuple[Block, range]]:
        terms = [(self.blocks[name], lags) for name, lags in plan[role]]
        return [(block, lags) for block, lags in terms if block.names and lags]

    def describe(self, plan: Plan, role: str) -> list[str]:
        """Name the terms that play a role, such as wind[t-2..t-4]."""
        return [
            f"{name}[{_time(lags[0])}{f'..{_time(lags[-1])}' if len(lags) > 1 else ''}]"
            for block, lags in self._terms(plan, role)
            for name in block.names
        ]

    def equation(self, plan: Plan, seasons: Seasons) -> tuple[Equation, Clock]:
        """Build the lags on the rows that have them all, and take the seasons out of each."""
        terms = [self._terms(plan, role) for role in ROLES]
        depth = max(lags[-1] for role in terms for _, lags in role)
        rows = np.flatnonzero(self.clock.history >= depth)
        if len(rows) < MIN_ROWS:
            raise ValueError(
                f"Only {len(rows)} sample(s) follow {depth} others without a gap, as the lags "
                "require. Use longer series or fewer lags, or pass times=np.arange(n) if the gaps "
                "do not count."
            )
        width = sum(len(block.names) * len(lags) for role in terms for block, lags in role)
        require_room(len(rows), width)
        values = np.vstack(
            [self.clock.lags(block.values, lags, rows) for role in terms for block, lags in role]
        )
        clock = self.clock.take(rows)
        n_absorbed = seasons.remove(values, clock)
        names = [
            [
                f"{name}[{_time(lag)}]"
                for block, lags in role
                for lag in lags
                for name in block.names
            ]
            for role in terms
        ]
        y, X, nuisance, instruments, given = _split(values, names)
        # If y is a column of X, that lag of it is an effect to estimate, and no nuisance.
        for regressor in X.values:
            nuisance.values[find_copies(regressor, nuisance.values)] = 0
        return Equation(y.values[0], X, nuisance, instruments, given, n_absorbed), clock


def _time(lag: int) -> str:
    return f"t-{lag}" if lag else "t"


def _split(values: np.ndarray, names: list[list[str]]) -> list[Block]:
    parts = np.split(values, np.cumsum([len(part) for part in names])[:-1])
    return list(map(Block, parts, names))


def read_series(inputs: Inputs, clock: Clock) -> Series:
    """Put the complete rows in the clock's order, and set the calendar controls apart."""
    clock = clock.take(inputs.kept[clock.rows])
    order = (np.cumsum(inputs.kept) - 1)[clock.rows]
    blocks = {name: inputs.block(name) for name in ("y", "X")}
    blocks["instruments"], _ = inputs.expand("instruments")
    given, source = inputs.expand("given")
    table = inputs.tables["given"]
    categorical = [j for j, levels in enumerate(table.categories) if levels is not None]
    calendar = np.isin(source, [j for j in categorical if _is_calendar(table.values[order, j])])
    for name, chosen in (("given", ~calendar), ("calendar", calendar)):
        blocks[name] = Block(given.values[chosen], [given.names[j] for j in np.flatnonzero(chosen)])
    for block in blocks.values():
        block.values, _ = centre(block.values.take(order, axis=1))
    for name in ("given", "instruments"):
        require_outcome_absent(blocks["y"].values[0], blocks[name], name)
    return Series(blocks, clock)


def _is_calendar(codes: np.ndarray) -> bool:
    """Tell whether a category follows a fixed round, or seldom changes, so lags add nothing."""
    levels, codes = np.unique(codes, return_inverse=True)
    if not 2 < len(levels) <= _MAX_CALENDAR_LEVELS:
        return False
    moves = np.zeros((len(levels), len(levels)))
    np.add.at(moves, (codes[:-1], codes[1:]), 1)
    one_to_one = len(set(moves.argmax(axis=1))) == len(levels)
    return bool(one_to_one and moves.max(axis=1).sum() > _FORESEEABLE * len(codes))
