"""Scores in their per-row form, from which a weighted score's error follows.

scikit-learn gives a score, but not each row's influence on it. Without that, an interval needs a
bootstrap of hundreds of calls, and the doubly robust correction has nothing to regress. So the
scores themselves come from scikit-learn wherever it can give them by row or by cell, and only
what it cannot is written here.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import permutations
from typing import Any

import numpy as np
from sklearn import config_context

# A forward difference of this share of the weight is right to about as many digits.
_STEP = 1e-7


class RowScore:
    """A score that is a smooth function of the rows' weights."""

    def terms(self, model: Any, X: Any, y: np.ndarray) -> np.ndarray:
        """Give all that the score needs of each row."""
        raise NotImplementedError

    def linearise(
        self, terms: np.ndarray, shares: np.ndarray, folds: np.ndarray
    ) -> tuple[float, np.ndarray]:
        """Give the weighted score, and per-row values whose weighted mean moves as it does."""
        raise NotImplementedError

    def value(self, terms: np.ndarray, shares: np.ndarray) -> float:
        """Give the weighted score of one model's rows."""
        return self.linearise(terms, shares, np.zeros(len(shares)))[0]


@dataclass(frozen=True)
class MeanScore(RowScore):
    """The mean of a score that each row has."""

    by_row: Callable[[Any, Any, np.ndarray], np.ndarray]

    def terms(self, model: Any, X: Any, y: np.ndarray) -> np.ndarray:
        return self.by_row(model, X, y)

    def linearise(
        self, terms: np.ndarray, shares: np.ndarray, folds: np.ndarray
    ) -> tuple[float, np.ndarray]:
        return float(shares @ terms[:, 0]), terms[:, 0]


class RootMeanScore(MeanScore):
    """Minus the root of a mean loss, by the delta method."""

    def linearise(
        self, terms: np.ndarray, shares: np.ndarray, folds: np.ndarray
    ) -> tuple[float, np.ndarray]:
        root = float(np.sqrt(-shares @ terms[:, 0]))
        return -root, terms[:, 0] / (2 * root or 1.0)


class RSquared(MeanScore):
    """One less the mean squared error over y's variance, by the delta method."""

    def terms(self, model: Any, X: Any, y: np.ndarray) -> np.ndarray:
        return np.column_stack([self.by_row(model, X, y), y])

    def linearise(
        self, terms: np.ndarray, shares: np.ndarray, folds: np.ndarray
    ) -> tuple[float, np.ndarray]:
        losses, y = -terms[:, 0], terms[:, 1] - terms[shares.argmax(), 1]
        spreads = (y - shares @ y) ** 2
        with np.errstate(all="ignore"):
            unexplained = (shares @ losses) / (shares @ spreads)
            return float(1 - unexplained), (unexplained * spreads - losses) / (shares @ spreads)


@dataclass(frozen=True)
class ConfusionScore(RowScore):
    """A binary metric of scikit-learn's, as a function of the confusion matrix's four cells."""

    metric: Callable[..., float]

    def terms(self, model: Any, X: Any, y: np.ndarray) -> np.ndarray:
        if 1 not in list(model.classes_):
            raise ValueError(
                f"This score needs 1 as the positive class, but the classes are {model.classes_}. "
                "Use make_scorer with pos_label."
            )
        return 2 * (y == 1) + (predict(model, X, y) == 1)

    def linearise(
        self, terms: np.ndarray, shares: np.ndarray, folds: np.ndarray
    ) -> tuple[float, np.ndarray]:
        cells = terms[:, 0].astype(np.intp)
        masses = np.bincount(cells, shares, 4)
        score = self._at(masses)
        moved = [self._at(masses + step) for step in np.diag(_STEP * (masses > 0))]
        return score, (np.array(moved) - score)[cells] / _STEP

    def value(self, terms: np.ndarray, shares: np.ndarray) -> float:
        return self._at(np.bincount(terms[:, 0].astype(np.intp), shares, 4))

    def _at(self, masses: np.ndarray) -> float:
        actual, predicted = np.divmod(np.arange(4), 2)
        with config_context(skip_parameter_validation=True):
            return float(self.metric(actual, predicted, sample_weight=masses, zero_division=0))


class AreaUnderCurve(RowScore):
    """The weighted share of rightly ordered pairs, among pairs that one fold's model scored."""

    def terms(self, model: Any, X: Any, y: np.ndarray) -> np.ndarray:
        if hasattr(model, "decision_function"):
            scores = model.decision_function(X)
        else:
            scores = model.predict_proba(X)[:, 1]
        return np.column_stack([scores, y == model.classes_[1]])

    def linearise(
        self, terms: np.ndarray, shares: np.ndarray, folds: np.ndarray
    ) -> tuple[float, np.ndarray]:
        positive = terms[:, 1] > 0
        return _area(_ranks(terms[:, 0], folds), positive, ~positive, shares)


@dataclass(frozen=True)
class MulticlassArea(RowScore):
    """The mean area of each class against the rest, or against each other (Hand and Till 2001)."""

    pairwise: bool
    by_prevalence: bool

    def terms(self, model: Any, X: Any, y: np.ndarray) -> np.ndarray:
        probabilities, truth = chances(model, X, y)
        if not truth.any(axis=1).all():
            raise ValueError(MISSING_CLASS)
        return np.column_stack([probabilities, truth.argmax(axis=1)])

    def linearise(
        self, terms: np.ndarray, shares: np.ndarray, folds: np.ndarray
    ) -> tuple[float, np.ndarray]:
        ranks = [_ranks(column, folds) for column in terms.T[:-1]]
        members = terms[:, -1] == np.arange(len(ranks))[:, None]
        contests = ((a, ~members[a]) for a in range(len(ranks)))
        if self.pairwise:
            contests = ((a, members[b]) for a, b in permutations(range(len(ranks)), 2))
        # The score is a ratio of two sums, and the weights of its areas are estimates too.
        total, mass, d_total, d_mass = 0.0, 0.0, np.zeros(len(terms)), np.zeros(len(terms))
        for a, rivals in contests:
            area, placements = _area(ranks[a], members[a], rivals, shares)
            counted = members[a] | (rivals & self.pairwise) | (not self.by_prevalence)
            weight = float(shares @ counted)
            total, mass = total + weight * area, mass + weight
            d_total += weight * placements + area * counted
            d_mass += counted
        return total / mass, (d_total - total / mass * d_mass) / mass


MISSING_CLASS = (
    "A class is missing from a fold's training rows, so its model cannot score that class. "
    "Merge rare classes, or use stratified folds."
)


def _ranks(scores: np.ndarray, folds: np.ndarray) -> list[tuple[slice, np.ndarray]]:
    """Give each fold's rows, which are consecutive, and their dense ranks within it."""
    edges = np.r_[0, np.flatnonzero(np.diff(folds)) + 1, len(folds)]
    parts = map(slice, edges[:-1], edges[1:])
    return [(rows, np.unique(scores[rows], return_inverse=True)[1]) for rows in parts]


def _area(
    ranks: list[tuple[slice, np.ndarray]],
    positive: np.ndarray,
    negative: np.ndarray,
    shares: np.ndarray,
) -> tuple[float, np.ndarray]:
    """Give the area between two classes, and its influence: DeLong's (1988) placements."""
    right, pairs = np.empty(len(shares)), np.empty(len(shares))
    for rows, rank in ranks:
        high, low = positive[rows], negative[rows]
        up, down = np.bincount(rank, shares[rows] * high), np.bincount(rank, shares[rows] * low)
        below, above = down.cumsum() - down / 2, up.sum() - up.cumsum() + up / 2
        right[rows] = high * below[rank] + low * above[rank]
        pairs[rows] = high * down.sum() + low * up.sum()
    with np.errstate(all="ignore"):
        area = (shares @ right) / (shares @ pairs)
        return float(area), 2 * (right - area * pairs) / (shares @ pairs)


def predict(model: Any, X: Any, y: np.ndarray) -> np.ndarray:
    """Give a model's predictions in the shape of y."""
    return np.asarray(model.predict(X)).reshape(y.shape)


def chances(model: Any, X: Any, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the predicted probabilities, and which of them is each row's class."""
    return np.asarray(model.predict_proba(X), float), y[:, None] == np.asarray(model.classes_)
