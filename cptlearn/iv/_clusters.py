"""Covariances for rows that depend on each other within groups, in one way or in two."""

from collections.abc import Sequence

import numpy as np

from ._covariance import Independent, effective_count
from ._projection import orthonormalize


class Clustered(Independent):
    """Rows of one group may depend on each other in any way (Liang and Zeger, 1986).

    `groups` holds codes 0, 1, ..., each of which occurs. `n_between` counts the controls that
    are constant within groups. `crossing` holds the fixed effects whose levels cut across groups.

    Attributes
    ----------
    boost : float
        The factor that restores the covariance between different rows of a group.
    """

    def __init__(
        self,
        groups: np.ndarray,
        weights: np.ndarray | None,
        n_between: int,
        crossing: Sequence[np.ndarray] = (),
    ) -> None:
        super().__init__(weights)
        self._groups, self._n_between, self._crossing = groups, n_between, crossing
        sizes = np.bincount(groups, None if weights is None else weights**2)
        self.n_groups, self._n_effective = len(sizes), effective_count(sizes)
        if self.n_groups < 2:
            raise ValueError("groups must hold at least two groups, but all rows share one.")
        self.name = f"robust, clustered in {self.n_groups:,} groups"
        self._between_factor = self._crossing_factor = self.boost = 1.0

    def tune(self, instruments: np.ndarray, errors: np.ndarray, n_free_rows: int) -> None:
        """Find how much the controls shrink the covariance, beyond a row for each."""
        if not self._n_between and not self._crossing:
            return
        root = np.ones(1) if self.weights is None else np.sqrt(self.weights)
        scores, rooted = instruments * errors, instruments * root
        pooled = self.pool(scores)
        # Controls that are constant within groups use up groups, as a dummy for each matched pair
        # uses up half of them, but only in the part of the scores that comes from groups' means.
        sizes = np.bincount(self._groups, self.weights)
        between = self.pool(rooted) * self.pool(errors[None] * root) / sizes
        share = np.sum(between**2) / (np.sum(between**2 + (pooled - between) ** 2) or 1)
        n_left = max(self.n_groups - 1 - self._n_between, 1)
        self._between_factor = 1 + share * self._n_between / n_left
        # A level that cuts across groups hands a share of each one's shock to the others. So the
        # covariance of two rows of a group shrinks twice over, where a row's variance shrinks once.
        kept = np.prod([self._kept_share(factor, rooted) for factor in self._crossing])
        self.boost = max(float(n_free_rows / len(errors) / kept**2), 1)
        share = max(1 - np.sum(scores**2) / (np.sum(pooled**2) or 1), 0)
        self._crossing_factor = 1 + share * (self.boost - 1)

    def _kept_share(self, factor: np.ndarray, rooted: np.ndarray) -> float:
        """Give the share of a group's shock that a fixed effect leaves, over an intercept's.

        What it takes is the mean of z_g' H_gg z_g, summed over groups g, for the orthonormal
        instruments z and the fixed effect's hat matrix H (Bell and McCaffrey, 2002).
        """
        cells, codes = np.unique(factor * self.n_groups + self._groups, return_inverse=True)
        sizes = np.bincount(factor, self.weights)[cells // self.n_groups]
        leverage = np.sum(_sums(codes, len(cells), rooted) ** 2 / sizes) / len(rooted)
        return min((1 - leverage) / (1 - 1 / self._n_effective), 1)

    def pool(self, scores: np.ndarray) -> np.ndarray:
        return _sums(self._groups, self.n_groups, scores)

    def degrees_of_freedom(self, n_free_rows: int) -> float:
        return min((self._n_effective - 1) / self._between_factor, n_free_rows)

    @property
    def free_share(self) -> float:
        """The share of the groups that the intercept and the controls leave."""
        return (1 - 1 / self._n_effective) / self._between_factor

    def shrinkage(self, n_rows: int) -> float:
        return self.free_share / self._crossing_factor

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

    def tune(self, instruments: np.ndarray, errors: np.ndarray, n_free_rows: int) -> None:
        for way in self._ways:
            way.tune(instruments, errors, n_free_rows)

    def pool(self, scores: np.ndarray) -> np.ndarray:
        cells = _sums(self._cells, len(self._parents[0]), scores)
        ways = zip(self._parents, self._ways, strict=True)
        return np.hstack([*(_sums(parent, way.n_groups, cells) for parent, way in ways), cells])

    def cross_covariance(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        edge = self._edges[1]
        return left[:, :edge] @ right[:, :edge].T - left[:, edge:] @ right[:, edge:].T

    def covariance(self, pooled: np.ndarray) -> np.ndarray:
        *grouped, cells = np.split(pooled, self._edges, axis=1)
        # Positive parts are taken where C is the identity, so that units do not matter.
        covariance, whiten = cells @ cells.T, orthonormalize(cells)[1]
        colour = covariance @ whiten.T
        for sums, way in zip(grouped, self._ways, strict=True):
            spread, axes = np.linalg.eigh(whiten @ sums @ (whiten @ sums).T)
            excess = colour @ axes * np.sqrt(np.maximum(spread - 1, 0))
            covariance += way.boost * excess @ excess.T
        return covariance

    def degrees_of_freedom(self, n_free_rows: int) -> float:
        return min(way.degrees_of_freedom(n_free_rows) for way in self._ways)

    def shrinkage(self, n_rows: int) -> float:
        return min(way.free_share for way in self._ways)

    def small_sample_factor(self, n_rows: int, n_free_rows: int) -> float:
        return max(way.small_sample_factor(n_rows, n_free_rows) for way in self._ways)


def _sums(codes: np.ndarray, n_codes: int, scores: np.ndarray) -> np.ndarray:
    return np.array([np.bincount(codes, score) for score in scores]).reshape(-1, n_codes)
