"""Sums over rows of products of x's features with y's, for a whole block of copies."""

from collections.abc import Callable

import numpy as np

from ..distributions import Distribution
from ..learning import EXACT_FIT, Projection
from ._row_sums import centred_sums

# Maps encoded copies of some rows, and which rows they are, to (n_features, n_rows, size).
FeatureMap = Callable[[np.ndarray, slice], np.ndarray]

_CHUNK_VALUES = 2**16


class Centred:
    """The law's features of x, less a centre for each row."""

    def __init__(self, law: Distribution, centre: np.ndarray) -> None:
        self.law, self.centre = law, np.ascontiguousarray(centre)[:, :, None]

    def __call__(self, copies: np.ndarray, rows: slice) -> np.ndarray:
        return self.law.features(copies) - self.centre[:, rows]


def weighted_sums(
    features: FeatureMap, copies: np.ndarray, first: np.ndarray, second: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Give ``first @ f`` and ``second @ f**2``, a few rows at a time to stay in the cache."""
    if isinstance(features, Centred) and len(features.centre) == 1 and len(second) <= 2:
        block = features.law.features(copies)[0]
        sums = centred_sums(block, features.centre[0, :, 0], first.reshape(second.shape), second)
        return sums[:1], sums[1:]
    n, step = copies.shape[1], max(1, _CHUNK_VALUES // copies.shape[2])
    linear, squared = np.zeros(()), np.zeros(())
    for start in range(0, n, step):
        rows = slice(start, start + step)
        block = features(copies[:, rows], rows)
        linear = linear + first[..., rows] @ block
        block *= block
        squared = squared + second[..., rows] @ block
    return linear, squared


def ratio(numerator: np.ndarray, squared: np.ndarray) -> np.ndarray:
    """Divide by a square root, with 0 / 0 read as no evidence."""
    return numerator / np.sqrt(np.where(squared > 0, squared, np.inf))


def largest(cells: np.ndarray) -> np.ndarray:
    """Reduce (n_features, n_targets, size) to the one signed cell, or to the largest size."""
    return cells[0, 0] if cells.shape[:2] == (1, 1) else np.abs(cells).max(axis=(0, 1))


class Covariances:
    """For each feature of x and each residual of y: the sum of products, and its variance.

    With `groups`, the variance counts each group's sum as one term. `prior` is added to it.
    """

    def __init__(
        self,
        features: FeatureMap,
        fit: Projection,
        weights: np.ndarray | float,
        prior: np.ndarray | float = 0.0,
        dtype: type = np.float64,
    ) -> None:
        self.features, self._group_sums, self._prior = features, fit.group_sums, prior
        # What is left of a target that Z determines is rounding error.
        self._weights = weights * (fit.unexplained > EXACT_FIT)
        self.residuals = (fit.residuals * self._weights).T.astype(dtype, order="C")
        self._first, self._second = self.residuals, self.residuals**2

    def __call__(self, copies: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self._group_sums is None:
            sums, variances = weighted_sums(self.features, copies, self._first, self._second)
            return sums, variances + self._prior
        block = self.features(copies, slice(None))
        by_group = [self._group_sums.multiply(residual).tocsr() for residual in self.residuals]
        squares = [[((sums @ f) ** 2).sum(axis=0) for sums in by_group] for f in block]
        return self._first @ block, np.array(squares) + self._prior

    def discount(
        self, observed: np.ndarray, fit: Projection, rng: np.random.Generator | None
    ) -> None:
        """Allow for a law that was fitted on these rows.

        The observed residuals of x then avoid the directions that y's residuals avoid, while a
        copy's do not, so their sum of products is more variable than it looks: by n / (n - d)
        for d shared terms. Given x, its true variance is that of y's noise against the part of
        x's residuals outside y's terms (the HC2 estimate). Shrinking the weights along the
        observed residuals restores that scale; it leaves a fresh copy as it was, and one that
        equals the data tied with it.
        """
        sums, apparent = (cells[..., 0] for cells in self(observed))
        own = self.features(observed, slice(None))[..., 0].astype(float)
        outside = fit.project(own.T).T
        held_out = (fit.held_out_residuals(rng) * self._weights).T
        if self._group_sums is None:
            actual = outside**2 @ np.abs(self.residuals * held_out).T
        else:
            inside, without = (
                np.array([self._group_sums @ (f * side).T for f in outside])
                for side in (self.residuals, held_out)
            )
            actual = np.abs(inside * without).sum(axis=1)
        actual = actual + (self._prior if np.isscalar(self._prior) else self._prior[..., 0])  # type: ignore[index]
        kept = np.minimum(ratio(np.sqrt(apparent), actual), 1.0)
        along = own / ((own**2).sum(axis=1, keepdims=True) + 1e-300)
        shrunk = self.residuals - ((1 - kept) * sums)[:, :, None] * along[:, None]
        self._first = shrunk.astype(self.residuals.dtype)
