"""Intervals and p-values for one effect: Wald's, widened by the conditional likelihood ratio's."""

from functools import cache

import numpy as np
from scipy import special

from ._anderson_rubin import AndersonRubin, Profile
from ._gmm import GMM

# The t test has its level above this first-stage F (Lee, McCrary, Moreira and Porter, 2022).
_STRONG_F = 105
# The score statistic runs below F. It is checked too, lest a few rows carry the instruments.
_STRONG_SCORE = 60
# Margins for each spare instrument, since each adds bias.
_F_PER_SPARE, _SCORE_PER_SPARE = 15, 5
# J is uncentred, and so can reach its degrees of freedom; the correction for it stops at tenfold.
_MIN_SHARE_BEYOND_J = 0.1
_N_NODES = 64  # Gauss-Legendre nodes, ample for a smooth integrand


def wald(fit: GMM, column: int, alpha: float) -> tuple[float, float, float]:
    """Give the t interval's ends and the p-value of no effect, allowing for a noisy covariance."""
    n_free = fit.n_free - len(fit.regressors)
    df = fit.dependence.degrees_of_freedom(n_free)
    variance = fit.variance[column] * fit.inflation(n_free)
    spare = fit.n_spare if fit.efficient else 0
    if df - spare < 1:
        return -np.inf, np.inf, 1.0
    if spare:
        # Estimated weights add noise of their own (Hwang and Sun, 2017).
        variance *= df / (df - spare) / max(1 - fit.j_statistic / df, _MIN_SHARE_BEYOND_J)
    coef, stderr = fit.coef[column], np.sqrt(variance) / fit.scale[column]
    if fit.exact:
        return coef, coef, float(AndersonRubin(fit).statistic([column], np.zeros(1)) == 0)
    margin = stderr * special.stdtrit(df - spare, 1 - alpha / 2)
    return coef - margin, coef + margin, 2 * special.stdtr(df - spare, -abs(coef) / stderr)


def first_stage(fit: GMM, column: int, alpha: float, small_sample: bool) -> np.ndarray:
    """Give, for each instrument, a regressor's slope, its error, its t interval and its p-value."""
    slopes, usual, variance = fit.first_stage_slopes(column)
    n_free = fit.n_free - len(fit.instruments)
    factor = fit.dependence.small_sample_factor(fit.n_rows, n_free) if small_sample else 1
    df = fit.dependence.degrees_of_freedom(n_free)
    spread = np.maximum(np.sqrt(variance * fit.inflation(n_free)), np.finfo(float).tiny ** 0.5)
    margin = spread * special.stdtrit(df, 1 - alpha / 2)
    pvalues = 2 * special.stdtr(df, -np.abs(slopes) / spread)
    return np.column_stack(
        [slopes, np.sqrt(usual * factor), slopes - margin, slopes + margin, pvalues]
    )


def likelihood_ratio(
    source: AndersonRubin, column: int, alpha: float
) -> tuple[float, float, float]:
    """Give the ends of the conditional likelihood ratio set, and the p-value of no effect.

    The set holds the effects whose Anderson-Rubin statistic is near the least (Moreira, 2003).
    How near depends on the instruments' strength, for which the first stage gives a lower bound.
    """
    from scipy.optimize import brentq

    fit, df = source.fit, source.fit.n_spare + 1
    if fit.exact or _beyond_doubt(fit):
        return wald(fit, column, alpha)
    # Puts statistics with an estimated covariance on the chi-squared scale.
    unit = fit.critical_value(alpha, df) / special.chdtri(df, alpha)
    strength = fit.strength / unit
    if _tail(strength, strength, df) >= alpha and len(fit.regressors) > 1:
        return -np.inf, np.inf, 1.0
    profile = Profile(source, [column])
    ratio = (profile.at(np.zeros(1)) - profile.minimum) / unit
    pvalue = _tail(ratio, max(strength, ratio), df)
    # The critical value lies between chi-squared's on 1 and on df degrees, ends included.
    low, high = special.chdtri([1, df], alpha) * [0.99, 1.01]
    margin = brentq(lambda value: _tail(value, max(strength, value), df) - alpha, low, high)
    pieces = profile.level_set(profile.minimum + margin * unit)
    return pieces[0, 0], pieces[-1, 1], pvalue


def _beyond_doubt(fit: GMM) -> bool:
    """Tell whether the first stage is so strong that Wald's interval holds as it is.

    Under sampling weights it never does: a few heavy rows can sway the estimate and its residuals
    together, at any strength.
    """
    usual = fit.first_stage_test.statistic >= _STRONG_F + _F_PER_SPARE * fit.n_spare
    score = fit.strength >= _STRONG_SCORE + _SCORE_PER_SPARE * fit.n_spare
    return usual and score and not fit.weak and fit.dependence.weights is None


def _tail(ratio: float, strength: float, df: int) -> float:
    """Give P(A / ratio + B / strength > 1), for A and B chi-squared on 1 and df - 1 degrees.

    This is the conditional likelihood ratio's tail (Andrews, Moreira and Stock, 2007), as an
    integral over A = ratio sin(angle)^2.
    """
    if ratio <= 0:
        return 1.0
    tail = special.chdtrc(1, ratio)
    if df > 1:
        angles, weights = _quadrature()
        root = np.sqrt(ratio)
        density = np.sqrt(2 / np.pi) * np.exp(-ratio * np.sin(angles) ** 2 / 2)
        beyond = special.chdtrc(df - 1, strength * np.cos(angles) ** 2)
        tail += weights @ (density * beyond * root * np.cos(angles))
    return float(min(tail, 1))


@cache
def _quadrature() -> tuple[np.ndarray, np.ndarray]:
    nodes, weights = np.polynomial.legendre.leggauss(_N_NODES)
    return (nodes + 1) * np.pi / 4, weights * np.pi / 4
