"""Which rows of a target sample lie where the source has none.

Some target rows always fall between or beyond the source's, and more do where the ratio is large.
A stretch of a column without source rows is a gap if it holds too many target rows for the number
next to it. The fitted ratio is not relied on, since a smooth one would bridge the gap.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

# How many source rows count as next to an end, and to each side of an inner stretch: enough to show
# how fast the target comes there, and few enough that a smooth ratio changes little among them.
_NEAR_ROWS = 40
# The chance that any gap is found between two samples of one population.
_FALSE_ALARM = 0.01
# A false alarm costs trimming only a few rows, so it accepts this many of them on average.
_FALSE_TRIMS = 1.0
# Ends are also sought within these tails of a column, and along a combination of columns.
_TAILS = (0.1, 0.25, 0.5)
# Those searches grow with the square of the number of columns, so they take the most shifted.
_MAX_SEARCHED = 20
# A direction is refined while this many source rows are left for each coefficient, and in all.
_ROWS_PER_COLUMN, _FEWEST_ROWS = 5, 20
# At an edge the slopes are steep, so their prior only keeps them finite.
_PRIOR_VARIANCE = 100.0
# The most that a smooth ratio is taken to rise at an end; a steeper one is as bad as a gap.
_STEEPEST = 5.0
# Scores, which are standardised or logarithms, that differ by less than this are tied.
_ROUNDING = 1e-6


class Sample(NamedTuple):
    """Encoded rows, with their sampling weights, their groups and their held-out log ratios."""

    scores: np.ndarray
    weights: np.ndarray
    groups: np.ndarray | None
    logs: np.ndarray = np.empty(0)

    def n_units(self, rows: np.ndarray) -> int:
        """Count the independent units among some rows."""
        return len(rows) if self.groups is None else len(np.unique(self.groups[rows]))


class _Stretch(NamedTuple):
    """Target rows with no source row among them, and the columns that describe where they are."""

    pvalue: float
    rows: np.ndarray
    columns: list[int]


def find_gaps(
    source: Sample, target: Sample, false_alarms: float = _FALSE_ALARM
) -> tuple[np.ndarray, np.ndarray]:
    """Mark the target rows that lie in a gap of the source, and the columns that describe one."""
    own, other = np.flatnonzero(source.weights), np.flatnonzero(target.weights)
    shifts = np.abs(source.scores[own].mean(axis=0) - target.scores[other].mean(axis=0))
    width, shifted = len(shifts), np.argsort(-shifts)[:_MAX_SEARCHED]
    tails = list(_tails(source, target, own, other, shifted))
    edge = _across_the_edge(source, target, own, other, shifted)
    # Each search, with the number of stretches that it looks at. A direction that is fitted on
    # these very rows raises as many false alarms as all pairs of ends would.
    searches = [
        (2 * width, _ends(source, target, own, other, [])),
        (len(own) * width, _inner_stretches(source, target, own, other)),
        (2 * width * len(tails), (end for tail in tails for end in _ends(source, target, *tail))),
        ((2 * len(shifted)) ** 2, _ends_along(edge, source, target, own, other)),
    ]
    if len(source.logs):
        logs = np.r_[source.logs, target.logs]
        searches.append((2 * width, _ends_along(logs, source, target, own, other)))
    rows, columns = np.zeros(len(target.scores), bool), np.zeros(width, bool)
    sizes = target.n_units(other), source.n_units(own)
    for n_tests, stretches in searches:
        for stretch in stretches:
            # Few target rows may be next to a stretch by chance, so it must also be unlikely among
            # all rows.
            pvalue = max(stretch.pvalue, _run_pvalue(target.n_units(stretch.rows), *sizes))
            # Bonferroni's rule. A gap that was mostly found before needs no second description.
            is_gap = pvalue * n_tests * len(searches) < false_alarms
            if is_gap and rows[stretch.rows].mean() < 0.5:
                rows[stretch.rows] = columns[stretch.columns] = True
    return rows, columns


def is_past(values: np.ndarray, source: np.ndarray) -> np.ndarray:
    """Mark the values that are above all of the source's, column by column."""
    return values > source.max(axis=0) + _ROUNDING


def without_gaps(source: Sample, target: Sample) -> Sample:
    """Give no weight to the target rows in the source's gaps; one gap can hide another."""
    while target.weights.any() and (rows := find_gaps(source, target, _FALSE_TRIMS)[0]).any():
        target = target._replace(weights=target.weights * ~rows)
    return target


def _tails(
    source: Sample, target: Sample, own: np.ndarray, other: np.ndarray, columns: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray, list[int]]]:
    """Yield each sample's rows in a tail of one column, or in one of its categories."""
    for j in columns.tolist():
        for side in (1, -1):
            a, b = side * source.scores[own, j], side * target.scores[other, j]
            pooled = np.r_[a, b]
            cuts = np.quantile(pooled, _TAILS, method="lower")
            # A rare category is a tail of its own, though no quantile reaches it.
            cuts[cuts == pooled.max()] = pooled.min()
            for cut in np.unique(cuts[cuts < pooled.max()]):
                if (a <= cut).any():
                    yield own[a <= cut], other[b <= cut], [j]


def _ends(
    source: Sample, target: Sample, own: np.ndarray, other: np.ndarray, within: list[int]
) -> Iterator[_Stretch]:
    """Yield the target rows past each end of each score, among the given rows of both samples."""
    a, b = source.scores[own], target.scores[other]
    for side in (1, -1):
        if side < 0:
            a, b = -a, -b
        past, depth = is_past(b, a), min(_NEAR_ROWS, len(a))
        past[:, within] = False  # Where a tail was cut off is no end of the source.
        for j in np.flatnonzero(np.count_nonzero(past, axis=0) > 1):
            start, rows = np.partition(a[:, j], -depth)[-depth], other[past[:, j]]
            near = (b[:, j] >= start) & ~past[:, j]
            trend = _trend(a[:, j], b[:, j], near, past[:, j])
            beyond, inside = target.n_units(rows) / trend, target.n_units(other[near])
            pvalue = _run_pvalue(beyond, beyond + inside, source.n_units(own[a[:, j] >= start]))
            yield _Stretch(pvalue, rows, [*within, int(j)])


def _trend(source: np.ndarray, target: np.ndarray, near: np.ndarray, past: np.ndarray) -> float:
    """Give the factor by which the bulk's shift alone raises the ratio from `near` to `past`.

    It is that between two normal laws with the samples' moments, extrapolated by at most one
    standard deviation, so that it never explains rows that lie far out.
    """
    # A log ratio is minus infinity at the rows that a target never takes.
    source, inside = source[np.isfinite(source)], target[~past & np.isfinite(target)]
    near = near & np.isfinite(target)
    if not near.any() or (spread := source.std()) < _ROUNDING:
        return 1.0
    start = target[near].mean()
    points = np.array([start, min(target[past].mean(), start + spread)])
    # Leaving out the rows past the end narrows the target, so only a wider spread is believed.
    own, other = (
        (points - source.mean()) / spread,
        (points - inside.mean()) / max(inside.std(), spread),
    )
    rise = np.diff(own**2 - other**2).item() / 2
    return float(np.exp(np.clip(rise, 0, np.log(_STEEPEST))))


def _inner_stretches(
    source: Sample, target: Sample, own: np.ndarray, other: np.ndarray
) -> Iterator[_Stretch]:
    """Yield, for each score, the most target rows that lie between two adjacent source values."""
    for j in range(source.scores.shape[1]):
        values, first = np.unique(source.scores[own, j], return_index=True)
        b = target.scores[other, j]
        below = np.searchsorted(values, b - _ROUNDING)
        untied = below == np.searchsorted(values, b + _ROUNDING, side="right")
        counts = np.bincount(below[untied], minlength=len(values) + 1)[1:-1]
        if counts.any():
            widest = counts.argmax() + 1
            rows = other[untied & (below == widest)]
            # Tied source rows count once, so that mere rounding of a column makes no gap.
            bounds = own[first[max(widest - _NEAR_ROWS, 0) : widest + _NEAR_ROWS]]
            near = (source.scores[bounds[0], j] <= b) & (b <= source.scores[bounds[-1], j])
            counted = target.n_units(other[near]), max(source.n_units(bounds) - 2, 0)
            yield _Stretch(_run_pvalue(target.n_units(rows), *counted), rows, [j])


def _ends_along(
    scores: np.ndarray, source: Sample, target: Sample, own: np.ndarray, other: np.ndarray
) -> Iterator[_Stretch]:
    """Yield the ends of a score that is not a column, given for both samples in turn."""
    a, b = np.split(scores[:, None], [len(source.scores)])
    for end in _ends(source._replace(scores=a), target._replace(scores=b), own, other, []):
        yield end._replace(columns=[])


def _across_the_edge(
    source: Sample, target: Sample, own: np.ndarray, other: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """Score both samples along the combination of columns on which the target leaves the source.

    A logistic regression on all rows follows the bulk of the shift. Fitting it again and again on
    the more target-like half of the rows turns it towards the edge.
    """
    from sklearn.linear_model import LogisticRegression

    pooled = np.r_[source.scores[:, columns], target.scores[:, columns]]
    n, size, scores = len(source.scores), len(own), np.zeros(len(pooled))
    rows = np.r_[own, n + other]
    while len(columns) > 1 and size >= max(_FEWEST_ROWS, _ROWS_PER_COLUMN * len(columns)):
        top = rows[scores[rows] >= np.partition(scores[own], -size)[-size]]
        if top[-1] < n:
            break
        model = LogisticRegression(C=_PRIOR_VARIANCE, solver="liblinear", random_state=0)
        scores, size = pooled @ model.fit(pooled[top], top >= n).coef_[0], size // 2
    return scores


def _run_pvalue(n_run: float, n_target: float, n_source: int) -> float:
    """Give the chance that `n_run` given places all hold target rows, if rows come in any order.

    They do where the ratio is constant, and the chance is then hypergeometric.
    """
    counts = np.array([n_target, n_target + n_source]) + 1
    ways = gammaln(counts) - gammaln(counts - n_run)
    return float(np.exp(ways[0] - ways[1]))


def best_cap(source: Sample, target: Sample) -> float:
    """Give the cap on the log ratio under which a weighted mean varies least.

    This is the optimal subpopulation of Crump, Hotz, Imbens and Mitnik (2009): from n source and m
    target rows, the variance on a part A of the target is E[r / n + 1 / m; A] / P(A)^2.
    """
    rows = np.flatnonzero(target.weights)
    rows = rows[np.argsort(target.logs[rows])]
    logs, weights = target.logs[rows], target.weights[rows]
    costs = np.exp(logs.clip(max=300)) / np.count_nonzero(source.weights) + 1 / len(rows)
    return float(logs[np.argmin(np.cumsum(weights * costs) / weights.cumsum() ** 2)])
