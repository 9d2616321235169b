"""Low powers, for curvature that is spread too thinly for any one term to show it."""

from itertools import combinations_with_replacement

import numpy as np

from ._part import Part


class Polynomial(Part):
    """The squares of some columns, and every term of degree two or three in a few others."""

    label = "powers"

    def __init__(self, squared: np.ndarray, crossed: np.ndarray) -> None:
        self._squared, self._crossed = squared, crossed
        self.columns = np.union1d(squared, crossed)

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        # Cubes of the tails would carry the block, so these factors level off.
        factors = 2.4 * np.tanh(scores[:, self._crossed].T / 2)
        parts = [scores[:, self._squared].T ** 2 / 2]
        for degree in (2, 3):
            terms = list(combinations_with_replacement(range(len(factors)), degree))
            parts.append(
                factors[np.array(terms, np.intp).reshape(-1, degree)].prod(axis=1) / degree
            )
        return np.concatenate(parts).T
