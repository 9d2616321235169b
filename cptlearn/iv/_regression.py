"""Instrumental-variable regression, conditional and with nuisance regressors."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from .._tables import check_aligned, read_labels, read_table
from ._base import BaseIV, listing
from ._covariance import Bartlett, Classical, Clustered, Independent
from ._gmm import GMM
from ._inputs import finite_rows, read_inputs
from ._projection import Block, Equation, centre, require_outcome_absent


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
    small_sample : bool, default=False
        Whether `stderr_` carries the factor sqrt(n / (n - number of coefficients)). Intervals
        and tests always allow for the sample's size.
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
        The numbers of rows used, and omitted as incomplete.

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
        small_sample: bool = False,
        nan_policy: str = "raise",
    ) -> None:
        self.covariance = covariance
        self.weights = weights
        self.bandwidth = bandwidth
        self.small_sample = small_sample
        self.nan_policy = nan_policy

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        instruments: Any = None,
        given: Any = None,
        nuisance: Any = None,
        groups: Any = None,
    ) -> Self:
        """Estimate the effects.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The regressors whose effects are wanted.
        y : array-like of shape (n_samples,)
        instruments : table or column
            Required; at least as many as X and `nuisance` have columns. May hold categories.
        given : table or column, optional
            What to condition on (conditional IV). May hold categories.
        nuisance : table or column, optional
            Further regressors to instrument, whose effects are of no interest (nuisance IV).
        groups : array-like of shape (n_samples,), optional
            Labels of rows that depend on each other; the robust covariance is then clustered.

        Returns
        -------
        self
        """
        bandwidth = self._check_options()
        inputs = read_inputs(self, X, y, instruments, given=given, nuisance=nuisance)
        if groups is not None:
            check_aligned(X=X, y=y, groups=groups)
        dependence = self._dependence(bandwidth, groups, inputs.kept)
        (outcome,), (y_mean,) = centre(inputs.block("y").values)
        regressors, X_means = centre(inputs.block("X").values)
        blocks, encoders = {}, {}
        for argument in ("instruments", "given", "nuisance"):
            blocks[argument], encoders[argument] = inputs.encode(argument)
            require_outcome_absent(outcome, blocks[argument], argument)
        effects = Block(regressors, inputs.block("X").names)
        equation = Equation(
            outcome, effects, blocks["nuisance"], blocks["instruments"], blocks["given"]
        )
        fit = GMM(equation, dependence, self.weights)

        self._level = y_mean - X_means @ fit.coef - fit.level_shift
        self._terms, self.intercept_ = {}, float(self._level)
        for argument, coef in (("given", fit.control_coef), ("nuisance", fit.nuisance_coef)):
            table = inputs.tables[argument]
            origin = replace(
                table, values=np.zeros((1, table.shape[1])), frame=None, frame_rows=None
            )
            self._terms[argument] = origin, encoders[argument], coef
            if len(coef):
                self.intercept_ += float(encoders[argument].transform(origin)[0] @ coef)
        self.nuisance_coef_ = self._slopes("nuisance")
        self._adopt(
            fit,
            inputs,
            [(name, listing(blocks[name].names)) for name in blocks],
        )
        return self

    def _dependence(self, bandwidth: int | None, groups: Any, kept: np.ndarray) -> Independent:
        if groups is not None:
            if self.covariance != "robust":
                raise ValueError(
                    'groups needs covariance="robust", which then allows any dependence within '
                    f"a group, not {self.covariance!r}."
                )
            return Clustered(read_labels(groups, "groups")[kept])
        if self.covariance == "hac":
            return Bartlett(bandwidth, None if kept.all() else np.diff(np.flatnonzero(kept)))
        return Classical() if self.covariance == "classical" else Independent()

    def _slopes(self, argument: str) -> np.ndarray:
        """Give the change in the prediction as each column goes from 0 to 1."""
        origin, encoder, coef = self._terms[argument]
        if not len(coef):
            return np.zeros(origin.shape[1])
        steps = encoder.transform(replace(origin, values=np.eye(origin.shape[1])))
        return (steps - encoder.transform(origin)) @ coef

    def predict(self, X: Any, *, given: Any = None, nuisance: Any = None) -> np.ndarray:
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
            if data is None:
                continue
            origin, encoder, coef = self._terms[argument]
            table = read_table(data, argument)
            if table.shape[1] != origin.shape[1] or (
                table.frame is not None and table.names != origin.names
            ):
                raise ValueError(
                    f"{argument} had the columns {list(origin.names)} in fit, but has "
                    f"{list(table.names)}."
                )
            finite_rows({argument: table})
            table = table.recode(origin.categories)
            sizes = [np.inf if known is None else len(known) for known in origin.categories]
            if unseen := np.count_nonzero((table.values >= sizes).any(axis=1)):
                raise ValueError(f"{argument} has a category unseen in fit in {unseen} row(s).")
            prediction += encoder.transform(table) @ coef
        return prediction
