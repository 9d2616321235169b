"""The far tail of a studentised sum over rows, by a saddlepoint approximation.

The statistic is T = S / sqrt(V), where S and V are sums of one term for each row. Since
sqrt(V) <= (V / b + b) / 2, the event T >= t is the union over b of the linear events
S - t V / (2 b) >= t b / 2. The likeliest of them gives the tail (Jing, Shao and Zhou, 2004), by
Barndorff-Nielsen's form of the Lugannani-Rice formula, and Laplace's method adds the others.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr

from ._tilting import IndependentRows, PermutedRows, Tilt

Rows = IndependentRows | PermutedRows

_SLOPE_STEPS, _SCALE_STEPS = 60, 12
_SMALLEST = 1e-300
_LARGEST_RATE = -np.log(_SMALLEST)
_TOLERANCE = 1e-3  # In the log of the tail.
# Within this many standard deviations of the mean, the formula is 0 / 0 and the normal law will do.
_CENTRAL = 0.2
# Laplace's method fails as the curvature nears 1, where no single b is the likeliest.
_MOST_CURVATURE = 0.9
_TIE = 1e-9  # A statistic this much smaller, relatively, counts as reaching the observed one.


class StudentisedSum(NamedTuple):
    """Many statistics ``sum(terms) / sqrt(sum(squares) + floor)``, under the law of `rows`."""

    rows: Rows
    terms: np.ndarray  # (n_problems, n_values, n_rows), as is `squares`.
    squares: np.ndarray
    floor: np.ndarray  # (n_problems,)


def tail_probability(
    statistic: StudentisedSum, observed: np.ndarray, alternative: str, lattice: bool = False
) -> np.ndarray:
    """Approximate the chance of a statistic at least as extreme as each `observed` one.

    With `lattice`, a single problem is corrected for continuity if its sum moves in equal steps.
    """
    total = np.zeros(len(observed))
    for sign in {"greater": [1], "less": [-1], "two-sided": [1, -1]}[alternative]:
        reached = np.abs(observed) if alternative == "two-sided" else sign * observed
        signed = statistic._replace(terms=sign * statistic.terms)
        total += np.exp(_log_upper_tail(signed, reached - _TIE * np.abs(reached), lattice))
    return total.clip(_SMALLEST, 1)


def _log_upper_tail(statistic: StudentisedSum, t: np.ndarray, lattice: bool) -> np.ndarray:
    rows, terms, squares, floor = statistic
    active, slopes, logs = np.arange(len(t)), np.zeros(len(t)), np.zeros(len(t))
    null = rows.tilt(slopes, np.stack([terms, squares]), active)
    scales = _first_scales(null, t, floor)
    for _ in range(_SCALE_STEPS):
        b, weight = scales[active], t[active] / (2 * scales[active])
        both = np.stack([terms[active] - weight[:, None, None] * squares[active], squares[active]])
        edge = weight * (b**2 + floor[active])
        span = _span(rows.steps(both[0, 0])) if lattice else 0.0
        slope, tilt = _solve(rows, both, edge, slopes[active], active)
        slopes[active] = slope
        (variance, shared), (_, spread) = tilt.covariance
        spread = np.maximum(spread - shared**2 / np.maximum(variance, _SMALLEST), 0)
        curvature = np.minimum(slope * weight * spread / (2 * b**2), _MOST_CURVATURE)
        # The likeliest b is the root of V's tilted mean, and the curvature is that map's slope.
        move = np.log(np.maximum(tilt.means[1] + floor[active], _SMALLEST) / b**2) / 2
        gain = slope * weight * (b * move) ** 2 / (1 - curvature)
        if span:
            edge = edge - span / 2
            slope, tilt = _solve(rows, both, edge, slope, active)
        found = _log_linear_tail(slope, edge, tilt, null.log_volume[active], span)
        found -= np.log1p(-curvature) / 2
        logs[active] = found
        scales[active] = b * np.exp((move / (1 - curvature.clip(0, 0.7))).clip(-0.7, 0.7))
        active = active[gain > _TOLERANCE]
        if not len(active):
            break
    return logs


def _first_scales(null: Tilt, t: np.ndarray, floor: np.ndarray) -> np.ndarray:
    """Guess sqrt(V) where T reaches t, from V's regression on S."""
    expected = null.means[1] + floor + _SMALLEST
    (variance, shared), _ = null.covariance
    shift = shared / (variance + _SMALLEST) * (t * np.sqrt(expected) - null.means[0])
    return np.sqrt(expected * (1 + shift / expected).clip(0.5, 2))


def _solve(
    rows: Rows, terms: np.ndarray, edge: np.ndarray, start: np.ndarray, problems: np.ndarray
) -> tuple[np.ndarray, Tilt]:
    """Find the tilts of 0 or more that move the sums' means to `edge`, by safeguarded Newton."""
    slopes, low, high = start.copy(), np.zeros(len(edge)), np.full(len(edge), np.inf)
    # A rare, large term grows exponentially, so a step may at most double the tilt, or add this.
    reach = 3 / (np.ptp(terms[0], axis=1).max(axis=1) + _SMALLEST)
    active = np.arange(len(edge))
    found = tilt = rows.tilt(slopes, terms, problems)
    for _ in range(_SLOPE_STEPS):
        slope, gap = slopes[active], edge[active] - tilt.means[0]
        step = gap / np.maximum(tilt.covariance[0, 0], 1e-100)
        low[active] = np.where(gap > 0, slope, low[active])
        high[active] = np.where(gap > 0, high[active], slope)
        wanted = slope + np.minimum(step, slope + reach[active])
        inside = (wanted > low[active]) & (wanted < high[active])
        going = (np.abs(step) > _TOLERANCE * slope) & (high[active] > _TOLERANCE * reach[active])
        going &= (slope * edge[active] - tilt.log_mgf < _LARGEST_RATE) | (gap < 0)
        wanted, active = np.where(inside, wanted, (low + high)[active] / 2)[going], active[going]
        if not len(active):
            break
        slopes[active] = wanted
        tilt = rows.tilt(wanted, terms[:, active], problems[active])
        for whole, part in zip(found, tilt, strict=True):
            whole[..., active] = part
    return slopes, found


def _log_linear_tail(
    slope: np.ndarray, edge: np.ndarray, tilt: Tilt, null_volume: np.ndarray, span: float
) -> np.ndarray:
    """Give log Phi(-r*), with Daniels' (1987) second correction for a lattice of step `span`."""
    rate = np.maximum(slope * edge - tilt.log_mgf, 0)
    spread = np.sqrt(np.maximum(tilt.covariance[0, 0], _SMALLEST))
    w = np.maximum(np.sqrt(2 * rate), _CENTRAL)
    size = 2 * np.sinh(np.minimum(slope * span / 2, 300)) / span if span else slope
    log_u = np.log(size * spread + _SMALLEST) + tilt.log_volume - null_volume
    # At the end of the sum's range u vanishes, and Chernoff's bound is the tail itself.
    logs = np.minimum(log_ndtr(-w - (log_u - np.log(w)) / w), null_volume - rate)
    central = log_ndtr(-np.sqrt(2 * rate) - (edge - tilt.means[0]) / spread)
    return np.where(w > _CENTRAL, logs, central)


def _span(steps: np.ndarray) -> float:
    """Give the size of which all steps are multiples, or 0."""
    sizes = np.abs(steps)
    sizes = sizes[sizes > 1e-9 * sizes.max(initial=0)]
    if not len(sizes):
        return 0.0
    multiples = sizes / sizes.min()
    return float(sizes.min()) if np.abs(multiples - multiples.round()).max() < 1e-6 else 0.0
