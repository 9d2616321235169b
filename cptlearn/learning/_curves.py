"""Smooth functions of one column each."""

import numpy as np

from .._compile import kernel, writable
from ._part import MARGIN, Part, column_prices, log_evidence, whitened

_BINS = 64
# Waves are even in the hyperbolic tangent at this scale, which is wide enough to resolve the tails.
_WAVE_SCALE = 1.9
_RESOLUTIONS = np.array([2, 4, 8, 16, 32, 63])
_RESOLUTION_NATS = 1.0  # What the best of those resolutions gains from noise.
_EXTRA_WAVES = 3  # A curve has this many times the waves that showed it.
_COSINES = np.cos(np.pi * np.outer(np.arange(_BINS) + 0.5, np.arange(1, _BINS)) / _BINS)
_COSINES *= np.sqrt(2 / _BINS)


def positions(scores: np.ndarray) -> np.ndarray:
    """Map scores into (0, 1), where the waves live."""
    return (1 + np.tanh(scores / _WAVE_SCALE)) / 2


def waves(scores: np.ndarray, count: int) -> np.ndarray:
    """Give the scores, their squares, and ever faster cosines: `count` arrays like `scores`."""
    out = np.empty((count, *scores.shape), scores.dtype)
    out[0] = np.cos(np.pi * positions(scores))
    twice, out[1] = 2 * out[0], 2 * out[0] ** 2 - 1
    for k in range(2, count):  # Chebyshev's recurrence, which is faster than the cosine.
        out[k] = twice * out[k - 1] - out[k - 2]
    out *= np.sqrt(2)
    out[0], out[1] = scores, (scores**2 - 1) / np.sqrt(2)
    return out


class Curves(Part):
    """A sum of curves, each with its own number of waves and its own variance."""

    label = "curves"

    def __init__(self, columns: np.ndarray, counts: np.ndarray, variances: np.ndarray) -> None:
        self.columns, self._counts, self.variances = columns, counts, variances

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        blocks = []
        for j, count, variance in zip(self.columns, self._counts, self.variances, strict=True):
            # Flat up to the waves that were seen, and falling fast beyond them.
            orders = np.arange(1, _EXTRA_WAVES * count + 1)
            spectrum = np.sqrt(variance / count) / (1 + (orders / count) ** 4)
            blocks.append(waves(scores[:, j], len(orders)) * spectrum[:, None])
            blocks.append(np.cos(np.pi * np.outer([1, 2], positions(scores[:, j]))) * spectrum[0])
        return np.concatenate(blocks).T


def find_curves(
    bins: np.ndarray, residuals: np.ndarray, columns: np.ndarray, most_waves: float
) -> Curves | None:
    """Give a curve to each of `columns`, ranked by their linear effect, that shows one."""
    evidence, counts, shares = (found[columns] for found in curve_evidence(bins, residuals))
    surplus = evidence - column_prices(len(columns)) - _RESOLUTION_NATS - MARGIN
    found = np.argsort(-surplus)[: np.count_nonzero(surplus > 0)]
    found = found[: 1 + np.count_nonzero(_EXTRA_WAVES * counts[found].cumsum()[1:] <= most_waves)]
    return Curves(columns[found], counts[found], shares[found]) if len(found) else None


def has_link(fitted: np.ndarray, residuals: np.ndarray) -> bool:
    """Whether the residuals curve along the fitted values, as under a link function."""
    evidence = curve_evidence(bin_scores(whitened(fitted).clip(-6, 6)), residuals)[0]
    return bool(evidence.max() > np.log(len(evidence)) + _RESOLUTION_NATS + MARGIN)


def bin_scores(scores: np.ndarray) -> np.ndarray:
    """Give the bin of each score, of shape (n_columns, n)."""
    return np.ascontiguousarray((positions(scores.T) * _BINS).astype(np.uint8))


@kernel
def _bin_sums(bins: np.ndarray, residual: np.ndarray, sums: np.ndarray) -> None:
    for j in range(len(bins)):
        counts = np.zeros(sums.shape[1])
        for i in range(len(residual)):
            sums[j, bins[j, i]] += residual[i]
            counts[bins[j, i]] += 1
        sums[j] /= np.sqrt(np.maximum(counts, 1))


def curve_evidence(bins: np.ndarray, residuals: np.ndarray) -> tuple[np.ndarray, ...]:
    """Give each column's evidence of a curve, the waves that show it best, and its variance.

    This is the adaptive Neyman test (Fan, 1996), on the sums of the residuals in bins.
    """
    k = residuals.shape[1]
    sums = np.zeros((k, len(bins), _BINS))
    for residual, out in zip(whitened(residuals).T, sums, strict=True):
        _bin_sums(writable(bins), np.array(residual), out)
    power = ((sums @ _COSINES) ** 2).sum(axis=0).cumsum(axis=1)[:, _RESOLUTIONS - 1]
    # The linear term has already taken up about one wave.
    freedom = (_RESOLUTIONS - 1) * k
    evidence = log_evidence(power, freedom)
    best = evidence.argmax(axis=1)
    excess = np.maximum(power[np.arange(len(bins)), best] - freedom[best], 0)
    return evidence.max(axis=1), _RESOLUTIONS[best], excess * np.mean(residuals**2) / len(residuals)
