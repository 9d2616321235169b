"""What every conditional model shares."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from .._parallel import serial_blas
from .._random import draw_seed
from .._tables import (
    Table,
    check_aligned,
    check_table,
    complete_rows,
    read_groups,
    read_table,
)
from ..distributions import Distribution
from ..learning import Design
from ._rows import RowIndex, dependent_rows


class ConditionalModel(BaseEstimator):
    """Base class of the built-in models, each of which can predict its own rows held out.

    A model of one's own needs none of this: ``fit(Z, x)`` and ``predict_distribution(Z)`` are
    enough, and the tests cross-fit it.
    """

    # Whether the model could memorise a row, so that even a frozen one must hold rows out.
    flexible = True
    # Whether fitting found x to be a function of Z; None if the model does not look.
    _determined: bool | None = None
    _determined_by: tuple = ()
    _missed = 0.0
    _held_out: Distribution

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Learn the law of x given Z.

        Parameters
        ----------
        X : array-like or data frame of shape (n, n_columns)
            Z, the columns conditioned on.
        y : array-like of shape (n,)
            x, the variable whose law is learned.
        groups : array-like of shape (n,), optional
            Labels of rows that depend on each other, and so are held out together.

        Returns
        -------
        self
        """
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        declared = getattr(self, "categorical_features", None)
        z = check_table(self, X, reset=True, categorical_features=declared, min_rows=3)
        check_aligned(X=X, y=y, groups=groups)
        x = read_table(y, "x")
        complete_rows({"x": x.values})
        codes = read_groups(groups)[0]
        seed = draw_seed(getattr(self, "random_state", 0))
        with serial_blas():
            self._learn(Design(z), x, dependent_rows(z, x, codes), seed)
            self._finish(z, x)
        self._seen = RowIndex(z, x)
        return self

    def _learn(self, design: Design, x: Table, groups: np.ndarray | None, seed: int) -> None:
        """Fit enough to give the training rows their held-out laws."""
        raise NotImplementedError

    def _finish(self, z: Table, x: Table) -> None:
        """Fit whatever else new rows need."""

    def _predict(self, z: Table) -> Distribution:
        raise NotImplementedError

    def _held_out_law(self, rows: np.ndarray | None = None) -> Distribution:
        return self._held_out if rows is None else self._held_out.take(rows)

    def predict_distribution(self, X: Any) -> Distribution:
        """Give the law of x in each row of Z.

        Parameters
        ----------
        X : array-like or data frame of shape (n, n_columns)
            Z, with the columns that `fit` saw.

        Returns
        -------
        Distribution
        """
        return self._predict(self._read(X))

    def _read(self, X: Any) -> Table:
        check_is_fitted(self)
        return check_table(self, X, reset=False)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Give the mean log density of x, so that searches choose by likelihood.

        Parameters
        ----------
        X : array-like or data frame of shape (n, n_columns)
            Z.
        y : array-like of shape (n,)
            x.
        sample_weight : array-like of shape (n,), optional
            Weights of the rows in the mean.

        Returns
        -------
        float
        """
        law = self.predict_distribution(X)
        check_aligned(X=X, y=y, sample_weight=sample_weight)
        x = read_table(y, "x")
        complete_rows({"x": x.values})
        labels = x.labels(0) if x.shape[1] == 1 else x
        return float(np.average(law.log_density(labels), weights=sample_weight))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.allow_nan = True
        return tags


def single_column(x: Table, model: object) -> Table:
    """Require one column, for a model that has no joint law."""
    if x.shape[1] != 1:
        raise ValueError(
            f"{type(model).__name__} models one column, but x has {x.shape[1]}. "
            "Use AutoConditional for several."
        )
    return x


def numbers_of(x: Table, model: object) -> np.ndarray:
    """Give one column of numbers, for a model that cannot take classes."""
    labels = single_column(x, model).labels(0)
    if x.categories[0] is not None and any(isinstance(c, str) for c in x.categories[0]):
        raise ValueError(
            f"{type(model).__name__} models numbers, but x holds categories such as "
            f"{str(labels[0])!r}. Use Logistic, CategoricalClassifier or AutoConditional."
        )
    return labels.astype(float)
