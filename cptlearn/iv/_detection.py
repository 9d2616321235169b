"""Find the cycles, trends and jumps in observed series."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Real

import numpy as np

from .._tables import check_choice, check_count
from ._clock import Clock
from ._lags import DAY_OF_HOURS
from ._projection import nested_residuals
from ._seasons import Seasons
from ._spectrum import sharpest_line
from ._trends import MIN_ROWS_FOR_JUMP, Piece

Seasonal = str | float | Sequence[float] | None

# Limits on what is sought, which bound the time that the search takes.
MAX_DEGREE = 12
MAX_PERIODS = 16
MAX_JUMPS = 24
# Detection reads this many of the longest series, if they have this share of the longest's rows.
_MAX_SERIES, _MIN_LENGTH_SHARE = 64, 1 / 4
# Polynomials of a higher degree are ill-conditioned on an even grid.
_MAX_DECLARED_DEGREE = 50
# A declared period that is not whole gets this many sine waves, so that it need not be a sine.
_N_HARMONICS = 4
# The rows that each thing needs, lest it be fitted to noise: a degree of trend, any trend, any
# cycle, a seasonal term, a lag of the autoregression, and a piece's fit beyond its trend.
_ROWS_PER_DEGREE, _MIN_ROWS_FOR_TREND, _MIN_ROWS_FOR_CYCLE = 30, 12, 16
_ROWS_PER_TERM, _ROWS_PER_LAG, _SPARE_ROWS = 3, 20, 8
# A trend of this degree can bend like a slow wave. It is taken out while cycles are sought.
_WAVY_DEGREE = 3
# A wave that repeats fewer times than this may be standing in for jumps.
_FEW_REPEATS = 50
# Charges on the deviance, whose scale is chi-squared: a useless term gains 1 on average. What is
# picked from many candidates pays more, as does a jump sought without the variable's own lags.
_PER_TERM, _PER_LAG, _PER_SERIES = 1.3, 3, 3
_PER_PERIOD, _PER_JUMP, _PER_JUMP_WITHOUT_LAGS = 14, 10, 40


def choose_seasons(
    values: np.ndarray, clock: Clock, seasonal: Seasonal, trend: int | str | None
) -> Seasons:
    """Turn the options `seasonal` and `trend` into terms, looking at `values` for "auto"."""
    if isinstance(seasonal, str):
        check_choice(seasonal, "seasonal", ("auto", None))
        seasons = _find_periods(values, clock)
    else:
        seasons = Seasons()
        for period in [] if seasonal is None else np.ravel(seasonal).tolist():
            if (
                isinstance(period, bool)
                or not isinstance(period, Real)
                or not 2 <= float(period) < np.inf
            ):
                raise ValueError(
                    'seasonal must be "auto", None, or periods of at least 2 steps, not '
                    f"{seasonal!r}."
                )
            seasons = seasons.with_period(float(period), _typical_length(clock), _N_HARMONICS)
    if isinstance(trend, str):
        check_choice(trend, "trend", ("auto", None))
        seasons = _find_trend(values, clock, seasons)
        return _prefer_jumps(values, clock, seasons) if isinstance(seasonal, str) else seasons
    if trend is not None and check_count(trend, "trend", 0) > _MAX_DECLARED_DEGREE:
        raise ValueError(f"trend must be a degree of at most {_MAX_DECLARED_DEGREE}, not {trend}.")
    # Series may start at different phases, so each has its own cycles, and with them a level.
    return replace(seasons, degree=0 if trend is None and seasons.periods else trend)


def _typical_length(clock: Clock) -> float:
    """Give the length of the series that a random row lies in."""
    lengths = np.array([rows.stop - rows.start for rows in clock.slices])
    return float(lengths @ lengths / lengths.sum())


def _longest(values: np.ndarray, clock: Clock) -> tuple[np.ndarray, Clock]:
    if len(clock.slices) == 1:
        return values, clock
    slices = sorted(clock.slices, key=lambda rows: rows.start - rows.stop)[:_MAX_SERIES]
    shortest = _MIN_LENGTH_SHARE * (slices[0].stop - slices[0].start)
    long = [s for s in slices if s.stop - s.start >= shortest]
    rows = np.sort(np.r_[tuple(long)])
    return values[:, rows], clock.take(rows)


def _max_degree(clock: Clock) -> int:
    length = _typical_length(clock)
    return min(MAX_DEGREE, max(int(length / _ROWS_PER_DEGREE), int(length >= _MIN_ROWS_FOR_TREND)))


def _find_periods(values: np.ndarray, clock: Clock) -> Seasons:
    """Add the sharpest line in any variable's spectrum as a cycle, until none stands out."""
    length = _typical_length(clock)
    values, clock = _longest(values, clock)
    found = [Seasons(min(_max_degree(clock), _WAVY_DEGREE))]
    for _ in range(MAX_PERIODS if length >= _MIN_ROWS_FOR_CYCLE else 0):
        residuals = values.copy()
        if found[-1].remove(residuals, clock) > len(clock.ticks) / _ROWS_PER_TERM:
            break
        period = sharpest_line(residuals, clock)
        if period is None or period in found[-1].periods:
            break
        seasons = found[-1].with_period(period, length)
        slips = () if period in seasons.waves else (period,)
        found.append(replace(seasons, slips=seasons.slips + slips))
    if len(found) == 1:
        return found[0]
    # Dependence on a distant lag makes peaks too. Taking those out would bias the estimate, so
    # only the lines that improve on a long autoregression are kept.
    costs = np.array([_cost(values, clock, s) + _PER_PERIOD * j for j, s in enumerate(found)])
    return found[costs.argmin(axis=0).max()]


def _cost(values: np.ndarray, clock: Clock, seasons: Seasons) -> np.ndarray:
    """Give each variable's penalised deviance under these terms and its best autoregression."""
    residuals = values.copy()
    n_terms = seasons.remove(residuals, clock)
    longest = int(min(np.median(clock.history), len(clock.ticks) / _ROWS_PER_LAG, DAY_OF_HOURS))
    costs = []
    for variable in residuals:
        gram, n_rows = clock.gram(
            [(variable[None], range(1, longest + 1)), (variable[None], range(1))]
        )
        left = nested_residuals(gram, 1)[0, 1:] * (gram[-1, -1] + np.finfo(float).tiny)
        costs.append(np.min(n_rows * np.log(left) + _PER_LAG * np.arange(longest + 1)))
    return np.array(costs) + _PER_TERM * n_terms


def _prefer_jumps(values: np.ndarray, clock: Clock, seasons: Seasons) -> Seasons:
    """Trade slow waves and a wavy trend for jumps if those fit better.

    Beside its own lags, a variable with many jumps looks merely persistent, and no single jump
    stands out. So these are sought without the lags, and then judged together with them.
    """
    quick = tuple(wave for wave in seasons.waves if wave < _typical_length(clock) / _FEW_REPEATS)
    if quick == seasons.waves and (seasons.degree or 0) < _WAVY_DEGREE:
        return seasons
    values, clock = _longest(values, clock)
    rival = replace(seasons, degree=0, waves=quick, jumps=())
    pieces = _pieces(values, clock, rival, n_lags=0)
    while jump := _next_jump(pieces, rival, _PER_JUMP_WITHOUT_LAGS):
        rival = replace(rival, jumps=(*rival.jumps, jump))
    clear = rival.settled(clock)
    rival = _find_trend(values[:, clear], clock.take(clear), rival)
    clear = seasons.settled(clock) & rival.settled(clock)
    values, clock = values[:, clear], clock.take(clear)
    return min(
        seasons,
        rival,
        key=lambda s: _cost(values, clock, s).sum() + _PER_JUMP * len(s.jumps + s.waves),
    )


def _find_trend(values: np.ndarray, clock: Clock, seasons: Seasons) -> Seasons:
    """Add the highest degree of trend, and the jumps, that any variable needs.

    Each is judged beside two lags of the variable, so that mere persistence does not count.
    """
    values, clock = _longest(values, clock)
    seasons = replace(seasons, degree=0)
    pieces = _pieces(values, clock, seasons, n_lags=2)
    # Schwarz's (1978) charge for the first series, and a flat one for each other.
    per_degree = _PER_SERIES * (len(pieces) - 1) + np.log(len(clock.ticks))
    while pieces:
        gains = np.sum([piece.trend_gains() for piece in pieces], axis=0)
        gains -= per_degree * np.arange(gains.shape[1])
        seasons = replace(seasons, degree=int(gains.argmax(axis=1).max()))
        if not (jump := _next_jump(pieces, seasons, _PER_JUMP)):
            break
        seasons = replace(seasons, jumps=(*seasons.jumps, jump))
    return seasons


def _pieces(values: np.ndarray, clock: Clock, seasons: Seasons, n_lags: int) -> list[Piece]:
    values, degree = values.copy(), _max_degree(clock)
    seasons.remove(values, clock)
    usable = [np.flatnonzero(clock.history[rows] >= n_lags) + rows.start for rows in clock.slices]
    return [
        Piece(values, clock, rows, degree, n_lags)
        for rows in usable
        if len(rows) >= degree + _SPARE_ROWS
    ]


def _next_jump(pieces: list[Piece], seasons: Seasons, evidence: float) -> tuple[int, int] | None:
    """Fit the likeliest jump in any series, if it has this much evidence."""
    if len(seasons.jumps) >= min(MAX_JUMPS, sum(map(len, pieces)) // MIN_ROWS_FOR_JUMP):
        return None
    gains, places = zip(*(piece.best_jump(seasons.degree or 0) for piece in pieces), strict=True)
    best = int(np.argmax(gains))
    if gains[best] <= evidence + _PER_SERIES * np.log(len(pieces)):
        return None
    return pieces[best].add_jump(places[best])
