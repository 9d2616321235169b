"""Parametric models: linear, logistic and log-linear in the encoded columns of Z."""

from typing import Any

import numpy as np

from .._random import stream
from .._tables import Encoder, Table, check_choice
from ..distributions import Distribution
from ..learning import Design, GeneralisedLinear, Regression
from ._base import ConditionalModel, numbers_of, single_column
from ._determined import is_separable
from ._families import Classes, Counts, Noise, class_codes, class_targets


class GaussianLinear(ConditionalModel):
    """x given Z is normal, with a linear mean and a constant spread.

    The fit is least squares, and the spread is the leave-one-out error. With more than half as
    many columns as rows, it keeps those that forward selection finds, and shrinks the rest. Use it
    only where
    the mean is known to be linear: a nonlinear confounder makes tests on it invalid.

    Parameters
    ----------
    categorical_features : column labels or positions, optional
        Numeric columns of Z that hold categories.

    Attributes
    ----------
    std_ : float
        The conditional standard deviation.

    Examples
    --------
    >>> import numpy as np
    >>> from cptlearn import GaussianLinear
    >>> rng = np.random.default_rng(0)
    >>> Z = rng.normal(size=(2000, 2))
    >>> model = GaussianLinear().fit(Z, 3 * Z[:, 0] + rng.normal(size=2000))
    >>> law = model.predict_distribution([[1.0, 0.0]])
    >>> law.mean.round(), law.std.round()
    (array([3.]), array([1.]))
    """

    flexible = False

    def __init__(self, *, categorical_features: Any = None) -> None:
        self.categorical_features = categorical_features

    def _learn(self, design: Design, x: Table, groups: np.ndarray | None, seed: int) -> None:
        values, rng = numbers_of(x, self), stream(seed)
        self._mean = Regression(design, values[:, None], groups, rng, complexity="linear")
        mean = self._mean.held_out(rng)
        self._determined = self._mean.fit.is_exact
        self._noise = Noise(values, mean, None, groups, rng)
        self.std_, self._held_out = self._noise.std, self._noise.law(mean)

    def _finish(self, z: Table, x: Table) -> None:
        self._mean.release()

    def _predict(self, z: Table) -> Distribution:
        return self._noise.law(self._mean.predict(z), z)


class _GeneralisedLinearModel(ConditionalModel):
    flexible = False
    alpha: float | None
    _family: Classes | Counts

    def _fit_mean(
        self,
        z: Table,
        targets: np.ndarray,
        groups: np.ndarray | None,
        seed: int,
        counts: bool = False,
    ) -> np.ndarray:
        """Fit the mean, and give its held-out predictions."""
        if self.alpha is not None and not (np.isreal(self.alpha) and self.alpha >= 0):
            raise ValueError(f"alpha must be None or a non-negative number, not {self.alpha!r}.")
        self._encoder = Encoder(z)
        features = self._encoder.transform(z)
        self._mean = GeneralisedLinear([features], targets, counts=counts, penalty=self.alpha)
        mean = self._mean.held_out([features], targets, groups, stream(seed))
        self._determined = not counts and is_separable(features, targets, mean)
        return mean

    def _predict(self, z: Table) -> Distribution:
        return self._family.law(self._mean.predict([self._encoder.transform(z)]))


class Logistic(_GeneralisedLinearModel):
    """x given Z is binary or multiclass, with log odds that are linear in Z.

    Parameters
    ----------
    alpha : float, optional
        The ridge penalty on standardised columns, equal to scikit-learn's ``1 / C``. By default
        it is estimated from the data, and matters little when rows far outnumber columns.
    categorical_features : column labels or positions, optional
        Numeric columns of Z that hold categories.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels of x; there may be at most 200.

    Examples
    --------
    >>> import numpy as np
    >>> from cptlearn import Logistic
    >>> rng = np.random.default_rng(0)
    >>> Z = rng.normal(size=(2000, 1))
    >>> x = np.where(Z[:, 0] + rng.logistic(size=2000) > 0, "treated", "control")
    >>> Logistic().fit(Z, x).predict_distribution([[0.0]]).probabilities.round(1)
    array([[0.5, 0.5]])
    """

    def __init__(self, *, alpha: float | None = None, categorical_features: Any = None) -> None:
        self.alpha = alpha
        self.categorical_features = categorical_features

    def _learn(self, design: Design, x: Table, groups: np.ndarray | None, seed: int) -> None:
        self.classes_, codes = class_codes(single_column(x, self))
        mean = self._fit_mean(design.table, class_targets(codes, len(self.classes_)), groups, seed)
        self._family = Classes(self.classes_, 1e-3 / len(x))
        self._held_out = self._family.law(mean)


class CountRegression(_GeneralisedLinearModel):
    """x given Z is Poisson or negative binomial, with a log mean that is linear in Z.

    Parameters
    ----------
    family : {"auto", "poisson", "negative_binomial"}, default="auto"
        "auto" chooses by held-out likelihood.
    alpha : float, optional
        The ridge penalty on standardised columns; by default it is estimated from the data.
    categorical_features : column labels or positions, optional
        Numeric columns of Z that hold categories.

    Attributes
    ----------
    dispersion_ : float
        The variance is ``mean + dispersion_ * mean**2``.

    Examples
    --------
    >>> import numpy as np
    >>> from cptlearn import CountRegression
    >>> rng = np.random.default_rng(0)
    >>> Z = rng.normal(size=(2000, 1))
    >>> x = rng.poisson(np.exp(1 + Z[:, 0]) * rng.gamma(2, 0.5, size=2000))
    >>> round(CountRegression().fit(Z, x).dispersion_, 1)
    0.5
    """

    def __init__(
        self, *, family: str = "auto", alpha: float | None = None, categorical_features: Any = None
    ) -> None:
        self.family = family
        self.alpha = alpha
        self.categorical_features = categorical_features

    def _learn(self, design: Design, x: Table, groups: np.ndarray | None, seed: int) -> None:
        check_choice(self.family, "family", ("auto", "poisson", "negative_binomial"))
        values = numbers_of(x, self)
        n_bad = np.count_nonzero((values < 0) | (values != values.round()))
        if n_bad:
            raise ValueError(
                f"CountRegression models counts, but x is negative or fractional in {n_bad} of "
                f"{len(x)} rows. Use AutoConditional."
            )
        mean = self._fit_mean(design.table, values[:, None], groups, seed, counts=True)
        self._family = Counts(values, mean, self.family)
        self.dispersion_, self._held_out = self._family.dispersion, self._family.law(mean)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags
