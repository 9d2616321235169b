"""The star-shaped sampler of the conditional permutation test."""

from typing import Any

import numpy as np

from .._compile import writable
from .._parallel import run_tasks
from .._random import RandomState, draw_seed, stream
from .._tables import (
    Table,
    check_aligned,
    check_choice,
    check_count,
    check_memory,
    complete_rows,
    read_labels,
    read_table,
)
from ..distributions import Distribution, SwapFamily
from ._pairing import default_sweeps, make_schedule
from ._swap import swap_kernel

_BLOCK_VALUES = 2**16
_HUB, _COPIES = 201, 202  # The keys of the streams of `sample_permutations`.
_NO_INDICES = np.zeros((1, 1), np.uint32)


def block_size(n_rows: int) -> int:
    """Give the copies per block: whole vectors, and few enough to stay in the cache."""
    fewest = 32 if n_rows <= 20_000 else 16  # With fewer, the cost of each pair dominates.
    return min(max(_BLOCK_VALUES // n_rows // 16 * 16, fewest), 1024)


def block_sizes(n_rows: int, n_resamples: int) -> list[int]:
    """Split the copies into blocks, by a rule that ignores the number of workers."""
    full, rest = divmod(n_resamples, block_size(n_rows))
    return [block_size(n_rows)] * full + [rest] * (rest > 0)


def _aligned(shape: tuple[int, int], dtype: np.dtype) -> np.ndarray:
    """Give an empty array that starts on a cache line, so that no vector straddles two."""
    buffer = np.empty(shape[0] * shape[1] + 16, dtype)
    start = -buffer.ctypes.data % 64 // buffer.itemsize
    return buffer[start : start + shape[0] * shape[1]].reshape(shape)


def check_sampler_options(n_sweeps: Any, pairing: Any) -> None:
    """Check the two options that every user of the swap sampler takes."""
    check_choice(pairing, "pairing", ("auto", "uniform"))
    if not (isinstance(n_sweeps, str) and n_sweeps == "auto"):
        check_count(n_sweeps, 'n_sweeps, unless "auto",')


def match_law(law: Any, n_rows: int) -> Distribution:
    """Check that `law` describes `n_rows` rows; a law made of scalars describes any number."""
    if not isinstance(law, Distribution):
        raise TypeError(f"The law must be a Distribution, such as Gaussian, not {law!r}.")
    if len(law) == 1:
        return law.take(np.zeros(n_rows, np.intp))
    if len(law) != n_rows:
        raise ValueError(f"The law describes {len(law)} rows, but x has {n_rows}.")
    return law


def encode_possible(law: Distribution, x: Table) -> np.ndarray:
    """Encode x, and refuse values that their own rows' laws rule out."""
    values = law.encode(x)
    n_impossible = law.count_impossible(values)
    if n_impossible:
        raise ValueError(
            f"In {n_impossible} of {len(x)} rows the observed x has a density that is zero or not "
            "finite, so the law cannot be x's. Correct the law, or drop those rows."
        )
    return values


class StarSampler:
    """Draws permutations that are exchangeable with the observed one, for any number of sweeps.

    The schedule runs backwards from the data to a hub, and forwards from the hub to each copy.
    Every step is reversible, so given the hub, the data and the copies are i.i.d. (Besag and
    Clifford, 1989). `guide` is the law that pairs are chosen by, or None for uniform pairs.
    """

    def __init__(
        self,
        values: np.ndarray,
        law: Distribution,
        guide: Distribution | None,
        *,
        n_sweeps: int | str,
        strata: np.ndarray | None,
        rng: np.random.Generator,
    ) -> None:
        n = values.shape[1]
        self.values, self.law, self._terms = values, law, law.swap_terms(values)
        lookup = self._terms is not None and self._terms.family == SwapFamily.LOOKUP
        self._levels = None if self._terms is None else self._terms.levels
        start = values[0] if self._levels is None else np.searchsorted(self._levels, values[0])
        self._start = start.astype(np.uint32 if lookup else np.float64)
        self.n_sweeps = default_sweeps(guide, n) if isinstance(n_sweeps, str) else int(n_sweeps)
        check_memory(8 * n * self.n_sweeps, "The schedule of pairs", "Use fewer n_sweeps.")
        strata = np.zeros(n, np.intp) if strata is None else strata
        steps = make_schedule(guide, strata, self.n_sweeps, rng, tiled=self._terms is not None)
        # The kernel goes pair by pair, so it needs no boundaries between the steps.
        self._steps = steps if self._terms is None else [np.concatenate(steps)]
        backwards = [pairs[::-1].copy() for pairs in reversed(self._steps)]
        self._hub = self.advance(np.arange(n, dtype=np.uint32)[:, None], rng, backwards)[:, 0]
        self.hub = np.ascontiguousarray(values[:, self._hub])

    def indices(self, rng: np.random.Generator, size: int) -> np.ndarray:
        """Draw permutations, of shape (n, size)."""
        return self.advance(np.repeat(self._hub[:, None], size, axis=1), rng, self._steps)

    def draw(self, rng: np.random.Generator, size: int) -> np.ndarray:
        """Draw permuted values, of shape (n_columns, n, size)."""
        if self._terms is None or self._terms.family == SwapFamily.LINEAR:
            return self.values[:, self.indices(rng, size)]
        # A last, partial vector of chains would run several times slower than a whole one.
        state = _aligned((len(self._hub), -(-size // 16) * 16), self._start.dtype)
        state[:] = self._start[self._hub, None]
        self._swap(state, _NO_INDICES, self._steps[0], rng)
        if self._levels is not None:
            return self._levels[state[None, :, :size]]
        return state[None, :, :size].astype(np.float64, copy=False)

    def advance(
        self, indices: np.ndarray, rng: np.random.Generator, steps: list[np.ndarray]
    ) -> np.ndarray:
        """Run `steps` in place on chains held as row indices, of shape (n, n_chains)."""
        for pairs in steps:
            if self._terms is None:
                self._swap_by_density(indices, pairs, rng)
            else:
                self._swap(self._start[indices], indices, pairs, rng)
        return indices

    def _swap(
        self, state: np.ndarray, indices: np.ndarray, pairs: np.ndarray, rng: np.random.Generator
    ) -> None:
        assert self._terms is not None
        family, rows, table, origin, _ = self._terms
        pairs, rows, table = map(writable, (pairs, rows, table))
        swap = swap_kernel(int(family), indices is not _NO_INDICES)
        swap(state, indices, pairs, rows, table, origin, np.uint64(rng.bit_generator.random_raw()))

    def _swap_by_density(
        self, indices: np.ndarray, pairs: np.ndarray, rng: np.random.Generator
    ) -> None:
        """One sweep for a law that offers nothing but `log_density`."""
        i, j = pairs.T
        proposal = indices.copy()
        proposal[i], proposal[j] = indices[j], indices[i]
        after, before = (
            self.law.log_density(self.law.decode(self.values[:, state.T])).T
            for state in (proposal, indices)
        )
        if not (after < np.inf).all():
            raise ValueError(
                "The law's log density is NaN or +inf for some value of x in some other row. "
                "Return -inf where a value is impossible."
            )
        gain = after - before
        accepted = gain[i] + gain[j] > rng.logistic(size=(len(i), indices.shape[1]))
        for side in (i, j):
            indices[side] = np.where(accepted, proposal[side], indices[side])


def sample_permutations(
    x: Any,
    law: Distribution,
    n_resamples: int = 999,
    *,
    n_sweeps: int | str = "auto",
    pairing: str = "auto",
    strata: Any = None,
    random_state: RandomState = None,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> np.ndarray:
    """Draw permutations of x, each as likely as the law makes it.

    If x follows `law`, then x and the copies ``x[indices]`` are exchangeable, for any number of
    sweeps. More sweeps make the copies more nearly independent.

    Parameters
    ----------
    x : array-like of shape (n,) or (n, n_columns)
        The observed values.
    law : Distribution
        The law of x in each row.
    n_resamples : int, default=999
        The number of permutations.
    n_sweeps : int or "auto", default="auto"
        Sweeps of n/2 proposed swaps between the hub and each copy. "auto" is 6 to 50, chosen
        from the law and n alone.
    pairing : {"auto", "uniform"}, default="auto"
        Pair rows whose laws are alike, or at random as in Algorithm 1 of [1]_.
    strata : array-like of shape (n,), optional
        Only rows with the same label trade places.
    random_state : int, RandomState or Generator, optional
        The seed.
    n_jobs : int, optional
        The number of threads. It never changes the result.
    verbose : int, default=0
        Show a progress bar.

    Returns
    -------
    ndarray of shape (n_resamples, n)
        Row indices; it may take at most 4 GiB.

    References
    ----------
    .. [1] Berrett, Wang, Barber and Samworth (2020). The conditional permutation test for
       independence while controlling for confounders. JRSS B 82(1), 175-197.

    Examples
    --------
    >>> from cptlearn import Gaussian, sample_permutations
    >>> law = Gaussian(mean=[0, 0, 100, 100], std=1)
    >>> indices = sample_permutations([0.3, -0.5, 99.2, 101.0], law, 200, random_state=0)
    >>> sorted(set(indices[:, 0].tolist()))  # Only rows with alike laws trade values.
    [0, 1]
    """
    n_resamples = check_count(n_resamples, "n_resamples")
    check_sampler_options(n_sweeps, pairing)
    check_aligned(x=x, strata=strata, law=getattr(law, "labelled", None))
    table = read_table(x, "x")
    n = check_count(len(table), "The number of rows")
    check_memory(8 * n * n_resamples, "The indices", "The tests stream their copies instead.")
    complete_rows({"x": table.values})
    law, seed = match_law(law, n), draw_seed(random_state)
    values = encode_possible(law, table)
    sampler = StarSampler(
        values,
        law,
        law.with_moments(values) if pairing == "auto" else None,
        n_sweeps=n_sweeps,
        strata=None if strata is None else read_labels(strata, "strata"),
        rng=stream(seed, _HUB),
    )
    indices = np.empty((n_resamples, n), np.intp)

    def fill(block: int, size: int) -> None:
        start = block * block_size(n)
        indices[start : start + size] = sampler.indices(stream(seed, _COPIES, block), size).T

    tasks = list(enumerate(block_sizes(n, n_resamples)))
    run_tasks(fill, tasks, n_jobs=n_jobs, verbose=verbose, label="blocks", require="sharedmem")
    return indices
