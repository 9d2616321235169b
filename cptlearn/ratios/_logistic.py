"""Logistic regression that finds, by marginal likelihood, which terms a shift needs."""

import numpy as np
from scipy.special import expit

from ._basis import Basis

_VARIANCES = np.geomspace(1e-5, 30, 22)
_FLAT = 1e4
# The gain in log marginal likelihood that admits the linear terms, and any other block.
_LINEAR_GAIN, _BLOCK_GAIN = 0.5, 2.5
_MAX_ROUNDS = 6

Prior = list[tuple[np.ndarray, float]]


def fit_logistic(basis: Basis, terms: np.ndarray, is_target: np.ndarray) -> np.ndarray:
    """Give the coefficients of the log density ratio in `terms`, with the intercept last.

    Blocks of terms, and single terms, enter one by one, each with a Gaussian prior of
    its own variance, as in Tipping and Faul's (2003) fast marginal likelihood method.
    """
    terms = np.concatenate([terms, np.ones((1, len(is_target)), np.float32)])
    prior_odds = np.log(is_target.mean() / (1 - is_target.mean()))
    coefficients = np.r_[np.zeros(len(terms) - 1), prior_odds]
    prior: Prior = []
    for round_ in range(_MAX_ROUNDS):
        gradient, hessian = _derivatives(terms, is_target, coefficients)
        linear = gradient + hessian @ coefficients
        prior, n_blocks = _tune(prior, hessian, linear), len(prior)
        # The quadratic approximation is poor at first, so the first rounds admit little.
        for _ in range(2**round_):
            block = _best_block(basis, *_unexplained(prior, hessian, linear))
            if block is None:
                break
            prior, n_blocks = _tune([*prior, block], hessian, linear), -1
        coefficients = _newton(terms, is_target, coefficients, _variances(prior, len(terms)))
        if n_blocks >= 0:
            break
    coefficients[-1] -= prior_odds
    return coefficients


def _derivatives(
    terms: np.ndarray, is_target: np.ndarray, coefficients: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    chance = expit(coefficients.astype(terms.dtype) @ terms)
    scaled = terms * np.sqrt(chance * (1 - chance))
    return (terms @ (is_target - chance)).astype(float), (scaled @ scaled.T).astype(float)


def _variances(prior: Prior, n_terms: int) -> np.ndarray:
    variances = np.zeros(n_terms)
    for block, variance in prior:
        variances[block] += variance
    variances[-1] = _FLAT
    return variances


def _unexplained(
    prior: Prior, hessian: np.ndarray, linear: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Give the curvature and the score that are left once the admitted terms are integrated out."""
    variances = _variances(prior, len(linear))
    active = np.flatnonzero(variances)
    rows = hessian[active]
    solved = np.linalg.solve(rows[:, active] + np.diag(1 / variances[active]), rows)
    return hessian - rows.T @ solved, linear - linear[active] @ solved


def _tune(prior: Prior, hessian: np.ndarray, linear: np.ndarray) -> Prior:
    """Move each block's variance towards its optimum by MacKay's fixed point."""
    for _ in range(3 if prior else 0):
        curvature, score = _unexplained(prior, hessian, linear)
        diagonal = curvature.diagonal().clip(1e-9)
        prior = [
            (block, min(variance * (score[block] @ score[block]) / diagonal[block].sum(), 30.0))
            for block, variance in prior
        ]
    return [(block, variance) for block, variance in prior if variance > 1e-8]


def _best_block(
    basis: Basis, curvature: np.ndarray, score: np.ndarray
) -> tuple[np.ndarray, float] | None:
    """Find the terms and the variance that raise the marginal likelihood most, if enough."""
    n_single = basis.n_single
    if not n_single:
        return None
    single = _gains(curvature.diagonal()[:n_single], score[:n_single])
    blocks = [*basis.blocks, np.array([single.max(axis=0).argmax()])]
    gains = np.full((len(blocks), len(_VARIANCES)), -_BLOCK_GAIN)
    gains[0] += _BLOCK_GAIN - _LINEAR_GAIN
    gains[-1] += single[:, blocks[-1][0]] + 1 - np.log(n_single)
    for row, block in zip(gains, basis.blocks, strict=False):
        eigenvalues, vectors = np.linalg.eigh(curvature[block[:, None], block])
        row += _gains(eigenvalues, score[block] @ vectors).sum(axis=1)
    which, variance = np.unravel_index(gains.argmax(), gains.shape)
    return (blocks[which], _VARIANCES[variance]) if gains.max() > 0 else None


def _gains(curvature: np.ndarray, score: np.ndarray) -> np.ndarray:
    factor = 1 + _VARIANCES[:, None] * curvature.clip(0)
    return (_VARIANCES[:, None] * score**2 / factor - np.log(factor)) / 2


def _newton(
    terms: np.ndarray, is_target: np.ndarray, start: np.ndarray, variances: np.ndarray
) -> np.ndarray:
    """Find the posterior mode, halving any step that does not lower the objective."""
    active = np.flatnonzero(variances)
    terms, precision, point = terms[active].astype(float), 1 / variances[active], start[active]
    sign = np.where(is_target, -1.0, 1.0)

    def objective(coefficients: np.ndarray) -> float:
        margin = sign * (coefficients @ terms)
        loss = margin.clip(0) + np.log1p(np.exp(-np.abs(margin)))
        return loss.sum() + precision @ coefficients**2 / 2

    value = objective(point)
    for _ in range(30):
        gradient, hessian = _derivatives(terms, is_target, point)
        gradient -= precision * point
        step = np.linalg.solve(hessian + np.diag(precision), gradient)
        if gradient @ step < 0.05:
            point = point + step
            break
        for _ in range(30):
            if (trial := objective(point + step)) <= value:
                point, value = point + step, trial
                break
            step /= 2
    coefficients = np.zeros(len(start))
    coefficients[active] = point
    return coefficients
