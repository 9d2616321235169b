"""The sums that linear statistics need from a block of copies, in one pass over it."""

import numpy as np
from numba import uint64

from .._compile import kernel, writable


@kernel
def _accumulate(
    copies: np.ndarray,
    centre: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    low: float,
    high: float,
    out: np.ndarray,
) -> None:
    n_chains = uint64(copies.shape[1])
    linear, squared = np.empty(n_chains), np.empty(n_chains)
    for target in range(len(first)):
        linear[:], squared[:] = 0.0, 0.0
        for i in range(uint64(len(copies))):
            offset, weight, square_weight = centre[i], first[target, i], second[target, i]
            for c in range(n_chains):
                value = min(max(copies[i, c] - offset, low), high)
                linear[c] += weight * value
                squared[c] += square_weight * value * value
        for c in range(n_chains):
            out[0, target, c], out[1, target, c] = linear[c], squared[c]


def centred_sums(
    copies: np.ndarray,
    centre: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    low: float,
    high: float,
) -> np.ndarray:
    """Give ``first @ r`` and ``second @ r**2`` for ``r = copies - centre[:, None]``, clipped.

    `copies` has shape (n, size) and the weights (n_targets, n).
    """
    out = np.empty((2, len(first), copies.shape[1]))
    _accumulate(*map(writable, (copies, centre, first, second)), float(low), float(high), out)
    return out
