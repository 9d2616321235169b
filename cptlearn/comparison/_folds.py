"""Fit one model on one fold, and keep what its score needs."""

from dataclasses import dataclass
from inspect import signature
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from ..ratios import select_rows
from ._linear import RowScore
from ._metrics import row_terms
from ._pooling import FoldAnswers, pooled_score
from ._scorer import WeightedScore


@dataclass(frozen=True)
class FoldWork:
    """What every fold of a comparison shares."""

    X: Any
    y: Any
    training_weights: np.ndarray | None
    sampling: np.ndarray  # The weights under which the rows stand for the source.

    def terms(self, model: Any, train: np.ndarray, rows: np.ndarray, score: RowScore) -> np.ndarray:
        """Give the per-row terms of the score."""
        labels = np.asarray(select_rows(self.y, rows)).ravel()
        return row_terms(score, self._fit(model, train), select_rows(self.X, rows), labels)

    def replicates(
        self, model: Any, train: np.ndarray, test: np.ndarray, scorer: Any, weights: np.ndarray
    ) -> np.ndarray:
        """Give the score in the source, then the score under each row of `weights`."""
        score = self._score(model, train, test, scorer)
        return np.r_[self._in_source(score, test), score.under_each(weights)]

    def answers(self, model: Any, train: np.ndarray, test: np.ndarray, scorer: Any) -> FoldAnswers:
        """Give the score in the source, and the predictions behind it."""
        score = self._score(model, train, test, scorer)
        classes = np.asarray(getattr(score.model, "classes_", ()))
        return FoldAnswers(
            self._in_source(score, test), classes, score.responses, score.responses_suffice
        )

    def pooled_replicates(
        self, folds: list[FoldAnswers], rows: np.ndarray, scorer: Any, weights: np.ndarray
    ) -> np.ndarray:
        """Give the folds' mean score in the source, then their pooled one under `weights`."""
        score = pooled_score(scorer, folds, select_rows(self.X, rows), select_rows(self.y, rows))
        return np.r_[np.mean([fold.score for fold in folds]), score.under_each(weights)]

    def _in_source(self, score: WeightedScore, test: np.ndarray) -> float:
        own = self.sampling[test]
        return score(own) if np.ptp(own) else score.unweighted

    def _score(self, model: Any, train: np.ndarray, test: np.ndarray, scorer: Any) -> WeightedScore:
        data = select_rows(self.X, test), select_rows(self.y, test)
        return WeightedScore(scorer, self._fit(model, train), *data, len(test))

    def _fit(self, model: Any, train: np.ndarray) -> Any:
        if isinstance(model, FrozenEstimator):
            return model.estimator
        model, data = clone(model), (select_rows(self.X, train), select_rows(self.y, train))
        if self.training_weights is None:
            return model.fit(*data)
        weights = self.training_weights[train]
        # With routing off, a named parameter reaches its step or fails; no request can drop it.
        with config_context(enable_metadata_routing=False):
            return model.fit(*data, **{weight_parameter(model): weights / weights.mean()})


def weight_parameter(model: Any) -> str:
    """Name the argument of `fit` that takes weights to a model's last step."""
    if hasattr(model, "steps"):
        name, last = model.steps[-1]
        return f"{name}__{weight_parameter(last)}"
    parameters = signature(model.fit).parameters
    if "sample_weight" in parameters:
        return "sample_weight"
    inner = getattr(model, "estimator", getattr(model, "regressor", None))
    if any(p.kind == p.VAR_KEYWORD for p in parameters.values()):
        return "sample_weight" if inner is None else weight_parameter(inner)
    raise ValueError(
        f"weighted_fit=True, but {type(model).__name__} takes no sample_weight. Leave it out, or "
        "train every model without weights."
    )
