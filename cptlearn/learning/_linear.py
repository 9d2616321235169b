"""The linear terms that every fit starts from."""

import math
from typing import NamedTuple

import numpy as np

from ._part import MARGIN, chance_level, log_evidence
from ._smoother import EXACT_FIT, Smoother
from ._stepwise import forward_selection

# The variance that all columns explain together, over the noise's; the first stands for none.
_DIFFUSE_SIGNALS = np.r_[1e-7, 2.0 ** np.arange(-4, 12)]
# The signals that the guard protects against: from a third to nineteen twentieths of the variance.
_GUARDED_SIGNALS = 2.0 ** np.arange(-1, 4.1, 0.5)
_RANKED = 30  # Columns past this many are ranked by their plain correlation with what is left.


class Linear(NamedTuple):
    """Unshrunk columns, and the prior variance of a slight effect of every column in view."""

    columns: np.ndarray
    variance: float = 0.0

    def added_to(self, fit: Smoother) -> Smoother:
        """Fit these terms, as far as they are in view of `fit`, which has only intercepts."""
        design = fit.design
        columns = self.columns[design.usable[self.columns]]
        if len(columns) == np.count_nonzero(design.usable):
            return _with_all(fit) if len(columns) else fit
        if self.variance:
            fit = _with_ridge(fit, self.variance)
        return fit.with_columns(design.matrix[:, columns]) if len(columns) else fit


def choose_linear(fit: Smoother, sparse: bool) -> Linear:
    """Keep all columns, unshrunk, if the rows can spare them; else select, and shrink the rest.

    Many slight effects that x and y share would bias a test even where no test could see them.
    If they are ruled out (`sparse`), all columns stay only when that is nearly free or called for.
    """
    everything = np.flatnonzero(fit.design.usable)
    affordable = len(everything) <= fit.room / 2
    if not len(everything) or (affordable and (not sparse or len(everything) <= _spared(fit))):
        return Linear(everything)
    chosen = select_columns(fit, strict=False)
    ridge = Ridge(fit, chosen, _DIFFUSE_SIGNALS)
    if ridge.gains.max() - ridge.gains[0] < MARGIN:
        return Linear(chosen)
    return Linear(everything) if affordable else Linear(chosen, ridge.variance)


def _spared(fit: Smoother) -> float:
    """Give the number of terms that cost no power to speak of."""
    return max(10, fit.room / 50)


def select_columns(fit: Smoother, strict: bool) -> np.ndarray:
    """Select forwards; if `strict`, only columns that chance would not."""
    # A spare term costs one row, so a long table can afford to miss fewer real ones.
    slack = MARGIN if strict else -min(2.5, fit.room / 400 + 0.5)
    nats = max(math.log(np.count_nonzero(fit.design.usable) + 1) + slack, 0.5)
    return _forward(fit, int(fit.room / 3), chance_level(nats, fit.targets.shape[1]))[0]


def _forward(fit: Smoother, most: int, needed: np.ndarray | float) -> tuple[np.ndarray, ...]:
    design, residuals = fit.design, fit.design.centre(fit.targets)
    steps = np.arange(min(most, int(design.usable.sum())))
    return forward_selection(
        residuals.T @ design.centred,
        np.einsum("ij,ij->j", residuals, residuals),
        np.where(design.usable, design.norms, 0.0),
        design.covariances,
        needed / np.maximum(fit.room - steps, 1),
        1e-9 * len(design),
    )


def linear_effects(fit: Smoother) -> np.ndarray:
    """Give the share of the targets' variance that each column adds as it enters, in turn."""
    return _forward(fit, min(_RANKED, int(fit.room / 3)), 0.0)[1] / fit.targets.size


def is_diffuse(fit: Smoother, columns: np.ndarray) -> bool:
    """Whether the linear `fit` explains clearly more than some of its columns would."""
    few = Smoother(fit.design, fit.targets, None).with_columns(fit.design.matrix[:, columns])
    excess = (few.unexplained / (fit.unexplained + EXACT_FIT) - 1).sum() * fit.spare
    freedom = max(few.spare - fit.spare, 1) * fit.targets.shape[1]
    return bool(log_evidence(excess, freedom) > 1.5 * MARGIN)


def _with_all(fit: Smoother) -> Smoother:
    """Fit every column in view, by downdating the table's one factorisation."""
    design = fit.design
    basis, leverage = design.spectrum.basis()
    lost = basis @ design.spectrum.lost_directions(np.flatnonzero(~design.usable))
    fit = fit.with_block(basis, np.ones(basis.shape[1]), leverage)
    if lost.shape[1]:
        fit = fit.with_block(lost, -np.ones(lost.shape[1]))
    fit.room -= basis.shape[1] - lost.shape[1]
    # A second pass removes what the factorisation's rounding left.
    fit.residuals = fit.project(fit.residuals)
    return fit


def _with_ridge(fit: Smoother, variance: float) -> Smoother:
    design, spectrum = fit.design, fit.design.spectrum
    fit = fit.with_block(spectrum.basis()[0], 1 - 1 / (1 + variance * spectrum.values))
    if design.usable.all():
        return fit
    # A block of negative variance takes the columns that are out of view back out.
    return fit.with_trial(fit.trial(design.matrix[:, ~design.usable]), -variance)


class Ridge:
    """The restricted likelihood of slight effects of all columns in view, beyond `chosen` ones."""

    def __init__(self, fit: Smoother, chosen: np.ndarray, signals: np.ndarray) -> None:
        design, k = fit.design, fit.targets.shape[1]
        spectrum, others = design.spectrum, np.r_[chosen, np.flatnonzero(~design.usable)]
        variances = signals / np.count_nonzero(design.usable)
        columns = np.hstack([design.centre(fit.targets), design.centred[:, others]])
        coordinates = np.hstack([spectrum.basis()[0].T @ columns[:, :k], spectrum.loadings(others)])
        explained = np.outer(variances, spectrum.values)
        inner = (
            columns.T @ columns - (coordinates.T * (1 - 1 / (1 + explained))[:, None]) @ coordinates
        )
        # Woodbury's identity frees the chosen columns, and removes those that are out of view.
        hidden = np.arange(len(others)) >= len(chosen)
        nuisance = inner[:, k:, k:] - np.diag(hidden) / variances[:, None, None]
        fitted = np.einsum(
            "sij,sij->sj", inner[:, k:, :k], np.linalg.solve(nuisance, inner[:, k:, :k])
        )
        left = np.abs(np.einsum("sjj->sj", inner[:, :k, :k]) - fitted) + EXACT_FIT * len(fit)
        logdet = np.log1p(explained).sum(axis=1) + np.linalg.slogdet(nuisance)[1]
        logdet += hidden.sum() * np.log(variances)
        self.gains = -((fit.room - len(chosen)) * np.log(left).sum(axis=1) + k * logdet) / 2
        self.variance = float(variances[self.gains.argmax()])


def diffuse_fit(fit: Smoother) -> np.ndarray:
    """Predict the targets of an intercepts-only `fit` from slight effects of all columns.

    If x and y share such effects, x's expected value given y and Z is a multiple of y's prediction.
    So residuals that are orthogonal to it carry none of that confounding, seen or not.
    """
    obvious = select_columns(fit, strict=True)
    ridge = Linear(obvious, Ridge(fit, obvious, _GUARDED_SIGNALS).variance).added_to(fit)
    return Linear(obvious).added_to(fit).residuals - ridge.residuals
