"""The one estimator behind every variant: linear GMM on an equation with its controls taken out."""

import numpy as np
from scipy import special

from ._covariance import Classical, Independent
from ._projection import (
    NEGLIGIBLE,
    ROUNDING,
    Equation,
    norms,
    orthonormalize,
    partial_out,
    require_full_rank,
    require_room,
)
from ._results import IVTest

WEIGHTS = ("2sls", "efficient")
WEAK_F = 10  # Staiger and Stock's (1997) rule of thumb
# An F of 10 has a p-value near 0.002, so a score test above this one contradicts it.
_WEAK_PVALUE = 0.01
# A correlation, or a share of a length, below this is zero but for rounding.
_EXACT = 1e-12


class GMM:
    """A solved equation. The regressors are X, then a basis of the nuisance regressors.

    Solving overwrites the equation's variables.

    Attributes
    ----------
    instruments, regressors, residuals : ndarray
        With the controls taken out; the instruments are orthonormal, the regressors of length 1.
    theta, variance : ndarray
        The coefficients of those regressors, and the variances that tests use, before `inflation`.
    stderr : ndarray
        The usual standard errors of X's coefficients, without a small-sample factor.
    n_free : int
        The rows, less the controls that each use one up.
    scale : ndarray
        What divides the leading `theta` to give X's coefficients in the user's units.
    """

    def __init__(self, equation: Equation, dependence: Independent, weights: str) -> None:
        self.dependence = dependence
        self.classical = isinstance(dependence, Classical)
        self.efficient = weights == "efficient" and not self.classical
        self.n_rows, n_effects = len(equation.y), len(equation.X.names)
        blocks = equation.X, equation.nuisance, equation.instruments, equation.controls
        width = sum(len(block.names) for block in blocks)
        require_room(self.n_rows, width)
        controls, to_controls = orthonormalize(equation.controls.values, overwrite=True)
        self.n_free = self.n_rows - equation.n_absorbed - len(controls)
        _require_enough(equation, self.n_free)
        # A cluster's scores sum to the same with or without a control that is nested in it.
        self.n_free += equation.n_tied

        y, (X, nuisance, instruments, _) = equation.y[None], (block.values for block in blocks)
        y_loadings, X_loadings, nuisance_loadings, _ = partial_out(
            [y, X, nuisance, instruments], controls
        )
        require_full_rank(instruments, equation.instruments.names, "instrument")
        nuisance, to_nuisance = orthonormalize(nuisance, NEGLIGIBLE)
        self.regressors = np.concatenate([X, nuisance])
        names = equation.X.names + ["(nuisance)"] * len(nuisance)
        require_full_rank(self.regressors, names, "regressor")
        self.scale = norms(X)
        self.regressors[:n_effects] /= self.scale[:, None]
        self.instruments, self._to_instruments = orthonormalize(instruments, overwrite=True)
        self.instrument_names = equation.instruments.names
        self.n_spare = len(self.instruments) - len(self.regressors)
        if self.n_spare < 0:
            raise ValueError(
                f"The rank condition fails: {len(self.instruments)} instrument(s) are too few for "
                f"{n_effects} regressor(s) and {len(nuisance)} nuisance regressor(s). Each "
                "regressor needs an instrument."
            )

        shift = self._solve(y[0], controls)
        self._gauge_first_stage()
        self.coef = self.theta[:n_effects] / self.scale
        self.nuisance_coef = self.theta[n_effects:] @ to_nuisance
        explained = self.coef @ X_loadings + self.nuisance_coef @ nuisance_loadings
        self.control_coef = (y_loadings[0] - explained - shift) @ to_controls

    def _solve(self, y: np.ndarray, controls: np.ndarray) -> np.ndarray:
        """Find the coefficients, and give the second step's shift in those of the controls."""
        self.first_stage = slopes = self.instruments @ self.regressors.T
        if np.linalg.svd(slopes, compute_uv=False)[-1] < _EXACT:
            raise ValueError(
                "The rank condition fails: given the controls, the instruments are exactly "
                "uncorrelated with a regressor or with a combination of regressors."
            )
        reduced_form = self.instruments @ y
        influence = np.linalg.pinv(slopes)  # two-stage least squares
        self.theta = influence @ reduced_form
        self.residuals = y - self.theta @ self.regressors
        self.exact = bool(self.residuals @ self.residuals <= _EXACT**2 * (y @ y))
        self.dependence.tune(self.instruments, self.residuals, self.n_free)
        pooled = self._pool(self.instruments, self.residuals)
        self.j_statistic, self.level_shift, shift = 0.0, 0.0, np.zeros(len(controls))
        if self.n_spare and not self.exact:
            # Hansen's (1982) two-step estimate, and his J: the moments' distance from zero there.
            covariance = self.dependence.covariance(pooled)
            weight = np.linalg.pinv(covariance, hermitian=True)
            best = np.linalg.pinv(slopes.T @ weight @ slopes, hermitian=True) @ slopes.T @ weight
            moments = reduced_form - slopes @ (best @ reduced_form)
            self.j_statistic = float(moments @ weight @ moments)
            if self.efficient and np.linalg.matrix_rank(covariance) == len(covariance):
                influence, self.theta = best, best @ reduced_form
                weights = self.dependence.weights
                constant = np.ones(self.n_rows) if weights is None else np.sqrt(weights)
                pull = weight @ moments @ pooled
                shift = self._shift(controls, pull)
                self.level_shift = self._shift(constant[None], pull)[0] / (constant @ constant)
                self.residuals = y - self.theta @ self.regressors
                errors = self.residuals + shift @ controls + self.level_shift * constant
                pooled = self._pool(self.instruments, errors)
        usual, self.variance = self._variances(influence @ pooled)
        self.stderr = np.sqrt(usual[: len(self.scale)]) / self.scale
        return shift

    def _shift(self, controls: np.ndarray, pull: np.ndarray) -> np.ndarray:
        """Give the controls' moments at the second step: they are instruments too, and so move."""
        pooled = self._pool(controls, self.residuals)
        return self.dependence.cross_covariance(pooled, pull[None])[:, 0]

    def _pool(self, instruments: np.ndarray, errors: np.ndarray) -> np.ndarray:
        """Give the pooled scores or, if covariances factorise, a root of their covariance."""
        if self.classical:
            return np.eye(len(instruments)) * np.sqrt(errors @ errors / self.n_rows)
        return self.dependence.pool(instruments * errors)

    def _variances(self, pooled: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give each estimate's usual variance, where that is positive, and the one for tests."""
        rows = pooled[:, None]
        usual = np.array([self.dependence.cross_covariance(row, row).item() for row in rows])
        for_tests = np.array([self.dependence.covariance(row).item() for row in rows])
        return np.where(usual > 0, usual, for_tests), for_tests

    def first_stage_slopes(self, column: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Give one regressor's slopes on the instruments, in the user's units, and `_variances`."""
        slopes, to_units = self.first_stage[:, column], self._to_instruments.T * self.scale[column]
        errors = self.regressors[column] - slopes @ self.instruments
        return to_units @ slopes, *self._variances(to_units @ self._pool(self.instruments, errors))

    def score_covariance(self, scores: np.ndarray) -> np.ndarray:
        """Estimate the covariance of the scores' sums, whatever their mean; centres in place."""
        self.dependence.centre(scores)
        covariance = self.dependence.covariance(self.dependence.pool(scores))
        return covariance * self.inflation(self.n_free)

    def inflation(self, n_free: int) -> float:
        """Give the factor that undoes the downward bias of a covariance made from residuals."""
        return self.n_rows / n_free / self.dependence.shrinkage(self.n_rows)

    def _gauge_first_stage(self) -> None:
        """Test how well the worst-predicted mix of regressors is predicted.

        This is Kleibergen and Paap's (2006) rank statistic.
        """
        whiten = np.linalg.inv(np.linalg.cholesky(self.regressors @ self.regressors.T)).T
        left, _, right = np.linalg.svd(self.first_stage @ whiten)
        weakest = whiten @ right[-1] @ self.regressors
        spare = left[:, len(self.regressors) - 1 :].T @ self.instruments
        moments, df = spare @ weakest, self.n_spare + 1
        unexplained = weakest - moments @ spare
        covariance = self.dependence.covariance(self._pool(spare, unexplained))
        n_free = self.n_free - len(self.instruments)
        covariance *= self.dependence.small_sample_factor(self.n_rows, n_free)
        wald = _quadratic(moments, covariance)
        if unexplained @ unexplained < _EXACT**2:
            wald = np.inf
        # The usual statistic can be huge when a few rows carry the instrument. The score form,
        # which does not first fit those rows, cannot.
        self.strength = wald
        if not self.classical:
            self.strength = _quadratic(moments, self.score_covariance(spare * weakest))
        title = "First stage (H0: the effect is not identified)"
        self.first_stage_test = IVTest(title, wald / df, self.pvalue(wald, df), df)
        self.weak = bool(wald / df < WEAK_F or self.pvalue(self.strength, df) > _WEAK_PVALUE)

    def overidentification_test(self) -> IVTest | None:
        """Give Hansen's J test, which is Sargan's under the classical covariance."""
        if not self.n_spare:
            return None
        # Each control beyond the intercept shrinks the residuals, and so would inflate J.
        pvalue = special.chdtrc(self.n_spare, self.j_statistic * (self.n_free + 1) / self.n_rows)
        title = "Over-identification (H0: the instruments agree)"
        return IVTest(title, self.j_statistic, float(pvalue), self.n_spare)

    def _f_law(self, df: int) -> tuple[float, float]:
        """Give the divisor and denominator degrees of freedom that make a quadratic form F."""
        if self.classical:
            return df, self.n_free - len(self.instruments)
        wishart = self.dependence.degrees_of_freedom(self.n_free)
        denominator = wishart - df + 1  # as in Hotelling's test
        return (df * wishart / denominator, denominator) if denominator >= 1 else (np.inf, 1)

    def pvalue(self, quadratic: float, df: int) -> float:
        """Give the p-value of a quadratic form in `df` moments with an estimated covariance."""
        divisor, denominator = self._f_law(df)
        return float(special.fdtrc(df, denominator, quadratic / divisor))

    def critical_value(self, alpha: float, df: int) -> float:
        """Invert `pvalue`."""
        divisor, denominator = self._f_law(df)
        return float(divisor * special.fdtri(df, denominator, 1 - alpha))


def _quadratic(moments: np.ndarray, covariance: np.ndarray) -> float:
    spread, axes = np.linalg.eigh(covariance)
    return float((moments @ axes) ** 2 @ (1 / np.maximum(spread, ROUNDING**2)))


def _require_enough(equation: Equation, n_free: int) -> None:
    n_rows, n_instruments = len(equation.y), len(equation.instruments.names)
    if n_free <= n_instruments:
        raise ValueError(
            f"{n_rows} usable sample(s) are too few for {n_instruments} instrument(s) and "
            f"{n_rows - n_free} control(s), the intercept included. Use more rows or fewer columns."
        )
