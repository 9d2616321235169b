"""Predict the next outcome under an intervention, from the effect and the observed past."""

import numpy as np

from ._clock import Clock
from ._projection import centre, orthonormalize
from ._seasons import Seasons

_ROWS_PER_TERM = 3  # With fewer, the forecast's regression fits mostly noise.


def broadcast_intervention(values: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Give the regressors' set values for every row."""
    if shape[1] == 1 and values.ndim == 1:
        values = values[:, None]
    if values.shape not in ((), shape[1:], (1, shape[1]), shape) or not np.isfinite(values).all():
        raise ValueError(
            f"do must be finite, and a number or of shape {shape[1:]} or {shape}; it has shape "
            f"{values.shape}."
        )
    return np.broadcast_to(values, shape)


def forecast_remainder(
    X: np.ndarray,
    y: np.ndarray,
    coef: np.ndarray,
    effect_lag: int,
    order: int,
    clock: Clock,
    seasons: Seasons,
) -> np.ndarray:
    """For each row t, predict y[t+1] - coef X[t+1-effect_lag] from what the intervention spares.

    Rows with too little history get NaN.
    """
    rows = np.flatnonzero(clock.history >= effect_lag + order - 1)
    known = np.append(clock.steps == 1, False)[rows]
    past = np.vstack(
        [
            clock.lags(centre(X)[0], range(effect_lag, effect_lag + order), rows),
            clock.lags(centre(y)[0], range(order), rows),
        ]
    )
    following = rows[known] + 1
    remainder = np.zeros(len(rows))
    remainder[known] = y[0, following] - coef @ X[:, following - effect_lag]
    if len(following) < _ROWS_PER_TERM * (len(past) + seasons.cycle + (seasons.degree or 0)):
        raise ValueError(
            f"Only {len(following)} rows have the history needed to learn how the past predicts "
            "y. Pass the whole series, not only its last rows."
        )
    level = remainder[known].mean()
    adjusted = np.vstack([remainder - level, past])
    seasons.remove(adjusted, clock.take(rows), known)
    basis, transform = orthonormalize(adjusted[1:, known])
    errors = adjusted[0] - (basis @ adjusted[0, known]) @ transform @ adjusted[1:]
    forecast = np.full(len(clock.ticks), np.nan)
    forecast[rows] = remainder - errors
    return forecast
