"""The covariance statistic, on a column's normal scores and on their size."""

from dataclasses import replace

import numpy as np

from .._random import stream
from ..distributions import Distribution, Exchangeable
from ..statistics import GCM, Problem, Scorer

# The mean size in a row comes from this many draws, whose noise adds 3% to the variance.
_DRAWS = 32


class MeanAndSpread(GCM):
    """The larger of the GCMs of x and of abs(x), so that a change of spread alone is seen too."""

    name = "gcm of mean and spread"

    def prepare(self, problem: Problem) -> Scorer:
        """Add the size as a feature of x, if x is one column with more than two values."""
        values = problem.moments.features(problem.reference)
        if len(values) == 1 and len(np.unique(values)) > 2:
            if isinstance(problem.law, Exchangeable):
                sizes = np.full(values.shape[1], np.abs(values).mean())
            else:
                draws = problem.law.draw(stream(problem.seed, 33), _DRAWS)
                sizes = np.abs(problem.moments.features(draws)[0]).mean(axis=1)
            problem = replace(problem, moments=_WithSize(problem.moments, sizes))
        return super().prepare(problem)


class _WithSize(Distribution):
    """The moments of a law of one number, with the number's size as a second feature."""

    def __init__(self, moments: Distribution, sizes: np.ndarray) -> None:
        self._moments, self._sizes = moments, sizes
        self.mean, self.std = moments.mean, moments.std

    def features(self, copies: np.ndarray) -> np.ndarray:
        values = self._moments.features(copies)
        return np.concatenate([values, np.abs(values)])

    def expected_features(self) -> np.ndarray:
        return np.vstack([self._moments.expected_features(), self._sizes])
