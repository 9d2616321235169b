"""Tests of a mean, a difference and a correlation in the target, which keep every row."""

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
    read_one_grouping,
)
from ..ratios import (
    MIN_EFFECTIVE_SIZE,
    UNBOUNDED,
    ConfidenceInterval,
    Estimate,
    RatioError,
    WeightDiagnostics,
    Weights,
    declared,
    estimate_difference,
    estimate_means,
    product_jumps,
    require_usable,
    unpack,
)
from ..results import ALTERNATIVES, Report, format_fields

# One set of weights, checked, with the record of its error.
_Side = tuple[WeightDiagnostics, RatioError | None]


@dataclass(frozen=True, repr=False, eq=False)
class WeightedTestResult(Report):
    """What `weighted_mean_test`, `weighted_difference_test` and `weighted_correlation_test` return.

    Attributes
    ----------
    estimate, stderr : float
        The mean, difference or correlation in the target, and its standard error.
    statistic, pvalue : float
        The distance from the null value in standard errors, and the p-value.
    alternative : str
        The side that was tested.
    diagnostics : WeightDiagnostics
        The effective sample size and the tail of the weights; of two sets, the more uneven.
    n_omitted : int
        The number of rows that ``nan_policy="omit"`` dropped.

    Examples
    --------
    >>> from cptlearn import Weights, weighted_mean_test
    >>> round(weighted_mean_test(range(41), Weights.known([1.0] * 41)).estimate)
    20
    """

    estimate: float
    stderr: float
    statistic: float
    pvalue: float
    alternative: str
    diagnostics: WeightDiagnostics
    n_omitted: int
    _quantity: "_Mean | _Difference | _Correlation"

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
        if isinstance(self._quantity, _Difference):
            fields.insert(0, ("means", "{:.4g} against {:.4g}".format(*self._quantity.means)))
        if self.diagnostics.trimmed:
            fields.append(("target left out", f"{self.diagnostics.trimmed:.1%}"))
        if self.n_omitted:
            fields.append(("rows omitted", f"{self.n_omitted:,}"))
        return format_fields(f"Weighted {self._quantity.name} test", fields)


def weighted_mean_test(
    values: Any,
    weights: Weights,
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
    weights : Weights of shape (n,)
        The ratio at each row, on any scale: what a ratio's ``weights`` method returns, or
        ``Weights.known(array)``. With an estimated ratio, the estimate is doubly robust and allows
        for the ratio's error.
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
    >>> from cptlearn import Weights, weighted_mean_test
    >>> x = np.random.default_rng(0).normal(size=5000)
    >>> low, high = weighted_mean_test(x, Weights.known(np.exp(0.5 * x))).confidence_interval()
    >>> low < 0.5 < high
    True
    """
    if not isinstance(popmean, Real) or not np.isfinite(float(popmean)):
        raise ValueError(f"popmean must be a finite number, not {popmean!r}.")
    options = alternative, groups, nan_policy, min_effective_size
    return _test(_Mean, {"values": values}, {"weights": weights}, float(popmean), *options)


def weighted_difference_test(
    values: Any,
    weights: Weights,
    other_weights: Weights,
    *,
    alternative: str = "two-sided",
    groups: Any = None,
    nan_policy: str = "raise",
    min_effective_size: float = MIN_EFFECTIVE_SIZE,
) -> WeightedTestResult:
    """Test that `values` would have the same mean in two targets, such as under two policies.

    Both means come from the same rows, so their errors are paired.

    Parameters
    ----------
    values : array-like of shape (n,)
        One number for each source row.
    weights, other_weights : Weights of shape (n,)
        The ratio of each target, as in `weighted_mean_test`. Either may be known or estimated.
        Equal weights stand for the source itself.
    alternative : {"two-sided", "greater", "less"}, default="two-sided"
        Where the first mean lies, against the second, if the null is false.
    groups, nan_policy, min_effective_size
        As in `weighted_mean_test`.

    Returns
    -------
    WeightedTestResult
        Its estimate is the mean under `weights` less the mean under `other_weights`.

    References
    ----------
    Robins, Rotnitzky and Zhao (1994), Estimation of regression coefficients when some regressors
    are not always observed.

    Examples
    --------
    >>> import numpy as np
    >>> from cptlearn import InterventionRatio, weighted_difference_test
    >>> age, u, v = np.random.default_rng(0).normal(size=(3, 2000))
    >>> table = np.column_stack([age + 2 * u > 0, age])
    >>> outcome = 2 * table[:, 0] + age + v
    >>> treated, untreated = (
    ...     InterventionRatio(0, target={arm: 1.0}, random_state=0).fit(table).weights(table)
    ...     for arm in (1, 0)
    ... )
    >>> low, high = weighted_difference_test(outcome, treated, untreated).confidence_interval()
    >>> 1.7 < low < 2 < high < 2.3
    True
    """
    options = alternative, groups, nan_policy, min_effective_size
    both = {"weights": weights, "other_weights": other_weights}
    return _test(_Difference, {"values": values}, both, 0.0, *options)


def weighted_correlation_test(
    x: Any,
    y: Any,
    weights: Weights,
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
    >>> from cptlearn import Weights, weighted_correlation_test
    >>> x = np.random.default_rng(0).normal(size=2000)
    >>> weighted_correlation_test(x, x**2, Weights.known(np.exp(0.5 * x))).pvalue < 0.01
    True
    """
    options = alternative, groups, nan_policy, min_effective_size
    return _test(_Correlation, {"x": x, "y": y}, {"weights": weights}, 0.0, *options)


def _test(
    kind: "type[_Mean | _Difference | _Correlation]",
    data: dict[str, Any],
    weights: dict[str, Weights],
    null: float,
    alternative: str,
    groups: Any,
    nan_policy: str,
    min_effective_size: float,
) -> WeightedTestResult:
    check_choice(alternative, "alternative", ALTERNATIVES)
    check_aligned(**data, **{name: declared(w, name) for name, w in weights.items()}, groups=groups)
    columns = {name: read_column(column, name) for name, column in data.items()}
    numbers = {name: read_column(np.asarray(w), name) for name, w in weights.items()}
    keep = complete_rows(columns | numbers, nan_policy)
    codes = read_one_grouping(groups)
    values, n_omitted = np.array(list(columns.values())).T, int(np.count_nonzero(~keep))
    if n_omitted:
        values, codes = values[keep], None if codes is None else read_labels(codes[keep], "groups")
        weights = {name: w[keep] for name, w in weights.items()}
    if len(values) < 4 or (codes is not None and codes.max() < 3):
        raise ValueError("A weighted test needs at least 4 complete rows, in at least 4 groups.")
    sides = [
        (require_usable(shares, error, min_effective_size, codes), error)
        for shares, error in map(unpack, weights.values(), weights)
    ]
    quantity = kind(values, sides, codes)
    overall, at_null = quantity.at(quantity.value), quantity.at(null)
    statistic, pvalue = at_null.statistic(null), at_null.pvalue(null, alternative)
    return WeightedTestResult(
        overall.bounded_value,
        overall.stderr,
        statistic,
        pvalue,
        alternative,
        min((side[0] for side in sides), key=lambda side: side.effective_size),
        n_omitted,
        quantity,
    )


class _Mean:
    name = "mean"

    def __init__(self, values: np.ndarray, sides: list[_Side], groups: np.ndarray | None) -> None:
        estimate = estimate_means(*sides[0], values, groups).contrast(np.ones(1))
        self.estimate = replace(estimate, bounds=(0, 1) if _are_events(values) else UNBOUNDED)
        self.value, self.interval = self.estimate.value, self.estimate.interval

    def at(self, null: float) -> Estimate:
        return self.estimate


class _Difference(_Mean):
    name = "difference"

    def __init__(self, values: np.ndarray, sides: list[_Side], groups: np.ndarray | None) -> None:
        estimate, self.means = estimate_difference(sides, values, groups)
        self.estimate = replace(estimate, bounds=(-1, 1) if _are_events(values) else UNBOUNDED)
        self.value, self.interval = self.estimate.value, self.estimate.interval


def _are_events(values: np.ndarray) -> bool:
    return bool(((values == 0) | (values == 1)).all())


class _Correlation:
    """For standardised x and y, correlation r means that xy - r (x^2 + y^2) / 2 has mean 0."""

    name = "correlation"

    def __init__(self, values: np.ndarray, sides: list[_Side], groups: np.ndarray | None) -> None:
        diagnostics, error = sides[0]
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
