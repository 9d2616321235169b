"""Weighted estimates with their influence, and the one rule from those to tests and intervals."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from .._parallel import serial_blas
from .._tables import check_fraction
from ._diagnostics import WeightDiagnostics
from ._jumps import Rows
from ._ratio_error import Influence, RatioError, by_unit

# Satterthwaite's rule has 2, but for a variance that is independent of the estimate. One large term
# raises both, which by itself keeps their ratio small.
_DOF_PER_UNIT = 16
# Set by simulation, on the mean of a normal column shifted by up to 2.5 standard deviations.
_DRIFT = 1.5
UNBOUNDED = (-np.inf, np.inf)


class ConfidenceInterval(NamedTuple):
    """The ends of an interval, as in SciPy."""

    low: float
    high: float


@dataclass(frozen=True)
class Estimate:
    """A number, with what is known of its sampling error.

    A weighted mean's errors are lopsided: a sample that misses the heaviest rows is both off and
    sure of itself. So Student's interval is stretched, on one side each and never shrunk, by
    Johnson's (1978) correction for skewness and by `pull`, the likely effect of unseen rows. An
    estimate with no spread at all rules nothing out.

    A sample may also lack the rare terms that would show its skewness. If terms the size of one of
    `jumps` made up a distance d to the null, they would add d times that size to the variance. So
    a null must also fail the score test with that variance, which for a proportion is Wilson's.
    """

    value: float
    stderr: float
    skewness: float = 0.0
    dof: float = np.inf
    pull: float = 0.0
    jumps: tuple[float, ...] = ()
    bounds: tuple[float, float] = UNBOUNDED  # The values that the number can take.

    @property
    def bounded_value(self) -> float:
        """The value, or the nearest possible one: a doubly robust correction can overshoot."""
        return float(np.clip(self.value, *self.bounds))

    def statistic(self, null: float) -> float:
        """Give the distance from `null` in standard errors."""
        return (self.value - null) / self.stderr if self.stderr else 0.0

    def pvalue(self, null: float, alternative: str) -> float:
        """Test that the true value is `null`."""
        if not self.stderr:
            return 1.0
        if alternative == "two-sided":
            return min(1.0, 2 * min(self.pvalue(null, "greater"), self.pvalue(null, "less")))
        side = 1 if alternative == "greater" else -1
        skew, t = max(0.0, -side * self.skewness), side * self.statistic(null)
        t -= max(0.0, -side * self.pull) / self.stderr
        score = t / np.sqrt(1 + max(t, 0) * self._jump(-side))
        t -= skew / 6
        if t > 0:  # Invert t = z + skew * z^2 / 3.
            t = 2 * t / (1 + np.sqrt(1 + 4 * skew * t / 3))
        return float(stdtr(self.dof, -min(t, score)))

    def interval(self, confidence_level: float, alternative: str) -> ConfidenceInterval:
        """Give the values that `pvalue` does not reject."""
        alpha = 1 - check_fraction(confidence_level, "confidence_level")
        z = stdtrit(self.dof, 1 - alpha / (2 if alternative == "two-sided" else 1))
        ends = []
        for side, open_ended in ((-1, "less"), (1, "greater")):
            reach = z + max(0.0, side * self.skewness) * (2 * max(z, 0) ** 2 + 1) / 6
            half = max(z, 0) * self._jump(side) / 2
            reach = max(reach, z * (half + np.hypot(1, half)))
            reach = reach * self.stderr + max(0.0, side * self.pull)
            bounded = self.stderr and alternative != open_ended
            ends.append(float(self.value + side * (reach if bounded else np.inf)))
        return ConfidenceInterval(*np.clip(ends, *self.bounds).tolist())

    def _jump(self, side: int) -> float:
        """Give the largest jump towards one side, in standard errors."""
        return max([0.0, *(side * jump for jump in self.jumps)]) / (self.stderr or 1.0)


@dataclass(frozen=True, eq=False)
class Estimates:
    """Several estimates from the same rows, whose errors are sums over independent units."""

    values: np.ndarray
    influence: np.ndarray  # Of shape (n_units, k).
    unseen: np.ndarray  # Of shape (k, k): the variance added where the source is thin or absent.
    pull: np.ndarray  # Of shape (k,): how rows heavier than any seen would move the estimates.
    skewness_factor: float = 1.0
    max_dof: float = np.inf
    rows: Rows | None = None

    def contrast(self, coefficients: np.ndarray, inflation: float = 1.0) -> Estimate:
        """Estimate a linear combination, with its variance multiplied by `inflation`."""
        value, influence = float(self.values @ coefficients), self.influence @ coefficients
        largest = np.abs(influence).max()
        # Whatever cancels down to rounding error has no spread.
        if largest <= 1e-10 * np.abs(self.influence[:, coefficients != 0]).max(initial=0):
            return Estimate(value, 0.0)
        influence = influence / largest
        squares = influence**2
        variance, n = squares.sum(), len(squares)
        unseen = max(0.0, coefficients @ self.unseen @ coefficients / largest / largest)
        stderr = largest * np.sqrt((variance + unseen) * inflation * n / (n - 1))
        # The variance rests on few units when a few dominate; else this is Student's n - 1.
        dof = float(min(_DOF_PER_UNIT * variance**2 / (squares @ squares), n - 1, self.max_dof))
        skewness = self.skewness_factor * float(squares @ influence / variance**1.5)
        jumps = () if self.rows is None else self.rows.jumps(coefficients)
        return Estimate(value, float(stderr), skewness, dof, float(self.pull @ coefficients), jumps)


def estimate_means(
    diagnostics: WeightDiagnostics,
    error: RatioError | None,
    values: np.ndarray,
    groups: np.ndarray | None = None,
    doubly_robust: bool = True,
    extrapolate: bool = True,
) -> Estimates:
    """Estimate the target's mean of each column of `values` by self-normalised weighting.

    Moments that go into one ratio must not `extrapolate`, since each would be moved on its own.
    """
    estimates, influence = _weigh(diagnostics, error, values, groups, doubly_robust, extrapolate)
    return replace(estimates, influence=by_unit([influence], groups))


def estimate_difference(
    sides: Sequence[tuple[WeightDiagnostics, RatioError | None]],
    values: np.ndarray,
    groups: np.ndarray | None,
) -> tuple[Estimate, np.ndarray]:
    """Estimate one column's mean under one set of weights less its mean under another.

    Also gives the two means.
    """
    means, influences = zip(
        *(_weigh(*side, values, groups, True, True) for side in sides), strict=True
    )
    both = Estimates(
        np.concatenate([mean.values for mean in means]),
        by_unit(influences, groups),
        np.diag([max(0.0, mean.unseen.item()) for mean in means]),
        np.concatenate([mean.pull for mean in means]),
        max_dof=min(mean.max_dof for mean in means),
    )
    # A rare term moves the difference only by what one side weighs it above the other.
    jumps: list[float] = []
    for sign, mean in zip((1, -1), means, strict=True):
        excess = (sign * (sides[0][0].shares - sides[1][0].shares)).clip(0)
        if mean.rows is not None and excess.any():
            rows = replace(mean.rows, shares=excess / excess.sum())
            jumps += rows.jumps(np.array([sign * excess.sum()]))
    return replace(both.contrast(np.array([1.0, -1.0])), jumps=tuple(jumps)), both.values


def _weigh(
    diagnostics: WeightDiagnostics,
    error: RatioError | None,
    values: np.ndarray,
    groups: np.ndarray | None,
    doubly_robust: bool,
    extrapolate: bool,
) -> tuple[Estimates, Influence]:
    """Give weighted means, and their influence before it is summed by unit."""
    # Subtracting a row first keeps a huge offset, and a constant column, exact.
    shares = diagnostics.shares
    origin = values[shares.argmax()]
    centred = values - origin
    means = shares @ centred
    centred -= means
    unseen = np.zeros((len(means), len(means)))
    if error is None:
        influence = Influence(shares[:, None] * centred)
    else:
        # The part of the target beyond the source counts as one more row, of unknown value.
        unseen = diagnostics.unexplained**2 * (centred.T * shares) @ centred
        with serial_blas():
            correction, influence, residuals, extra = error.propagate(shares, centred)
        if doubly_robust:
            means, centred, unseen = means + correction, residuals, unseen + extra
    pull = _pull(diagnostics, centred, extrapolate)
    rows = Rows(shares, centred, groups) if extrapolate else None
    dof = ratio_dof(error)
    return Estimates(origin + means, influence.own, unseen, pull, max_dof=dof, rows=rows), influence


def ratio_dof(error: RatioError | None) -> float:
    """Give the degrees of freedom that the smaller of a ratio's samples allows."""
    return np.inf if error is None else max(2.0, 1 / error.reference.noise - 1)


def _pull(diagnostics: WeightDiagnostics, centred: np.ndarray, extrapolate: bool) -> np.ndarray:
    """Give unseen rows the weight of the Pareto tail beyond the sample, and the heaviest's mean."""
    if np.isnan(diagnostics.tail_index):
        return np.zeros(centred.shape[1])
    heaviest = diagnostics.heaviest[-int(np.sqrt(len(centred)) / 2) :]
    mass = diagnostics.largest_share / (1 - np.clip(diagnostics.tail_index, 0, 0.8))
    shares = diagnostics.shares[heaviest]
    drift = _drift(diagnostics, centred) if extrapolate else 0.0
    return mass * ((shares / shares.sum()) @ centred[heaviest] + drift)


def _drift(diagnostics: WeightDiagnostics, centred: np.ndarray) -> np.ndarray | float:
    """Give how much further out unseen rows lie, where values clearly rise with uneven weights."""
    unevenness = np.log(len(centred) / diagnostics.effective_size / 2)
    tail = diagnostics.heaviest[diagnostics.shares[diagnostics.heaviest] > 0]
    if unevenness <= 0:
        return 0.0
    logs = np.log(diagnostics.shares[tail])
    logs, values = logs - logs.mean(), centred[tail]
    slope = logs @ values / (logs @ logs)
    error = (values - np.outer(logs, slope)).std(axis=0) / np.sqrt(logs @ logs)
    clear = np.sign(slope) * np.maximum(np.abs(slope) - 3 * error, 0)
    return _DRIFT * unevenness * clear * logs.max()
