"""The swap kernel: step 2 of Algorithm 1 in Berrett et al. (2020), on many chains at once.

The state is laid out [row, chain]. All chains try the same pair at the same time, so the loop
over chains compiles to vector instructions, as long as it holds no call and no branch.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numba import float32, int32, types, uint32, uint64
from numba.extending import intrinsic

from .._compile import kernel
from ..distributions import SwapFamily

_QUADRATIC, _LOOKUP, _TABULATED, _LINEAR = map(int, SwapFamily)
_LOG2_E = float(1 / np.log(2))
# log2(1 + f) / f on [0, 1] as a polynomial, with an error near float32's own.
_LOG2 = tuple(
    np.float32(c)
    for c in np.polynomial.Chebyshev.interpolate(lambda f: np.log2(1 + f) / f, 7, [0, 1])
    .convert(kind=np.polynomial.Polynomial)
    .coef
)
_BATCH = 2048  # Thresholds drawn at a time: a long loop that still fits the first-level cache.
# A table, since a running sum would be kept in 64 bits and halve a vector's lanes.
_STEPS = np.arange(1, _BATCH + 1, dtype=np.uint32) * np.uint32(0x9E3779B9)


@intrinsic
def _bits_of(context: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(types.int32))

    return types.int32(types.float32), generate


@intrinsic
def _other(context: Any, a: Any, b: Any, chosen: Any) -> Any:
    """Give whichever of a and b was not chosen, by arithmetic on their bits.

    Storing a selection straight back compiles to a masked store, which is slow on some processors.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        whole = context.get_value_type(types.Integer.from_bitwidth(a.bitwidth))
        first, second, third = (builder.bitcast(value, whole) for value in arguments)
        return builder.bitcast(builder.sub(builder.add(first, second), third), arguments[0].type)

    return a(a, b, chosen), generate


@kernel
def fill_thresholds(thresholds: np.ndarray, counter: Any) -> None:
    """Draw log2(u / (1 - u)) for uniform u, which log2 odds beat with chance odds / (1 + odds).

    The bits are a hash of the position, keyed by SplitMix64 (Steele, Lea and Flood, 2014), so no
    draw waits for another. They are at most 24 in size, so an impossible swap is never made.
    One call fills at most `_BATCH`.
    """
    key = (counter ^ (counter >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    key = (key ^ (key >> uint64(27))) * uint64(0x94D049BB133111EB)
    key ^= key >> uint64(31)
    start, salt = uint32(key), uint32(key >> uint64(32))
    for k in range(uint64(len(thresholds))):
        position = uint32(start + _STEPS[k])
        bits = uint32(uint32(position ^ (position >> uint32(16))) * uint32(0x85EBCA6B))
        bits = uint32(bits ^ salt)
        bits = uint32(uint32(bits ^ (bits >> uint32(13))) * uint32(0xC2B2AE35))
        u = float32(int32((bits >> uint32(8)) | uint32(1)))
        thresholds[k] = u / (float32(2**24) - u)
    # Two loops run faster than one long one, whose steps would wait for each other.
    for k in range(uint64(len(thresholds))):
        odds = _bits_of(thresholds[k])
        f = float32(int32(odds & int32(2**23 - 1))) * float32(2.0**-23)
        square = f * f
        low = _LOG2[0] + f * _LOG2[1] + square * (_LOG2[2] + f * _LOG2[3])
        high = _LOG2[4] + f * _LOG2[5] + square * (_LOG2[6] + f * _LOG2[7])
        exponent = float32(int32(int32(odds >> int32(23)) - int32(127)))
        thresholds[k] = exponent + f * (low + square * square * high)


@kernel
def _cell(standardised: Any, half: Any) -> Any:
    """Find the cell of `LocationScale`'s table, which has 2 * half cells."""
    t = float32(standardised)
    position = (t / (float32(1) + abs(t)) + float32(1)) * half
    last = half + half - float32(1)
    return uint32(int32(position if position < last else last))


@cache
def swap_kernel(family: int, track: bool) -> Callable[..., None]:
    """Compile the kernel for one `SwapFamily`; with `track`, row indices move with the values."""

    def swap(
        state: np.ndarray,
        indices: np.ndarray,
        pairs: np.ndarray,
        rows: np.ndarray,
        table: np.ndarray,
        origin: float,
        counter: Any,
    ) -> None:
        n_chains, width = uint64(state.shape[1]), rows.shape[1]
        # Arrays made here cannot alias the state, so the loops over them need no checks.
        logs, gaps = np.empty(table.shape[1], np.float32), np.empty(width, np.float32)
        cells, odds = np.empty((4, n_chains), np.uint32), np.empty(n_chains, np.float32)
        thresholds = np.empty(max(_BATCH, state.shape[1]), np.float32)
        used, half = uint64(len(thresholds)), float32(table.shape[1] // 2)
        if family == _TABULATED:
            for k in range(table.shape[1]):
                logs[k] = table[0, k] * _LOG2_E
        for pair in range(len(pairs)):
            i, j = pairs[pair, 0], pairs[pair, 1]
            if used + n_chains > len(thresholds):
                for first in range(0, len(thresholds), _BATCH):
                    counter += uint64(0x9E3779B97F4A7C15)
                    fill_thresholds(thresholds[first : first + _BATCH], counter)
                used = uint64(0)
            first_i, second_i, first_j, second_j = rows[i, 0], rows[i, 1], rows[j, 0], rows[j, 1]
            slope, curve = (first_i - first_j) * _LOG2_E, (second_i - second_j) * _LOG2_E
            if family == _LOOKUP:
                for k in range(uint64(width)):
                    gaps[k] = (rows[i, k] - rows[j, k]) * float32(_LOG2_E)
                for c in range(n_chains):
                    odds[c] = gaps[state[j, c]] - gaps[state[i, c]]
            elif family == _TABULATED:
                for c in range(n_chains):
                    cells[0, c] = _cell((state[j, c] - first_i) * second_i, half)
                    cells[1, c] = _cell((state[i, c] - first_j) * second_j, half)
                    cells[2, c] = _cell((state[i, c] - first_i) * second_i, half)
                    cells[3, c] = _cell((state[j, c] - first_j) * second_j, half)
                for c in range(n_chains):
                    gained = logs[cells[0, c]] + logs[cells[1, c]]
                    odds[c] = gained - (logs[cells[2, c]] + logs[cells[3, c]])
            elif family == _LINEAR:
                for c in range(n_chains):
                    total, u, v = 0.0, indices[i, c], indices[j, c]
                    for k in range(uint64(width)):
                        total += (table[v, k] - table[u, k]) * (rows[i, k] - rows[j, k])
                    odds[c] = total * _LOG2_E
            for c in range(n_chains):
                a, b = state[i, c], state[j, c]
                if family == _QUADRATIC:
                    log2_odds = (b - a) * (slope + (a + b - 2 * origin) * curve)
                    accepted = log2_odds > thresholds[used + c]
                else:
                    accepted = odds[c] > thresholds[used + c]
                moved = b if accepted else a
                state[j, c] = _other(a, b, moved)
                state[i, c] = moved
                if track:
                    u, v = indices[i, c], indices[j, c]
                    row = v if accepted else u
                    indices[j, c] = _other(u, v, row)
                    indices[i, c] = row
            used += n_chains

    # A name of its own gives each variant its own cache file.
    swap.__qualname__ = swap.__name__ = f"swap_{family}_{int(track)}"
    return kernel(swap)
