"""Covariances for rows that depend on each other within groups, in one way or in two."""

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import ArrayLike

from .._tables import read_labels
from ._covariance import Independent, effective_count
from ._projection import orthonormalize


def read_groupings(groups: ArrayLike) -> list[np.ndarray]:
    """Read each column of `groups` on its own, as codes."""
    table = nw.from_native(groups, eager_only=True, pass_through=True)  # type: ignore[call-overload]
    if isinstance(table, nw.DataFrame):
        columns = [column.to_native() for column in table.iter_columns()]
    elif nw.dependencies.is_pandas_index(table):
        columns = [table.get_level_values(j).to_series() for j in range(table.nlevels)]
    elif np.ndim(table) == 2:
        columns = list(np.asarray(table, object if isinstance(table, list) else None).T)
    else:
        columns = [table]
    return [read_labels(column, "groups") for column in columns]


class Clustered(Independent):
    """Rows of one group may depend on each other in any way (Liang and Zeger, 1986).

    `groups` holds codes 0, 1, ..., each of which occurs. `n_between` counts the controls that
    are constant within groups.
    """

    def __init__(self, groups: np.ndarray, weights: np.ndarray | None, n_between: int) -> None:
        super().__init__(weights)
        self._groups, self._n_between = groups, n_between
        sizes = np.bincount(groups, None if weights is None else weights**2)
        self.n_groups, self._n_effective = len(sizes), effective_count(sizes)
        if self.n_groups < 2:
            raise ValueError("groups must hold at least two groups, but all rows share one.")
        self.name = f"robust, clustered in {self.n_groups:,} groups"
        self._between_factor = 1.0

    def tune(self, instruments: np.ndarray, errors: np.ndarray) -> None:
        """Find how much the controls that are constant within groups shrink the covariance.

        They use up groups and not rows, as a dummy for each matched pair uses up half of them,
        but only in the part of the scores that comes from the groups' means.
        """
        if not self._n_between:
            return
        root = 1 if self.weights is None else np.sqrt(self.weights)
        sizes = np.bincount(self._groups, self.weights)
        between = self.pool(instruments * root) * self.pool(errors[None] * root) / sizes
        within = self.pool(instruments * errors) - between
        share = np.sum(between**2) / (np.sum(between**2 + within**2) or 1)
        n_left = max(self.n_groups - 1 - self._n_between, 1)
        self._between_factor = 1 + share * self._n_between / n_left

    def pool(self, scores: np.ndarray) -> np.ndarray:
        return _sums(self._groups, self.n_groups, scores)

    def degrees_of_freedom(self, n_free_rows: int) -> float:
        return min((self._n_effective - 1) / self._between_factor, n_free_rows)

    def shrinkage(self, n_rows: int) -> float:
        return (1 - 1 / self._n_effective) / self._between_factor

    def small_sample_factor(self, n_rows: int, n_free_rows: int) -> float:
        usual = self.n_groups / (self.n_groups - 1) * (n_rows - 1) / n_free_rows
        return usual * self._between_factor


class TwoWay(Independent):
    """Rows may depend on each other if they share a group of either kind.

    The usual covariance is A + B - C, from clustering by each kind and by the cells in which
    they cross (Cameron, Gelbach and Miller, 2011). By chance it can be tiny, or negative. So
    tests use C + (A - C)+ + (B - C)+, which is at least each of the three, and equals the
    usual one where both kinds add to the covariance.
    """

    def __init__(self, first: Clustered, second: Clustered) -> None:
        super().__init__(first.weights)
        self._ways = first, second
        crossed = first._groups * second.n_groups + second._groups
        cells, self._cells = np.unique(crossed, return_inverse=True)
        self._parents = np.divmod(cells, second.n_groups)
        self._edges = np.cumsum([first.n_groups, second.n_groups])
        counts = f"{first.n_groups:,} and {second.n_groups:,}"
        self.name = f"robust, clustered two ways, in {counts} groups"

    def tune(self, instruments: np.ndarray, errors: np.ndarray) -> None:
        for way in self._ways:
            way.tune(instruments, errors)

    def pool(self, scores: np.ndarray) -> np.ndarray:
        cells = _sums(self._cells, len(self._parents[0]), scores)
        ways = zip(self._parents, self._ways, strict=True)
        return np.hstack([*(_sums(parent, way.n_groups, cells) for parent, way in ways), cells])

    def cross_covariance(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        edge = self._edges[1]
        return left[:, :edge] @ right[:, :edge].T - left[:, edge:] @ right[:, edge:].T

    def covariance(self, pooled: np.ndarray) -> np.ndarray:
        *ways, cells = np.split(pooled, self._edges, axis=1)
        # Positive parts are taken where C is the identity, so that units do not matter.
        covariance, whiten = cells @ cells.T, orthonormalize(cells)[1]
        colour = covariance @ whiten.T
        for sums in ways:
            spread, axes = np.linalg.eigh(whiten @ sums @ (whiten @ sums).T)
            excess = colour @ axes * np.sqrt(np.maximum(spread - 1, 0))
            covariance += excess @ excess.T
        return covariance

    def degrees_of_freedom(self, n_free_rows: int) -> float:
        return min(way.degrees_of_freedom(n_free_rows) for way in self._ways)

    def shrinkage(self, n_rows: int) -> float:
        return min(way.shrinkage(n_rows) for way in self._ways)

    def small_sample_factor(self, n_rows: int, n_free_rows: int) -> float:
        return max(way.small_sample_factor(n_rows, n_free_rows) for way in self._ways)


def _sums(codes: np.ndarray, n_codes: int, scores: np.ndarray) -> np.ndarray:
    return np.array([np.bincount(codes, score) for score in scores]).reshape(-1, n_codes)
