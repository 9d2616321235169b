"""Columns on a scale where the nonlinear parts can treat them alike."""

import numpy as np
from scipy.special import ndtri

# Quantiles at which a warp is judged; the outer ones reach the extremes of most tables.
_LEVELS = np.r_[1e-4, 0.003, np.linspace(0.02, 0.98, 25), 0.997, 1 - 1e-4]
# Where a warp is centred, as a position among those quantiles, and how far its linear part reaches.
_CENTRES, _REACHES = (0, len(_LEVELS) // 2, -1), (1.0, 0.1, 0.01)
# A warp bends products and polynomials, so it must remove this much of the variance of the
# normal scores, which is more than chance leaves in a normal sample.
_WORTH_WARPING = 0.05
# No score exceeds this size, so that no single row can carry a feature.
LARGEST_SCORE = 6.0
_LARGEST_STEP = 3.0  # Between a column's two values, so that a rare one is not far from all else.


class Scores:
    """A smooth, monotone map of each column to mean 0, variance 1 and light tails.

    It is the identity, or the inverse hyperbolic sine (Johnson, 1949) that brings the column
    nearest to normal. Ranks would do that too, but their own roughness would enter every fit.

    Attributes
    ----------
    graded : ndarray of bool
        Which columns have more than two values, and so can have a curve.
    """

    def __init__(self, matrix: np.ndarray) -> None:
        ordered = np.sort(matrix[:: 1 + len(matrix) // 20_000], axis=0)
        self.graded = np.count_nonzero(np.diff(ordered, axis=0), axis=0) > 1
        quantiles = ordered[(_LEVELS * (len(ordered) - 1)).round().astype(np.intp)]
        middle = quantiles[len(_LEVELS) // 2]
        gaps = np.abs(quantiles - middle)
        spread = np.ma.median(np.ma.masked_equal(gaps, 0), axis=0).filled(1.0)
        centres = np.repeat(quantiles[list(_CENTRES)], len(_REACHES), axis=0)
        reaches = np.outer(np.tile(_REACHES, len(_CENTRES)), spread)
        fits = _normality(
            np.arcsinh((quantiles - centres[:, None]) / reaches[:, None]), len(matrix)
        )
        plain = _normality(quantiles[None], len(matrix))[0]
        self._warped = np.flatnonzero(self.graded & (fits.max(axis=0) > plain + _WORTH_WARPING))
        best = fits.argmax(axis=0)[self._warped], self._warped
        self._centre, self._reach = centres[best], reaches[best]
        steps = np.where(self.graded, 0, np.ptp(matrix, axis=0))
        self._shrink = _LARGEST_STEP / np.maximum(steps, _LARGEST_STEP)
        warped = self._warp(matrix)
        self._mean, self._std = warped.mean(axis=0), warped.std(axis=0) + 1e-300

    def _warp(self, matrix: np.ndarray) -> np.ndarray:
        return np.arcsinh((matrix[:, self._warped] - self._centre) / self._reach)

    def __call__(self, matrix: np.ndarray) -> np.ndarray:
        """Map rows whose columns are standardised like those of the first matrix."""
        scores = np.multiply(matrix, self._shrink, order="F")
        scores[:, self._warped] = (self._warp(matrix) - self._mean) / self._std
        return scores.clip(-LARGEST_SCORE, LARGEST_SCORE, out=scores)


def _normality(quantiles: np.ndarray, n_rows: int) -> np.ndarray:
    """Give the squared correlation with normal quantiles (Shapiro and Francia, 1972)."""
    normal = ndtri(_LEVELS.clip(0.5 / n_rows, 1 - 0.5 / n_rows))
    centred = quantiles - quantiles.mean(axis=1, keepdims=True)
    return (normal @ centred) ** 2 / ((centred**2).sum(axis=1) * (normal @ normal) + 1e-300)
