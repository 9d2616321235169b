"""From held-out means to laws: spread, noise shape, dispersion and class floors."""

from typing import Any

import numpy as np
from scipy.special import softmax

from .._tables import Table
from ..distributions import Categorical, Distribution, Gaussian, LocationScale, NegativeBinomial
from ..learning import Design, GeneralisedLinear, Regression

MOST_CLASSES = 200


def class_codes(x: Table) -> tuple[np.ndarray, np.ndarray]:
    """Give the classes that occur in one column, and each row's position among them."""
    values, codes = np.unique(x.values[:, 0], return_inverse=True)
    if len(values) > MOST_CLASSES:
        raise ValueError(
            f"Column {x.names[0]!r} has {len(values)} classes, and the limit is {MOST_CLASSES}. "
            "Merge rare classes, or model it as a number."
        )
    categories = x.categories[0]
    return (values if categories is None else categories[values.astype(np.intp)]), codes


def class_targets(codes: np.ndarray, n_classes: int) -> np.ndarray:
    """Give one indicator for each class; two classes need only the second's."""
    return (codes[:, None] == np.arange(n_classes)[n_classes == 2 :]).astype(float)


class Classes:
    """Class probabilities, kept off zero so that no observed class is impossible."""

    def __init__(self, classes: np.ndarray, floor: Any) -> None:
        self.classes, self.floor = classes, floor

    def law(self, mean: np.ndarray, z: Table | None = None) -> Categorical:
        table = np.column_stack([1 - mean, mean]) if mean.shape[1] < len(self.classes) else mean
        table = np.maximum(table, self.floor)
        return Categorical(table / table.sum(axis=1, keepdims=True), self.classes)

    def describe(self) -> str:
        return f"{len(self.classes)} classes"


class Tilted:
    """A few numeric values, whose frequencies are tilted exponentially to each row's mean.

    This is the adjacent-category logit model; the Poisson and binomial laws are special cases.
    """

    def __init__(self, x: np.ndarray, mean: np.ndarray) -> None:
        self.values, counts = np.unique(x, return_counts=True)
        self._base, self._margin = np.log(counts), 0.5 / len(x)
        rows = mean[:: max(1, len(mean) // 500)]
        for _ in range(6):
            self._base += np.log(counts / self._probabilities(rows).mean(axis=0))

    def _probabilities(self, mean: np.ndarray) -> np.ndarray:
        unit = (self.values - self.values[0]) / np.ptp(self.values)
        tilts = np.sinh(np.linspace(-5, 5, 201))
        means = softmax(self._base + tilts[:, None] * unit, axis=1) @ unit
        # A least-squares mean can leave the range, where the law would be a single point.
        wanted = ((mean[:, 0] - self.values[0]) / np.ptp(self.values)).clip(0.01, 0.99)
        table = softmax(self._base + np.interp(wanted, means, tilts)[:, None] * unit, axis=1)
        table += 1e-3 * self._margin
        return table / table.sum(axis=1, keepdims=True)

    def law(self, mean: np.ndarray, z: Table | None = None) -> Categorical:
        return Categorical(self._probabilities(mean), self.values, ordered=True)

    def describe(self) -> str:
        return f"{len(self.values)} ordered values"


class Counts:
    """The Poisson law, or the negative binomial if its likelihood is clearly higher."""

    def __init__(self, x: np.ndarray, mean: np.ndarray, family: str = "auto") -> None:
        from scipy.optimize import minimize_scalar

        self._floor, self.dispersion = max(0.02 * x.mean(), 1e-9), 0.0
        if family == "poisson":
            return
        rows = slice(None, None, max(1, len(x) // 5000))
        means = np.maximum(mean[rows, 0], self._floor)

        def loss(log_dispersion: float) -> float:
            return -NegativeBinomial(means, np.exp(log_dispersion)).log_density(x[rows]).sum()

        best = minimize_scalar(loss, bounds=(-12, 5), options={"xatol": 0.02})
        if family != "auto" or best.fun < loss(-np.inf) - 1:
            self.dispersion = float(np.exp(best.x))

    def law(self, mean: np.ndarray, z: Table | None = None) -> NegativeBinomial:
        return NegativeBinomial(np.maximum(mean[:, 0], self._floor), self.dispersion)

    def describe(self) -> str:
        return "negative binomial" if self.dispersion else "Poisson"


def _jarque_bera(noise: np.ndarray) -> float:
    squares = noise**2
    return len(noise) * (np.mean(noise * squares) ** 2 / 6 + (squares.var() - 2) ** 2 / 24)


class Noise:
    """Additive noise, whose spread may depend on Z and whose shape need not be normal.

    `shape` is "gaussian", "free", or "auto" to choose by the Jarque-Bera statistic. With no
    `design` the spread is constant.
    """

    def __init__(
        self,
        x: np.ndarray,
        mean: np.ndarray,
        design: Design | None,
        groups: np.ndarray | None,
        rng: np.random.Generator,
        *,
        shape: str = "gaussian",
        curved: bool = True,
        support: np.ndarray | None = None,
    ) -> None:
        residuals, self.support = x - mean[:, 0], support
        self._spread: Any = None
        self._relative = np.ones(len(x))
        if design is not None and len(x) >= 40 and residuals.any():
            self._learn_spread(np.abs(residuals), design, groups, rng, curved)
        noise = residuals / self._relative
        # The floor only keeps the law defined when x is a function of Z.
        self.std = max(float(np.sqrt(np.mean(noise**2))), 1e-9 * float(x.std()), 1e-150)
        noise = noise / self.std
        free = (
            shape == "free" or support is not None or (shape == "auto" and _jarque_bera(noise) > 12)
        )
        self.noise = noise if free and np.ptp(noise) > 0 else None

    def _learn_spread(
        self,
        sizes: np.ndarray,
        design: Design,
        groups: np.ndarray | None,
        rng: np.random.Generator,
        curved: bool,
    ) -> None:
        """Choose terms on a log scale, which outliers cannot sway; then fit the mean size."""
        sizes = (sizes / sizes.mean())[:, None]
        logs, complexity = np.log(sizes + 0.3), "additive" if curved else "linear"
        terms = Regression(design, logs, groups, rng, complexity=complexity, strict=True)
        features = terms.features()
        if any(block.size for block in features):
            model = GeneralisedLinear(features, sizes, counts=True)
            self._spread = terms, model
            self._relative = self._bounded(model.held_out(features, sizes, groups, rng))

    @staticmethod
    def _bounded(relative: np.ndarray) -> np.ndarray:
        return relative[:, 0].clip(0.02, 50)

    def release(self) -> None:
        if self._spread is not None:
            self._spread[0].release()

    def law(self, mean: np.ndarray, z: Table | None = None) -> Distribution:
        """Give the law for new rows `z`, or with None, for the training rows held out."""
        std: Any = self.std
        if self._spread is not None:
            terms, model = self._spread
            new = None if z is None else self._bounded(model.predict(terms.features(z)))
            std = std * (self._relative if new is None else new)
        if self.noise is None:
            return Gaussian(mean[:, 0], std)
        return LocationScale(mean[:, 0], std, self.noise, support=self.support)

    def describe(self) -> str:
        uneven = "" if self._spread is None else "uneven "
        return f"{uneven}{'normal' if self.noise is None else 'free-form'} noise"
