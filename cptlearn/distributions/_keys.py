"""Noisy sort keys that bring together rows whose location and spread are alike."""

import numpy as np

# Rows are paired by conditional mean plus this much noise, in conditional standard deviations.
PAIRING_NOISE = 0.7
# Less will do where it still spans this many rows, and more swaps are then accepted.
_LEAST_NOISE, _ROWS_SPANNED = 0.25, 200
# The width of a band of log standard deviations whose rows count as alike.
_BAND_WIDTH = 0.35


def unit_interval(keys: np.ndarray) -> np.ndarray:
    """Map keys in place into [0, 1), so that a whole number added to them sorts first."""
    keys -= keys.min()
    keys /= keys.max() * (1 + 1e-9) or 1.0
    return keys


def _unequal(std: np.ndarray) -> bool:
    return bool(std.max() > 1.25 * std.min())


def _pairing_noise(mean: np.ndarray, std: np.ndarray) -> float:
    """Give the noise for rows of about one spread, by how crowded their means are."""
    needed = _ROWS_SPANNED * mean.std() / (len(mean) * std[0])
    return min(max(needed, _LEAST_NOISE), PAIRING_NOISE)


def location_keys(
    mean: np.ndarray, std: np.ndarray, rng: np.random.Generator, n_sweeps: int
) -> np.ndarray:
    """Sort by a jittered band of spread first, and by a jittered mean within it."""
    noise = rng.random((n_sweeps, len(mean))) - 0.5
    banded = _unequal(std)
    noise *= (PAIRING_NOISE if banded else _pairing_noise(mean, std)) * np.sqrt(12) * std
    noise += mean - mean[0]
    keys = unit_interval(noise)
    if banded:
        bands = np.log(std / std.min()) / _BAND_WIDTH
        # Some sweeps widen or drop the bands, for rows whose only near means lie in other bands.
        fineness = np.resize([1, 1, 0.5, 1, 0], n_sweeps)[:, None]
        keys += np.floor(fineness * bands + rng.random((n_sweeps, 1)))
    return keys


def location_sweeps(mean: np.ndarray, std: np.ndarray) -> int:
    """Give the sweeps that these keys need: fewer where the noise is less."""
    if _unequal(std):
        return 25
    return round(
        float(np.interp(_pairing_noise(mean, std), [_LEAST_NOISE, PAIRING_NOISE], [6, 14]))
    )
