"""Score the folds' predictions together, where a class is too rare to score each fold alone."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from ._linear import MISSING_CLASS
from ._scorer import WeightedScore

# With fewer effective rows of a class in a fold, the bias of a ratio or a ranking shows.
MIN_PER_FOLD = 30


class FoldAnswers(NamedTuple):
    """One fold's plain score, with all that the scorer learned from its model."""

    score: float
    classes: np.ndarray
    responses: dict[str, np.ndarray]
    enough: bool  # Whether the scorer asked the model for nothing else.


def rarest_class(labels: np.ndarray, shares: np.ndarray) -> float:
    """Give the smallest effective sample size of any class that has weight."""
    codes = np.unique(labels, return_inverse=True)[1]
    totals, squares = np.bincount(codes, shares), np.bincount(codes, shares**2)
    return float(np.min(totals[squares > 0] ** 2 / squares[squares > 0]))


def pooled_score(scorer: Any, folds: Sequence[FoldAnswers], X: Any, y: Any) -> WeightedScore:
    """Give the score of out-of-fold predictions; X and y stack the folds' test rows."""
    if not all(fold.enough for fold in folds):
        raise ValueError(
            f"A class has under {MIN_PER_FOLD} effective rows in a fold, so the folds must be "
            "scored together, but the scorer needs more of a model than its predictions for the "
            "test rows. Use a named score or make_scorer, fewer folds, or frozen models."
        )
    classes = np.unique(np.concatenate([fold.classes for fold in folds]))
    responses = {name: [fold.responses[name] for fold in folds] for name in folds[0].responses}
    if set(responses) - {"predict"} and any(len(fold.classes) < len(classes) for fold in folds):
        raise ValueError(MISSING_CLASS)
    model = OutOfFold()
    model.classes_ = classes
    for name, parts in responses.items():
        setattr(model, name, _answering(np.concatenate(parts)))
    return WeightedScore(scorer, model, X, y, len(y))


class OutOfFold(ClassifierMixin, BaseEstimator):
    """Stands in for the folds' classifiers, each on its own test rows."""

    classes_: np.ndarray


def _answering(response: np.ndarray) -> Any:
    return lambda X: response
