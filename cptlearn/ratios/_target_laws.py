"""The law that an intervention gives a column: the user's, or the one with the tamest weights."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import logsumexp

from .._tables import Table
from ..distributions import Categorical, Distribution
from ._hurdle import Hurdle

_CELLS, _MAX_ROWS = 48, 1000
# Conditional means with less kurtosis than this have no Gaussian tails beyond the sample.
_SHORT_TAILS = 2.2
# E r^2 is least at 1 and infinite at 2. A finite sample does best a little above 1.
_WIDENING = 1.3


class Histogram(Distribution):
    """One law for every row: uniform within cells or, if `points` is given, on one point each."""

    per_row = ("mean", "std")

    def __init__(self, edges: np.ndarray, masses: np.ndarray, points: Any = None) -> None:
        self.edges, self.masses, self.points = edges, masses / masses.sum(), points
        centres = (edges[1:] + edges[:-1]) / 2 if points is None else points
        self.mean = np.array([self.masses @ centres])
        self.std = np.sqrt([self.masses @ (centres - self.mean) ** 2])

    def log_density(self, x: Any) -> np.ndarray:
        heights = self.masses / np.diff(self.edges) if self.points is None else self.masses
        cells = np.searchsorted(self.edges, x, side="right")
        if self.points is not None:
            cells = np.where(np.isin(x, self.points), cells, 0)
        with np.errstate(divide="ignore"):
            return np.log(np.r_[0, heights, 0])[cells]

    def draw(self, rng: np.random.Generator, size: int) -> np.ndarray:
        cells = rng.choice(len(self.masses), (1, len(self), size), p=self.masses)
        if self.points is not None:
            return self.points[cells]
        return self.edges[cells] + rng.random(cells.shape) * np.diff(self.edges)[cells]


class _FromScipy(Distribution):
    """A frozen scipy.stats distribution, as the law of every row."""

    def __init__(self, law: Any, n_rows: int) -> None:
        self.law, self.n_rows, self.is_discrete = law, n_rows, hasattr(law, "logpmf")

    def __len__(self) -> int:
        return self.n_rows

    def log_density(self, x: Any) -> np.ndarray:
        return (getattr(self.law, "logpdf", None) or self.law.logpmf)(np.asarray(x, float))

    def draw(self, rng: np.random.Generator, size: int) -> np.ndarray:
        return self.law.rvs(size=(1, self.n_rows, size), random_state=rng).astype(float)


def row_laws(target: Any, given: Table) -> Distribution:
    """Give the target's law for each row, from any of the forms that `target` takes."""
    if hasattr(target, "rvs"):
        return _FromScipy(target, len(given))
    if callable(target):
        target = target(given.to_native())
    if isinstance(target, Mapping):
        try:
            target = Categorical([list(target.values())], list(target))
        except (TypeError, ValueError) as error:
            raise ValueError(
                "target must map labels to probabilities that are non-negative and sum to 1, but "
                f"is {target!r}."
            ) from error
    if not isinstance(target, Distribution) or len(target) not in (1, len(given)):
        raise ValueError(
            "target must be one law, a frozen scipy.stats distribution, a dict of probabilities, "
            f"or a function that gives a law for each row, not {target!r}."
        )
    return target.take(np.zeros(len(given), np.intp)) if len(target) == 1 else target


def tamest_target(law: Distribution, feature: Table, rng: np.random.Generator) -> Distribution:
    """Give the one law for all rows under which the weights vary least.

    The harmonic mean of the rows' densities minimises E r^2. For normal laws whose means vary by
    s^2, it is normal with variance sigma^2 - s^2, and if that is negative no target gives a finite
    variance. Once a few rows would decide the harmonic mean, the power mean of order -a, which
    minimises E r^(1 + a), takes its place, narrowed to keep the variance finite if it can be.
    """
    if isinstance(law, Categorical):
        masses = _power_mean(law.natural_parameters(), 1.0)
        return Categorical([masses / masses.sum()], law.classes)
    if isinstance(law, Hurdle):
        parts: Any = tamest_target(law.parts, feature, rng)
        others = feature.take(~np.isin(feature.values[:, 0], law.atoms))
        return Hurdle(law.atoms, parts, tamest_target(law.rest, others, rng))
    values, order, variance = feature.labels(0).astype(float), *_feasible_moment(law)
    if len(law) > _MAX_ROWS:
        law = law.take(rng.choice(len(law), _MAX_ROWS, replace=False))

    def heights(points: np.ndarray) -> np.ndarray:
        repeated = law.take(np.repeat(np.arange(len(law)), len(points)))
        logs = repeated.log_density(np.tile(points, len(law)))
        return _power_mean(logs.reshape(len(law), -1), order)

    if is_on_points(law):
        points = np.unique(values)
        nodes = np.unique(np.quantile(values, np.linspace(0, 1, 2 * _CELLS), method="nearest"))
        masses = np.interp(points, nodes, heights(nodes), left=0, right=0)
        edges = np.r_[points, np.nextafter(points[-1], np.inf)]
        return Histogram(edges, masses, points)
    edges = np.unique(np.quantile(values, np.linspace(0, 1, _CELLS + 1)))
    for zoom in (True, False):
        masses = heights((edges[1:] + edges[:-1]) / 2) * np.diff(edges)
        if zoom:
            first, last = np.searchsorted(masses.cumsum() / masses.sum(), [0.002, 0.998])
            edges = np.linspace(edges[first], edges[last + 1], _CELLS + 1)
    target = Histogram(edges, masses)
    shrinkage = min(1.0, np.sqrt(variance) / target.std[0])
    return Histogram(target.mean + (edges - target.mean) * shrinkage, masses)


def is_on_points(law: Distribution) -> bool:
    """Whether a law keeps to separate values, as counts do."""
    return law.is_discrete or getattr(law, "support", None) is not None


def _feasible_moment(law: Distribution) -> tuple[float, float]:
    """Give the order a, and the most variance that the target may have, by the normal theory."""
    if not hasattr(law, "mean") or not hasattr(law, "std"):
        return 1.0, np.inf
    squares = (law.mean - law.mean.mean()) ** 2
    between, within = squares.mean(), np.mean(law.std**2)
    if between < within and np.mean(squares**2) <= _SHORT_TAILS * between**2:
        return 1.0, np.inf
    room = _WIDENING * max(within - between, within / 20) if between < within else np.inf
    return min(1.0, within / (2 * between)), room


def _power_mean(logs: np.ndarray, order: float) -> np.ndarray:
    """Give each column's power mean of densities, up to a factor."""
    means = -logsumexp(-order * logs.clip(-1e30), axis=0) / order
    return np.exp(means - means.max())
