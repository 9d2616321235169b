"""Tests of a mean and of a correlation in the target, which keep every row."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from .._tables import (
    check_aligned,
    check_choice,
    complete_rows,
    read_column,
    read_labels,
    take_rows,
)
from ..ratios import (
    MIN_EFFECTIVE_SIZE,
    ConfidenceInterval,
    Estimate,
    RatioError,
    WeightDiagnostics,
    estimate_means,
    product_jumps,
    require_usable,
    unpack,
)
from ..results import ALTERNATIVES, Report, format_fields


@dataclass(frozen=True, repr=False, eq=False)
class WeightedTestResult(Report):
    """What `weighted_mean_test` and `weighted_correlation_test` return.

    Attributes
    ----------
    estimate, stderr : float
        The mean or correlation in the target, and its standard error.
    statistic, pvalue : float
        The distance from the null value in standard errors, and the p-value.
    alternative : str
        The side that was tested.
    diagnostics : WeightDiagnostics
        The effective sample size and the tail of the weights.
    n_omitted : int
        The number of rows that ``nan_policy="omit"`` dropped.

    Examples
    --------
    >>> from cptlearn import weighted_mean_test
    >>> round(weighted_mean_test(range(41), [1.0] * 41).estimate)
    20
    """

    estimate: float
    stderr: float
    statistic: float
    pvalue: float
    alternative: str
    diagnostics: WeightDiagnostics
    n_omitted: int
    _quantity: "_Mean | _Correlation"

    def confidence_interval(self, confidence_level: float = 0.95) -> ConfidenceInterval:
        """Give the null values that the test would not reject; one-sided if the test was."""
        return self._quantity.interval(confidence_level, self.alternative)

    def _text(self) -> str:
        low, high = self.confidence_interval()
        fields = [
            ("estimate", f"{self.estimate:.4g} (standard error {self.stderr:.2g})"),
            ("95% interval", f"{low:.4g} to {high:.4g}"),
            ("p-value", f"{self.pvalue:.3g} ({self.alternative})"),
            ("effective sample size", f"{self.diagnostics.effective_size:,.0f}"),
        ]
        if self.n_omitted:
            fields.append(("rows omitted", f"{self.n_omitted:,}"))
        return format_fields(f"Weighted {self._quantity.name} test", fields)


def weighted_mean_test(
    values: Any,
    weights: Any,
    popmean: float = 0.0,
    *,
    alternative: str = "two-sided",
    groups: Any = None,
    nan_policy: str = "raise",
    min_effective_size: float = MIN_EFFECTIVE_SIZE,
) -> WeightedTestResult:
    """Test the mean that `values` would have in the target.

    Parameters
    ----------
    values : array-like of shape (n,)
        One number for each source row.
    weights : array-like of shape (n,)
        The ratio at each row, on any scale. A plain array is taken as known. With what a ratio's
        ``weights`` method returns, the estimate is doubly robust and allows for the ratio's error.
    popmean : float, default=0
        The mean under the null hypothesis.
    alternative : {"two-sided", "greater", "less"}, default="two-sided"
        Where the mean lies if the null is false.
    groups : array-like of shape (n,), optional
        Labels of rows that depend on each other.
    nan_policy : {"raise", "omit"}, default="raise"
        What to do with rows that hold NaN or inf.
    min_effective_size : float, default=20
        Weights with a smaller effective sample size raise `DegenerateWeightsError`.

    Returns
    -------
    WeightedTestResult

    Examples
    --------
    >>> import numpy as np
    >>> from cptlearn import weighted_mean_test
    >>> x = np.random.default_rng(0).normal(size=5000)
    >>> low, high = weighted_mean_test(x, np.exp(0.5 * x)).confidence_interval()
    >>> low < 0.5 < high
    True
    """
    if not isinstance(popmean, Real) or not np.isfinite(float(popmean)):
        raise ValueError(f"popmean must be a finite number, not {popmean!r}.")
    options = alternative, groups, nan_policy, min_effective_size
    return _test(_Mean, {"values": values}, weights, float(popmean), *options)


def weighted_correlation_test(
    x: Any,
    y: Any,
    weights: Any,
    *,
    alternative: str = "two-sided",
    groups: Any = None,
    nan_policy: str = "raise",
    min_effective_size: float = MIN_EFFECTIVE_SIZE,
) -> WeightedTestResult:
    """Test that `x` and `y` would be uncorrelated in the target.

    Parameters
    ----------
    x, y : array-like of shape (n,)
        One number for each source row.
    weights, alternative, groups, nan_policy, min_effective_size
        As in `weighted_mean_test`.

    Returns
    -------
    WeightedTestResult
        Its estimate is Pearson's correlation in the target.

    Examples
    --------
    >>> import numpy as np
    >>> from cptlearn import weighted_correlation_test
    >>> x = np.random.default_rng(0).normal(size=2000)
    >>> weighted_correlation_test(x, x**2, weights=np.exp(0.5 * x)).pvalue < 0.01
    True
    """
    options = alternative, groups, nan_policy, min_effective_size
    return _test(_Correlation, {"x": x, "y": y}, weights, 0.0, *options)


def _test(
    kind: "type[_Mean] | type[_Correlation]",
    data: dict[str, Any],
    weights: Any,
    null: float,
    alternative: str,
    groups: Any,
    nan_policy: str,
    min_effective_size: float,
) -> WeightedTestResult:
    check_choice(alternative, "alternative", ALTERNATIVES)
    check_aligned(**data, weights=weights, groups=groups)
    columns = {name: read_column(column, name) for name, column in data.items()}
    keep = complete_rows({**columns, "weights": read_column(weights, "weights")}, nan_policy)
    codes = None if groups is None else read_labels(groups, "groups")
    values, n_omitted = np.array(list(columns.values())).T, int(np.count_nonzero(~keep))
    if n_omitted:
        values, codes = values[keep], None if codes is None else read_labels(codes[keep], "groups")
        weights = weights[keep] if isinstance(weights, np.ndarray) else take_rows(weights, keep)
    if len(values) < 4 or (codes is not None and codes.max() < 3):
        raise ValueError("A weighted test needs at least 4 complete rows, in at least 4 groups.")
    shares, error = unpack(weights)
    diagnostics = require_usable(shares, error, min_effective_size, codes)
    quantity = kind(values, diagnostics, error, codes)
    overall, at_null = quantity.at(quantity.value), quantity.at(null)
    statistic, pvalue = at_null.statistic(null), at_null.pvalue(null, alternative)
    return WeightedTestResult(
        overall.value,
        overall.stderr,
        statistic,
        pvalue,
        alternative,
        diagnostics,
        n_omitted,
        quantity,
    )


class _Mean:
    name = "mean"

    def __init__(
        self,
        values: np.ndarray,
        diagnostics: WeightDiagnostics,
        error: RatioError | None,
        groups: np.ndarray | None,
    ) -> None:
        self.estimate = estimate_means(diagnostics, error, values, groups).contrast(np.ones(1))
        self.value, self.interval = self.estimate.value, self.estimate.interval

    def at(self, null: float) -> Estimate:
        return self.estimate


class _Correlation:
    """For standardised x and y, correlation r means that xy - r (x^2 + y^2) / 2 has mean 0."""

    name = "correlation"

    def __init__(
        self,
        values: np.ndarray,
        diagnostics: WeightDiagnostics,
        error: RatioError | None,
        groups: np.ndarray | None,
    ) -> None:
        standard = self._standardise(values, diagnostics.shares)
        x, y = standard.T
        moments = np.array([x * y, (x * x + y * y) / 2, x, y]).T
        self.means = estimate_means(diagnostics, error, moments, groups, extrapolate=False)
        # An estimated ratio's correction moves the means off 0, and the moments are about them.
        product, square, a, b = self.means.values
        self._centring = np.array([[1, 0, -b, -a], [0, 1, -a, -b]])
        self._scale = max(float(square - (a * a + b * b) / 2), 0.25)
        self.value = float(np.clip((product - a * b) / self._scale, -1, 1))
        self._jumps = product_jumps(diagnostics.shares, standard, groups)

    @staticmethod
    def _standardise(values: np.ndarray, shares: np.ndarray) -> np.ndarray:
        centred = values - values[shares.argmax()]
        centred -= shares @ centred
        centred /= np.abs(centred).max(axis=0).clip(1e-300)
        spread = np.sqrt(shares @ centred**2)
        return centred / spread if spread.all() else np.zeros_like(values)

    def at(self, null: float) -> Estimate:
        """Give the estimate, with the error it would have if the correlation were `null`."""
        estimate = self.means.contrast(np.array([1.0, -null]) @ self._centring / self._scale)
        # Rare x and y may never meet in a sample. Like any error, that counts less towards 1.
        jumps = tuple(jump * (1 - null**2) / self._scale for jump in self._jumps)
        return replace(estimate, value=self.value, jumps=jumps)

    def interval(self, confidence_level: float, alternative: str) -> ConfidenceInterval:
        from scipy.optimize import brentq

        def end(index: int, side: float) -> float:
            def room(null: float) -> float:
                bound = self.at(null).interval(confidence_level, alternative)[index]
                return side * (np.clip(bound, -2, 2) - null)

            # Stopping short of 1 avoids the one value at which collinear data have no spread.
            edge = side * (1 - 1e-6)
            near = float(np.clip(self.value, -1 + 1e-6, 1 - 1e-6))
            if room(edge) >= 0:
                return side
            return brentq(room, near, edge) if room(near) > 0 else self.value

        return ConfidenceInterval(end(0, -1.0), end(1, 1.0))
