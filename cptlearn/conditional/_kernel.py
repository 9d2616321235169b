"""The kernel-weighted model of the bikeshare analysis in Berrett et al. (2020)."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from .._tables import Table
from ..distributions import Distribution, Gaussian
from ..learning import Design
from ._base import ConditionalModel, numbers_of
from ._kernel_sums import kernel_sums

_CHUNK_PAIRS = 2**26  # Compiled code cannot be interrupted, so each call is kept short.
_CANDIDATES = 2.0 ** np.arange(-6, 2.1, 0.5)


class KernelGaussian(ConditionalModel):
    """x given Z is normal, with a kernel-weighted mean and variance.

    A training row weighs ``exp(-d**2 / 2)``, where d is its distance in bandwidths, and nothing
    unless it matches in every exact column. The time taken is the number of pairs of a training
    and a query row that match.

    Parameters
    ----------
    bandwidth : float or dict, optional
        The kernel's standard deviation in the columns' own units: one for all, or one for each
        column by label. By default it is a multiple of each column's standard deviation, chosen
        by leave-one-out likelihood.
    exact : column labels or positions, optional
        Columns that must match exactly. Categorical columns always must.
    periods : dict, optional
        The period of each circular column, such as ``{"minute": 1440}``.
    min_weight : float, default=0
        The total weight that a row needs to have a law; see `supported`.

    Attributes
    ----------
    bandwidth_ : ndarray of shape (n_smooth_columns,)
        The bandwidth of each column that is not exact.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> from cptlearn import KernelGaussian
    >>> rng = np.random.default_rng(0)
    >>> rides = pd.DataFrame({"route": "A", "minute": rng.uniform(0, 1440, 2000)})
    >>> model = KernelGaussian(bandwidth=20, periods={"minute": 1440}, min_weight=20)
    >>> model = model.fit(rides, rng.normal(size=2000))
    >>> model.supported(pd.DataFrame({"route": ["A", "B"], "minute": [0, 0]}))
    array([ True, False])
    """

    def __init__(
        self,
        *,
        bandwidth: float | Mapping | None = None,
        exact: Any = None,
        periods: Mapping | None = None,
        min_weight: float = 0.0,
    ) -> None:
        self.bandwidth = bandwidth
        self.exact = exact
        self.periods = periods
        self.min_weight = min_weight

    def _learn(self, design: Design, x: Table, groups: np.ndarray | None, seed: int) -> None:
        z = design.table
        if not (np.isreal(self.min_weight) and self.min_weight >= 0):
            raise ValueError(f"min_weight must be a non-negative number, not {self.min_weight!r}.")
        exact = z.locate(self.exact, "exact")
        self._smooth = [j for j, c in enumerate(z.categories) if c is None and j not in exact]
        self._exact = [j for j in range(z.shape[1]) if j not in self._smooth]
        self._periods = self._by_column(z, self.periods or {}, "periods", np.inf)
        self._z, self._x = _complete(z).copy(), numbers_of(x, self)
        self._groups = np.arange(len(x)) if groups is None else groups
        if self.bandwidth is None:
            self.bandwidth_ = self._cross_validate()
        else:
            self.bandwidth_ = self._by_column(z, self.bandwidth, "bandwidth", np.nan)

    def _by_column(self, z: Table, setting: Any, name: str, default: float) -> np.ndarray:
        values = np.full(z.shape[1], default)
        if isinstance(setting, Mapping):
            values[z.locate(list(setting), name)] = list(setting.values())
        elif np.isscalar(setting) and np.isreal(setting):
            values[:] = setting
        if not (values[self._smooth] > 0).all():
            raise ValueError(f"{name} must be positive for every smooth column, not {setting!r}.")
        return values[self._smooth]

    def _cross_validate(self) -> np.ndarray:
        spread = self._z[:, self._smooth].std(axis=0)
        spread[spread == 0] = 1.0
        rows = np.arange(0, len(self._x), 1 + len(self._x) // 1500)
        scores = []
        for factor in _CANDIDATES:
            _, mean, variance = self._moments(self._z[rows], factor * spread, self._groups[rows])
            relative = np.maximum(variance / (self._x.var() or 1.0), 1e-300)
            error = (self._x[rows] - mean) ** 2 / (self._x.var() or 1.0)
            # A floor stops rows that no bandwidth can serve from deciding for the rest.
            loss = np.log(relative) + np.minimum(error, 1e4 * relative) / relative
            scores.append(np.fmin(np.where(variance > 0, loss, np.nan), 100).mean())
        return _CANDIDATES[np.argmin(scores)] * spread

    def _blocks(self, queries: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Give query rows, a chunk at a time, with the training rows that match them exactly."""
        n, cells = len(self._z), np.zeros(len(self._z) + len(queries), np.intp)
        for j in self._exact:
            values, codes = np.unique(np.r_[self._z[:, j], queries[:, j]], return_inverse=True)
            cells = np.unique(cells * len(values) + codes, return_inverse=True)[1]
        order = np.argsort(cells, kind="stable")
        for members in np.split(order, np.bincount(cells).cumsum()[:-1]):
            split = int(np.searchsorted(members, n))
            step = max(256, _CHUNK_PAIRS // max(split, 1))
            for start in range(split, len(members) if split else 0, step):
                yield members[start : start + step] - n, members[:split]

    def _moments(
        self, queries: np.ndarray, bandwidth: np.ndarray, groups: np.ndarray | None = None
    ) -> np.ndarray:
        """Give each query's total weight, mean and variance, without its own group if given."""
        moments = np.zeros((3, len(queries)))
        groups = np.full(len(queries), -1) if groups is None else groups
        new, known = queries[:, self._smooth], self._z[:, self._smooth]
        for rows, train in self._blocks(queries):
            centre, codes = self._x[train].mean(), (groups[rows], self._groups[train])
            total, first, second = kernel_sums(
                new[rows], known[train], self._x[train] - centre, bandwidth, self._periods, codes
            )
            safe = np.where(total > 1e-100, total, np.inf)
            variance = second / safe - (first / safe) ** 2
            variance[variance < 1e-12 * second / safe] = 0
            moments[:, rows] = total * (safe < np.inf), centre + first / safe, variance
        return moments

    def _law(self, moments: np.ndarray, min_weight: Any) -> Gaussian:
        total, mean, variance = moments
        n_short = np.count_nonzero((total < min_weight) | (variance <= 0))
        if n_short:
            raise ValueError(
                f"{n_short} of {len(total)} rows have no conditional law: their training weight "
                f"is below min_weight={self.min_weight}, or rests on one value. Keep the rows "
                "where `supported` is true, or widen the bandwidth."
            )
        return Gaussian(mean, np.sqrt(variance))

    def _predict(self, z: Table) -> Distribution:
        return self._law(self._moments(_complete(z), self.bandwidth_), self.min_weight)

    def _held_out_law(self, rows: np.ndarray | None = None) -> Distribution:
        rows = np.arange(len(self._x)) if rows is None else rows
        moments = self._moments(self._z[rows], self.bandwidth_, self._groups[rows])
        # `supported` counted the row's own group, and the rows it passed must not fail here.
        own = np.bincount(self._groups)[self._groups[rows]]
        return self._law(moments, self.min_weight - own)

    def training_weight(self, X: Any) -> np.ndarray:
        """Give the total weight of the training rows behind each row of Z.

        Parameters
        ----------
        X : array-like or data frame of shape (n, n_columns)
            Z.

        Returns
        -------
        ndarray of shape (n,)
        """
        return self._query(X)[0]

    def supported(self, X: Any) -> np.ndarray:
        """Mark the rows of Z that have a law: at least `min_weight`, on more than one value.

        Parameters
        ----------
        X : array-like or data frame of shape (n, n_columns)
            Z.

        Returns
        -------
        ndarray of bool, of shape (n,)
        """
        total, _, variance = self._query(X)
        return (total >= self.min_weight) & (variance > 0)

    def _query(self, X: Any) -> np.ndarray:
        return self._moments(_complete(self._read(X)), self.bandwidth_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = False
        return tags


def _complete(z: Table) -> np.ndarray:
    gaps = np.count_nonzero(~np.isfinite(z.values), axis=0)
    if gaps.any():
        raise ValueError(
            f"KernelGaussian cannot take NaN or inf, and column {z.names[gaps.argmax()]!r} has "
            f"some in {gaps.max()} rows. Drop or fill those rows, or use AutoConditional."
        )
    return z.values
