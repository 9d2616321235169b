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

from ..distributions import SwapFamily
from ._compile import kernel

_QUADRATIC, _LOOKUP, _TABULATED, _LINEAR = map(int, SwapFamily)
_LOG2_E = float(np.log2(np.e))
# 2**f on [0, 1] as a polynomial, with a relative error near float32's own.
_EXP2 = tuple(
    np.float32(c)
    for c in np.polynomial.Chebyshev.interpolate(np.exp2, 5, [0, 1])
    .convert(kind=np.polynomial.Polynomial)
    .coef
)


@intrinsic
def _float_from_bits(context: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(types.float32))

    return types.float32(types.int32), generate


@kernel
def _splitmix(counter: Any) -> Any:
    """SplitMix64's output function (Steele, Lea and Flood, 2014): one key for each pair."""
    counter = (counter ^ (counter >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    counter = (counter ^ (counter >> uint64(27))) * uint64(0x94D049BB133111EB)
    return counter ^ (counter >> uint64(31))


@kernel
def _uniform(chain: Any, key: Any) -> Any:
    """Scramble a pair's key with a chain's, one to one, so each chain's draws are uniform."""
    bits = uint32(chain + uint32(key))
    bits = uint32(uint32(bits ^ (bits >> uint32(16))) * uint32(0x85EBCA6B))
    bits = uint32(bits ^ uint32(key >> uint64(32)))
    bits = uint32(uint32(bits ^ (bits >> uint32(13))) * uint32(0xC2B2AE35))
    return float32(int32((bits >> uint32(8)) | uint32(1))) * float32(2.0**-24)


@kernel
def _accept(log2_odds: Any, uniform: Any) -> Any:
    """Decide a swap with probability odds / (1 + odds); never, at odds below 2**-24."""
    t = float32(log2_odds)
    t = t if t > float32(-60) else float32(-60)
    t = t if t < float32(60) else float32(60)
    whole = np.floor(t)
    f = t - whole
    power = _EXP2[3] + f * (_EXP2[4] + f * _EXP2[5])
    power = _EXP2[0] + f * (_EXP2[1] + f * (_EXP2[2] + f * power))
    odds = power * _float_from_bits(int32((int32(whole) + int32(127)) << int32(23)))
    return uniform < odds * (float32(1) - uniform)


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
        chains: np.ndarray,
        counter: Any,
    ) -> None:
        n_chains, width = uint64(state.shape[1]), rows.shape[1]
        # Arrays made here cannot alias the state, which lets reads from them be vectorised.
        scratch = np.empty(max(width, table.shape[1], state.shape[1]), np.float32)
        if family == _TABULATED:
            for k in range(table.shape[1]):
                scratch[k] = table[0, k] * _LOG2_E
        half = float32(table.shape[1] // 2)
        for pair in range(len(pairs)):
            i, j = pairs[pair, 0], pairs[pair, 1]
            counter += uint64(0x9E3779B97F4A7C15)
            key = _splitmix(counter)
            first_i, second_i, first_j, second_j = rows[i, 0], rows[i, 1], rows[j, 0], rows[j, 1]
            slope, curve = (first_i - first_j) * _LOG2_E, (second_i - second_j) * _LOG2_E
            if family == _LOOKUP:
                for k in range(width):
                    scratch[k] = (rows[i, k] - rows[j, k]) * _LOG2_E
            if family == _LINEAR:
                for c in range(n_chains):
                    total, u, v = 0.0, indices[i, c], indices[j, c]
                    for k in range(width):
                        total += (table[v, k] - table[u, k]) * (rows[i, k] - rows[j, k])
                    scratch[c] = total * _LOG2_E
            for c in range(n_chains):
                a, b = state[i, c], state[j, c]
                if family == _QUADRATIC:
                    log2_odds = float32((b - a) * (slope + (a + b - 2 * origin) * curve))
                elif family == _LOOKUP:
                    log2_odds = scratch[uint32(int32(b))] - scratch[uint32(int32(a))]
                elif family == _TABULATED:
                    log2_odds = (
                        scratch[_cell((b - first_i) * second_i, half)]
                        + scratch[_cell((a - first_j) * second_j, half)]
                        - scratch[_cell((a - first_i) * second_i, half)]
                        - scratch[_cell((b - first_j) * second_j, half)]
                    )
                else:
                    log2_odds = scratch[c]
                accepted = _accept(log2_odds, _uniform(chains[c], key))
                state[i, c], state[j, c] = (b if accepted else a), (a if accepted else b)
                if track:
                    u, v = indices[i, c], indices[j, c]
                    indices[i, c], indices[j, c] = (v if accepted else u), (u if accepted else v)

    # A name of its own gives each variant its own cache file.
    swap.__qualname__ = swap.__name__ = f"swap_{family}_{int(track)}"
    return kernel(swap)
