"""The size of the rare terms that a weighted mean depends on, and that a sample may lack."""

from dataclasses import dataclass

import numpy as np

from ._diagnostics import WeightDiagnostics
from ._ratio_error import sum_by


@dataclass(frozen=True, eq=False)
class Rows:
    """The rows behind some weighted means."""

    shares: np.ndarray
    values: np.ndarray  # Of shape (n, k), less whatever a ratio's columns explain.
    groups: np.ndarray | None

    def jumps(self, coefficients: np.ndarray) -> tuple[float, ...]:
        """Give `product_jumps` for a combination of the values, enlarged if its tail is long."""
        values = self.values @ coefficients
        jumps = product_jumps(self.shares, values[:, None], self.groups)
        outward = np.copysign(1, jumps[0]) * values[self.shares > 0]
        if not np.ptp(outward):
            return ()
        # Beyond the sample's largest value, a Pareto tail has this many times its size on average.
        index = np.nan_to_num(WeightDiagnostics(outward - outward.min()).tail_index)
        return tuple(jump / (1 - np.clip(index, 0, 0.8)) for jump in jumps)


def product_jumps(
    shares: np.ndarray, factors: np.ndarray, groups: np.ndarray | None
) -> tuple[float, ...]:
    """Give the signed size of a rare term in the weighted mean of the product of some columns.

    It is the third cumulant over the second, were the weights and the columns independent, so it
    counts extremes that could share a row even if in this sample none do. What is rare may be a
    row or a whole group, and each gives a size.
    """
    if groups is None:
        return (_size(shares, factors),)
    totals = np.bincount(groups, shares)
    means = sum_by(shares[:, None] * factors, groups) / totals.clip(1e-300)[:, None]
    return _size(shares, factors), _size(totals, means)


def _size(shares: np.ndarray, factors: np.ndarray) -> float:
    size = shares @ shares**2 / (shares @ shares)
    for factor in factors.T:
        centred = factor - shares @ factor
        squares = shares * (centred / (np.abs(centred).max() or 1.0)) ** 2
        size *= squares @ centred / (squares.sum() or 1.0)
    return float(size)
