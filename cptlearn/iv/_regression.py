"""Instrumental-variable regression, conditional and with nuisance regressors."""

from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from .._tables import check_aligned, read_groupings
from ._base import BaseIV, Fields, listing
from ._clusters import Clustered, TwoWay
from ._covariance import Bartlett, Classical, Independent, effective_count
from ._gmm import GMM
from ._inputs import Columns, Inputs, read_inputs, renumber
from ._panel import Panel


class IVRegression(BaseIV):
    """Estimate the linear effect of X on y despite hidden confounders, from instruments.

    The instruments must move X and, once `given` is accounted for, be related to y only through
    X and the nuisance regressors. An intercept is always fitted.

    Parameters
    ----------
    covariance : {"robust", "classical", "hac"}, default="robust"
        What the errors may be: of unequal variance; of equal variance; or also correlated
        between neighbouring rows, which must then be in order of time.
    weights : {"2sls", "efficient"}, default="2sls"
        Two-stage least squares, or two-step GMM weighted by the inverse of that covariance.
    bandwidth : int or "auto", default="auto"
        The last lag to which the Bartlett kernel of ``"hac"`` gives weight.
    small_sample : bool, default=True
        Whether `stderr_` allows for the number of coefficients and of clusters. Without that it
        is too small if there are many controls. Intervals and tests always allow for them.
    categorical_features : label, position or list of them, optional
        The columns of `given` whose numbers are codes for categories.
    nan_policy : {"raise", "omit"}, default="raise"
        What to do with rows that hold NaN or inf.

    Attributes
    ----------
    coef_, stderr_ : ndarray of shape (n_features,)
        The effects and their standard errors.
    intercept_ : float
        The prediction where all numbers are zero and all categories at their first level.
    nuisance_coef_ : ndarray
        The coefficients of the nuisance regressors, if those are numeric.
    first_stage_ : IVTest
        The F statistic of the worst-predicted mix of regressors.
    overidentification_ : IVTest or None
        Hansen's or Sargan's test; None without a spare instrument.
    weak_ : bool
        Whether the instruments are too weak for `coef_` and `stderr_` to be trusted.
    bandwidth_ : int or None
    n_samples_, n_omitted_ : int
        The numbers of rows used, and omitted: as incomplete, as having zero weight, or as alone
        in a category of `given`, which fits them exactly.

    See Also
    --------
    TimeSeriesIV : Builds the lags that autocorrelated series need.

    References
    ----------
    Thams, Nielsen, Weichwald and Peters. Identifying causal effects using instrumental time
    series: nuisance IV and correcting for the past. arXiv:2203.06056.

    Examples
    --------
    >>> import numpy as np
    >>> instrument, hidden, u, v = np.random.default_rng(0).normal(size=(4, 5000))
    >>> x = instrument + hidden + u
    >>> y = 2 * x + 3 * hidden + v
    >>> iv = IVRegression().fit(x[:, None], y, instruments=instrument)
    >>> iv.coef_.round(1), iv.conf_int().round(1)
    (array([2.]), array([[1.9, 2.1]]))
    """

    __metadata_request__fit: ClassVar = {"instruments": True, "given": True, "nuisance": True}

    def __init__(
        self,
        *,
        covariance: str = "robust",
        weights: str = "2sls",
        bandwidth: int | str = "auto",
        small_sample: bool = True,
        categorical_features: Columns = None,
        nan_policy: str = "raise",
    ) -> None:
        self.covariance = covariance
        self.weights = weights
        self.bandwidth = bandwidth
        self.small_sample = small_sample
        self.categorical_features = categorical_features
        self.nan_policy = nan_policy

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        *,
        instruments: ArrayLike | None = None,
        given: ArrayLike | None = None,
        nuisance: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Estimate the effects.

        Parameters
        ----------
        X : table of shape (n_samples, n_features), or a series
            The regressors whose effects are wanted.
        y : array-like of shape (n_samples,)
        instruments : table or column
            Required; at least as many as X and `nuisance` have columns. May hold categories.
        given : table or column, optional
            What to condition on (conditional IV). Categories are fixed effects, and may have any
            number of levels.
        nuisance : table or column, optional
            Further regressors to instrument, whose effects are of no interest (nuisance IV).
        groups : column, or table of two columns, optional
            Labels of rows that depend on each other; the robust covariance is then clustered.
            With two columns, rows may depend on each other if they share either label.
        sample_weight : array-like of shape (n_samples,), optional
            Sampling weights: how much of the population each row stands for. Their scale does
            not matter.

        Returns
        -------
        self
        """
        bandwidth = self._check_options()
        self._require_fitting_covariance(groups, sample_weight)
        inputs = read_inputs(
            self,
            X,
            y,
            instruments,
            sample_weight=sample_weight,
            categorical_features=self.categorical_features,
            given=given,
            nuisance=nuisance,
        )
        check_aligned(X=X, y=y, instruments=instruments, given=given, groups=groups)
        panel = Panel(inputs)
        inputs.omitted["rows alone in their category"] = int(np.sum(~panel.used))
        rows = np.flatnonzero(inputs.kept)[panel.used]
        if groups is None:
            dependence, n_tied = self._unclustered(bandwidth, rows, panel.weights), 0
        else:
            dependence, n_tied = _cluster(groups, rows, panel)
        fit = GMM(panel.equation(n_tied), dependence, self.weights)

        self._level, self._terms = panel.level(fit), panel.terms(fit)
        self.intercept_ = self._level + sum(terms.at_origin for terms in self._terms.values())
        self.nuisance_coef_ = fit.nuisance_coef
        self._adopt(fit, inputs, _describe(inputs, panel))
        return self

    def _require_fitting_covariance(
        self, groups: ArrayLike | None, sample_weight: ArrayLike | None
    ) -> None:
        if groups is not None and self.covariance != "robust":
            raise ValueError(
                'groups needs covariance="robust", which then allows any dependence within '
                f"a group, not {self.covariance!r}."
            )
        if sample_weight is not None and self.covariance == "classical":
            raise ValueError(
                'sample_weight needs covariance="robust" or "hac", since weighted errors do not '
                'have the equal variances that "classical" assumes.'
            )

    def _unclustered(
        self, bandwidth: int | None, rows: np.ndarray, weights: np.ndarray | None
    ) -> Independent:
        if self.covariance == "hac":
            unbroken = rows[-1] - rows[0] == len(rows) - 1
            return Bartlett(bandwidth, None if unbroken else np.diff(rows), weights=weights)
        return Classical() if self.covariance == "classical" else Independent(weights)

    def predict(
        self, X: ArrayLike, *, given: ArrayLike | None = None, nuisance: ArrayLike | None = None
    ) -> np.ndarray:
        """Predict y under the intervention that sets the regressors to X.

        Where X is only observed, hidden confounders make least squares the better predictor.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
        given, nuisance : table or column, optional
            As in `fit`; one that is left out is held at its mean in `fit`.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        prediction = self._read_query(X) @ self.coef_ + self._level
        check_aligned(X=X, given=given, nuisance=nuisance)
        for argument, data in (("given", given), ("nuisance", nuisance)):
            if data is not None:
                prediction += self._terms[argument].predict(data)
        return prediction


def _cluster(groups: ArrayLike, rows: np.ndarray, panel: Panel) -> tuple[Independent, int]:
    """Give the clustered covariance, and the number of controls that are tied to its groups."""
    groupings = [renumber(codes[rows]) for codes in read_groupings(groups)]
    ways, tied = [], []
    for codes in groupings:
        nested, between = panel.ties(codes)
        n_between = panel.rank(nested | between) - panel.rank(nested)
        crossing = [factor for j, factor in panel.factors.items() if not (nested | between)[j]]
        ways.append(Clustered(codes, panel.weights, n_between, crossing))
        tied += [nested, between]
    return ways[0] if len(ways) == 1 else TwoWay(*ways), panel.rank(np.any(tied, axis=0))


def _describe(inputs: Inputs, panel: Panel) -> Fields:
    given = inputs.names("given")
    for j, n_levels in panel.absorbed.items():
        given[j] += f" ({n_levels:,} levels)"
    fields = [("instruments", listing(inputs.names("instruments"))), ("given", listing(given))]
    if nuisance := inputs.names("nuisance"):
        fields.append(("nuisance", listing(nuisance)))
    if panel.weights is not None:
        size = f"effective sample size {effective_count(panel.weights):,.0f}"
        fields.append(("sampling weights", size))
    return fields
