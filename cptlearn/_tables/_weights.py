"""Single columns of numbers, and weights."""

from typing import Any

import numpy as np

from ._checks import complete_rows
from ._reading import read_numbers


def read_column(data: Any, name: str) -> np.ndarray:
    """Read one column of numbers, of shape (n,) or (n, 1), which may have gaps."""
    values = read_numbers(data, name, finite=False).values
    if values.shape[1] != 1 or not len(values):
        raise ValueError(f"{name} must be one column with rows, but has shape {values.shape}.")
    return values[:, 0]


def read_weights(data: Any, name: str) -> np.ndarray:
    """Read weights that are finite, non-negative and not all zero, as a new array."""
    weights = read_column(data, name).copy()
    complete_rows({name: weights})
    if weights.min() < 0:
        raise ValueError(
            f"{name} is negative in {np.count_nonzero(weights < 0)} of {len(weights)} rows. "
            "Weights are ratios of densities; if these are logarithms, exponentiate them."
        )
    if not weights.max():
        raise ValueError(
            f"{name} is zero in every row, an effective sample size of 0: the source does not "
            "cover the target."
        )
    return weights
