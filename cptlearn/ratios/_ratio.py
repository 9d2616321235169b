"""What the rest of the package asks of a ratio, and what estimated ratios share."""

from inspect import signature
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from .._parallel import serial_blas
from .._tables import Table, check_aligned
from ..conditional import RowIndex
from ..learning import seeded_clone
from ._overlap import Sample, find_gaps, is_past
from ._ratio_error import RatioError, Reference
from ._rows import row_axis
from ._weights import Weights


def fit_ratio(ratio: Any, X: Any, seed: int, **side_data: Any) -> Any:
    """Fit a copy of a ratio estimator, with the side data it takes; pass anything else through.

    A fitted ratio that could not be fitted again, for want of a target sample, is used as it is.
    """
    if not hasattr(ratio, "fit") or isinstance(ratio, FrozenEstimator):
        return ratio
    taken = signature(ratio.fit).parameters
    side_data = {k: v for k, v in side_data.items() if v is not None and k in taken}
    if "X_target" in taken and "X_target" not in side_data and _is_fitted(ratio):
        return ratio
    return seeded_clone(ratio, seed).fit(X, **side_data)


def _is_fitted(ratio: Any) -> bool:
    return hasattr(ratio, "n_features_in_") or hasattr(ratio, "source_weights_")


def weigh(ratio: Any, X: Any) -> Any:
    """Give the weights that a fitted ratio or a function assigns to the rows of X."""
    function = getattr(ratio, "weights", ratio)
    if not callable(function):
        raise ValueError(
            "ratio must be a function from a table to weights, or an estimator such as "
            f"DensityRatio, not a {type(ratio).__name__}."
        )
    weights = function(X)
    check_aligned(**{"X": row_axis(X), "the ratio's output": weights})
    return weights


class EstimatedRatio(BaseEstimator):
    """Base class of ratios that weigh their own training rows by held-out models."""

    _reference: Reference

    def weights(self, X: Any) -> Weights:
        """Give the ratio at each row of X, as an array that also records its own error."""
        return Weights(*self._weigh(X)[:2], X)

    def _weigh(self, X: Any) -> tuple[np.ndarray, RatioError, bool]:
        """Give the ratio at each row, its error, and whether X is the very table of fit."""
        check_is_fitted(self, "source_weights_")
        table = self._read(X)
        same = np.array_equal(table.values, self._values, equal_nan=True)
        positions = (
            np.arange(len(table))
            if same
            else RowIndex(*_parts(self._values)).find(*_parts(table.values))
        )
        ratios, new = self._ratios[positions], positions < 0
        if not new.any() and np.bincount(positions).max() == 1:
            return ratios, RatioError(self._reference, positions), same
        design = self._reference.basis.encoder.transform(table)
        if new.any():
            ratios[new] = exponentiate(self._log_ratio(table.take(new), design[new]))
        return ratios, RatioError(self._reference, design), same

    def _read(self, X: Any) -> Table:
        """Give the ratio's own columns of X, coded as in fit."""
        raise NotImplementedError

    def _log_ratio(self, table: Table, design: np.ndarray) -> np.ndarray:
        """Give the log ratio at rows that fit did not see."""
        raise NotImplementedError

    def _remember(
        self,
        X: Any,
        values: np.ndarray,
        source: Sample,
        other: Sample,
        check_gaps: bool = True,
        **rest: Any,
    ) -> None:
        """Keep the source's rows, and both samples with their held-out log ratios."""
        logs, at_target = source.logs, other.logs
        self._values, self._ratios = values, exponentiate(logs)
        weights = self._ratios * source.weights
        past, ends = np.zeros(len(at_target), bool), np.zeros(source.scores.shape[1], bool)
        if check_gaps:
            with serial_blas():
                past, ends = find_gaps(source, other)
        columns = np.unique(rest["basis"].encoder.source[ends])
        target_shares = other.weights / other.weights.sum()
        self._reference = Reference(
            source=source.scores,
            shares=weights / (weights.sum() or 1.0),
            sampling=source.weights / source.weights.sum(),
            target_shares=target_shares,
            groups=source.groups,
            target_groups=other.groups,
            uncovered=float(target_shares @ (past | is_past(at_target, logs[source.weights > 0]))),
            gap=float(target_shares @ past),
            gap_columns=tuple(rest["names"][j] for j in columns),
            **rest,
        )
        error = RatioError(self._reference, np.arange(len(logs)))
        self.source_weights_ = Weights(weights, error, X)


def exponentiate(logs: np.ndarray) -> np.ndarray:
    """Give ratios whose sum cannot overflow."""
    return np.exp(logs.clip(max=300))


def _parts(values: np.ndarray) -> list[Table]:
    """Split numbers into mantissas and exponents, so that an outlier blurs no other row."""
    mantissas, exponents = np.frexp(values)
    names, categories = tuple(range(values.shape[1])), (None,) * values.shape[1]
    return [Table(part.astype(float), names, categories) for part in (mantissas, exponents)]
