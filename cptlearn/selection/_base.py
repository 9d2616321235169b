"""What the selectors share: reading the table, and reporting on it."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from .._parallel import serial_blas
from .._random import draw_seed
from .._tables import (
    Table,
    check_aligned,
    check_count,
    check_fraction,
    check_table,
    complete_rows,
    read_groups,
    read_labels,
    read_table,
)
from ..independence import ConditionalPermutationTest, Tester, check_classes
from ..results import IndependenceResult, rejects
from ._features import Feature, find_features, mutual_functions
from ._sequential import EXCEEDANCES
from ._study import Rows, Study
from ._summary import SelectionDisplay, SelectionSummary

# No level in use is higher, so a score function's p-values serve any of them.
_CLEARLY_NULL = 0.1


def _spoilt_as_array(frame: nw.DataFrame) -> bool:
    """Whether NumPy would get dates as bare numbers, or numbers as objects, or fail."""
    numeric = all(dtype.is_numeric() or dtype == nw.Boolean for dtype in frame.schema.dtypes())
    return not numeric and not frame.implementation.is_pandas_like()


class BaseSelector(SelectorMixin, BaseEstimator):
    """A subclass supplies `_test`, which gives each feature's result and adjusted p-value."""

    __metadata_request__fit: ClassVar = {"X_unlabelled": True}

    tester: Any
    alpha: float
    feature_groups: Any
    given: Any
    min_features: int
    nan_policy: str | None
    assume_sparse: bool
    categorical_features: Any
    random_state: Any

    def _test(self, study: Study, features: list[list[int]]) -> tuple[list, np.ndarray]:
        raise NotImplementedError

    def _guarantee(self) -> str:
        raise NotImplementedError

    def _tester(self) -> Tester:
        if self.tester is None:
            return ConditionalPermutationTest()
        if not isinstance(self.tester, Tester):
            raise TypeError(
                "tester must be a ConditionalPermutationTest or a ConditionalRandomizationTest, "
                f"not {self.tester!r}."
            )
        return self.tester

    def _setting(self, name: str) -> Any:
        """Give the selector's own setting or, where that is None, the tester's."""
        own = getattr(self, name)
        return getattr(self._tester(), name) if own is None else own

    def fit(
        self, X: Any, y: Any, X_unlabelled: Any = None, groups: Any = None, strata: Any = None
    ) -> Self:
        """Test the features, and select among them.

        Parameters
        ----------
        X : array-like or data frame of shape (n, n_columns)
            The table, of any column types.
        y : array-like of shape (n,) or (n, n_outputs)
            The outcome, numeric or categorical.
        X_unlabelled : array-like or data frame of shape (m, n_columns), optional
            More rows from the same population, for the conditional models only.
        groups, strata : array-like of shape (n,), optional
            As in `conditional_permutation_test`.

        Returns
        -------
        self
        """
        check_fraction(self.alpha, "alpha")
        check_count(self.min_features, "min_features", 0)
        options = self._tester()._options()
        options = replace(
            options,
            nan_policy=self._setting("nan_policy"),
            assume_sparse=self.assume_sparse,
            max_exceedances=options.max_exceedances or EXCEEDANCES,
        )
        rows = self._read(X, y, X_unlabelled, groups, strata)
        given = rows.table.locate(self.given, "given")
        tested = [j for j in range(rows.table.shape[1]) if j not in given]
        check_classes(rows.table.select(tested))
        with serial_blas():
            study = Study(
                rows,
                options,
                draw_seed(self._setting("random_state")),
                max(self.alpha, _CLEARLY_NULL),
            )
            study.check(tested)
            features = find_features(study.design, self.feature_groups, given)
        parts = [options.conditional, *options.conditional.get_params().values()]
        if len(features) > 1 and any(isinstance(part, FrozenEstimator) for part in parts):
            raise ValueError(
                "A frozen conditional model describes one feature, but the selector needs one for "
                "each. Pass it unfitted, with any further rows as X_unlabelled."
            )
        results, adjusted = self._test(study, [columns for _, columns in features])
        if related := mutual_functions(rows.table, features, results):
            # This depends on X alone, so starting again leaves the p-values valid.
            features = find_features(study.design, self.feature_groups, given, related)
            results, adjusted = self._test(study, [columns for _, columns in features])
        self._record(rows.table, features, results, adjusted, given)
        return self

    def _read(self, X: Any, y: Any, X_unlabelled: Any, groups: Any, strata: Any) -> Rows:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        if strata is not None and (
            X_unlabelled is not None or self._tester().method != "permutation"
        ):
            raise ValueError("strata need the permutation test, and cannot go with X_unlabelled.")
        declared = self._setting("categorical_features")
        table = check_table(self, X, reset=True, categorical_features=declared, min_rows=3)
        check_aligned(X=X, y=y, groups=groups, strata=strata)
        rows = Rows(
            table,
            read_table(y, "y"),
            *read_groups(groups),
            None if strata is None else read_labels(strata, "strata"),
            None if X_unlabelled is None else check_table(self, X_unlabelled, reset=False),
        )
        rows = rows.take(complete_rows({"y": rows.y.values}, self._setting("nan_policy")))
        check_count(len(rows.y), "The number of rows with a y", 3)
        return rows

    def _record(
        self,
        table: Table,
        features: list[Feature],
        results: list[IndependenceResult],
        adjusted: np.ndarray,
        given: list[int],
    ) -> None:
        pvalues = np.array([result.pvalue for result in results])
        statistics = np.array([result.statistic for result in results])
        discovery = rejects(adjusted, self.alpha)
        selected, width = discovery.copy(), table.shape[1]
        self.support_ = np.isin(np.arange(width), given)
        self.discoveries_ = np.zeros(width, bool)
        self.statistics_, self.pvalues_, self.adjusted_pvalues_ = np.full((3, width), np.nan)
        n_chosen = 0
        for k in np.lexsort((-np.abs(statistics), pvalues, ~discovery)):
            columns = features[k][1]
            selected[k] |= n_chosen < self.min_features
            n_chosen += len(columns)
            self.support_[columns], self.discoveries_[columns] = selected[k], discovery[k]
            self.pvalues_[columns], self.adjusted_pvalues_[columns] = pvalues[k], adjusted[k]
            self.statistics_[columns] = statistics[k]
        self.results_ = {
            "feature": [name for name, _ in features],
            "statistic": statistics,
            "estimate": np.array([result.estimate for result in results], dtype=float),
            "pvalue": pvalues,
            "adjusted_pvalue": adjusted,
            "discovery": discovery,
            "selected": selected,
            "n_resamples": np.array([result.n_resamples for result in results]),
            "n_rows": np.array([result.n_rows for result in results]),
            "model": [result.model for result in results],
            "message": [result.message for result in results],
        }

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self, "support_")
        return self.support_

    def transform(self, X: Any) -> Any:
        """Keep the selected columns.

        Parameters
        ----------
        X : array-like or data frame of shape (n, n_columns)
            A table with the columns that `fit` saw.

        Returns
        -------
        ndarray, or a data frame after ``set_output``
        """
        frame = nw.from_native(X, eager_only=True, pass_through=True)
        if isinstance(frame, nw.DataFrame) and _spoilt_as_array(frame):
            kept = self.get_support(indices=True).tolist()
            validate_data(self, X, reset=False, skip_check_array=True)
            values = np.array([frame[:, j].to_list() for j in kept], dtype=object)
            values = values.reshape(len(kept), len(frame)).T
            return values if _spoilt_as_array(frame[:, kept]) else values.astype(float)
        try:
            return super().transform(X)
        except np.exceptions.DTypePromotionError:  # Dates and numbers share no dtype but object.
            return super().transform(X.astype(object))

    def summary(self) -> SelectionSummary:
        """Give the results as a table that prints readably, strongest feature first.

        Returns
        -------
        SelectionSummary
        """
        check_is_fitted(self, "results_")
        return SelectionSummary(self.results_, self._guarantee())

    def plot(self, ax: Any = None, max_features: int = 30) -> SelectionDisplay:
        """Draw the adjusted p-values of the strongest features against the level.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw; by default, on a new figure.
        max_features : int, default=30
            The most features to show.

        Returns
        -------
        SelectionDisplay
        """
        check_is_fitted(self, "results_")
        return SelectionDisplay(self.results_, self.alpha).plot(ax, max_features)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.multi_output = True
        omit = (self.nan_policy or getattr(self.tester, "nan_policy", None)) == "omit"
        tags.input_tags.allow_nan = omit or self.given is not None
        return tags
