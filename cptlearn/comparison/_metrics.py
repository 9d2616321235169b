"""Which of scikit-learn's named scores have a per-row form, and the values that each can take."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from sklearn import metrics
from sklearn.base import is_classifier, is_regressor

from .._tables import complete_rows, read_table
from ..ratios import UNBOUNDED
from ._linear import (
    AreaUnderCurve,
    ConfusionScore,
    MeanScore,
    MulticlassArea,
    RootMeanScore,
    RowScore,
    RSquared,
    chances,
    predict,
)


def _negated(metric: Callable[..., np.ndarray], model: Any, X: Any, y: np.ndarray) -> np.ndarray:
    """Give minus each row's loss, by passing the rows as the outputs of a single sample."""
    pair = np.array([y, predict(model, X, y)], dtype=float)
    complete_rows({f"The prediction of {type(model).__name__} on a fold": pair[1]})
    return -metric(pair[:1], pair[1:], multioutput="raw_values")


# scikit-learn gives these three only as means over the rows.
def _is_right(model: Any, X: Any, y: np.ndarray) -> np.ndarray:
    return predict(model, X, y) == y


def _log_likelihood(model: Any, X: Any, y: np.ndarray) -> np.ndarray:
    probabilities, truth = chances(model, X, y)
    return np.log((probabilities * truth).sum(axis=1).clip(np.finfo(float).eps))


def _brier(model: Any, X: Any, y: np.ndarray) -> np.ndarray:
    probabilities, truth = chances(model, X, y)
    return -((probabilities - truth) ** 2).sum(axis=1) / 2


_SQUARED = partial(_negated, metrics.mean_squared_error)
_FOR_NUMBERS: dict[str, RowScore] = {
    "neg_mean_squared_error": MeanScore(_SQUARED),
    "neg_root_mean_squared_error": RootMeanScore(_SQUARED),
    "neg_mean_absolute_error": MeanScore(partial(_negated, metrics.mean_absolute_error)),
    "neg_mean_absolute_percentage_error": MeanScore(
        partial(_negated, metrics.mean_absolute_percentage_error)
    ),
    "r2": RSquared(_SQUARED),
}
_FOR_CLASSES: dict[str, RowScore] = {
    "accuracy": MeanScore(_is_right),
    "neg_log_loss": MeanScore(_log_likelihood),
    "roc_auc_ovr": MulticlassArea(pairwise=False, by_prevalence=False),
    "roc_auc_ovr_weighted": MulticlassArea(pairwise=False, by_prevalence=True),
    "roc_auc_ovo": MulticlassArea(pairwise=True, by_prevalence=False),
    "roc_auc_ovo_weighted": MulticlassArea(pairwise=True, by_prevalence=True),
}
_FOR_TWO_CLASSES: dict[str, RowScore] = {
    "neg_brier_score": MeanScore(_brier),
    "precision": ConfusionScore(metrics.precision_score),
    "recall": ConfusionScore(metrics.recall_score),
    "f1": ConfusionScore(metrics.f1_score),
    "roc_auc": AreaUnderCurve(),
}
SCORES = _FOR_NUMBERS | _FOR_CLASSES | _FOR_TWO_CLASSES

# The range of each named score, by how its name starts.
_RANGES = {
    ("neg_",): (-np.inf, 0.0),
    ("r2", "d2_", "explained_variance", "adjusted_mutual_info"): (-np.inf, 1.0),
    ("matthews", "adjusted_rand"): (-1.0, 1.0),
    ("positive_likelihood", "mutual_info"): (0.0, np.inf),
    (
        *("accuracy", "balanced_accuracy", "top_k", "roc_auc", "average_precision"),
        *("precision", "recall", "f1", "jaccard", "rand_", "normalized_mutual_info"),
        *("completeness", "homogeneity", "v_measure", "fowlkes"),
    ): (0.0, 1.0),
}


def score_range(scoring: Any) -> tuple[float, float]:
    """Give the values that a score can take, as far as its name, or its metric's, tells."""
    name = scoring if isinstance(scoring, str) else _metric_name(scoring)
    return next((ends for starts, ends in _RANGES.items() if name.startswith(starts)), UNBOUNDED)


def _metric_name(scorer: Any) -> str:
    """Name the metric of scikit-learn's in a scorer, which only its text makes public."""
    text = repr(scorer)
    found = re.match(r"make_scorer\((\w+)", text)
    # These two options change a metric's range.
    if not found or found[1] not in metrics.__all__ or re.search("adjusted=|normalize=", text):
        return ""
    if "greater_is_better=False" not in text:
        return found[1]
    return "neg_" * bool(re.search("_(error|loss|deviance)$", found[1]))


def default_scoring(models: Sequence[Any]) -> str:
    """Name the score that scikit-learn's classifiers, or its regressors, use by default."""
    for kind, name in ((is_classifier, "accuracy"), (is_regressor, "r2")):
        if all(map(kind, models)):
            return name
    raise ValueError("The models are not all classifiers or all regressors, so name a scoring.")


def find_score(scoring: Any, y: np.ndarray | None, models: Sequence[Any]) -> RowScore | None:
    """Give the per-row form of a named score, if it has one that suits y and the models."""
    if not isinstance(scoring, str) or y is None or y.ndim > 1:
        return None
    if scoring in _FOR_TWO_CLASSES and len(np.unique(y)) != 2:
        return None
    suited = all(map(is_regressor if scoring in _FOR_NUMBERS else is_classifier, models))
    return SCORES.get(scoring) if suited else None


def read_outcome(y: Any) -> np.ndarray | None:
    """Give y as an array, of one dimension if it is one column."""
    if y is None:
        return None
    labels = np.asarray(y)
    if labels.dtype.kind == "f":
        complete_rows({"y": labels})
    elif labels.dtype == object and labels.ndim:
        complete_rows({"y": read_table(labels, "y", check_text=False).values})
    return labels[:, 0] if labels.shape[1:] == (1,) else labels


def row_terms(score: RowScore, model: Any, X: Any, y: np.ndarray) -> np.ndarray:
    """Give a model's terms on some rows, of shape (n, n_terms)."""
    terms = np.asarray(score.terms(model, X, y), dtype=float).reshape(len(y), -1)
    complete_rows({f"The score of {type(model).__name__} on a fold": terms})
    return terms
