"""Schedules of pairs. A schedule depends on the law, never on how x is arranged."""

from typing import Any

import numpy as np

from ..distributions import Distribution

# Longer tables are cut into tiles of alike rows. All sweeps of a round then run on one tile
# while it sits in the cache, and each round draws new tiles.
_TILE_ROWS = 2048
_TILED_FROM = 2 * _TILE_ROWS
_ROUND_SWEEPS = 14


def default_sweeps(law: Distribution | None, n_rows: int) -> int:
    """Choose the number of sweeps from the law alone; None stands for uniform pairs."""
    if law is None:
        return 50  # As in Berrett et al. (2020).
    # In a short table neighbours are less alike, and sweeps cost next to nothing.
    return max(law.n_sweeps, min(50, 5000 // n_rows))


def make_schedule(
    law: Distribution | None,
    strata: np.ndarray,
    n_sweeps: int,
    rng: np.random.Generator,
    *,
    tiled: bool = True,
) -> list[np.ndarray]:
    """Give steps of disjoint pairs within `strata`, each of shape (n_pairs, 2).

    Rows whose laws are alike are paired, or, with no `law`, rows drawn uniformly. Unless tiles
    are used, a step is one sweep.
    """
    n = len(strata)
    if law is None:
        batches = [n_sweeps] if n < _TILED_FROM else [1] * n_sweeps
        return [s for size in batches for s in _pair(rng.random((size, n)), strata, shift=False)]
    if n < _TILED_FROM:
        return _pair(law.pairing_keys(rng, n_sweeps), strata)
    if not tiled:
        return [_pair(law.pairing_keys(rng, 1), strata)[0] for _ in range(n_sweeps)]
    steps = []
    for sweeps in np.array_split(np.arange(n_sweeps), -(-n_sweeps // _ROUND_SWEEPS)):
        order = _order(law.pairing_keys(rng, 1), strata)[0]
        # Cut at the start of a small stratum rather than through it.
        cuts = np.arange(_TILE_ROWS, n, _TILE_ROWS)
        starts = np.searchsorted(strata[order], strata[order[cuts]])
        for rows in np.split(order, np.where(cuts - starts < _TILE_ROWS // 2, starts, cuts)):
            keys = law.take(rows).pairing_keys(rng, len(sweeps))
            steps += [rows[pairs] for pairs in _pair(keys, strata[rows])]
    return steps


def _order(keys: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """Sort each row of `keys` by stratum, then key."""
    if strata.min() < strata.max():
        keys = keys + (strata - strata.min()) * np.floor(keys.max() + 1)
    return np.argsort(keys, axis=1).astype(np.uint32)


def _pair(keys: np.ndarray, strata: np.ndarray, shift: bool = True) -> list[np.ndarray]:
    """Pair neighbours in each sweep's order; with `shift`, odd sweeps start one row later.

    The shift links rows whose laws are so far apart that noise never reorders them.
    """
    if (strata == strata[0]).all():
        n = len(strata)
        starts = 0, int(shift and n > 2)
        slots: list[Any] = [slice(start, n - (n - start) % 2) for start in starts]
    else:
        slots = _slots(np.sort(strata), shift)
    orders = _order(keys, strata)
    return [order[slots[sweep % 2]].reshape(-1, 2) for sweep, order in enumerate(orders)]


def _slots(ordered: np.ndarray, shift: bool) -> list[np.ndarray]:
    """Give the sorted positions that even and odd sweeps pair, never across two strata."""
    first = np.searchsorted(ordered, ordered, "left")
    last = np.searchsorted(ordered, ordered, "right")
    position = np.arange(len(ordered))
    slots = []
    for offset in (0, shift & (last - first > 2)):
        left = np.flatnonzero(((position - first) % 2 == offset) & (position + 1 < last))
        slots.append(np.column_stack([left, left + 1]))
    return slots
