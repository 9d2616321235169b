"""The law that needs no model: every arrangement within a stratum is equally likely."""

import numpy as np

from .._tables import Table
from ._base import Distribution, SwapFamily, SwapTerms


class Exchangeable(Distribution):
    """The values of x, in no particular order within each stratum."""

    per_row = ("means", "mean", "std")

    def __init__(self, x: Table, strata: np.ndarray | None) -> None:
        self.categories = x.categories
        codes = np.zeros(len(x), np.intp) if strata is None else strata
        features = self.features(x.values.T[:, :, None])[:, :, 0]
        sizes = np.maximum(np.bincount(codes), 1)
        self.means = np.array([np.bincount(codes, row) / sizes for row in features]).T[codes]
        # A user's statistic may ask any law for these; they describe x's first column.
        self.classes = x.categories[0]
        self.mean = (np.bincount(codes, x.values[:, 0]) / sizes)[codes]
        self.std = np.sqrt(np.bincount(codes, (x.values[:, 0] - self.mean) ** 2) / sizes)[codes]

    def encode(self, x: Table) -> np.ndarray:
        return x.values.T

    def decode(self, values: np.ndarray) -> np.ndarray:
        columns = [
            column if categories is None else categories[column.astype(np.intp)]
            for column, categories in zip(values, self.categories, strict=True)
        ]
        return columns[0] if len(columns) == 1 else np.stack(columns, axis=-1)

    def count_impossible(self, values: np.ndarray) -> int:
        return 0

    def features(self, copies: np.ndarray) -> np.ndarray:
        if all(categories is None for categories in self.categories):
            return copies
        parts = []
        for column, categories in zip(copies, self.categories, strict=True):
            if categories is None:
                parts.append(column[None])
            else:
                parts.append(
                    column == np.arange(len(categories))[len(categories) == 2 :, None, None]
                )
        return np.concatenate(parts, dtype=float)

    def expected_features(self) -> np.ndarray:
        return self.means.T

    def swap_terms(self, values: np.ndarray) -> SwapTerms:
        zeros = np.zeros((len(self), 2))
        if len(values) == 1:
            return SwapTerms(SwapFamily.QUADRATIC, zeros)
        return SwapTerms(SwapFamily.LINEAR, zeros, zeros)

    def pairing_keys(self, rng: np.random.Generator, n_sweeps: int) -> np.ndarray:
        return rng.random((n_sweeps, len(self)))

    @property
    def n_sweeps(self) -> int:
        return 10

    def with_moments(self, values: np.ndarray) -> Distribution:
        return self
