"""A fitted model's score on all rows, and on each of some independent batches of them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin, is_classifier
from sklearn.metrics import check_scoring
from sklearn.pipeline import Pipeline

from .._random import assign_folds
from .._tables import Table, check_count, take_rows
from ..distributions import Distribution

# More batches give an interval more degrees of freedom, and larger ones suit a score such as AUC.
_FEWEST_BATCHES, _MOST_BATCHES, _BATCH_ROWS = 10, 30, 20
_FEWEST_OF_A_CLASS = 3


def assign_batches(
    model: Any, y: Table, groups: np.ndarray | None, rng: np.random.Generator
) -> np.ndarray:
    """Give each row a batch, keeping groups whole; if there are none, each gets every class."""
    n = check_count(len(y), "The number of rows", 2 * _FEWEST_BATCHES)
    count = int(np.clip(n // _BATCH_ROWS, _FEWEST_BATCHES, _MOST_BATCHES))
    if groups is not None:
        count = min(count, check_count(int(groups.max()) + 1, "The number of groups", 5))
    batches = assign_folds(n, count, rng, groups)
    if groups is not None or y.shape[1] > 1 or not is_classifier(model):
        return batches
    classes = np.unique(y.values, return_inverse=True)[1].ravel()
    sizes = np.bincount(classes)
    if len(np.unique(classes * count + batches)) < len(sizes) * count:
        count = min(count, max(sizes.min(), _FEWEST_OF_A_CLASS))
        batches[np.lexsort((rng.random(n), classes))] = np.arange(n) % count
    return batches


def _default_name(model: Any) -> str:
    if isinstance(model, Pipeline):
        return _default_name(model.steps[-1][1])
    return "r2" if getattr(type(model), "score", None) is RegressorMixin.score else "score"


class BatchScorer:
    """Gives the loss in score from copies: first on all rows, then on each batch."""

    def __init__(self, model: Any, X: Any, y: Any, scoring: Any, batches: np.ndarray) -> None:
        if isinstance(scoring, list | tuple | set | dict):
            raise ValueError(f"scoring must be one name or one scorer, not {scoring!r}.")
        self._model, self._y, self.batches = model, np.asarray(y), batches
        self._scorer = check_scoring(model, scoring)
        name = scoring if isinstance(scoring, str) else getattr(scoring, "__name__", "score")
        self.name = _default_name(model) if scoring is None else name
        # Squared errors need one call of `predict`, where a scorer needs several for each batch.
        self._predictions: np.ndarray | None = None
        squared = self.name in ("r2", "neg_mean_squared_error") and not callable(scoring)
        if squared and self._y.size == len(y) and not is_classifier(model):
            self._predictions, self._y = np.ravel(model.predict(X)), self._y.ravel().astype(float)
            self.score = float(self._scorer(model, X, self._y))
        else:
            self._baseline = self._scores(X, self._y)
            self.score = float(self._baseline[0])

    def losses(
        self, original: Callable, changed: Any, y_law: Distribution, rng: np.random.Generator
    ) -> np.ndarray:
        """Compare stacked tables, less what the same comparison gives for draws from `y_law`.

        The second part has mean zero if the copies' law is right. Otherwise it has the first
        part's bias, as far as `y_law` is right; so only the product of the two errors is left.
        """
        n = len(self.batches)
        if self._predictions is not None:
            change = self._predictions - np.reshape(self._model.predict(changed), (-1, n)).mean(0)
            losses = self._means(2 * change * (self._y - y_law.mean))
            if self.name != "r2":
                return losses
            # To first order, since a ratio of one batch's own means would be unsteady.
            spread = self._means((self._y - self._y.mean()) ** 2)
            return (losses - losses[0] * (spread / spread[0] - 1)) / spread[0]
        drawn = y_law.decode(y_law.draw(rng, len(changed) // n).transpose(0, 2, 1))
        drawn = drawn.reshape(-1, *self._y.shape[1:])
        if self._y.dtype.kind in "fiu":  # A score may be undefined outside y's own range.
            drawn = drawn.clip(self._y.min(axis=0), self._y.max(axis=0))
        drawn, y = drawn.astype(self._y.dtype), np.concatenate([self._y] * (len(drawn) // n))
        control = self._scores(original(), drawn) - self._scores(changed, drawn)
        return self._baseline - self._scores(changed, y) - control

    def responses(self, X: Any) -> np.ndarray | None:
        """Give each row's mean numeric output in a stacked table, if the model has any."""
        names = (
            ["predict_proba", "decision_function"] if is_classifier(self._model) else ["predict"]
        )
        methods = [getattr(self._model, name) for name in names if hasattr(self._model, name)]
        if not methods or isinstance(outputs := methods[0](X), list):
            return None
        outputs = np.reshape(outputs, (len(X) // len(self.batches), len(self.batches), -1)).mean(0)
        return outputs[:, 1:] if is_classifier(self._model) and outputs.shape[1] == 2 else outputs

    def _means(self, values: np.ndarray) -> np.ndarray:
        return np.r_[values.mean(), np.bincount(self.batches, values) / np.bincount(self.batches)]

    def _scores(self, X: Any, y: np.ndarray) -> np.ndarray:
        batches = np.resize(self.batches, len(y))
        parts = [np.arange(len(y)), *(np.flatnonzero(batches == k) for k in np.unique(batches))]
        scores = np.array([self._scorer(self._model, take_rows(X, k), y[k]) for k in parts], float)
        if not np.isfinite(scores).all():
            raise ValueError(
                f"{self.name} is NaN or inf on all rows, or on one of the {len(scores) - 1} "
                "batches that give the interval. Use more rows or repeats, or another score."
            )
        return scores
