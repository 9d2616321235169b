"""Covariances of x's features with y's residuals, and their variances."""

from collections.abc import Sequence

import numpy as np

from .._random import stream
from ..learning import EXACT_FIT, Adjustment, Smoother
from ._base import Problem
from ._sums import Centred, FeatureMap, ratio, weighted_sums
from ._terms import RowSums

# A variance estimated from this many typical terms gets as much weight as the law's own.
_PRIOR_TERMS = 10.0
_SIGNIFICANT = 1.5  # No usual level rejects below this normal score.


def prior_share(expected: np.ndarray, fourth: np.ndarray) -> np.ndarray:
    """Give the weight of a sum's `expected` variance, from its terms' expected `fourth` powers."""
    return _PRIOR_TERMS / (_PRIOR_TERMS + expected**2 / (fourth + 1e-300))


class Covariances:
    """For each feature of x and each residual of y: the sum of products, and its variance.

    With groups, the variance counts each group's sum as one term. `weights` scale the residuals.
    """

    def __init__(
        self,
        features: FeatureMap,
        parts: Sequence[Adjustment],
        weights: np.ndarray | float = 1.0,
        dtype: type = np.float64,
    ) -> None:
        self.features, self._group_sums = features, parts[0].fit.group_sums
        # What is left of a target that Z determines is rounding error.
        self._weights = weights * np.concatenate([p.fit.unexplained > EXACT_FIT for p in parts])
        residuals = np.hstack([part.fit.residuals for part in parts]) * self._weights
        self.residuals = residuals.T.astype(dtype, order="C")
        self._first, self._second = self.residuals, self.residuals**2
        self._trust: np.ndarray | float = 1.0
        self._prior: np.ndarray | float = 0.0
        self._actual: np.ndarray | None = None
        self._bias: np.ndarray | float = 0.0

    def __call__(self, copies: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        sums, variances = self._plain(copies)
        return sums, self._trust * variances + self._prior

    def row_sums(self, features: Centred, groups: np.ndarray | None) -> RowSums:
        """Describe the same sums and variances by their terms."""
        trust, prior = (np.atleast_3d(part)[..., 0] for part in (self._trust, self._prior))
        return RowSums(features, self._first, self.residuals, trust, prior, groups)

    def _plain(self, copies: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self._group_sums is None:
            return weighted_sums(self.features, copies, self._first, self._second)
        block = self.features(copies, slice(None))
        by_group = [self._group_sums.multiply(residual).tocsr() for residual in self.residuals]
        squares = [[((sums @ f) ** 2).sum(axis=0) for sums in by_group] for f in block]
        return self._first @ block, np.array(squares)

    def corrections(self, observed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give the factor on the data's plain variances, and the bias that their sums may have."""
        plain = self._plain(observed)[1]
        used, plain = (self._trust * plain + self._prior)[..., 0], plain[..., 0] + 1e-300
        actual = plain if self._actual is None else self._actual
        return used / plain * actual / plain, np.broadcast_to(self._bias, plain.shape)

    def shrink_variances(self, variances: np.ndarray, sizes: np.ndarray) -> None:
        """Move each variance towards the law's, as far as it rests on few terms.

        When x and y are both rare, a sum and its own variance come from the same few rows, and
        their ratio says little. `variances` is each feature's in each row, and `sizes` is its
        fourth moment over its second. The count of terms is Satterthwaite's (1946).
        """
        expected = variances @ self._second.T
        share = prior_share(expected, sizes[:, None] * (variances @ self._second.T**2))[..., None]
        self._prior = share * expected[..., None]
        # The law knows nothing of dependence within groups, so there it may only add.
        self._trust = 1 - share if self._group_sums is None else 1.0

    def discount(self, problem: Problem, parts: Sequence[Adjustment], leaky: bool = False) -> None:
        """Allow for what the data have and copies lack: a law fitted on them, or linked groups.

        Under such a law the observed residuals of x avoid the directions that y's residuals avoid,
        so their sum of products is more variable than it looks. If `leaky`, it may also have the
        bias that `Adjustment.leak` estimates. Moving the weights along the observed residuals
        allows for all this; it leaves a fresh copy as it was, and one that equals the data tied
        with it.
        """
        if not (problem.cross_fitted or problem.spillover) and problem.crossed is None:
            return
        ungrouped = problem.groups is None and problem.crossed is None
        rng = None if ungrouped else stream(problem.seed, 8)
        sums, apparent = (cells[..., 0] for cells in self._plain(problem.observed))
        own = self.features(problem.observed, slice(None))[..., 0].astype(float)
        actual = np.hstack([_two_way(own, part.fit, problem.crossed, rng) for part in parts])
        actual, bias = np.maximum(actual * self._weights**2, apparent), np.zeros_like(sums)
        actual /= 1 - problem.spillover
        if leaky and problem.cross_fitted:
            values = problem.moments.features(problem.observed)[..., 0]
            bias = np.hstack([_bias(values, own, part, problem.law_missed) for part in parts])
            bias *= self._weights
        self._actual, self._bias = actual, bias
        wanted = _allow_for(ratio(sums, actual), ratio(bias, actual)) * np.sqrt(apparent)
        along = own / ((own**2).sum(axis=1, keepdims=True) + 1e-300)
        moved = self.residuals - (sums - wanted)[:, :, None] * along[:, None]
        self._first = moved.astype(self.residuals.dtype)


def _two_way(
    own: np.ndarray, fit: Smoother, crossed: np.ndarray | None, rng: np.random.Generator | None
) -> np.ndarray:
    """Add what `crossed` groups share beyond the fit's own (Cameron, Gelbach and Miller, 2011)."""
    variances = _variances(own, fit, rng)
    if crossed is None:
        return variances
    first = np.arange(len(fit)) if fit.groups is None else fit.groups
    cells = np.unique(crossed + 1j * first, return_inverse=True)[1]
    second, both = (_variances(own, fit.grouped(codes), rng) for codes in (crossed, cells))
    return variances + np.maximum(second - both, 0)


def _variances(own: np.ndarray, fit: Smoother, rng: np.random.Generator | None) -> np.ndarray:
    """Give the variance, given x, of y's noise against what y's fit leaves of x's residuals.

    This is the HC2 estimate (MacKinnon and White, 1985). A shrunk fit's residuals have the
    variance of its residual matrix squared, which is smaller by the factor `squared`.
    """
    outside, residuals = fit.project(own.T).T, fit.residuals.T
    held_out = fit.held_out_residuals(rng).T
    squared = (residuals**2).sum(axis=1) / ((residuals * fit.targets.T).sum(axis=1) + EXACT_FIT)
    if fit.group_sums is None:
        variances = outside**2 @ np.abs(residuals * held_out).T
    else:
        inside, without = (
            np.array([fit.group_sums @ (f * side).T for f in outside])
            for side in (residuals, held_out)
        )
        variances = np.abs(inside * without).sum(axis=1)
    return variances / squared.clip(1e-3, 1)


def _bias(values: np.ndarray, own: np.ndarray, part: Adjustment, law_missed: float) -> np.ndarray:
    """Give the sums' bias, which Cauchy and Schwarz bound by what each of the two fits misses."""
    # Both fits gauge how fine the shared structure is, so x's counts too, up to a standard error.
    missed = max(part.missed, min(law_missed, np.sqrt(own.shape[1])))
    bound = np.sqrt(np.outer(own.var(axis=1), part.fit.noise) * missed * (law_missed or missed))
    return (missed * (values @ part.leak)).clip(-bound, bound)


def _allow_for(scores: np.ndarray, bias: np.ndarray) -> np.ndarray:
    """Give normal scores that stay valid for any true bias from zero up to `bias`.

    A score on the bias's side loses all of it if it would still be significant, and a
    proportional share if not, so that the order of scores is kept.
    """
    share = (scores * np.sign(bias) / (np.abs(bias) + _SIGNIFICANT)).clip(0, 1)
    return scores - share * bias
