"""Find the cycles, trends and jumps in observed series."""

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
from scipy import special

from .._tables import check_choice, check_count
from ._clock import Clock
from ._projection import nested_residuals, norms, scaled_cholesky
from ._seasons import Seasons, polynomials

MAX_DEGREE = 12
MAX_PERIODS = 16
MAX_JUMPS = 12
# Detection reads this many of the longest series.
_MAX_SERIES = 64


def choose_seasons(values: np.ndarray, clock: Clock, seasonal: Any, trend: Any) -> Seasons:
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
            seasons = seasons.with_period(float(period), _typical_length(clock), n_harmonics=4)
    if isinstance(trend, str):
        check_choice(trend, "trend", ("auto", None))
        return _find_trend(values, clock, seasons)
    if trend is not None and check_count(trend, "trend", 0) > 50:
        raise ValueError(f"trend must be a degree of at most 50, not {trend}.")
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
    long = [s for s in slices if 4 * (s.stop - s.start) >= slices[0].stop - slices[0].start]
    rows = np.sort(np.r_[tuple(long)])
    return values[:, rows], clock.take(rows)


def _max_degree(clock: Clock) -> int:
    length = _typical_length(clock)
    return min(MAX_DEGREE, max(int(length / 30), int(length >= 12)))


def _find_periods(values: np.ndarray, clock: Clock) -> Seasons:
    """Add the sharpest line in any variable's spectrum as a cycle, until none stands out."""
    length = _typical_length(clock)
    values, clock = _longest(values, clock)
    seasons = Seasons(min(_max_degree(clock), 3))
    for _ in range(MAX_PERIODS if length >= 16 else 0):
        residuals = values.copy()
        if seasons.remove(residuals, clock) > len(clock.ticks) / 3:
            break
        period = _sharpest_line(residuals, clock)
        if period is None or period in seasons.periods:
            break
        seasons = seasons.with_period(period, length)
    return seasons


def _sharpest_line(values: np.ndarray, clock: Clock) -> float | None:
    from scipy import fft, ndimage

    # Past a vast gap, the rows before it must do.
    span = min(int(clock.ticks.max()) + 1, 8 * max(s.stop - s.start for s in clock.slices))
    size, n_series = fft.next_fast_len(2 * span, real=True), len(clock.slices)
    grid = np.zeros((len(values), n_series, size), np.float32)
    scaled = _prewhiten(values, clock)
    for j, rows in enumerate(clock.slices):
        ticks = clock.ticks[rows]
        grid[:, j, ticks[ticks < span]] = scaled[:, rows][:, ticks < span]
    power = (np.abs(fft.rfft(grid)) ** 2).sum(axis=1)
    # Against its neighbours' median, a stationary series' power follows a gamma law.
    width = min(61, span // 4 * 2 + 1)
    floor = np.array([ndimage.median_filter(p[::2], width, mode="mirror") for p in power])
    floor = floor.repeat(2, axis=1)[:, : power.shape[1]] + 1e-9 * power.max() + 1e-30
    ratios = power / floor * special.gammainccinv(n_series, 0.5)
    ratios[:, :5] = 0  # slower waves are the trend's business
    standing = ratios > max(
        1.3 * special.gammainccinv(n_series, 0.01 / ratios.size), 2.5 * n_series
    )
    if not standing.any():
        return None
    variable, peak = np.unravel_index(np.argmax(power * standing), power.shape)
    if peak < len(power[0]) - 1:
        left, top, right = np.log(power[variable, peak - 1 : peak + 2] + 1e-30)
        if top < max(left, right):
            return None
        frequency = (peak + (right - left) / (4 * top - 2 * left - 2 * right + 1e-30)) / size
    else:
        frequency = 0.5
    # About three standard errors of the frequency, plus the error of the interpolation.
    tolerance = (0.02 + 1.2 / np.sqrt(ratios[variable, peak])) / span
    return _whole_period(float(frequency), tolerance, span)


def _prewhiten(values: np.ndarray, clock: Clock) -> np.ndarray:
    """Give AR(1) innovations, since a steep spectrum would pass for lines at its high end."""
    scaled = values / np.maximum(norms(values), np.finfo(float).tiny)[:, None]
    previous = scaled[:, :-1] * (clock.steps == 1)
    memory = np.vecdot(scaled[:, 1:], previous) / (np.vecdot(previous, previous) + 1e-30)
    scaled[:, 1:] -= memory[:, None] * previous
    scaled[:, clock.history == 0] *= np.sqrt(np.maximum(1 - memory**2, 0))[:, None]
    return scaled


def _whole_period(frequency: float, tolerance: float, span: int) -> float:
    """Give the shortest whole period that has this frequency as a harmonic, if one is likely."""
    for harmonic in range(1, 7):
        period = round(harmonic / frequency)
        # Long periods lie so close together that one of them always fits.
        telling = period <= span / 8 if harmonic == 1 else period**2 <= span / 2
        if telling and abs(harmonic / period - frequency) < tolerance:
            return period
    return 1 / frequency


def _find_trend(values: np.ndarray, clock: Clock, seasons: Seasons) -> Seasons:
    """Add the highest degree of trend, and the jumps, that any variable needs.

    Each is judged beside two lags of the variable, so that mere persistence does not count.
    """
    highest = _max_degree(clock)
    values, clock = _longest(values, clock)
    seasons = replace(seasons, degree=0)
    values = values.copy()
    seasons.remove(values, clock)
    usable = [np.flatnonzero(clock.history[rows] >= 2) + rows.start for rows in clock.slices]
    pieces = [_Piece(values, clock, rows, highest) for rows in usable if len(rows) >= highest + 8]
    penalty = (3 * (len(pieces) - 1) + np.log(len(clock.ticks))) * np.arange(highest + 1)
    while pieces:
        gains = sum(piece.trend_gains() for piece in pieces)
        seasons = replace(seasons, degree=int(np.argmax(gains - penalty, axis=1).max()))
        candidates = [piece.best_jump(seasons.degree or 0) for piece in pieces]
        best = int(np.argmax([gain for gain, _ in candidates]))
        gain, row = candidates[best]
        if gain <= 10 + 3 * np.log(len(pieces)) or len(seasons.jumps) == MAX_JUMPS:
            break
        seasons = replace(seasons, jumps=(*seasons.jumps, pieces[best].add_jump(row)))
    return seasons


class _Piece:
    """One series' variables, each regressed on its own lags, on jumps, and on a trend.

    A long series is summed over short blocks, at whose starts alone a jump is sought.
    """

    def __init__(self, values: np.ndarray, clock: Clock, rows: np.ndarray, degree: int) -> None:
        self._ticks, self._series = clock.ticks[rows], int(clock.series[rows[0]])
        trends = polynomials(self._ticks, degree)
        stacked = np.vstack([np.ones(len(rows)), trends, clock.lags(values, range(3), rows)])
        self._gram = stacked @ stacked.T
        self._starts = np.arange(0, len(rows), len(rows) // 5000 + 1)
        # A variable's sum from each start onwards is its product with a step there.
        self._sums = np.add.reduceat(stacked, self._starts, axis=1)[:, ::-1].cumsum(axis=1)[:, ::-1]
        self._trend = list(range(1, degree + 1))
        self._lags = degree + 1 + np.arange(3 * len(values)).reshape(3, -1).T
        self._levels = [0]

    def trend_gains(self) -> np.ndarray:
        """Give twice the log-likelihood that each degree adds, for each variable."""
        gains = []
        for now, *past in self._lags:
            order = [*self._levels, *past, *self._trend, now]
            left = nested_residuals(self._gram[np.ix_(order, order)], 1)[0, -len(self._trend) - 1 :]
            gains.append(len(self._ticks) * np.log(left[0] / left))
        return np.array(gains)

    def best_jump(self, degree: int) -> tuple[float, int]:
        """Give the evidence for the likeliest jump beside a trend of this degree, and its place."""
        if len(self._ticks) < 60:
            return 0.0, 0
        beside = self._jump_gains(degree)
        alone = self._jump_gains(0) if degree else beside
        # A trend can mimic most of a jump, so a jump that is plain without it needs less.
        gains = beside * ((beside > 16) | (alone > 25))
        return float(gains.max()), int(gains.max(axis=0).argmax())

    def _jump_gains(self, degree: int) -> np.ndarray:
        n_rows, gains = len(self._ticks), []
        inner = (self._starts >= 10) & (self._starts <= n_rows - 10)
        for now, *past in self._lags:
            order = [*self._levels, *past, *self._trend[:degree], now]
            factor, scale = scaled_cholesky(self._gram[np.ix_(order, order)])
            parts = (np.linalg.inv(factor) / scale @ self._sums[order]) ** 2
            unexplained = self._sums[0] - parts[:-1].sum(axis=0)
            gains.append(inner * n_rows * parts[-1] / np.maximum(unexplained, 0.5))
        return np.array(gains)

    def add_jump(self, place: int) -> tuple[int, int]:
        """Fit a new level from this start onwards; give its series and time."""
        products = np.append(self._sums[:, place], self._sums[0, place])
        self._levels.append(len(self._gram))
        self._gram = np.block([[self._gram, products[:-1, None]], [products]])
        self._sums = np.vstack([self._sums, np.minimum(self._sums[0], products[-1])])
        return self._series, int(self._ticks[self._starts[place]])
