"""Conditional models made from any scikit-learn regressor or classifier."""

from typing import Any

import numpy as np

from .._random import RandomState, stream
from .._tables import Table, check_choice
from ..distributions import Distribution
from ..learning import Design, Learner, plain_labels, predict_held_out, split_folds
from ._base import ConditionalModel, numbers_of, single_column
from ._families import Classes, Noise, class_codes


class GaussianRegressor(ConditionalModel):
    """x given Z is normal, with its mean from any regressor.

    The spread is learned from out-of-fold residuals, so a regressor that overfits cannot
    shrink it.

    Parameters
    ----------
    estimator : regressor or Pipeline
        The model of the mean. A pipeline gets Z as the user gave it; a bare regressor gets
        numbers, with categories one-hot encoded.
    spread : {"auto", "constant"}, default="auto"
        Whether the standard deviation may depend on Z.
    cv : int, default=5
        The number of folds.
    random_state : int, RandomState or Generator, optional
        The seed for the folds, and for `estimator` where it has none.

    Attributes
    ----------
    estimator_ : regressor
        The model fitted on all rows.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.neighbors import KNeighborsRegressor
    >>> from cptlearn import GaussianRegressor
    >>> rng = np.random.default_rng(0)
    >>> Z = rng.uniform(-2, 2, size=(1000, 1))
    >>> model = GaussianRegressor(KNeighborsRegressor(30), random_state=0)
    >>> model.fit(Z, Z[:, 0] ** 2 + rng.normal(size=1000)).predict_distribution([[0]]).std.round()
    array([1.])
    """

    _shape = "gaussian"

    def __init__(
        self, estimator: Any, *, spread: str = "auto", cv: int = 5, random_state: RandomState = None
    ) -> None:
        self.estimator = estimator
        self.spread = spread
        self.cv = cv
        self.random_state = random_state

    def _learn(self, design: Design, x: Table, groups: np.ndarray | None, seed: int) -> None:
        check_choice(self.spread, "spread", ("auto", "constant"))
        values, self._seed = numbers_of(x, self), seed
        folds = split_folds(len(x), self.cv, groups, seed)
        mean = predict_held_out(self.estimator, design.table, values, folds, seed)
        varying = design if self.spread == "auto" else None
        self._noise = Noise(values, mean, varying, groups, stream(seed), shape=self._shape)
        self._held_out = self._noise.law(mean)

    def _finish(self, z: Table, x: Table) -> None:
        self._noise.release()
        self._learner = Learner(self.estimator, z, numbers_of(x, self), self._seed)
        self.estimator_ = self._learner.estimator

    def _predict(self, z: Table) -> Distribution:
        return self._noise.law(self._learner.predict(z), z)

    def __sklearn_tags__(self) -> Any:
        return _inherit_nan_tag(super().__sklearn_tags__(), self.estimator)


class LocationScaleRegressor(GaussianRegressor):
    """x given Z is any regressor's mean plus noise of any shape, skewed or heavy-tailed.

    The shape is learned from out-of-fold residuals; see `LocationScale`.

    Parameters
    ----------
    estimator : regressor or Pipeline
        The model of the mean, as in `GaussianRegressor`.
    spread : {"auto", "constant"}, default="auto"
        Whether the standard deviation may depend on Z.
    cv : int, default=5
        The number of folds.
    random_state : int, RandomState or Generator, optional
        The seed for the folds, and for `estimator` where it has none.

    Attributes
    ----------
    estimator_ : regressor
        The model fitted on all rows.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import LinearRegression
    >>> from cptlearn import GaussianLinear, LocationScaleRegressor
    >>> rng = np.random.default_rng(0)
    >>> Z = rng.normal(size=(1000, 1))
    >>> x = Z[:, 0] + rng.lognormal(size=1000)
    >>> skewed = LocationScaleRegressor(LinearRegression(), random_state=0).fit(Z, x)
    >>> skewed.score(Z, x) > GaussianLinear().fit(Z, x).score(Z, x)
    True
    """

    _shape = "free"


class CategoricalClassifier(ConditionalModel):
    """x given Z is categorical, with its probabilities from any classifier.

    Parameters
    ----------
    estimator : classifier or Pipeline
        A model with ``predict_proba``. Its probabilities are used as they are, except that none
        falls below 1 / (2n), so they should be well calibrated.
    cv : int, default=5
        The number of folds, when the model's own rows are tested.
    random_state : int, RandomState or Generator, optional
        The seed for the folds, and for `estimator` where it has none.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels of x; there may be at most 200.
    estimator_ : classifier
        The model fitted on all rows.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from cptlearn import CategoricalClassifier
    >>> Z, x = load_iris(return_X_y=True)
    >>> law = CategoricalClassifier(GaussianNB()).fit(Z, x).predict_distribution(Z[:1])
    >>> law.probabilities.round(1)
    array([[1., 0., 0.]])
    """

    def __init__(self, estimator: Any, *, cv: int = 5, random_state: RandomState = None) -> None:
        self.estimator = estimator
        self.cv = cv
        self.random_state = random_state

    def _learn(self, design: Design, x: Table, groups: np.ndarray | None, seed: int) -> None:
        self.classes_, codes = class_codes(single_column(x, self))
        self._labels, self._seed = plain_labels(self.classes_), seed
        self._family = Classes(self.classes_, 0.5 / len(x))
        folds = split_folds(len(x), self.cv, groups, seed)
        target = self._labels[codes]
        held_out = predict_held_out(self.estimator, design.table, target, folds, seed, self._labels)
        self._held_out = self._family.law(held_out)

    def _finish(self, z: Table, x: Table) -> None:
        self._learner = Learner(self.estimator, z, self._labels[class_codes(x)[1]], self._seed)
        self.estimator_ = self._learner.estimator

    def _predict(self, z: Table) -> Distribution:
        return self._family.law(self._learner.probabilities(z, self._labels))

    def __sklearn_tags__(self) -> Any:
        return _inherit_nan_tag(super().__sklearn_tags__(), self.estimator)


def _inherit_nan_tag(tags: Any, estimator: Any) -> Any:
    from sklearn.utils import get_tags

    tags.input_tags.allow_nan = get_tags(estimator).input_tags.allow_nan
    return tags
