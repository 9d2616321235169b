"""What every per-row law provides."""

import copy
from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple, Self

import numpy as np

from .._random import RandomState, draw_seed, stream
from .._tables import Table, check_count, check_memory, read_numbers, take_rows
from ._keys import location_keys, location_sweeps

# Users make their x with `sample` and test it under the same seed, so no one else has this key.
_SAMPLE_STREAM = 200


class SwapFamily(IntEnum):
    """How the log density of value v in row i is found, up to factors h(v) c(i)."""

    QUADRATIC = 0  # rows[i, 0] * (v - origin) + rows[i, 1] * (v - origin) ** 2
    LOOKUP = 1  # rows[i, v], as float32 padded to whole vectors of 8
    TABULATED = 2  # table[0, cell of (v - rows[i, 0]) * rows[i, 1]]
    LINEAR = 3  # rows[i] @ table[row that v came from]


class SwapTerms(NamedTuple):
    """The O(n) numbers from which a compiled kernel finds the odds of any swap."""

    family: SwapFamily
    rows: np.ndarray
    table: np.ndarray = np.zeros((1, 1))
    origin: float = 0.0
    levels: np.ndarray | None = None  # For LOOKUP: the sorted values, if they are not 0, 1, ...


class Distribution:
    """Base class for the law of X in each of n rows.

    A subclass needs only ``__len__`` and `log_density` to work in the permutation test, where
    the density may be off by factors h(x) c(z). For the randomization test it adds `draw`,
    ``mean`` and ``std``. Naming its per-row attributes in ``per_row`` gives it ``__len__`` and
    `take`, which `nan_policy="omit"` and cross-fitting need.

    Attributes
    ----------
    mean, std : ndarray of shape (n,)
        The mean and standard deviation in each row.

    Examples
    --------
    >>> import numpy as np
    >>> from cptlearn import Distribution, sample_permutations
    >>> class Laplace(Distribution):
    ...     per_row = ("centre",)
    ...     def __init__(self, centre):
    ...         self.centre = centre
    ...     def log_density(self, x):
    ...         return -np.abs(x - self.centre)
    >>> sample_permutations([0.1, 1.2, 1.9], Laplace(np.arange(3.0)), n_resamples=5).shape
    (5, 3)
    """

    per_row: tuple[str, ...] = ()
    is_discrete = False
    labelled: Any = None  # A pandas object it was made from, whose index x must share.
    mean: np.ndarray
    std: np.ndarray

    def __len__(self) -> int:
        return len(getattr(self, self.per_row[0]))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self)} rows)"

    def log_density(self, x: Any) -> np.ndarray:
        """Give the log density of ``x[..., i]`` under the law of row i, in the shape of `x`."""
        raise NotImplementedError

    def cdf(self, x: Any) -> np.ndarray:
        """Give the probability of a value at most ``x[..., i]`` under the law of row i."""
        raise NotImplementedError(f"{type(self).__name__} has no distribution function.")

    def cdf_below(self, x: Any) -> np.ndarray:
        """Give the probability of a value strictly below ``x[..., i]`` under the law of row i."""
        return self.cdf(x) - (np.exp(self.log_density(x)) if self.is_discrete else 0.0)

    def draw(self, rng: np.random.Generator, size: int) -> np.ndarray:
        """Draw encoded copies, of shape (n_columns, n, size)."""
        raise ValueError(
            f"{type(self).__name__} cannot be sampled, so it works only in the permutation test."
        )

    def sample(self, n_resamples: int = 1, random_state: RandomState = None) -> np.ndarray:
        """Draw independent copies of x, of shape (n_resamples, n)."""
        n_resamples = check_count(n_resamples, "n_resamples")
        check_memory(8 * n_resamples * len(self), "The sample", "Draw it in smaller batches.")
        drawn = self.draw(stream(draw_seed(random_state), _SAMPLE_STREAM), n_resamples)
        return self.decode(drawn.transpose(0, 2, 1))

    def take(self, rows: Any) -> Self:
        """Give the law of some of the rows, chosen by position or mask."""
        if not self.per_row:
            raise ValueError(f"{type(self).__name__} must list `per_row` for rows to be dropped.")
        part = copy.copy(self)
        part.labelled = None
        for name in self.per_row:
            setattr(part, name, take_rows(getattr(self, name), np.asarray(rows)))
        return part

    def encode(self, x: Table) -> np.ndarray:
        """Give x as the floats that samplers and statistics work on, of shape (n_columns, n)."""
        if x.shape[1] != 1:
            raise ValueError(
                f"{type(self).__name__} is a law for one column, but x has {x.shape[1]}."
            )
        return read_numbers(x, f"For a {type(self).__name__} law, x").values.T

    def decode(self, values: np.ndarray) -> np.ndarray:
        """Undo `encode` on an array of shape (n_columns, ...); several columns come last."""
        return values[0]

    def count_impossible(self, values: np.ndarray) -> int:
        """Count the rows whose encoded value has no positive, finite density."""
        return int(np.count_nonzero(~np.isfinite(self.log_density(self.decode(values)))))

    def features(self, copies: np.ndarray) -> np.ndarray:
        """Give the numbers that statistics see in encoded copies, shape (n_features, n, size)."""
        return copies

    def expected_features(self) -> np.ndarray:
        """Give the mean of `features` in each row, of shape (n_features, n)."""
        return self.mean[None]

    def residuals(self, copies: np.ndarray) -> np.ndarray:
        """Give what Z leaves unexplained in the `features` of encoded copies."""
        return self.features(copies) - self.expected_features()[:, :, None]

    def swap_terms(self, values: np.ndarray) -> SwapTerms | None:
        """Give terms for a compiled kernel, or None to have `log_density` called instead."""
        return None

    def unrounded(self) -> Self:
        """Give the law as it is before any draw moves to the nearest value of a support."""
        return self

    def pairing_keys(self, rng: np.random.Generator, n_sweeps: int) -> np.ndarray:
        """Give noisy keys in [0, inf), shape (n_sweeps, n), that sort alike rows together."""
        return location_keys(self.mean, self.std, rng, n_sweeps)

    @property
    def n_sweeps(self) -> int:
        """The sweeps after which a copy has all but forgotten where it started."""
        return location_sweeps(self.mean, self.std)

    def with_moments(self, values: np.ndarray) -> "Distribution":
        """Give a law that has ``mean`` and ``std``, using at most the order statistics of x."""
        if hasattr(self, "mean") and hasattr(self, "std"):
            return self
        stand_in = Distribution()
        stand_in.per_row = ("mean", "std")
        stand_in.mean, stand_in.std = _moments_on_grid(self, np.sort(values[0]))
        return stand_in

    def _merge(self, others: Sequence[Any]) -> Self:
        """Stack the rows of laws of this type; subclasses also merge what is not per row."""
        merged = copy.copy(self)
        for name in self.per_row:
            setattr(merged, name, np.concatenate([getattr(law, name) for law in [self, *others]]))
        return merged

    def _values(self, x: Any, dtype: Any = float) -> np.ndarray:
        """Read an argument of `log_density` or `cdf`, with no silent broadcast over rows."""
        array = np.asarray(x, dtype=dtype)
        if array.shape == (len(self), 1) and len(self) > 1:
            array = array[:, 0]
        if array.ndim and len(self) > 1 and array.shape[-1] != len(self):
            raise ValueError(f"x has shape {array.shape}, but the law has {len(self)} rows.")
        return array


def concatenate(laws: Sequence[Distribution], rows: Sequence[np.ndarray]) -> Distribution:
    """Join laws of one family, where ``laws[k]`` describes the rows ``rows[k]`` of the result."""
    families = sorted({type(law).__name__ for law in laws})
    if len(families) > 1 or not laws[0].per_row:
        raise ValueError(
            f"The folds gave laws that cannot be joined ({', '.join(families)}). Use a "
            "conditional model whose laws are of one family and list `per_row`."
        )
    return laws[0]._merge(laws[1:]).take(np.argsort(np.concatenate(rows)))


def per_row_numbers(**parameters: Any) -> list[np.ndarray]:
    """Read a law's parameters, each a number or one value per row, as arrays of one length."""
    arrays = {}
    for name, value in parameters.items():
        array = np.array(value, dtype=float, ndmin=1)
        if array.ndim == 2 and array.shape[1] == 1:
            array = array[:, 0]
        if array.ndim != 1:
            raise ValueError(f"{name} must be a number or one column, not of shape {array.shape}.")
        arrays[name] = array
    lengths = {len(array) for array in arrays.values()} - {1}
    if len(lengths) > 1:
        raise ValueError(f"{' and '.join(arrays)} differ in length: {sorted(lengths)}.")
    n_rows = max(lengths, default=1)
    return [a if len(a) == n_rows else np.full(n_rows, a[0]) for a in arrays.values()]


def require_law(valid: np.ndarray, requirement: str) -> None:
    """Raise an error that counts the rows whose parameters define no law."""
    if not valid.all():
        raise ValueError(
            f"{np.count_nonzero(~valid)} of {len(valid)} rows have no conditional law: "
            f"{requirement}. Drop those rows, or use a model that covers them."
        )


def _moments_on_grid(law: Distribution, ordered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Approximate each row's moments under the permutation law, on quantiles of x."""
    n = len(ordered)
    size = min(n, int(np.clip(2e7 // n, 16, 256)))
    grid = ordered[np.linspace(0, n - 1, size).round().astype(int)]
    log_weight = np.array([law.log_density(np.full(n, value)) for value in grid], dtype=float)
    log_weight[~np.isfinite(log_weight)] = -1e30
    # Balancing rows and columns (Sinkhorn) removes the unknown factors h(x) and c(z).
    for axis in (1, 0, 1, 0):
        log_weight -= log_weight.max(axis=axis, keepdims=True)
    weight = np.exp(log_weight) + 1e-30
    for axis in (1, 0) * 15:
        weight /= weight.sum(axis=axis, keepdims=True)
    offsets = grid - grid[size // 2]
    mean = offsets @ weight
    floor = (np.ptp(grid) or 1.0) / (2 * size)
    return mean + grid[size // 2], np.sqrt(np.maximum(offsets**2 @ weight - mean**2, floor**2))
