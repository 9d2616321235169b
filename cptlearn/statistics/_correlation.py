"""The two statistics of Berrett et al. (2020)."""

from functools import partial

import numpy as np

from ._base import Problem, Scorer, Statistic
from ._sums import Centred, largest, ratio, weighted_sums
from ._terms import RowSums


class Correlation(Statistic):
    """Pearson's correlation of y with x, or with x's residual; the largest over any classes."""

    def __init__(self, residual: bool) -> None:
        self.residual = residual

    @property
    def name(self) -> str:
        return "residual_correlation" if self.residual else "correlation"

    def prepare(self, problem: Problem) -> Scorer:
        centre = problem.moments.expected_features()
        if not self.residual:
            # Any constant would do; one near the mean keeps a huge x accurate.
            centre = np.broadcast_to(centre.mean(axis=1, keepdims=True), centre.shape)
        targets = problem.outcome.targets.T - problem.outcome.targets.mean(axis=0)[:, None]
        targets -= targets.mean(axis=1, keepdims=True)
        targets /= np.linalg.norm(targets, axis=1, keepdims=True)
        weights = np.vstack([targets, np.ones(targets.shape[1])])
        features = Centred(problem.moments, centre)
        score = partial(_score, features, weights)
        signed = len(centre) == 1 == len(targets)
        estimate = float(score(problem.observed)[0]) if signed else None
        sums = RowSums(features, targets, np.ones(targets.shape))
        return Scorer(score, signed, 1.0, estimate, sums=sums)


def _score(features: Centred, weights: np.ndarray, copies: np.ndarray) -> np.ndarray:
    sums, squares = weighted_sums(features, copies, weights, weights)
    squares = squares[:, -1:]
    spread = squares - sums[:, -1:] ** 2 / copies.shape[1]
    return largest(ratio(sums[:, :-1], np.where(spread > 1e-12 * squares, spread, 0.0)))
