"""Sums over rows of products of x's features with y's, for a whole block of copies."""

from collections.abc import Callable

import numpy as np

from ..distributions import Distribution
from ._row_sums import centred_sums

# Maps encoded copies of some rows, and which rows they are, to (n_features, n_rows, size).
FeatureMap = Callable[[np.ndarray, slice], np.ndarray]

_CHUNK_VALUES = 2**16


class Centred:
    """The law's features of x, less a centre for each row, and kept within `bounds`."""

    def __init__(
        self, law: Distribution, centre: np.ndarray, bounds: np.ndarray | None = None
    ) -> None:
        """`bounds` has shape (2, n_features)."""
        self.law, self.centre, self.bounds = law, np.ascontiguousarray(centre)[:, :, None], bounds

    def __call__(self, copies: np.ndarray, rows: slice) -> np.ndarray:
        values = self.law.features(copies) - self.centre[:, rows]
        if self.bounds is not None:
            values.clip(*self.bounds[:, :, None, None], out=values)
        return values


def weighted_sums(
    features: FeatureMap, copies: np.ndarray, first: np.ndarray, second: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Give ``first @ f`` and ``second @ f**2``, a few rows at a time to stay in the cache."""
    if isinstance(features, Centred) and len(features.centre) == 1 and len(second) <= 2:
        block = features.law.features(copies)[0]
        bounds = (-np.inf, np.inf) if features.bounds is None else features.bounds[:, 0]
        first = first.reshape(second.shape)
        sums = centred_sums(block, features.centre[0, :, 0], first, second, *bounds)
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
