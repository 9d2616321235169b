"""Find the cycles, trends and jumps in observed series."""

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from .._tables import check_choice, check_count
from ._clock import Clock
from ._projection import nested_residuals
from ._seasons import Seasons
from ._spectrum import sharpest_line
from ._trends import Piece

MAX_DEGREE = 12
MAX_PERIODS = 16
MAX_JUMPS = 24
# Detection reads this many of the longest series.
_MAX_SERIES = 64


def choose_seasons(values: np.ndarray, clock: Clock, seasonal: Any, trend: Any) -> Seasons:
    """Turn the options `seasonal` and `trend` into terms, looking at `values` for "auto"."""
    if isinstance(seasonal, str):
        check_choice(seasonal, "seasonal", ("auto", None))
        seasons = _find_periods(values, clock)
    else:
        seasons = Seasons()
        for period in [] if seasonal is None else np.ravel(seasonal).tolist():
            if (
                isinstance(period, bool)
                or not isinstance(period, Real)
                or not 2 <= float(period) < np.inf
            ):
                raise ValueError(
                    'seasonal must be "auto", None, or periods of at least 2 steps, not '
                    f"{seasonal!r}."
                )
            seasons = seasons.with_period(float(period), _typical_length(clock), n_harmonics=4)
    if isinstance(trend, str):
        check_choice(trend, "trend", ("auto", None))
        seasons = _find_trend(values, clock, seasons)
        return _prefer_jumps(values, clock, seasons) if isinstance(seasonal, str) else seasons
    if trend is not None and check_count(trend, "trend", 0) > 50:
        raise ValueError(f"trend must be a degree of at most 50, not {trend}.")
    # Series may start at different phases, so each has its own cycles, and with them a level.
    return replace(seasons, degree=0 if trend is None and seasons.periods else trend)


def _typical_length(clock: Clock) -> float:
    """Give the length of the series that a random row lies in."""
    lengths = np.array([rows.stop - rows.start for rows in clock.slices])
    return float(lengths @ lengths / lengths.sum())


def _longest(values: np.ndarray, clock: Clock) -> tuple[np.ndarray, Clock]:
    if len(clock.slices) == 1:
        return values, clock
    slices = sorted(clock.slices, key=lambda rows: rows.start - rows.stop)[:_MAX_SERIES]
    long = [s for s in slices if 4 * (s.stop - s.start) >= slices[0].stop - slices[0].start]
    rows = np.sort(np.r_[tuple(long)])
    return values[:, rows], clock.take(rows)


def _max_degree(clock: Clock) -> int:
    length = _typical_length(clock)
    return min(MAX_DEGREE, max(int(length / 30), int(length >= 12)))


def _find_periods(values: np.ndarray, clock: Clock) -> Seasons:
    """Add the sharpest line in any variable's spectrum as a cycle, until none stands out."""
    length = _typical_length(clock)
    values, clock = _longest(values, clock)
    found = [Seasons(min(_max_degree(clock), 3))]
    for _ in range(MAX_PERIODS if length >= 16 else 0):
        residuals = values.copy()
        if found[-1].remove(residuals, clock) > len(clock.ticks) / 3:
            break
        period = sharpest_line(residuals, clock)
        if period is None or period in found[-1].periods:
            break
        seasons = found[-1].with_period(period, length)
        slips = () if period in seasons.waves else (period,)
        found.append(replace(seasons, slips=seasons.slips + slips))
    if len(found) == 1:
        return found[0]
    # Dependence on a distant lag makes peaks too. Taking those out would bias the estimate, so
    # only the lines that improve on a long autoregression are kept.
    costs = np.array([_cost(values, clock, s) + 14 * j for j, s in enumerate(found)])
    return found[costs.argmin(axis=0).max()]


def _cost(values: np.ndarray, clock: Clock, seasons: Seasons) -> np.ndarray:
    """Give each variable's penalised deviance under these terms and its best autoregression."""
    residuals = values.copy()
    n_terms = seasons.remove(residuals, clock)
    longest = int(np.clip(min(np.median(clock.history), len(clock.ticks) / 20), 0, 26))
    costs = []
    for variable in residuals:
        gram, n_rows = clock.gram(
            [(variable[None], range(1, longest + 1)), (variable[None], range(1))]
        )
        left = nested_residuals(gram, 1)[0, 1:] * (gram[-1, -1] + np.finfo(float).tiny)
        costs.append(np.min(n_rows * np.log(left) + 3 * np.arange(longest + 1)))
    return np.array(costs) + 1.3 * n_terms


def _prefer_jumps(values: np.ndarray, clock: Clock, seasons: Seasons) -> Seasons:
    """Trade slow waves and a wavy trend for jumps if those fit better.

    Beside its own lags, a variable with many jumps looks merely persistent, and no single jump
    stands out. So these are sought without the lags, and then judged together with them.
    """
    quick = tuple(wave for wave in seasons.waves if wave < _typical_length(clock) / 50)
    if quick == seasons.waves and (seasons.degree or 0) < 3:
        return seasons
    values, clock = _longest(values, clock)
    rival = replace(seasons, degree=0, waves=quick, jumps=())
    pieces = _pieces(values, clock, rival, n_lags=0)
    while jump := _next_jump(pieces, rival, 40):
        rival = replace(rival, jumps=(*rival.jumps, jump))
    clear = rival.settled(clock)
    rival = _find_trend(values[:, clear], clock.take(clear), rival)
    clear = seasons.settled(clock) & rival.settled(clock)
    values, clock = values[:, clear], clock.take(clear)
    return min(
        seasons, rival, key=lambda s: _cost(values, clock, s).sum() + 10 * len(s.jumps + s.waves)
    )


def _find_trend(values: np.ndarray, clock: Clock, seasons: Seasons) -> Seasons:
    """Add the highest degree of trend, and the jumps, that any variable needs.

    Each is judged beside two lags of the variable, so that mere persistence does not count.
    """
    values, clock = _longest(values, clock)
    seasons = replace(seasons, degree=0)
    pieces = _pieces(values, clock, seasons, n_lags=2)
    per_degree = 3 * (len(pieces) - 1) + np.log(len(clock.ticks))
    while pieces:
        gains = np.sum([piece.trend_gains() for piece in pieces], axis=0)
        gains -= per_degree * np.arange(gains.shape[1])
        seasons = replace(seasons, degree=int(gains.argmax(axis=1).max()))
        if not (jump := _next_jump(pieces, seasons, 10)):
            break
        seasons = replace(seasons, jumps=(*seasons.jumps, jump))
    return seasons


def _pieces(values: np.ndarray, clock: Clock, seasons: Seasons, n_lags: int) -> list[Piece]:
    values, degree = values.copy(), _max_degree(clock)
    seasons.remove(values, clock)
    usable = [np.flatnonzero(clock.history[rows] >= n_lags) + rows.start for rows in clock.slices]
    return [
        Piece(values, clock, rows, degree, n_lags) for rows in usable if len(rows) >= degree + 8
    ]


def _next_jump(pieces: list[Piece], seasons: Seasons, evidence: float) -> tuple[int, int] | None:
    """Fit the likeliest jump in any series, if it has this much evidence."""
    if len(seasons.jumps) >= min(MAX_JUMPS, sum(len(piece) for piece in pieces) // 60):
        return None
    gains, places = zip(*(piece.best_jump(seasons.degree or 0) for piece in pieces), strict=True)
    best = int(np.argmax(gains))
    if gains[best] <= evidence + 3 * np.log(len(pieces)):
        return None
    return pieces[best].add_jump(places[best])
