"""Lines in the spectrum of series with gaps."""

import numpy as np
from scipy import special

from ._clock import Clock
from ._projection import norms


def sharpest_line(values: np.ndarray, clock: Clock) -> float | None:
    """Give the period of the strongest line that stands out in any variable's spectrum."""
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
        telling = period <= span / 8 and period**2 * tolerance < (0.5 if harmonic == 1 else 0.1)
        if telling and abs(harmonic / period - frequency) < tolerance:
            return period
    return 1 / frequency
