"""Sums over a Gaussian kernel, with no matrix of weights."""

import math

import numpy as np
from numba import uint64

from .._compile import kernel, writable

_LANES = 256  # Queries at a time: the loops over them vectorise, and stay in the cache.
# Calls to exp do not vectorise, so exp(-t) is a power of 2 times a series, right to 1e-12.
_SERIES = tuple(math.log(2) ** k / math.factorial(k) for k in range(11))
_ROUNDER = 1.5 * 2.0**52 + 1023  # Adding it leaves a float's exponent in the lowest bits.
_FARTHEST = 450.0  # Weights below 2**-450 count for nothing, and subnormal ones are slow.


@kernel
def _accumulate(
    queries: np.ndarray,
    train: np.ndarray,
    periods: np.ndarray,
    x: np.ndarray,
    query_groups: np.ndarray,
    train_groups: np.ndarray,
    out: np.ndarray,
) -> None:
    logs, powers = np.empty(_LANES), np.empty(_LANES)
    bits, c = powers.view(np.int64), _SERIES
    for start in range(0, queries.shape[1], _LANES):
        first, size = uint64(start), uint64(min(_LANES, queries.shape[1] - start))
        total, linear, squared = np.zeros(size), np.zeros(size), np.zeros(size)
        for i in range(len(train)):
            group, value = train_groups[i], x[i]
            for q in range(size):
                logs[q] = -_FARTHEST if query_groups[first + q] == group else 0.0
            for j in range(len(periods)):
                centre, period = train[i, j], periods[j]
                for q in range(size):
                    gap = abs(queries[j, first + q] - centre)
                    gap = gap if gap < period - gap else period - gap
                    logs[q] -= gap * gap
            for q in range(size):
                log = logs[q] if logs[q] > -_FARTHEST else -_FARTHEST
                powers[q] = log + _ROUNDER
                f = log - (powers[q] - _ROUNDER)
                f2 = f * f
                f4 = f2 * f2
                low = c[0] + f * c[1] + f2 * (c[2] + f * c[3])
                middle = c[4] + f * c[5] + f2 * (c[6] + f * c[7])
                logs[q] = low + f4 * (middle + f4 * (c[8] + f * c[9] + f2 * c[10]))
            for q in range(size):
                bits[q] <<= 52
            for q in range(size):
                weight = logs[q] * powers[q]
                total[q] += weight
                linear[q] += weight * value
                squared[q] += weight * (value * value)
        for q in range(size):
            out[0, first + q], out[1, first + q], out[2, first + q] = (
                total[q],
                linear[q],
                squared[q],
            )


def kernel_sums(
    queries: np.ndarray,
    train: np.ndarray,
    x: np.ndarray,
    bandwidth: np.ndarray,
    periods: np.ndarray,
    groups: tuple[np.ndarray, np.ndarray],
) -> np.ndarray:
    """Give each query's kernel-weighted sums of 1, x and x**2 over the training rows.

    A column with a finite period is circular. `groups` holds the codes of the queries and of the
    training rows; rows with one code do not weigh on each other.
    """
    unit, circular = bandwidth * math.sqrt(2 * math.log(2)), periods < np.inf
    scaled = []
    for part in (queries, train):
        part = part - train[0]
        part[:, circular] %= periods[circular]
        scaled.append(part / unit)
    arrays = scaled[0].T, scaled[1], periods / unit, x, *(codes.astype(float) for codes in groups)
    out = np.empty((3, len(queries)))
    _accumulate(*map(writable, arrays), out)
    return out
