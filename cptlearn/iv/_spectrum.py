"""Lines in the spectrum of series with gaps."""

import numpy as np
from scipy import special

from ._clock import Clock
from ._projection import norms

# The grid spans at most this multiple of the rows. Past a vast gap, the rows before it must do.
_MAX_SPAN = 8
# The median of this many frequencies is steady, yet follows the spectrum's shape.
_N_NEIGHBOURS = 61
_SLOWEST = 5  # Lower frequencies, of up to two waves in the series, are the trend's business.
# A line must pass Bonferroni's bound at this level, with a margin for the median's noise. Among
# many series that bound nears 1, so it must also reach a multiple of its neighbours' power.
_LEVEL, _MARGIN, _MIN_RATIO = 0.01, 1.3, 2.5
# Power below this share of the greatest is single precision's rounding. _TINY averts 0 / 0.
_NOISE, _TINY = 1e-9, 1e-30
# In waves per series: the interpolation's error, and about three standard errors of the
# frequency of a line whose power equals the noise's.
_INTERPOLATION_ERROR, _FREQUENCY_ERROR = 0.02, 1.2
# A whole period is believed if it repeats this often, the line is one of its first harmonics, and
# the tolerance covers little of the distance to the next period: less so for a harmonic.
_MIN_REPEATS, _MAX_HARMONIC = 8, 6
_MAX_BLUR, _MAX_HARMONIC_BLUR = 0.5, 0.1


def sharpest_line(values: np.ndarray, clock: Clock) -> float | None:
    """Give the period of the strongest line that stands out in any variable's spectrum."""
    from scipy import fft, ndimage

    span = min(int(clock.ticks.max()) + 1, _MAX_SPAN * max(s.stop - s.start for s in clock.slices))
    size, n_series = fft.next_fast_len(2 * span, real=True), len(clock.slices)
    grid = np.zeros((len(values), n_series, size), np.float32)
    scaled = _prewhiten(values, clock)
    for j, rows in enumerate(clock.slices):
        ticks = clock.ticks[rows]
        grid[:, j, ticks[ticks < span]] = scaled[:, rows][:, ticks < span]
    power = (np.abs(fft.rfft(grid)) ** 2).sum(axis=1)
    # Against its neighbours' median, a stationary series' power follows a gamma law.
    width = min(_N_NEIGHBOURS, span // 4 * 2 + 1)
    floor = np.array([ndimage.median_filter(p[::2], width, mode="mirror") for p in power])
    floor = floor.repeat(2, axis=1)[:, : power.shape[1]] + _NOISE * power.max() + _TINY
    ratios = power / floor * special.gammainccinv(n_series, 0.5)
    ratios[:, :_SLOWEST] = 0
    bound = special.gammainccinv(n_series, _LEVEL / ratios.size)
    standing = ratios > max(_MARGIN * bound, _MIN_RATIO * n_series)
    if not standing.any():
        return None
    variable, peak = np.unravel_index(np.argmax(power * standing), power.shape)
    if peak < len(power[0]) - 1:
        left, top, right = np.log(power[variable, peak - 1 : peak + 2] + _TINY)
        if top < max(left, right):
            return None
        # The vertex of the parabola through the logs of three neighbouring powers.
        frequency = (peak + (right - left) / (4 * top - 2 * left - 2 * right + _TINY)) / size
    else:
        frequency = 0.5
    tolerance = (_INTERPOLATION_ERROR + _FREQUENCY_ERROR / np.sqrt(ratios[variable, peak])) / span
    return _whole_period(float(frequency), tolerance, span)


def _prewhiten(values: np.ndarray, clock: Clock) -> np.ndarray:
    """Give AR(1) innovations, since a steep spectrum would pass for lines at its high end."""
    scaled = values / np.maximum(norms(values), np.finfo(float).tiny)[:, None]
    previous = scaled[:, :-1] * (clock.steps == 1)
    memory = np.vecdot(scaled[:, 1:], previous) / (np.vecdot(previous, previous) + _TINY)
    scaled[:, 1:] -= memory[:, None] * previous
    scaled[:, clock.history == 0] *= np.sqrt(np.maximum(1 - memory**2, 0))[:, None]
    return scaled


def _whole_period(frequency: float, tolerance: float, span: int) -> float:
    """Give the shortest whole period that has this frequency as a harmonic, if one is likely."""
    for harmonic in range(1, _MAX_HARMONIC + 1):
        period = round(harmonic / frequency)
        # Long periods lie so close together that one of them always fits.
        blur = _MAX_BLUR if harmonic == 1 else _MAX_HARMONIC_BLUR
        telling = period <= span / _MIN_REPEATS and period**2 * tolerance < blur
        if telling and abs(harmonic / period - frequency) < tolerance:
            return period
    return 1 / frequency
