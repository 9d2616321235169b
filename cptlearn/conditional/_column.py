"""The automatic law of one column."""

from functools import partial

import numpy as np

from .._tables import Table
from ..distributions import Distribution
from ..learning import (
    Design,
    GeneralisedLinear,
    Regression,
    TooManyCoefficientsError,
    regress_tamed,
)
from ._determined import is_noiseless, is_separable
from ._families import Classes, Counts, Noise, Tilted, class_codes, class_targets

FEW_VALUES = 12
# Past this many coefficients, Newton's method costs more than the link is worth.
_MOST_COEFFICIENTS = 600


def kind_of(x: Table) -> str:
    """Read the type of one column."""
    values = np.unique(x.values)
    if len(values) <= 2:
        return "binary"
    if x.categories[0] is not None:
        return "multiclass"
    if values[0] >= 0 and (values == values.round()).all():
        return "count"
    return "ordinal" if is_discrete(values, len(x)) else "continuous"


def is_discrete(values: np.ndarray, n_rows: int) -> bool:
    """Whether distinct `values` are whole numbers or few levels, which copies must keep to."""
    return len(values) <= min(FEW_VALUES, n_rows / 3) or bool((values == values.round()).all())


class ColumnFit:
    """A mean from the automatic regression, under the family that suits the column's kind."""

    def __init__(
        self,
        design: Design,
        x: Table,
        kind: str,
        groups: np.ndarray | None,
        rng: np.random.Generator,
        complexity: str,
    ) -> None:
        categorical, values = kind in ("binary", "multiclass"), x.values[:, 0]
        support = None if kind == "continuous" else np.unique(values)
        if categorical:
            classes, codes = class_codes(x)
            targets = class_targets(codes, len(classes))
        else:
            targets = x.values
        regress = partial(Regression, design, groups=groups, rng=rng, complexity=complexity)
        self.terms, targets = regress_tamed(regress, targets, design)
        self.mean = self.terms.held_out(rng)
        self.determined = self.terms.fit.is_exact if categorical else is_noiseless(self.terms)
        self._link: GeneralisedLinear | None = None
        if (categorical or kind == "count") and design.levels is None and not self.determined:
            self._try_link(targets, groups, rng, counts=not categorical)

        self.family: Classes | Counts | Noise | Tilted
        if categorical:
            # Least squares can leave [0, 1], so its probabilities need a wider margin.
            shares = np.bincount(codes) / len(x)
            self.family = Classes(classes, 1e-3 / len(x) if self._link else 0.04 * shares)
        elif support is not None and len(support) <= FEW_VALUES:
            self.family = Tilted(values, self.mean)
        else:
            self.family = Noise(
                targets[:, 0],
                self.mean,
                None if self.determined else design,
                groups,
                rng,
                shape="auto",
                curved=complexity != "linear",
                support=support,
            )
            if kind == "count" and values.max() < 1e6:
                self.family = self._likelier(values, Counts(values, self.mean), self.family)
        self.held_out = self.family.law(self.mean)

    def _try_link(
        self, targets: np.ndarray, groups: np.ndarray | None, rng: np.random.Generator, counts: bool
    ) -> None:
        """Refit the same terms through the canonical link, and keep it unless it is worse."""
        features = self.terms.features()
        try:
            link = GeneralisedLinear(features, targets, counts=counts, most=_MOST_COEFFICIENTS)
        except TooManyCoefficientsError:
            return
        mean = link.held_out(features, targets, groups, rng)
        if not counts:
            self.determined = is_separable(features[0], targets, mean)
        excess = ((targets - mean) ** 2 - (targets - self.mean) ** 2).sum(axis=1)
        if excess.sum() < np.sqrt(excess @ excess):
            self._link, self.mean = link, mean

    def _likelier(self, x: np.ndarray, counts: Counts, rounded: Noise) -> Counts | Noise:
        """Choose between a count law and rounded noise, which suits ages and pressures."""
        law = rounded.law(self.mean)
        law.support = None  # type: ignore[attr-defined]
        mass = law.cdf(x + 0.5) - np.where(x > 0, law.cdf(x - 0.5), 0.0)
        # The noise's shape was fitted on these rows, which is worth a few nats.
        handicap = 5 + len(x) ** 0.3
        likelihood = counts.law(self.mean).log_density(x).sum()
        return counts if likelihood + handicap > np.log(mass + 1e-300).sum() else rounded

    def describe(self) -> str:
        return f"{self.family.describe()}; {self.terms.describe()}"

    def release(self) -> None:
        self.terms.release()
        if isinstance(self.family, Noise):
            self.family.release()

    def predict_mean(self, z: Table) -> np.ndarray:
        if self._link is None:
            return self.terms.predict(z)
        return self._link.predict(self.terms.features(z))

    def predict(self, z: Table) -> Distribution:
        return self.family.law(self.predict_mean(z), z)
