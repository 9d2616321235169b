"""Conditional and nuisance IV for time series."""

from contextlib import suppress
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._tables import check_choice, check_count
from ._base import BaseIV, Fields, count_or_auto, listing
from ._clock import read_clock
from ._covariance import Bartlett, Classical, Independent
from ._detection import Seasonal, choose_seasons
from ._forecast import broadcast_intervention, forecast_remainder
from ._gmm import GMM
from ._inputs import finite_rows, read_inputs, read_outcome, read_regressors
from ._lags import (
    conditional_plan,
    count_instrument_lags,
    find_delay,
    find_order,
    nuisance_plan,
    require_conditional,
)
from ._series import Plan, Series, read_series

# Bartlett's weights fall off, so the kernel must be several times as wide as the lags it spans.
_WIDTH_PER_LAG = 4
# A needless second opinion only widens the interval a little, so the usual level will do.
_MISFIT_LEVEL = 0.05


class TimeSeriesIV(BaseIV):
    """Estimate the effect of X[t - effect_lag] on y[t] from an instrumental time series.

    Ordinary IV is biased when series depend on their past, since older instruments reach y[t]
    through y[t-1]. Conditional IV blocks that path by conditioning on the past; nuisance IV
    models it, with the past of y as further regressors. `summary` shows the lags used.

    Parameters
    ----------
    method : {"niv", "civ"}, default="niv"
        Nuisance IV can identify more effects than there are instruments. Conditional IV cannot,
        but stays valid if X also acts on y at longer lags.
    effect_lag : int, default=1
        The steps that X takes to act on y; may be zero.
    order : int or "auto", default="auto"
        The number of lags on which the series depend.
    seasonal : "auto", None, float or list of float, default="auto"
        The periods, in steps, of cycles to take out.
    trend : "auto", None or int, default="auto"
        The degree of each series' polynomial trend; ``"auto"`` also finds jumps in level. With
        None, series without cycles share one level.
    instrument_lag : int or "auto", default="auto"
        The steps that the instruments take to act on X.
    n_instrument_lags : int or "auto", default="auto"
        For nuisance IV, how many lags of each instrument to use.
    past : {"all", "instruments"}, default="all"
        For conditional IV, whose past to condition on. ``"all"`` is usually more precise.
    covariance : {"hac", "robust", "classical"}, default="hac"
    weights : {"efficient", "2sls"}, default="efficient"
    bandwidth : int or "auto", default="auto"
    small_sample : bool, default=True
        These four are as in `IVRegression`.
    nan_policy : {"raise", "omit"}, default="raise"
        Omitted rows become gaps, which no lag spans.

    Attributes
    ----------
    coef_, stderr_ : ndarray of shape (n_features,)
        The effects and their standard errors.
    intercept_ : float
        The mean of y[t] less the effect of X[t - effect_lag].
    order_, instrument_lag_ : int
    periods_ : tuple of float
    trend_ : int or None
        The settings used. Whole periods are merged into their least common multiple.
    first_stage_ : IVTest
    overidentification_ : IVTest or None
    bandwidth_ : int or None
    n_samples_, n_omitted_ : int
        As in `IVRegression`.
    weak_ : bool
        Whether the instruments are too weak to identify the effect. It is false if only nuisance
        IV's first stage is weak, and conditional IV then carries the intervals.

    References
    ----------
    Thams, Nielsen, Weichwald and Peters. Identifying causal effects using instrumental time
    series: nuisance IV and correcting for the past. arXiv:2203.06056.

    Examples
    --------
    >>> from cptlearn.datasets import make_instrumental_var
    >>> data = make_instrumental_var(20_000, random_state=0)
    >>> iv = TimeSeriesIV().fit(data.X, data.y, instruments=data.instruments)
    >>> bool(abs(iv.coef_ - data.coef) < 0.05)
    True
    """

    __metadata_request__fit: ClassVar = {"instruments": True, "given": True, "times": True}

    def __init__(
        self,
        method: str = "niv",
        *,
        effect_lag: int = 1,
        order: int | str = "auto",
        seasonal: Seasonal = "auto",
        trend: int | str | None = "auto",
        instrument_lag: int | str = "auto",
        n_instrument_lags: int | str = "auto",
        past: str = "all",
        covariance: str = "hac",
        weights: str = "efficient",
        bandwidth: int | str = "auto",
        small_sample: bool = True,
        nan_policy: str = "raise",
    ) -> None:
        self.method = method
        self.effect_lag = effect_lag
        self.order = order
        self.seasonal = seasonal
        self.trend = trend
        self.instrument_lag = instrument_lag
        self.n_instrument_lags = n_instrument_lags
        self.past = past
        self.covariance = covariance
        self.weights = weights
        self.bandwidth = bandwidth
        self.small_sample = small_sample
        self.nan_policy = nan_policy

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # A lagged effect predicts a later row's outcome, not its own.
        tags.regressor_tags.poor_score = self.effect_lag != 0
        return tags

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        *,
        instruments: ArrayLike | None = None,
        given: ArrayLike | None = None,
        times: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Estimate the effects. Each row holds what was observed at one time, with no lags.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        instruments : table or column
            Required. Series that move X, and that neither X, y nor a confounder moves.
        given : table or column, optional
            Exogenous controls. They enter with their lags, except categories that follow a
            calendar.
        times : array-like of shape (n_samples,), optional
            Increasing dates or numbers on a regular grid, gaps allowed. By default a pandas time
            index, or else the rows' positions.
        groups : array-like of shape (n_samples,), optional
            One column of labels, of independent series that share the effect.

        Returns
        -------
        self
        """
        self._check_options()
        check_choice(self.method, "method", ("niv", "civ"))
        check_choice(self.past, "past", ("all", "instruments"))
        lag = check_count(self.effect_lag, "effect_lag", 0)
        order = count_or_auto(self.order, "order", 1)
        delay = count_or_auto(self.instrument_lag, "instrument_lag", 0)
        n_lags = count_or_auto(self.n_instrument_lags, "n_instrument_lags", 1)
        inputs = read_inputs(self, X, y, instruments, given=given)
        tables = {"X": X, "y": y, "instruments": instruments, "given": given}
        series = read_series(inputs, read_clock(len(inputs.kept), times, groups, **tables))

        observed = series.stack("instruments", "X", "y")
        self._seasons = choose_seasons(observed, series.clock, self.seasonal, self.trend)
        if self._seasons.jumps:
            series = series.take(self._seasons.settled(series.clock))
        adjusted = series.adjust(self._seasons)
        self.periods_, self.trend_ = self._seasons.periods, self._seasons.degree
        self.order_ = order or find_order(adjusted)
        self.instrument_lag_ = (
            find_delay(adjusted, self.order_, min(lag, 1)) if delay is None else delay
        )

        lags = lag, self.instrument_lag_, self.order_
        if self.method == "civ":
            plan = conditional_plan(*lags, self.past)
            require_conditional(series, self.trend_, self.past)
        else:
            counts = (n_lags, 0) if n_lags else count_instrument_lags(adjusted, self.order_)
            plan = nuisance_plan(*lags, *counts)
        fit = self._solve(series, plan)
        means = [inputs.block(name).values.mean(axis=1) for name in ("y", "X")]
        self.intercept_ = float(means[0][0] - means[1] @ fit.coef)
        self._adopt(fit, inputs, self._describe(series, plan), self._second_opinion(series, fit))
        return self

    def _solve(self, series: Series, plan: Plan) -> GMM:
        equation, clock = series.equation(plan, self._seasons)
        dependence = Classical() if self.covariance == "classical" else Independent()
        if self.covariance == "hac":
            # Lags of one instrument share their noise, even where each score alone is white.
            reach = _WIDTH_PER_LAG * (len(plan["instruments"][0][1]) - 1)
            steps = None if (clock.steps == 1).all() else clock.steps
            dependence = Bartlett(count_or_auto(self.bandwidth, "bandwidth", 0), steps, reach)
        return GMM(equation, dependence, self.weights)

    def _second_opinion(self, series: Series, fit: GMM) -> GMM | None:
        """Give conditional IV, if it is strong where nuisance IV is weak or does not fit.

        The instruments reach the past of y only through the effect, so a small effect leaves
        the nuisance coefficients unidentified, and every set that profiles them unbounded.
        """
        misfit = fit.overidentification_test()
        if self.method == "niv" and (
            fit.weak or (misfit is not None and misfit.pvalue < _MISFIT_LEVEL)
        ):
            with suppress(ValueError):  # conditional IV does not apply to these series
                require_conditional(series, self.trend_, "all")
                plan = conditional_plan(self.effect_lag, self.instrument_lag_, self.order_, "all")
                other = self._solve(series, plan)
                return None if other.weak else other
        return None

    def _notes(self) -> list[str]:
        notes = super()._notes()
        if self._robust.fit is not self._fit:
            notes.append(
                "The default method, nuisance IV, is weak or fits poorly here, so the estimate "
                "and its standard error may mislead. The intervals and tests also rest on "
                "conditional IV, whose first-stage F is "
                f"{self._robust.fit.first_stage_test.statistic:.4g}. "
                'Pass method="civ" for its estimate.'
            )
        return notes

    def _describe(self, series: Series, plan: Plan) -> Fields:
        def origin(option: object) -> str:
            return " (from the data)" if isinstance(option, str) else ""

        cycles = listing([f"{period:.5g}" for period in self.periods_])
        trends = [f"polynomial of degree {self.trend_}"] if self.trend_ else []
        if jumps := [str(time) for _, time in sorted(self._seasons.jumps)]:
            trends.append(f"jumps in level at steps {listing(jumps)}, cut out as gaps")
        n_series = len(series.clock.slices)
        n_gaps = np.count_nonzero(series.clock.steps != 1) - n_series + 1
        roles = {
            "effect of": "X",
            "instruments": "instruments",
            "nuisance": "nuisance",
            "given": "given",
        }
        return [
            ("method", "nuisance IV" if self.method == "niv" else "conditional IV"),
            *((label, listing(series.describe(plan, role))) for label, role in roles.items()),
            ("lag order", f"{self.order_}{origin(self.order)}"),
            ("trend removed", listing(trends) + origin(self.trend)),
            ("periods removed", cycles + origin(self.seasonal)),
            ("series", f"{n_series:,}, with {n_gaps:,} gap(s)"),
        ]

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Predict y, `effect_lag` steps after X is set to each row, at a time picked at random.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
            `predict_intervention` also uses the past.
        """
        return self._read_query(X) @ self.coef_ + self.intercept_

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Give the R^2 of `predict` for the outcome `effect_lag` steps later.

        Confounding improves prediction, so this cannot tell which estimate is the causal one.

        Parameters
        ----------
        X, y
            An observed series, as in `fit`.
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        float
        """
        from sklearn.metrics import r2_score

        prediction = self.predict(X)
        clock = read_clock(len(prediction), None, None, X=X, y=y)
        rows = np.flatnonzero(clock.history >= self.effect_lag)
        weights = None if sample_weight is None else np.asarray(sample_weight)[rows]
        outcome = read_outcome(y).values[rows, 0]
        return r2_score(outcome, prediction[rows - self.effect_lag], sample_weight=weights)

    def predict_intervention(
        self,
        X: ArrayLike,
        y: ArrayLike,
        *,
        do: ArrayLike,
        times: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> np.ndarray:
        """For each row t, predict y[t+1] had X[t + 1 - effect_lag] been set to `do`.

        The prediction is the effect times `do`, plus a regression of the rest of y[t+1] on the
        earlier X and y, the trend and the cycles. That regression is fitted to the rows passed.

        Parameters
        ----------
        X, y, times, groups
            The observed series, as in `fit`.
        do : float, or array-like of shape (n_features,) or (n_samples, n_features)
            The values that the regressors are set to.

        Returns
        -------
        ndarray of shape (n_samples,)
            The last entry forecasts the step after the series. Rows that lack the history are NaN.
        """
        check_is_fitted(self, "coef_")
        tables = {"X": read_regressors(self, X, reset=False), "y": read_outcome(y)}
        clock = read_clock(len(tables["X"]), times, groups, X=X, y=y)
        clock = clock.take(finite_rows(tables, self.nan_policy)[clock.rows])
        values = self._read_query(do) if hasattr(do, "columns") else np.asarray(do, float)
        values = broadcast_intervention(values, tables["X"].shape)
        regressors, outcome = (table.values[clock.rows].T for table in tables.values())
        prediction = np.full(len(values), np.nan)
        prediction[clock.rows] = forecast_remainder(
            regressors, outcome, self.coef_, self.effect_lag, self.order_, clock, self._seasons
        )
        return prediction + values @ self.coef_
