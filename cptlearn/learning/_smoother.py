"""The one least-squares solver: a ridge fit that grows by a block of features at a time.

Each block has a normal prior of its own, so the fit is the posterior mean of a Gaussian process
with covariance I + K, and its residuals are (I + K)^-1 y (Rasmussen and Williams, 2006, ch. 2).
"""

import copy
from typing import NamedTuple, Self

import numpy as np

from .._random import assign_folds
from ._design import Design, indicator_matrix
from ._part import inverse_root

# Residual variance, as a share of the target's, that counts as rounding error.
EXACT_FIT = 1e-12
# Past this leverage, the other rows say next to nothing about a row.
_ISOLATED = 1 - 1e-4
# The signal-to-noise ratios tried for a block's leading direction, from nothing to an exact fit.
_SIGNALS = np.r_[0, np.geomspace(0.02, 2e12, 57)]
# A direction that is shrunk to less than this is left out.
_NEGLIGIBLE_WEIGHT = 1e-4


def standardise(targets: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give columns of mean zero and unit variance, with the centres and scales taken out."""
    centre = targets.sum(axis=0) / len(targets)
    centred = targets - centre
    spread = np.sqrt(np.einsum("ij,ij->j", centred, centred) / len(targets))
    scale = np.where(spread > 0, spread, 1.0)
    return centred / scale, centre, scale


class Trial(NamedTuple):
    """A block's orthogonal directions outside a fit, and the likelihood of each prior variance."""

    features: np.ndarray
    outside: np.ndarray  # The fit's residuals of the features.
    axes: np.ndarray  # Mixes of the features, one for each direction.
    values: np.ndarray  # The squared length of each direction.
    variances: np.ndarray
    gains: np.ndarray  # In log marginal likelihood, at each of `variances`.
    occams: np.ndarray  # The nats that describe the coefficients, which `gains` have paid.

    @property
    def gain(self) -> float:
        return float(self.gains.max())

    @property
    def variance(self) -> float:
        """The likeliest prior variance, relative to the noise's."""
        return float(self.variances[self.gains.argmax()])

    @property
    def occam(self) -> float:
        """The Occam factor at that variance, in nats."""
        return float(self.occams[self.gains.argmax()])

    def deflated(self, overdispersion: float) -> "Trial":
        """Give the trial as if it had that many times fewer rows."""
        return self._replace(gains=(self.gains + self.occams) / overdispersion - self.occams)


class Smoother:
    """The residuals of standardised `targets`, from a fit that starts as the intercepts.

    The hat matrix beyond the intercepts is the sum of ``basis * weights @ basis.T`` over `blocks`.
    """

    def __init__(self, design: Design, targets: np.ndarray, groups: np.ndarray | None) -> None:
        self.design, self.targets, self.groups = design, targets, groups
        self.residuals = design.centre(targets)
        levels, n = design.levels, len(design)
        self._own_share = 1 / (np.full(n, n) if levels is None else np.bincount(levels)[levels])
        self.leverage = self._own_share
        self.room = n - self._own_share.sum()  # The rows that no unshrunk term has used.
        self.group_sums = None if groups is None else indicator_matrix(groups)
        self.blocks: list[tuple[np.ndarray, np.ndarray]] = []

    def __len__(self) -> int:
        return len(self.targets)

    @property
    def spare(self) -> float:
        """The residual degrees of freedom."""
        return float(len(self) - self.leverage.sum())

    @property
    def unexplained(self) -> np.ndarray:
        """The share of each target's variance that is left."""
        return np.einsum("ij,ij->j", self.residuals, self.residuals) / len(self)

    @property
    def noise(self) -> np.ndarray:
        """An estimate of each target's noise variance."""
        return self.unexplained * len(self) / max(self.spare, 1)

    @property
    def is_exact(self) -> bool:
        """Whether only rounding error is left."""
        return bool(self.unexplained.max() < EXACT_FIT)

    def significant_residuals(self) -> np.ndarray:
        """Give the residuals, with zeros for a target of which only rounding error is left."""
        return self.residuals * (self.unexplained > EXACT_FIT)

    def project(self, columns: np.ndarray) -> np.ndarray:
        """Give the residuals that the fit would leave of `columns`."""
        centred = self.design.centre(columns)
        outside = centred.copy("K") if len(self.blocks) > 1 else centred
        for basis, weights in self.blocks:
            outside -= ((centred.T @ basis * weights) @ basis.T).T
        return outside

    def trial(self, features: np.ndarray) -> Trial:
        """Weigh a block whose coefficients have one prior variance, by marginal likelihood."""
        outside = self.project(features)
        values, axes = np.linalg.eigh(features.T @ outside)
        kept = values > 1e-12 * np.einsum("ij,ij->", features, features)
        values, axes = values[kept], axes[:, kept]
        variances = _SIGNALS / values.max(initial=1e-300 if len(values) else 1.0)
        signals = np.outer(variances, values)
        squares = (axes.T @ (features.T @ self.residuals)) ** 2 / values[:, None]
        total = np.einsum("ij,ij->j", self.targets, self.residuals) + EXACT_FIT
        left = np.maximum(1 - signals / (1 + signals) @ squares / total, 1e-15)
        # Rasmussen and Williams' equation 5.8, with the noise's variance profiled out.
        occams = np.log1p(signals).sum(axis=1) * len(total) / 2
        gains = -self.room * np.log(left).sum(axis=1) / 2 - occams
        return Trial(features, outside, axes, values, variances, gains, occams)

    def with_trial(self, trial: Trial, variance: float) -> Self:
        """Give the fit with one more block, which is unshrunk if `variance` is infinite."""
        weights = 1 - 1 / (1 + variance * trial.values)
        kept = np.abs(weights) > _NEGLIGIBLE_WEIGHT
        mixes = trial.axes[:, kept] / np.sqrt(trial.values[kept])
        fit = self.with_block((mixes.T @ trial.outside.T).T, weights[kept])
        fit.room = self.room - kept.sum() * np.isinf(variance)
        return fit

    def with_prior(self, features: np.ndarray, most: float = np.inf) -> Self:
        """Give the fit with a block of prior variance 1, or less so that it uses `most` rows."""
        outside = self.project(features)
        gram, penalty = features.T @ outside, 1.0
        rounding = 1e-12 * np.einsum("ij,ij->j", features, features)
        while True:
            root = inverse_root(gram + np.diag(penalty + rounding))
            if len(gram) - np.einsum("ij,ij,j->", root, root, penalty + rounding) <= most:
                return self.with_block((root @ outside.T).T, np.ones(len(gram)))
            penalty *= 3

    def grouped(self, groups: np.ndarray) -> Self:
        """Give the same fit, with other groups for its held-out residuals."""
        fit = copy.copy(self)
        fit.groups, fit.group_sums = groups, indicator_matrix(groups)
        return fit

    def with_columns(self, columns: np.ndarray) -> Self:
        """Give the fit with more terms, unshrunk."""
        return self.with_trial(self.trial(columns), np.inf)

    def with_block(
        self, basis: np.ndarray, weights: np.ndarray, leverage: np.ndarray | None = None
    ) -> Self:
        """Give the fit with one more term in its hat matrix, whose diagonal may be at hand."""
        fit = copy.copy(self)
        fit.blocks = [*self.blocks, (basis, weights)]
        fit.residuals = self.residuals - basis @ (weights[:, None] * (basis.T @ self.targets))
        if leverage is None:
            leverage = np.einsum("ij,ij,j->i", basis, basis, weights)
        fit.leverage = self.leverage + leverage
        return fit

    def overdispersion(self, rng: np.random.Generator) -> float:
        """Give the factor by which uneven or grouped noise inflates the last block's evidence.

        It is the sandwich variance of the block's scores over the variance that the likelihood
        assumes (Rao and Scott, 1981).
        """
        basis, weights = self.blocks[-1]
        errors = self.left_out() if self.group_sums is None else self._groups_left_out(rng)
        observed = 0.0
        for error in (errors / np.sqrt((errors**2).mean(axis=0) + EXACT_FIT)).T:
            scores = basis * error[:, None]
            scores = scores if self.group_sums is None else self.group_sums @ scores
            observed += np.einsum("ij,ij,j->", scores, scores, weights)
        expected = np.einsum("ij,ij,j->", basis, basis, weights) * errors.shape[1]
        return max(1.0, observed / (expected + EXACT_FIT))

    def left_out(self) -> np.ndarray:
        """Give each row's residual from the fit without that row."""
        scaled = self.residuals / np.maximum(1 - self.leverage, 1 - _ISOLATED)[:, None]
        if self.leverage.max() < 0.5:
            return scaled
        # A row that stands alone is predicted by the mean; none far outside the targets' range.
        scaled = np.where(self.leverage[:, None] < _ISOLATED, scaled, self.targets)
        low, high = self.targets.min(axis=0), self.targets.max(axis=0)
        return self.targets - (self.targets - scaled).clip(2 * low - high, 2 * high - low)

    def held_out_residuals(self, rng: np.random.Generator | None) -> np.ndarray:
        """Give each row's residual from the fit without it, or without its group's fold.

        A row stays in its stratum's intercept. That mean is the same for every permutation within
        the stratum, whereas one that left the row out would tell where each value came from.
        """
        residuals = self.left_out() if self.group_sums is None else self._groups_left_out(rng)
        if self.design.strata is None:
            return residuals
        return self.design.centre(residuals * (1 - self._own_share)[:, None])

    def _groups_left_out(self, rng: np.random.Generator | None) -> np.ndarray:
        assert rng is not None and self.group_sums is not None, "Folds of groups need a stream."
        blocks, residuals = list(self.blocks), self.residuals.copy()
        if self.design.levels is None:
            blocks.append((np.full((len(self), 1), len(self) ** -0.5), np.ones(1)))
        else:
            residuals /= np.maximum(1 - self._own_share, 0.5)[:, None]
        if not blocks:
            return residuals
        basis = np.hstack([basis * np.sqrt(np.abs(weights)) for basis, weights in blocks])
        signs = np.concatenate([np.where(weights < 0, -1, 1) for _, weights in blocks])
        n_folds = min(self.group_sums.shape[0], 40 if len(signs) < 100 else 10)
        folds = assign_folds(len(self), n_folds, rng, self.groups)
        for rows in np.split(np.argsort(folds, kind="stable"), np.bincount(folds).cumsum()[:-1]):
            # Woodbury's identity; the jitter covers a column that lives in this fold alone.
            part = basis[rows]
            inner = np.diag(signs + 1e-4) - part.T @ part
            residuals[rows] += part @ np.linalg.solve(inner, part.T @ residuals[rows])
        return residuals
