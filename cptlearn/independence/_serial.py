"""Dependence along the rows that nobody declared, and the blocks that allow for it.

By Bartlett's (1935) formula, a sum of products of two independent series has its usual variance
times 1 + 2 sum_k a_k b_k, where a and b are their autocorrelations. One independent series is
therefore enough, and only dependence that both show does harm.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import fft

from .._random import stream
from .._tables import Table, time_columns
from ..conditional import FEW_VALUES
from ..learning import EXACT_FIT, Design
from ..results import IndependenceResult
from ..statistics import Problem, Statistic

_FEWEST_ROWS = 30  # Fewer say too little about an autocorrelation.
_TOLERATED_EXCESS = 0.1  # In the variance: a level of 6.2% at 5%.
# In standard errors: enough to count blocks, which costs little, and enough to refuse a test.
_LIKELY, _CERTAIN = 2.0, 3.5
# Blocks of this many times the memory miss 7% of the variance (Kunsch, 1989).
_MEMORIES_PER_BLOCK = 14
_FEWEST_BLOCKS, _FEWEST_MEMORIES = 6, 16
_UNDERESTIMATE = 1.5  # Residuals, being centred and fitted, show less memory than the noise has.
_FEWEST_UNITS = 10  # With these many levels of a factor, each can be taken as independent.
_ROWS_PER_CELL = 4  # With fewer, any table's cells would seem to come one after another.
_ONLY_SORTED = "If the rows are independent and were only sorted, pass groups=range(n_rows)."


class Ordering(NamedTuple):
    """An order of the rows, with the unit that each lies in, if they form several series."""

    rows: np.ndarray
    units: np.ndarray | None = None


class Memory(NamedTuple):
    """What two series' autocorrelations do to the variance of their sum of products."""

    excess: float  # The relative increase.
    evidence: float  # That, in standard errors under either series' being independent.
    length: float  # The mean lag of the terms that cause it.
    period: int  # The lag of the largest term.

    @property
    def matters(self) -> bool:
        return self.excess > _TOLERATED_EXCESS and self.evidence > _LIKELY


def count_blocks(
    problem: Problem, statistic: Statistic, summary: IndependenceResult
) -> IndependenceResult:
    """Make blocks the groups of `problem` if its rows need them, and say so in the summary."""
    first = np.arange(len(problem.x))
    if problem.groups is not None:  # Duplicates, of which the first speaks for all.
        first = np.unique(problem.groups, return_index=True)[1][problem.groups]
    residuals = problem.residualise(getattr(statistic, "outcome_model", "linear")).residuals
    found = _find_order(problem, residuals, first == np.arange(len(first)))
    if found is None or not (statistic.counts_groups or found[0].evidence > _CERTAIN):
        return summary
    if not statistic.counts_groups:
        raise ValueError(
            f"x and y both resemble their neighbouring rows, which {statistic.name} would take for "
            f"dependence. Use 'gcm', 'hsic' or 'dcor', which allow for it. {_ONLY_SORTED}"
        )
    blocks = _cut(*found, summary.feature)
    problem.groups, problem.exact = np.unique(blocks[first], return_inverse=True)[1], False
    count = int(problem.groups.max()) + 1
    problem.spillover = min(_UNDERESTIMATE * found[0].length * count / len(first), 0.5)
    note = (
        f"x and y both resemble their neighbouring rows, so {count:,} blocks of rows were counted "
        "as groups. If you know which rows belong together, pass groups."
    )
    return replace(summary, exact=False, n_groups=count, message=f"{summary.message} {note}")


def _find_order(
    problem: Problem, y: np.ndarray, among: np.ndarray
) -> tuple[Memory, Ordering] | None:
    """Find an order in which x's residuals and `y`, the outcome's, are both autocorrelated.

    The rows are tried as they stand and by any dates, also within each level of the largest
    factor. Only those `among` count as evidence.
    """
    x, design = problem.residuals(problem.observed)[..., 0].T, problem.design
    if among.sum() < _FEWEST_ROWS or not (x.any() and y.any()):
        return None
    units = design.shared("units", lambda: _units(design))
    if units is not None:
        rng = stream(problem.seed, 9)
        x, y = (_uncentred(columns, units, rng) for columns in (x, y))

    def measure(ordering: Ordering, x: np.ndarray = x, y: np.ndarray = y) -> Memory:
        rows = ordering.rows[among[ordering.rows]]
        return _memory(_most_persistent(x[rows]), _most_persistent(y[rows]))

    orderings = _orderings(len(x), units, _times(design.whole, problem.x, problem.outcome.table))
    found = [(measure(ordering), ordering) for ordering in orderings]
    if units is None and found[0][0].period > 1:
        # A panel listed by date repeats its units at a fixed lag, and a season does so too.
        phases = np.arange(len(x)) % found[0][0].period
        ordering = Ordering(np.argsort(phases, kind="stable"), phases)
        found.append((measure(ordering), ordering))
    found = [pair for pair in found if pair[0].matters]
    if not found or _is_tally(problem):
        return None
    # A table sorted by y passes that order on to x only through a real effect, and likewise back.
    best = max(found, key=lambda pair: pair[0].excess)
    alone = _beyond(x, y, problem.outcome.table), _beyond(y, x, problem.x)
    confirmed = measure(best[1], x=alone[0]).matters and measure(best[1], y=alone[1]).matters
    return best if confirmed else None


def _is_tally(problem: Problem) -> bool:
    """Whether the rows are a table of counts written out, one cell after another."""
    pair = np.hstack([problem.x.values, problem.outcome.table.values])
    if any(len(np.unique(column)) > FEW_VALUES for column in pair.T):
        return False
    strata = [] if problem.design.strata is None else [problem.design.strata]
    rows = np.nan_to_num(np.column_stack([pair, problem.design.table.values, *strata]))
    starts = rows[np.append(True, (rows[1:] != rows[:-1]).any(axis=1))]
    return len(np.unique(starts, axis=0)) == len(starts) <= len(rows) / _ROWS_PER_CELL


def _beyond(columns: np.ndarray, residuals: np.ndarray, other: Table) -> np.ndarray:
    """Take out of `columns` what the `other` variable explains, by its values or `residuals`."""
    terms = [np.ones((len(other), 1)), residuals / (residuals.std(axis=0) + 1e-300)]
    for values, categories in zip(other.values.T, other.categories, strict=True):
        distinct = np.unique(values)
        if categories is not None or len(distinct) <= FEW_VALUES:
            terms.append(values[:, None] == distinct)
        else:
            terms.append(((values - values.mean()) / values.std())[:, None] ** [1, 2, 3])
    basis = np.hstack(terms)
    left = columns - basis @ np.linalg.lstsq(basis, columns)[0]
    return left * (left.var(axis=0) > EXACT_FIT * columns.var(axis=0))


def _times(*tables: Table) -> list[np.ndarray]:
    """Give the first dates of each table, unless the rows are in their order already."""
    times = [columns[0] for columns in map(time_columns, tables) if columns]
    return [column for column in times if not (np.diff(column) >= 0).all()]


def _units(design: Design) -> np.ndarray | None:
    if design.levels is not None:
        return design.levels
    sizes = [0 if labels is None else len(labels) for labels in design.whole.categories]
    if max(sizes, default=0) < _FEWEST_UNITS:
        return None
    return np.unique(design.whole.values[:, np.argmax(sizes)], return_inverse=True)[1]


def _uncentred(columns: np.ndarray, units: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Give each unit a chance mean again, as taking it out made its rows negatively correlated."""
    sizes = np.bincount(units).clip(1)[:, None]
    spread = np.sqrt((columns**2).sum(axis=0) / max(len(units) - len(sizes), 1) / sizes)
    return columns + (spread * rng.normal(size=spread.shape))[units]


def _orderings(n: int, units: np.ndarray | None, times: list[np.ndarray]) -> list[Ordering]:
    orders = [np.arange(n), *(np.argsort(column, kind="stable") for column in times)]
    if units is None:
        return [Ordering(rows) for rows in orders]
    within = [Ordering(rows[np.argsort(units[rows], kind="stable")], units) for rows in orders]
    return within + [Ordering(rows) for rows in orders]


def _most_persistent(columns: np.ndarray) -> np.ndarray:
    centred = columns - columns.mean(axis=0)
    centred /= np.linalg.norm(centred, axis=0) + 1e-300
    return centred[:, np.abs(np.einsum("ij,ij->j", centred[1:], centred[:-1])).argmax()]


def _memory(x: np.ndarray, y: np.ndarray) -> Memory:
    """Measure two series of mean zero and length one."""
    n = len(x)
    size = fft.next_fast_len(n + n // 4, real=True)
    a, b = fft.irfft(np.abs(fft.rfft([x, y], size)) ** 2, size)[:, 1 : n // 4]
    near = slice(int(2 * np.sqrt(n)))
    error = np.sqrt(max(a[near] @ a[near], b[near] @ b[near]) / n) + 1e-300
    # Geyer's (1992) rule: the terms end where a pair of them first fails to be positive.
    terms = a * b
    kept = terms[: 1 + np.argmax(np.append(terms[1:] + terms[:-1] <= 0, True))].clip(0)
    length = 2 * (kept @ np.arange(1, len(kept) + 1)) / (1 + 2 * kept.sum())
    period = 1 + int(terms.argmax()) if 2 * terms.max() > _TOLERATED_EXCESS else 1
    return Memory(2 * terms[near].sum(), terms[near].sum() / error, length, period)


def _cut(memory: Memory, ordering: Ordering, name: str) -> np.ndarray:
    n, certain = len(ordering.rows), memory.evidence > _CERTAIN
    count = int(np.clip(n / (_MEMORIES_PER_BLOCK * memory.length + 1), _FEWEST_BLOCKS, n / 2))
    places = np.arange(n)
    if ordering.units is not None and len(np.unique(ordering.units)) >= _FEWEST_UNITS:
        # No unit is split, and none needs another's company once it fills a block.
        units = ordering.units[ordering.rows]
        places, count = np.searchsorted(units, units), max(count, _FEWEST_UNITS)
    elif certain and n < _FEWEST_MEMORIES * memory.length:
        raise ValueError(
            f"{name} and y both drift so slowly along the rows that any two such series would look "
            "related. Test their changes from row to row, or add their previous values to Z. "
            + _ONLY_SORTED
        )
    codes = np.empty(n, np.intp)
    codes[ordering.rows] = places * count // n
    return codes
