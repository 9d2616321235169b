"""The sums over rows that each pair needs, without an array for any product."""

import numpy as np
from numba import float32, njit, uint64

from ..._compile import kernel

_CHUNK = 4096  # Rows that stay in the cache, and that single precision can sum.


# Reassociation lets the sums run in vector registers.
@njit(nogil=True, fastmath={"reassoc", "contract"})
def _chunk_sums(u: np.ndarray, w: np.ndarray, r: np.ndarray, a: np.ndarray) -> tuple:
    total = spread = shared = expected = fourth = float32(0)
    for i in range(uint64(len(u))):
        product, square = u[i] * r[i], r[i] * r[i]
        inflated = product * a[i] * a[i]
        total += product
        spread += inflated * product
        shared += inflated * u[i] * u[i]
        expected += w[i] * square
        fourth += abs(w[i]) * square * square
    return total, spread, shared, expected, fourth


@kernel
def pair_sums(
    u: np.ndarray, w: np.ndarray, r: np.ndarray, a: np.ndarray, xs: np.ndarray, ys: np.ndarray
) -> np.ndarray:
    """Sum u r, (a u r)^2, a^2 u^3 r, w r^2 and |w| r^4, for rows `xs` of u and w and `ys` of r."""
    sums = np.zeros((5, len(xs)))
    for start in range(0, len(a), _CHUNK):
        stop = start + _CHUNK
        for k in range(len(xs)):
            j = xs[k]
            parts = _chunk_sums(
                u[j][start:stop], w[j][start:stop], r[ys[k]][start:stop], a[start:stop]
            )
            for m in range(5):
                sums[m, k] += parts[m]
    return sums


@kernel
def group_sums(
    weights: np.ndarray, u: np.ndarray, r: np.ndarray, ys: np.ndarray, groups: np.ndarray
) -> np.ndarray:
    """With s and t each group's sums of weights * r and weights * u, give s @ s and s @ t."""
    own, totals = np.zeros(groups.max() + 1), np.empty(groups.max() + 1)
    for i in range(len(u)):
        own[groups[i]] += weights[i] * u[i]
    sums = np.empty((2, len(ys)))
    for k in range(len(ys)):
        totals[:], row = 0, r[ys[k]]
        for i in range(uint64(len(u))):
            totals[uint64(groups[i])] += weights[i] * row[i]
        sums[0, k], sums[1, k] = totals @ totals, totals @ own
    return sums


@kernel
def bin_values(values: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Give each value one of `count` bins on its side of zero, even in its root; and their sizes.

    The negative values have the first bins.
    """
    below = above = float32(1e-30)
    for value in values:
        below, above = max(below, -value), max(above, value)
    bins, sizes, top = np.empty(len(values), np.uint8), np.zeros(2 * count), float32(count - 0.01)
    for i in range(uint64(len(values))):
        reach, first = (above, count) if values[i] > 0 else (-below, 0)
        bins[i] = first + np.int32(top * np.sqrt(values[i] / reach))
    for k in bins:
        sizes[k] += 1
    return bins, sizes


@kernel
def bin_sums(w: np.ndarray, xs: np.ndarray, bins: np.ndarray, count: int) -> np.ndarray:
    """Sum the rows `xs` of w in each of `count` bins."""
    sums = np.zeros((len(xs), count))
    for k in range(len(xs)):
        row, out = w[xs[k]], sums[k]
        for i in range(uint64(len(row))):
            out[bins[i]] += row[i]
    return sums
