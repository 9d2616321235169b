"""Quantile bins, by a search with no branches, which is several times faster than NumPy's."""

import numpy as np

from .._compile import kernel, writable


@kernel
def _count_edges(values: np.ndarray, edges: np.ndarray, bins: np.ndarray) -> None:
    step = (len(edges) + 1) // 2
    while step:
        for i in range(len(values)):
            bins[i] += step * (edges[np.uint64(bins[i] + step - 1)] <= values[i])
        step //= 2


def rank_bins(column: np.ndarray, n_bins: int) -> np.ndarray:
    """Bin by quantiles, into a power of two of bins; tied values share a bin."""
    edges = np.sort(column)[np.arange(1, n_bins) * len(column) // n_bins]
    bins = np.zeros(len(column), np.intp)
    _count_edges(writable(column), edges, bins)
    return bins
