"""Corrections for testing many features."""

import numpy as np

CORRECTIONS = ("bh", "by", "holm", "none", None)


def adjust(pvalues: np.ndarray, correction: str | None) -> np.ndarray:
    """Give each p-value the smallest level at which the correction rejects it."""
    if correction in ("none", None) or not len(pvalues):
        return pvalues.copy()
    if correction != "holm":
        from scipy.stats import false_discovery_control

        return np.atleast_1d(false_discovery_control(pvalues, method=correction))
    order, adjusted = np.argsort(pvalues), np.empty(len(pvalues))
    adjusted[order] = np.maximum.accumulate(pvalues[order] * np.arange(len(pvalues), 0, -1))
    return np.minimum(adjusted, 1.0)


def threshold(alpha: float, n_features: int, correction: str | None, n_tied: int = 1) -> float:
    """Give the p-value that `n_tied` features need when no other is significant."""
    pvalues = np.r_[np.full(n_tied, 1e-30), np.ones(max(n_features - n_tied, 0))]
    return alpha * 1e-30 / adjust(pvalues, correction)[0]


def rejects(adjusted: np.ndarray, alpha: float) -> np.ndarray:
    """Compare with the level, so that rounding cannot undo an exact tie."""
    return adjusted <= alpha * (1 + 1e-12)
