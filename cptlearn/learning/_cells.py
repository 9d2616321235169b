"""Rows with the very same Z, such as one booking's rooms or one cell of a factorial design."""

import numpy as np

from ._part import Part


class Cells(Part):
    """An intercept for each value of Z that occurs repeatedly: the narrowest of all kernels."""

    label = "cells"

    def __init__(self, columns: np.ndarray, mix: np.ndarray, keys: np.ndarray) -> None:
        self.columns, self._mix, self._keys = columns, mix, keys

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        return 1.0 * (_keys(scores[:, self.columns], self._mix)[:, None] == self._keys)


def _keys(points: np.ndarray, mix: np.ndarray) -> np.ndarray:
    """Give one number for each row, which other rows share only if they are equal."""
    return np.einsum("ij,j->i", points, mix).round(9)


def find_cells(
    scores: np.ndarray, columns: np.ndarray, most: int, rng: np.random.Generator
) -> Cells | None:
    """Give the `most` largest cells of two rows or more."""
    mix = rng.normal(size=len(columns))
    keys, counts = np.unique(_keys(scores[:, columns], mix), return_counts=True)
    largest = np.argsort(-counts, kind="stable")[: min(most, np.count_nonzero(counts > 1))]
    return Cells(columns, mix, keys[largest]) if len(largest) else None
