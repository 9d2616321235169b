"""A user's scikit-learn predictor, fitted on one of our tables."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from .._random import assign_folds, stream
from .._tables import Encoder, Table, check_count, is_number


def seeded_clone(estimator: Any, seed: int) -> Any:
    """Clone an estimator or a splitter, and seed whatever in it the user left unseeded."""
    estimator = clone(estimator, safe=not hasattr(estimator, "get_n_splits"))
    parts, seed = [estimator], seed % (2**31 - 1)
    while parts:
        part = parts.pop()
        if isinstance(part, dict | list | tuple):  # Steps, or a search's candidates.
            parts += part.values() if isinstance(part, dict) else part
        elif hasattr(part, "get_params") and not isinstance(part, FrozenEstimator | type):
            parameters = part.get_params(deep=False)
            if parameters.get("random_state", seed) is None:
                part.set_params(random_state=seed)
            parts += parameters.values()
        elif hasattr(part, "get_n_splits") and getattr(part, "random_state", seed) is None:
            part.random_state = seed
    return estimator


def name_gaps(table: Table, call: Callable[[], Any]) -> Any:
    """Run a user's estimator; if it refuses NaN, say which columns hold some."""
    try:
        return call()
    except ValueError as error:
        gaps = [table.names[j] for j in np.flatnonzero(np.isnan(table.values).any(axis=0))]
        if not gaps or "NaN" not in str(error):
            raise
        raise ValueError(
            f"The estimator cannot take NaN, and these columns have some: {gaps}. Put an imputer "
            "before it, or use the default model."
        ) from error


class Learner:
    """Pipelines and frozen estimators get the user's own table; bare estimators get numbers."""

    def __init__(self, estimator: Any, table: Table, target: np.ndarray, seed: int) -> None:
        self.estimator = seeded_clone(estimator, seed)
        parts = [estimator, *estimator.get_params().values()]
        self.native = any(isinstance(part, Pipeline | FrozenEstimator) for part in parts)
        mixed = any(categories is not None for categories in table.categories)
        self._encoder = Encoder(table) if mixed and not self.native else None
        name_gaps(table, lambda: self.estimator.fit(self._input(table, fitting=True), target))

    def _input(self, table: Table, fitting: bool = False) -> Any:
        if self.native:
            return table.to_native()
        if self._encoder is not None:
            return self._encoder.transform(table)
        # The values may be the user's own array, which `copy_X=False` would overwrite in fit.
        values = table.values.copy() if fitting else table.values.view()
        values.flags.writeable = fitting
        return values

    def predict(self, table: Table) -> np.ndarray:
        """Give the predictions, of shape (n, n_outputs)."""
        return self.predict_labels(table).astype(float).reshape(len(table), -1)

    def predict_labels(self, table: Table) -> np.ndarray:
        """Give the predictions as the estimator does."""
        return np.asarray(name_gaps(table, lambda: self.estimator.predict(self._input(table))))

    def probabilities(self, table: Table, classes: np.ndarray) -> np.ndarray:
        """Give the probability of each of `classes`, which is zero for one it never saw."""
        known = name_gaps(table, lambda: self.estimator.predict_proba(self._input(table)))
        matches = np.asarray(self.estimator.classes_, dtype=object)[:, None] == classes
        return np.asarray(known) @ matches


def split_folds(n_rows: int, cv: Any, groups: np.ndarray | None, seed: int) -> list[np.ndarray]:
    """Give a mask of the held-out rows for each of `cv` folds."""
    folds = assign_folds(n_rows, check_count(cv, "cv", 2), stream(seed, 1), groups)
    if not folds.any():
        raise ValueError("All rows are in one group, so none can be held out.")
    return [folds == fold for fold in range(folds.max() + 1)]


def predict_held_out(
    estimator: Any,
    table: Table,
    target: np.ndarray,
    folds: list[np.ndarray],
    seed: int,
    classes: np.ndarray | None = None,
) -> np.ndarray:
    """Predict each fold from the others: values, or the probabilities of `classes`."""
    predictions = np.empty((len(table), 1 if classes is None else len(classes)))
    for held in folds:
        if classes is not None and (target[~held] == target[~held][0]).all():
            predictions[held] = classes == target[~held][0]
            continue
        learner, rows = Learner(estimator, table.take(~held), target[~held], seed), table.take(held)
        predictions[held] = (
            learner.predict(rows) if classes is None else learner.probabilities(rows, classes)
        )
    return predictions


def plain_labels(classes: np.ndarray) -> np.ndarray:
    """Give classes in a dtype that scikit-learn's classifiers accept."""
    if not all(isinstance(label, str) or is_number(label) for label in classes):
        return np.arange(len(classes))
    labels = np.array(classes.tolist())
    fractional = labels.dtype.kind == "f" and (labels != labels.round()).any()
    return np.arange(len(labels)) if fractional else labels
