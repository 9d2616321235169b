"""Intervals and p-values for one effect: Wald's, widened by the conditional likelihood ratio's."""

from functools import cache

import numpy as np
from scipy import special

from ._anderson_rubin import AndersonRubin, Profile
from ._gmm import GMM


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
        variance *= df / (df - spare) / max(1 - fit.j_statistic / df, 0.1)
    coef, stderr = fit.coef[column], np.sqrt(variance) / fit.scale[column]
    if fit.exact:
        return coef, coef, float(AndersonRubin(fit).statistic([column], np.zeros(1)) == 0)
    margin = stderr * special.stdtrit(df - spare, 1 - alpha / 2)
    return coef - margin, coef + margin, 2 * special.stdtr(df - spare, -abs(coef) / stderr)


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
    low, high = special.chdtri([1, df], alpha) * [0.99, 1.01]
    margin = brentq(lambda value: _tail(value, max(strength, value), df) - alpha, low, high)
    pieces = profile.level_set(profile.minimum + margin * unit)
    return pieces[0, 0], pieces[-1, 1], pvalue


def _beyond_doubt(fit: GMM) -> bool:
    """Tell whether the first stage is so strong that Wald's interval holds as it is.

    An F of about 100 suffices with no spare instrument (Lee et al., 2022); each adds bias.
    """
    strong = fit.first_stage_test.statistic >= 105 + 15 * fit.n_spare
    return strong and fit.strength >= 60 + 5 * fit.n_spare


def _tail(ratio: float, strength: float, df: int) -> float:
    """Give P(A / ratio + B / strength > 1), for A and B chi-squared on 1 and df - 1 degrees."""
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
    nodes, weights = np.polynomial.legendre.leggauss(64)
    return (nodes + 1) * np.pi / 4, weights * np.pi / 4
