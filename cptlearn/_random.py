"""Seeds to streams, so that results never depend on how work is shared out."""

from numbers import Integral

import numpy as np

RandomState = int | np.random.RandomState | np.random.Generator | None


def draw_seed(random_state: RandomState) -> int:
    """Turn any `random_state` into one integer, from which `stream` derives the rest."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**63, dtype=np.int64))
    if random_state is None or isinstance(random_state, np.random.Generator):
        return int(np.random.default_rng(random_state).integers(2**63))
    if isinstance(random_state, Integral) and random_state >= 0:
        return int(random_state)
    raise ValueError(
        "random_state must be None, a non-negative integer, a RandomState or a Generator, "
        f"not {random_state!r}."
    )


def stream(seed: int, *key: int) -> np.random.Generator:
    """Give the independent stream that `key` names under `seed`."""
    # The leading word keeps these streams apart from default_rng(seed) and its spawn, which
    # users make their data with.
    sequence = np.random.SeedSequence(seed, spawn_key=(0xC97, *key))
    return np.random.Generator(np.random.SFC64(sequence))


def assign_folds(
    n_rows: int, n_folds: int, rng: np.random.Generator, groups: np.ndarray | None = None
) -> np.ndarray:
    """Give each row a fold at random by position, or by group code; never by value."""
    if groups is None:
        return rng.permutation(n_rows) % n_folds
    codes = np.unique(groups, return_inverse=True)[1]
    return (rng.permutation(codes.max() + 1) % n_folds)[codes]
