"""y, and what Z leaves unexplained in it."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.linear_model import LinearRegression

from .._random import stream
from .._tables import Table, check_choice
from ..conditional import GaussianLinear, class_codes, class_targets
from ..learning import (
    COMPLEXITIES,
    Design,
    Projection,
    Regression,
    plain_labels,
    predict_held_out,
    regress,
    split_folds,
)


def _could_be_classes(values: np.ndarray) -> bool:
    distinct = np.unique(values)
    return 2 < len(distinct) <= min(12, len(values) / 10) and bool((distinct % 1 == 0).all())


class Outcome:
    """y as numeric targets, with the regressions on Z that tests of different columns share.

    Residuals are in-sample: any function of (y, Z) gives a valid statistic, and residuals that
    are orthogonal to y's terms cancel whatever the law of x missed among those terms.
    """

    def __init__(self, table: Table, seed: int, maybe_classes: bool = False) -> None:
        """With `maybe_classes`, a few whole numbers count as classes as well as a scale."""
        self.table, self.seed, self._maybe_classes = table, seed, maybe_classes
        parts = []
        for j, categories in enumerate(table.categories):
            column = table.select([j])
            if categories is None:
                parts.append(column.values)
            if categories is not None or (maybe_classes and _could_be_classes(column.values)):
                classes, codes = class_codes(column)
                parts.append(class_targets(codes, len(classes)))
        targets = np.hstack(parts)
        self.targets = targets[:, np.ptp(targets, axis=0) > 0]
        self._shared: dict[str, Regression] = {}

    def take(self, rows: np.ndarray) -> "Outcome":
        """Give the outcome of some of the rows."""
        return Outcome(self.table.take(rows), self.seed, self._maybe_classes)

    def residualise(self, design: Design, groups: np.ndarray | None, model: Any) -> Projection:
        """Regress y on Z by `model`: None, one of `COMPLEXITIES`, or a user's estimator."""
        if type(model) in (LinearRegression, GaussianLinear):
            model = "linear"
        if model is None or isinstance(model, str):
            check_choice(model, "outcome_model, unless an estimator,", (None, *COMPLEXITIES))
            return self._automatic(design, groups, model or "trees").fit
        # Linear terms follow, so that the law's own errors along them cancel too.
        left = self._left_by(model, design, groups)
        return self.regress(design, left, groups, "linear").fit

    def regress(
        self, design: Design, targets: np.ndarray, groups: np.ndarray | None, complexity: str
    ) -> Regression:
        """Regress any function of y on Z."""
        rng = stream(self.seed, 2)
        return regress(design, targets, groups, rng, complexity=complexity, validate=False)

    def _automatic(self, design: Design, groups: np.ndarray | None, complexity: str) -> Regression:
        omitted = design.omitted
        if omitted and design.screen:
            if complexity not in self._shared:
                everything = design.with_all_columns()
                self._shared[complexity] = self.regress(
                    everything, self.targets, groups, complexity
                )
            # A greedy search that never chose a column ends the same way without it.
            if self._shared[complexity].used_columns.isdisjoint(omitted):
                return self._shared[complexity]
        return self.regress(design, self.targets, groups, complexity)

    def _left_by(self, model: Any, design: Design, groups: np.ndarray | None) -> np.ndarray:
        if not hasattr(model, "predict"):
            raise TypeError(f"outcome_model must be a regressor or a classifier, not {model!r}.")
        if not len(design.columns):
            return self.targets
        z, folds = design.table, split_folds(len(design), 5, groups, self.seed)
        if not is_classifier(model):
            means = [predict_held_out(model, z, t, folds, self.seed) for t in self.targets.T]
            return self.targets - np.hstack(means)
        parts = []
        for j in range(self.table.shape[1]):
            classes, codes = class_codes(self.table.select([j]))
            labels = plain_labels(classes)
            fitted = predict_held_out(model, z, labels[codes], folds, self.seed, labels)
            parts.append(class_targets(codes, len(classes)) - fitted[:, len(classes) == 2 :])
        return np.hstack(parts)
