"""Scores that are smooth functions of weighted means, for which every row's influence is known."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_regressor

from .._tables import complete_rows, read_table


@dataclass(frozen=True)
class MomentScore:
    """A score as `combine` of the means of some per-row `terms`."""

    terms: Callable[[Any, Any, np.ndarray], np.ndarray]
    combine: Callable[[np.ndarray], Any] = lambda means: means[0]
    binary: bool = False

    def linearise(
        self, terms: np.ndarray, shares: np.ndarray, folds: np.ndarray
    ) -> tuple[float, np.ndarray]:
        """Give the weighted score, and per-row values whose weighted mean moves as it does."""
        means = shares @ terms
        # A complex step gives the gradient to full precision.
        steps = 1e-20 * np.where(means == 0, 1.0, np.abs(means))
        with np.errstate(all="ignore"):
            gradient = self.combine(means[:, None] + 1j * np.diag(steps)).imag / steps
            # A root of zero, for a perfect model, has no gradient and needs none.
            return float(self.combine(means)), terms.dot(np.nan_to_num(gradient))


class AreaUnderCurve:
    """The weighted share of rightly ordered pairs, among pairs that one fold's model scored."""

    binary = True

    def terms(self, model: Any, X: Any, y: np.ndarray) -> np.ndarray:
        if hasattr(model, "decision_function"):
            scores = model.decision_function(X)
        else:
            scores = model.predict_proba(X)[:, 1]
        return np.column_stack([scores, y == model.classes_[1]])

    def linearise(
        self, terms: np.ndarray, shares: np.ndarray, folds: np.ndarray
    ) -> tuple[float, np.ndarray]:
        """Give the area, and DeLong's placements as its per-row values."""
        right, pairs = np.empty(len(terms)), np.empty(len(terms))
        for rows in np.split(np.arange(len(terms)), np.flatnonzero(np.diff(folds)) + 1):
            ranks, positive = np.unique(terms[rows, 0], return_inverse=True)[1], terms[rows, 1] > 0
            up, down = (np.bincount(ranks, shares[rows] * side) for side in (positive, ~positive))
            below, above = down.cumsum() - down / 2, up.sum() - up.cumsum() + up / 2
            right[rows] = np.where(positive, below[ranks], above[ranks])
            pairs[rows] = np.where(positive, down.sum(), up.sum())
        with np.errstate(all="ignore"):
            area = (shares @ right) / (shares @ pairs)
            return float(area), 2 * (right - area * pairs) / (shares @ pairs)


def _errors(model: Any, X: Any, y: np.ndarray) -> np.ndarray:
    return np.subtract(y, _predict(model, X, y), dtype=float, casting="unsafe")


def _predict(model: Any, X: Any, y: np.ndarray) -> np.ndarray:
    return np.asarray(model.predict(X)).reshape(y.shape)


def _chances(model: Any, X: Any, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the predicted probabilities, and which of them is each row's class."""
    return np.asarray(model.predict_proba(X), float), y[:, None] == np.asarray(model.classes_)


def _log_likelihood(model: Any, X: Any, y: np.ndarray) -> np.ndarray:
    chances, truth = _chances(model, X, y)
    return np.log((chances * truth).sum(axis=1).clip(np.finfo(float).eps))


def _brier(model: Any, X: Any, y: np.ndarray) -> np.ndarray:
    chances, truth = _chances(model, X, y)
    return -((chances - truth) ** 2).sum(axis=1) / 2


def _confusion(model: Any, X: Any, y: np.ndarray) -> np.ndarray:
    """Give indicators of a true positive, a positive prediction, and a positive label."""
    if 1 not in list(model.classes_):
        raise ValueError(
            f"This score needs 1 as the positive class, but the classes are {model.classes_}. Use "
            "make_scorer with pos_label."
        )
    predicted, actual = _predict(model, X, y) == 1, y == 1
    return np.column_stack([predicted & actual, predicted, actual])


def _ratio(numerator: Any, denominator: Any) -> Any:
    """Divide, with scikit-learn's 0 for a model that never predicts the positive class."""
    return numerator / denominator if np.all(np.real(denominator)) else 0 * numerator


def _r2_terms(model: Any, X: Any, y: np.ndarray) -> np.ndarray:
    return np.column_stack([_errors(model, X, y) ** 2, y])


class _RSquared(MomentScore):
    def linearise(
        self, terms: np.ndarray, shares: np.ndarray, folds: np.ndarray
    ) -> tuple[float, np.ndarray]:
        y = terms[:, 1] - terms[shares.argmax(), 1]
        spread = (y - shares @ y) ** 2
        return super().linearise(np.column_stack([terms[:, 0], spread]), shares, folds)


SCORES: dict[str, MomentScore | AreaUnderCurve] = {
    "neg_mean_squared_error": MomentScore(lambda *data: -(_errors(*data) ** 2)),
    "neg_root_mean_squared_error": MomentScore(
        lambda *data: _errors(*data) ** 2, lambda means: -np.sqrt(means[0])
    ),
    "neg_mean_absolute_error": MomentScore(lambda *data: -np.abs(_errors(*data))),
    "neg_mean_absolute_percentage_error": MomentScore(
        lambda model, X, y: -np.abs(_errors(model, X, y)) / np.abs(y).clip(np.finfo(float).eps)
    ),
    "r2": _RSquared(_r2_terms, lambda means: 1 - means[0] / means[1]),
    "accuracy": MomentScore(lambda model, X, y: _predict(model, X, y) == y),
    "neg_log_loss": MomentScore(_log_likelihood),
    "neg_brier_score": MomentScore(_brier, binary=True),
    "precision": MomentScore(_confusion, lambda m: _ratio(m[0], m[1]), binary=True),
    "recall": MomentScore(_confusion, lambda m: _ratio(m[0], m[2]), binary=True),
    "f1": MomentScore(_confusion, lambda m: _ratio(2 * m[0], m[1] + m[2]), binary=True),
    "roc_auc": AreaUnderCurve(),
}


def default_scoring(models: Sequence[Any]) -> str:
    """Name the score that scikit-learn's classifiers, or its regressors, use by default."""
    for kind, name in ((is_classifier, "accuracy"), (is_regressor, "r2")):
        if all(map(kind, models)):
            return name
    raise ValueError("The models are not all classifiers or all regressors, so name a scoring.")


def find_score(
    scoring: Any, y: np.ndarray | None, models: Sequence[Any]
) -> MomentScore | AreaUnderCurve | None:
    """Give the per-row form of a named score, if it has one that suits y and the models."""
    score = SCORES.get(scoring) if isinstance(scoring, str) else None
    if score is None or y is None or y.ndim > 1 or (score.binary and len(np.unique(y)) != 2):
        return None
    for_numbers = scoring == "r2" or scoring.endswith("_error")
    return score if all(map(is_regressor if for_numbers else is_classifier, models)) else None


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


def row_terms(score: MomentScore | AreaUnderCurve, model: Any, X: Any, y: np.ndarray) -> np.ndarray:
    """Give a model's terms on some rows, of shape (n, n_terms)."""
    terms = np.asarray(score.terms(model, X, y), dtype=float).reshape(len(y), -1)
    complete_rows({f"The score of {type(model).__name__} on a fold": terms})
    return terms
