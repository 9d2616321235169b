"""Least squares that grows a few columns at a time."""

import copy
from dataclasses import dataclass

import numpy as np

from .._random import assign_folds
from ._design import Design, indicator_matrix

# Past this leverage, the other rows say next to nothing about a row.
_ISOLATED = 1 - 1e-4
# Residual variance, as a share of the target's, that counts as rounding error.
EXACT_FIT = 1e-12


@dataclass
class Trial:
    """What some new columns would add to a fit."""

    fit: "Projection"
    columns: np.ndarray
    mixes: np.ndarray  # Of the columns, with orthonormal parts outside the fit's span.
    coordinates: np.ndarray
    evidence: float = 0.0
    _basis: np.ndarray | None = None

    @property
    def freedom(self) -> int:
        return self.mixes.shape[1]

    @property
    def basis(self) -> np.ndarray:
        if self._basis is None:
            self._basis = self.fit.project((self.mixes.T @ self.columns.T).T)
        return self._basis


def log_evidence(deviance: np.ndarray | float, freedom: np.ndarray | float) -> np.ndarray:
    """Give Chernoff's bound on -log p for a chi-squared statistic."""
    ratio = np.maximum(deviance / freedom, 1.0)
    return 0.5 * freedom * (ratio - 1 - np.log(ratio))


def standardise(targets: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give columns of mean zero and unit variance, with the centres and scales taken out."""
    centre = targets.sum(axis=0) / len(targets)
    centred = targets - centre
    spread = np.sqrt(np.einsum("ij,ij->j", centred, centred) / len(targets))
    scale = np.where(spread > 0, spread, 1.0)
    return centred / scale, centre, scale


def outside_mixes(
    columns: np.ndarray, constant: np.ndarray, blocks: list[tuple[np.ndarray, int]], least: float
) -> np.ndarray:
    """Give mixes of `columns` whose parts outside a span are orthonormal.

    A mix with under the share `least` of its variance outside is left out.
    """
    gram, means = columns.T @ columns, columns.T @ constant
    floor = 1e-12 * gram.diagonal() + 1e-18 * len(columns)
    gram -= means * means.T
    lengths = np.sqrt(np.where(gram.diagonal() > floor, gram.diagonal(), np.inf))
    for basis, sign in blocks:
        inside = columns.T @ basis
        gram -= sign * (inside @ inside.T)
    values, vectors = np.linalg.eigh(gram / (lengths[:, None] * lengths))
    kept = values > least
    return vectors[:, kept] / np.sqrt(values[kept]) / lengths[:, None]


def _is_rare_class(target: np.ndarray) -> bool:
    """Whether a standardised target marks under a tenth of the rows, or all but a tenth."""
    low, high = target.min(), target.max()
    # The extremes' product is -1 only if there are just two values.
    return bool(abs(low * high + 1) < 1e-9 and max(-low, high) > 3)


class Projection:
    """The residuals of standardised `targets` on a span that starts as the intercepts."""

    def __init__(self, design: Design, targets: np.ndarray, groups: np.ndarray | None) -> None:
        self.design, self.targets, self.groups = design, targets, groups
        self.residuals = design.centre(targets)
        levels, n = design.levels, len(design)
        sizes = np.full(n, n) if levels is None else np.bincount(levels)[levels]
        self._own_share = 1 / sizes
        self.leverage = self._own_share.copy()
        self.size = round(self.leverage.sum())
        self._rare = np.array([_is_rare_class(target) for target in targets.T])
        self.group_sums = None if groups is None else indicator_matrix(groups)
        # Orthonormal blocks; one of sign -1 takes directions back out of a shared block.
        self.blocks: list[tuple[np.ndarray, int]] = []
        self.has_all_linear = False

    def __len__(self) -> int:
        return len(self.targets)

    @property
    def unexplained(self) -> np.ndarray:
        """The share of each target's variance that is left."""
        return np.einsum("ij,ij->j", self.residuals, self.residuals) / len(self)

    def significant_residuals(self) -> np.ndarray:
        """Give the residuals, with zeros for a target of which only rounding error is left."""
        return self.residuals * (self.unexplained > EXACT_FIT)

    def project(self, columns: np.ndarray) -> np.ndarray:
        """Give the part of `columns` that lies outside the span."""
        centred = self.design.centre(columns)
        outside = centred.copy("K") if len(self.blocks) > 1 else centred
        for basis, sign in self.blocks:
            outside -= ((sign * (centred.T @ basis)) @ basis.T).T
        return outside

    def basis(self) -> tuple[np.ndarray, np.ndarray]:
        """Give the span beyond the intercepts: orthonormal columns, and the sign of each."""
        blocks = self.blocks or [(np.empty((len(self), 0)), 1)]
        signs = np.concatenate([np.full(block.shape[1], sign) for block, sign in blocks])
        return np.hstack([block for block, _ in blocks]), signs

    def add_all_linear(self) -> None:
        """Start from every column in view, by downdating the table's one factorisation."""
        spectrum = self.design.spectrum
        basis, leverage = spectrum.basis()
        lost = basis @ spectrum.lost_directions(np.flatnonzero(~self.design.usable))
        self.blocks = [(basis, 1), (lost, -1)] if lost.shape[1] else [(basis, 1)]
        self.leverage = self.leverage + leverage - np.einsum("ij,ij->i", lost, lost)
        self.size += basis.shape[1] - lost.shape[1]
        self.has_all_linear = True
        # The second pass removes what the factorisation's rounding left.
        self.residuals = self.project(self.project(self.targets))

    def trial(self, columns: np.ndarray) -> Trial:
        """Weigh the evidence that `columns` explain some of the residuals."""
        # Only inner products are formed here; most trials fail, and never need their basis.
        if self.design.levels is not None:
            columns = self.design.centre(columns)
        constant = np.full((len(self), 1), len(self) ** -0.5)
        mixes = outside_mixes(columns, constant, self.blocks, 1e-8)
        trial = Trial(self, columns, mixes, mixes.T @ (columns.T @ self.residuals))
        if trial.freedom:
            factors = self._design_effect(trial), self._unevenness(trial)
            trial.evidence = self.evidence(trial.coordinates, *factors)
        return trial

    @property
    def is_plain(self) -> bool:
        """Whether all rows count alike: there are no levels, groups or rare classes."""
        return self.design.levels is None and self.groups is None and not self._rare.any()

    def evidence(
        self,
        coordinates: np.ndarray,
        design_effect: float = 1.0,
        unevenness: np.ndarray | float = 1.0,
    ) -> float:
        """Give the evidence for new directions, from the residuals' `coordinates` along them."""
        before = self.unexplained * len(self) + EXACT_FIT
        gain = np.minimum((coordinates**2).sum(axis=0) / before, 1 - 1e-15)
        spare = max(len(self) / design_effect - self.size - len(coordinates) / 2, 0.0)
        deviance = -spare * (np.log1p(-gain) / unevenness).sum()
        return float(log_evidence(deviance, max(coordinates.size, 1)))

    def _unevenness(self, trial: Trial) -> np.ndarray | float:
        """Give the factor by which a rare class inflates the gain of columns that single it out."""
        if not self._rare.any():
            return 1.0
        local = (trial.basis**2).sum(axis=1) @ self.residuals**2 / trial.freedom
        return np.where(self._rare, np.maximum(local / (self.unexplained + EXACT_FIT), 1.0), 1.0)

    def _design_effect(self, trial: Trial) -> float:
        """Give the factor by which dependence within groups inflates the gain from noise."""
        if self.group_sums is None:
            return 1.0
        squares = (self.residuals**2).sum() + EXACT_FIT
        sizes = self.group_sums.sum(axis=1)
        partners = (sizes**2).sum() / len(self) - 1
        correlation = (((self.group_sums @ self.residuals) ** 2).sum() / squares - 1) / partners
        overlap = ((self.group_sums @ trial.basis) ** 2).sum() / trial.freedom - 1
        return max(1.0, 1 + max(correlation, 0.0) * overlap)

    def add(self, trial: Trial) -> None:
        """Add a trial's columns to the span."""
        self.residuals, self.leverage = self._after(trial)
        self.size += trial.freedom
        basis = trial.basis
        if self.blocks and self.blocks[-1][1] > 0 and self.blocks[-1][0].shape[1] < 32:
            basis = np.concatenate([self.blocks.pop()[0].T, basis.T]).T
        self.blocks.append((basis, 1))

    def extended(self, columns: np.ndarray) -> "Projection":
        """Give the fit with more columns, and leave this one as it is."""
        fit = copy.copy(self)
        fit.blocks = list(self.blocks)
        fit.add(fit.trial(columns))
        return fit

    def _after(self, trial: Trial) -> tuple[np.ndarray, np.ndarray]:
        return (
            self.residuals - trial.basis @ trial.coordinates,
            self.leverage + np.einsum("ij,ij->i", trial.basis, trial.basis),
        )

    def predicts_better(self, trial: Trial) -> bool:
        """Whether a trial lowers the leave-one-out error."""
        after = self._left_out(*self._after(trial))
        return bool((after**2).sum() < (self._left_out(self.residuals, self.leverage) ** 2).sum())

    def _left_out(self, residuals: np.ndarray, leverage: np.ndarray) -> np.ndarray:
        scaled = residuals / np.maximum(1 - leverage, 1 - _ISOLATED)[:, None]
        if leverage.max() < 0.5:
            return scaled
        # A row that stands alone is predicted by the mean; none far outside the targets' range.
        scaled = np.where(leverage[:, None] < _ISOLATED, scaled, self.targets)
        low, high = self.targets.min(axis=0), self.targets.max(axis=0)
        return self.targets - (self.targets - scaled).clip(2 * low - high, 2 * high - low)

    def held_out_residuals(self, rng: np.random.Generator | None) -> np.ndarray:
        """Give each row's residual from the fit without it, or without its group's fold.

        A row stays in its stratum's intercept. That mean is the same for every permutation within
        the stratum, whereas one that left the row out would tell where each value came from.
        """
        residuals = self._held_out(rng)
        if self.design.strata is None:
            return residuals
        return self.design.centre(residuals * (1 - self._own_share)[:, None])

    def _held_out(self, rng: np.random.Generator | None) -> np.ndarray:
        if self.groups is None or self.group_sums is None:
            return self._left_out(self.residuals, self.leverage)
        (basis, signs), residuals = self.basis(), self.residuals.copy()
        if self.design.levels is None:
            basis, signs = np.c_[basis, np.full(len(self), len(self) ** -0.5)], np.r_[signs, 1]
        else:
            residuals /= np.maximum(1 - self._own_share, 0.5)[:, None]
        if not len(signs):
            return residuals
        n_folds = min(self.group_sums.shape[0], 40 if len(signs) < 100 else 10)
        assert rng is not None, "Folds of groups need a stream."
        folds = assign_folds(len(self), n_folds, rng, self.groups)
        for rows in np.split(np.argsort(folds, kind="stable"), np.bincount(folds).cumsum()[:-1]):
            # Woodbury's identity; the jitter covers a column that lives in this fold alone.
            part = basis[rows]
            inner = np.diag(signs + 1e-4) - part.T @ part
            residuals[rows] += part @ np.linalg.solve(inner, part.T @ residuals[rows])
        return residuals
