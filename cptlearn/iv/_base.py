"""The inference that both estimators offer once their equation is solved."""

import warnings

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from .._tables import Table, check_choice, check_count, check_fraction
from ._anderson_rubin import AndersonRubin, Profile
from ._covariance import COVARIANCES
from ._gmm import GMM, WEAK_F, WEIGHTS
from ._inputs import Columns, Inputs, finite_rows, read_regressors
from ._intervals import first_stage, likelihood_ratio, wald
from ._results import ConfidenceSet, FirstStage, IVSummary, IVTest, WeakInstrumentWarning

Fields = list[tuple[str, str]]
# The summary says that the instruments disagree below this p-value, so seldom when they do not.
_DISAGREEMENT_PVALUE = 0.01
_MAX_NAMES = 8  # what fits on a line of the summary


class BaseIV(RegressorMixin, BaseEstimator):
    """A subclass builds an equation, solves it, and hands the solution to `_adopt`."""

    covariance: str
    weights: str
    bandwidth: int | str
    small_sample: bool

    def _check_options(self) -> int | None:
        """Check the shared options, and give the bandwidth if it is fixed."""
        check_choice(self.covariance, "covariance", COVARIANCES)
        check_choice(self.weights, "weights", WEIGHTS)
        bandwidth = count_or_auto(self.bandwidth, "bandwidth", 0)
        if bandwidth is not None and self.covariance != "hac":
            raise ValueError(f'bandwidth applies to covariance="hac", not {self.covariance!r}.')
        return bandwidth

    def _adopt(self, fit: GMM, inputs: Inputs, fields: Fields, robust: GMM | None = None) -> None:
        """Publish a solution. `robust` is another, if that one is to carry the inference."""
        self._fit, self._robust = fit, AndersonRubin(robust or fit)
        self._names, self._outcome = inputs.names("X"), inputs.names("y")[0]
        factor = fit.dependence.small_sample_factor(fit.n_rows, fit.n_free - len(fit.regressors))
        self.coef_ = fit.coef
        self.stderr_ = fit.stderr * np.sqrt(factor if self.small_sample else 1)
        self.first_stage_ = fit.first_stage_test
        self.overidentification_ = fit.overidentification_test()
        self.weak_ = self._robust.fit.weak
        self.bandwidth_ = fit.dependence.bandwidth
        self.n_samples_ = fit.n_rows
        self.n_omitted_ = sum(inputs.omitted.values())
        omitted = " and ".join(f"{n:,} {reason}" for reason, n in inputs.omitted.items() if n)
        self._fields = [
            ("outcome", self._outcome),
            *fields,
            ("rows", f"{fit.n_rows:,}" + (f" ({omitted} omitted)" if omitted else "")),
            ("estimator", "efficient two-step GMM" if fit.efficient else "two-stage least squares"),
            ("covariance", fit.dependence.name),
        ]
        if self.weak_:
            warnings.warn(self._notes()[0], WeakInstrumentWarning, stacklevel=3)

    def _notes(self) -> list[str]:
        notes = []
        if self.weak_:
            notes.append(
                "The instruments are weak, or rest on few rows or groups (first-stage F = "
                f"{self.first_stage_.statistic:.3g}), so the estimates and standard errors may "
                "mislead. Report the intervals of conf_int() or summary(), which allow for that."
            )
        if (
            self.overidentification_ is not None
            and self.overidentification_.pvalue < _DISAGREEMENT_PVALUE
        ):
            notes.append(
                "The instruments disagree about the effect: one of them may be invalid, or the "
                "equation may lack a term."
            )
        return notes

    def _read_query(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self, "coef_")
        table = read_regressors(self, X, reset=False)
        finite_rows({"X": table})
        return table.values

    def _locate(self, feature: Columns) -> list[int]:
        check_is_fitted(self, "coef_")
        names, categories, _ = self._columns
        everything = Table(np.empty((0, len(names))), names, categories)
        return everything.locate(feature, "feature") or list(range(len(names)))

    def _infer(self, alpha: float) -> tuple[np.ndarray, np.ndarray]:
        """Give each effect's interval and p-value: the most cautious of those that apply."""
        columns, alpha = self._locate(None), check_fraction(alpha, "alpha")
        fit, robust = self._fit, self._robust.fit
        intervals, pvalues = np.empty((len(columns), 2)), np.empty(len(columns))
        for j in columns:
            answers = [wald(robust, j, alpha), likelihood_ratio(self._robust, j, alpha)]
            held = any(low <= fit.coef[j] <= high for low, high, _ in answers)
            if robust is not fit and not (fit.weak and held):
                answers.append(wald(fit, j, alpha))
            lows, highs, tails = zip(*answers, strict=True)
            intervals[j], pvalues[j] = (min(lows), max(highs)), max(tails)
        # Two intervals on either side of zero leave the sign open.
        pvalues[(intervals[:, 0] < 0) & (intervals[:, 1] > 0) & (pvalues < alpha)] = 1
        return intervals, pvalues

    def conf_int(self, alpha: float = 0.05) -> np.ndarray:
        """Give a confidence interval for each effect, valid also if the instruments are weak.

        With very strong instruments this is the usual t interval. Otherwise it is widened to
        hold the conditional likelihood ratio set, and its ends may be infinite.

        Parameters
        ----------
        alpha : float, default=0.05
            One minus the confidence level.

        Returns
        -------
        ndarray of shape (n_features, 2)
        """
        return self._infer(alpha)[0]

    def anderson_rubin_test(self, coef: ArrayLike = 0.0, *, feature: Columns = None) -> IVTest:
        """Test that the effects equal `coef`, however weak the instruments are.

        Parameters
        ----------
        coef : float or array-like, default=0.0
            The effects under the null hypothesis.
        feature : label, position or list of them, optional
            The columns of X to test; by default all, jointly. The other columns and the nuisance
            regressors take the coefficients that favour the hypothesis most.

        Returns
        -------
        IVTest
            The statistic is on the F scale: the quadratic form over its degrees of freedom.
        """
        tested, values = self._locate(feature), np.asarray(coef, float).ravel()
        if len(values) not in (1, len(tested)) or not np.isfinite(values).all():
            raise ValueError(f"coef must hold 1 or {len(tested)} finite number(s), not {coef!r}.")
        fit = self._robust.fit
        quadratic, df = self._robust.statistic(tested, values), fit.n_spare + len(tested)
        title = "Anderson-Rubin (H0: the effect is as stated)"
        return IVTest(title, quadratic / df, fit.pvalue(quadratic, df), df)

    def confidence_set(self, alpha: float = 0.05, *, feature: Columns = None) -> ConfidenceSet:
        """Give the values of one effect that `anderson_rubin_test` does not reject.

        Parameters
        ----------
        alpha : float, default=0.05
            One minus the confidence level.
        feature : label or position, optional
            The column of X; by default the first.

        Returns
        -------
        ConfidenceSet
            It may be unbounded, disjoint or empty.
        """
        tested, alpha = self._locate(feature), check_fraction(alpha, "alpha")
        if feature is not None and len(tested) > 1:
            raise ValueError(f"feature must name one column of X, not {feature!r}.")
        fit, column = self._robust.fit, tested[0]
        if fit.exact:
            pieces = np.full((1, 2), fit.coef[column])
        else:
            level = fit.critical_value(alpha, fit.n_spare + 1)
            pieces = Profile(self._robust, [column]).level_set(level)
        return ConfidenceSet(self._names[column], alpha, pieces)

    def summary(self, alpha: float = 0.05) -> IVSummary:
        """Lay out what was fitted, the effects, the first stage and the diagnostics.

        Parameters
        ----------
        alpha : float, default=0.05
            One minus the confidence level.

        Returns
        -------
        IVSummary
        """
        intervals, pvalues = self._infer(alpha)
        strength = f"{self.first_stage_._line()} (an F below {WEAK_F} is weak)"
        fields = [*self._fields, ("first-stage F", strength)]
        if self.overidentification_ is not None:
            agreement = f"{self.overidentification_._line()} (a small p: the instruments disagree)"
            fields.append(("over-identification", agreement))
        effects = self._names, self.coef_, self.stderr_, intervals, pvalues
        stages = {
            name: first_stage(self._fit, j, alpha, self.small_sample)
            for j, name in enumerate(self._names)
        }
        first = FirstStage(self._fit.instrument_names, stages, self.first_stage_)
        title = type(self).__name__
        return IVSummary(title, *effects, alpha, fields, self._notes(), self._outcome, first)


def count_or_auto(value: int | str, name: str, minimum: int) -> int | None:
    """Give a whole-number option, or None for "auto"."""
    if isinstance(value, str):
        if value != "auto":
            raise ValueError(f'{name} must be "auto" or an integer, not {value!r}.')
        return None
    return check_count(value, name, minimum)


def listing(names: list[str]) -> str:
    """Join distinct names, the first few only."""
    names = list(dict.fromkeys(names))
    more = f" and {len(names) - _MAX_NAMES} more" if len(names) > _MAX_NAMES else ""
    return ", ".join(names[:_MAX_NAMES]) + more or "none"
