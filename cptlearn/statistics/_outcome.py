"""y, and what Z leaves unexplained in it."""

from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.linear_model import LinearRegression

from .._random import stream
from .._tables import Table, check_choice
from ..conditional import FEW_VALUES, GaussianLinear, class_codes, class_targets
from ..learning import (
    COMPLEXITIES,
    Adjustment,
    Design,
    Regression,
    plain_labels,
    predict_held_out,
    regress_tamed,
    split_folds,
)

OutcomeModel: TypeAlias = BaseEstimator | str | None

_FOLDS = 5
_GUARDED = (
    "With so many columns, the test allows for slight effects of them all, which costs power. If "
    "only a few can matter, pass assume_sparse=True."
)


def _could_be_classes(values: np.ndarray) -> bool:
    distinct = np.unique(values)
    few = 2 < len(distinct) <= min(FEW_VALUES, len(values) / 10)
    return few and bool((distinct % 1 == 0).all())


class OutcomeFit(NamedTuple):
    """The regression of each column of y, with a few words on them."""

    parts: list[Adjustment]
    scales: np.ndarray  # The standard deviation that each target was divided by.
    model: str
    note: str = ""

    @property
    def residuals(self) -> np.ndarray:
        """The residuals of every target, with zeros where only rounding error is left."""
        return np.hstack([part.fit.significant_residuals() for part in self.parts])


class Outcome:
    """y as numeric targets, with the regressions on Z that tests of different columns share.

    Residuals are in-sample: any function of (y, Z) gives a valid statistic, and residuals that
    are orthogonal to y's terms cancel whatever the law of x missed among those terms. Each column
    of y has a regression of its own, so that it pays for no other's terms.
    """

    def __init__(self, table: Table, seed: int, maybe_classes: bool = False) -> None:
        """With `maybe_classes`, a few whole numbers count as classes as well as a scale."""
        self.table, self.seed, self._maybe_classes = table, seed, maybe_classes
        self._columns: list[np.ndarray] = []
        self.labels: list = []  # One for each target.
        for j, categories in enumerate(table.categories):
            column, name = table.select([j]), table.names[j]
            if not np.ptp(column.values):
                continue
            parts = [column.values] * (categories is None)
            self.labels += [name] * (categories is None)
            if categories is not None or (maybe_classes and _could_be_classes(column.values)):
                classes, codes = class_codes(column)
                parts.append(class_targets(codes, len(classes)))
                listed = classes[len(classes) == 2 :].tolist()
                self.labels += [c if table.shape[1] == 1 else f"{name}={c}" for c in listed]
            self._columns.append(np.hstack(parts))
        self.targets = np.hstack([np.empty((len(table), 0)), *self._columns])
        self._shared: dict[tuple[int, str], tuple[Regression, Adjustment]] = {}

    def take(self, rows: np.ndarray) -> "Outcome":
        """Give the outcome of some of the rows."""
        return Outcome(self.table.take(rows), self.seed, self._maybe_classes)

    def residualise(
        self,
        design: Design,
        groups: np.ndarray | None,
        model: OutcomeModel,
        *,
        protect: bool = True,
        draft: bool = False,
    ) -> OutcomeFit:
        """Regress y on Z by `model`: None, one of `COMPLEXITIES`, or a user's estimator.

        Unless the law is exact, the fit must `protect` the level against what both regressions
        miss. A `draft` for a view reuses the terms that were found with all columns.
        """
        if type(model) in (LinearRegression, GaussianLinear):
            model = "linear"
        if model is None or isinstance(model, str):
            check_choice(model, "outcome_model, unless an estimator,", (None, *COMPLEXITIES))
            fits = [
                self._automatic(k, design, groups, model or "trees", protect, draft)
                for k in range(len(self._columns))
            ]
            name = fits[0][0].describe() if len(fits) == 1 else "one for each column"
        else:
            # Linear terms follow, so that the law's own errors along them cancel too.
            linear = self.regress(design, self._left_by(model, design, groups), groups, "linear")
            fits, name = [(linear, linear.adjustment(protect))], type(model).__name__
        guarded = not design.sparse and any(part.guard is not None for _, part in fits)
        scales = np.concatenate([regression.scale for regression, _ in fits])
        return OutcomeFit([part for _, part in fits], scales, name, _GUARDED * guarded)

    def regress(
        self, design: Design, targets: np.ndarray, groups: np.ndarray | None, complexity: str
    ) -> Regression:
        """Regress any function of y on Z."""
        return Regression(design, targets, groups, stream(self.seed, 2), complexity=complexity)

    def _automatic(
        self,
        k: int,
        design: Design,
        groups: np.ndarray | None,
        complexity: str,
        protect: bool,
        draft: bool,
    ) -> tuple[Regression, Adjustment]:
        def fit(design: Design) -> tuple[Regression, Adjustment]:
            regress = partial(self.regress, design, groups=groups, complexity=complexity)
            regression = regress_tamed(regress, self._columns[k], design)[0]
            return regression, regression.adjustment(protect)

        if not design.omitted:
            return fit(design)
        if (k, complexity) not in self._shared:
            self._shared[k, complexity] = fit(design.with_all_columns())
        whole = self._shared[k, complexity][0]
        # A greedy search that never chose a column ends the same way without it.
        if design.sparse and whole.used_columns.isdisjoint(design.omitted):
            return self._shared[k, complexity]
        if not draft:
            return fit(design)
        narrow = whole.narrowed(design)
        return narrow, Adjustment(narrow.fit, np.zeros_like(narrow.fit.residuals))

    def _left_by(
        self, model: BaseEstimator, design: Design, groups: np.ndarray | None
    ) -> np.ndarray:
        if not hasattr(model, "predict"):
            raise TypeError(f"outcome_model must be a regressor or a classifier, not {model!r}.")
        if not len(design.columns):
            return self.targets
        z, folds = design.table, split_folds(len(design), _FOLDS, groups, self.seed)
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
