"""Which lags enter the equation of an instrumental time series, and as what."""

from math import ceil

import numpy as np
from scipy import special

from ._projection import nested_residuals
from ._series import Plan, Series

MAX_ORDER = 50  # past two days of hours, or one of half hours
DAY_OF_HOURS = 26  # the lags that reach the same hour yesterday, and a little beyond
# The search for the order may take about this many multiplications, but always tries a few lags.
_MAX_WORK, _FEW_LAGS = 5e9, 4
# The rows needed for each lagged column of that search, and for each lag used as an instrument.
_ROWS_PER_COLUMN, _ROWS_PER_INSTRUMENT = 8, 20
# A lag is plainly needed at this level, over all lags tried; the margin allows for heavy tails.
_PLAIN_LEVEL, _PLAIN_MARGIN = 0.001, 1.5
# Missing an early effect biases CIV, whereas a late one is only searched for.
_EARLY_LEVEL = 0.002
_MIN_FREE_ROWS = 10  # With fewer, no test of the delay has power.
_PERSISTENT = 0.7  # the autocorrelation from which half of the variance is carried over
# The levels and trend terms, per root of the rows, whose bias conditional IV's intervals bear.
_MAX_TERMS = {"all": 2.0, "instruments": 0.6}


def _at(lag: int, count: int = 1) -> range:
    return range(lag, lag + count)


def _common(effect_lag: int, depth: int) -> Plan:
    return {
        "y": [("y", _at(0))],
        "X": [("X", _at(effect_lag))],
        "nuisance": [],
        "given": [("calendar", _at(0)), ("given", _at(0, depth + 1))],
    }


def conditional_plan(effect_lag: int, delay: int, order: int, past: str) -> Plan:
    """CIV: the newest instrument that can reach the outcome, given what it cannot have moved."""
    newest = effect_lag + delay
    plan = _common(effect_lag, newest + order) | {"instruments": [("instruments", _at(newest))]}
    plan["given"].append(("instruments", _at(newest + 1, order)))
    if past == "all":
        plan["given"] += [("X", _at(effect_lag + 1, order)), ("y", _at(1, order))]
    return plan


def nuisance_plan(effect_lag: int, delay: int, order: int, n_lags: int, n_older: int) -> Plan:
    """NIV: the outcome's past as nuisance regressors, and `n_lags` lags of the instruments."""
    newest = effect_lag + delay
    plan = _common(effect_lag, newest + max(order, n_lags + n_older - 1))
    plan["given"].append(("instruments", _at(newest + n_lags, n_older)))
    return plan | {
        "nuisance": [("y", _at(1, order))],
        "instruments": [("instruments", _at(newest, n_lags))],
    }


def find_order(series: Series) -> int:
    """Give the most lags that the outcome or an instrument needs, by Hannan and Quinn's rule."""
    clock, everything = series.clock, series.stack("instruments", "X", "y")
    n_rows, width = len(clock.ticks), len(everything)
    affordable = max(np.sqrt(_MAX_WORK / n_rows) / width, _FEW_LAGS)
    limits = (
        max(12 * (n_rows / 100) ** 0.25, DAY_OF_HOURS),  # Schwert's (1989) rule
        n_rows / (_ROWS_PER_COLUMN * width),
        np.median(clock.history) - 2,  # Gaps must leave half of the rows their lags.
    )
    highest = int(min(MAX_ORDER, affordable, *limits))
    if highest <= 1:
        return 1
    targets = series.stack("instruments", "y")
    controls = [(series.stack("calendar"), _at(0)), (series.stack("given"), _at(0, 2))]
    gram, n_used = clock.gram([*controls, (everything, _at(1, highest)), (targets, _at(0))])
    left = nested_residuals(gram, len(targets))[:, -1 - width * (highest - 1) :: width]
    penalty = 2 * np.log(np.log(n_used)) * width * np.arange(highest)
    n_free = max(n_used - len(gram), 1)
    deviance = n_free * np.log(left)
    # The rule charges for every lag on the way, so it would miss a lone one, such as yesterday's.
    needed = _PLAIN_MARGIN * special.chdtri(width, _PLAIN_LEVEL / left.size)
    plain = (-np.diff(deviance) > needed).any(axis=0)
    return int(max(np.argmin(deviance + penalty, axis=1).max(), *np.flatnonzero(plain) + 1, 0)) + 1


def find_delay(series: Series, order: int, default: int) -> int:
    """Give the first lag at which the instruments clearly move X, or else `default`."""
    instruments, X = series.stack("instruments"), series.stack("X")
    longest = int(max(min(order + 2, np.median(series.clock.history)), 1))
    terms = [
        (series.stack("calendar"), _at(0)),
        (series.stack("given"), _at(0, 3)),
        (series.stack("X", "y"), _at(1, order)),
        (instruments, range(longest, -1, -1)),
        (X, _at(0)),
    ]
    gram, n_used = series.clock.gram(terms)
    n_free, k = n_used - len(gram), len(instruments)
    if n_free < _MIN_FREE_ROWS:
        return default
    # Column j has the instruments at lags j and older.
    left = nested_residuals(gram, len(X))[:, ::-k][:, : longest + 2]
    # The F test of each lag beside the older ones, with Bonferroni's bound over the regressors.
    ratios = np.maximum(left[:, 1:] / left[:, :-1] - 1, 0) * n_free / k
    pvalues = special.fdtrc(k, n_free, ratios).min(axis=0) * len(X)
    clear = pvalues < np.where(
        np.arange(longest + 1) <= default, _EARLY_LEVEL, _PLAIN_LEVEL / longest
    )
    return int(clear.argmax()) if clear.any() else default


def count_instrument_lags(series: Series, order: int) -> tuple[int, int]:
    """Give how many lags serve as instruments, and how many older ones as controls."""
    instruments, n_effects = series.stack("instruments"), len(series.blocks["X"].names)
    needed = ceil((n_effects + order) / len(instruments))
    wanted = ceil(n_effects / len(instruments)) + order + 1
    affordable = len(series.clock.ticks) // (_ROWS_PER_INSTRUMENT * len(instruments))
    n_lags = max(needed, min(wanted, affordable, int(np.median(series.clock.history)) - 1))
    # Persistent instruments drift along with any persistent confounder by chance; given
    # their older values, only their news is left.
    memory = np.vecdot(instruments[:, 1:], instruments[:, :-1])
    persistent = (memory > _PERSISTENT * np.vecdot(instruments, instruments)).any()
    return n_lags, order if persistent and affordable >= n_lags else 0


def require_conditional(series: Series, trend: int | None, past: str) -> None:
    """Refuse series to which conditional IV does not apply."""
    n_instruments, n_effects = (len(series.blocks[name].names) for name in ("instruments", "X"))
    if n_instruments < n_effects:
        raise ValueError(
            f"The rank condition fails: {n_instruments} instrument(s) are too few for "
            f'conditional IV with {n_effects} regressors. method="niv" can do with fewer.'
        )
    # Fitting each series' level ties its past to its future (Nickell, 1981). The bias grows
    # with the number of series, and the standard error falls only with the root of the rows.
    n_series, n_rows = len(series.clock.slices), len(series.clock.ticks)
    n_terms = 0 if trend is None else (n_series - 1) * (trend + 1)
    if n_terms > _MAX_TERMS[past] * np.sqrt(n_rows):
        raise ValueError(
            f"{n_series:,} series of about {n_rows // n_series:,} rows are too many and too "
            "short for conditional IV, which a level for each would bias. Use "
            'method="niv", or trend=None if the series share one level.'
        )
