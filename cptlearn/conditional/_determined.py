"""Tell when x is a function of Z, so that nothing is left to test."""

import numpy as np

from ..learning import EXACT_FIT, GeneralisedLinear, Regression


def is_exact(regression: Regression) -> bool:
    """Whether the fit leaves only rounding error."""
    return bool(regression.fit.unexplained.max() < EXACT_FIT)


def is_noiseless(regression: Regression) -> bool:
    """Whether a close nonlinear fit leaves only its own error of approximation.

    Noise gives nearest neighbours the same sign half the time; a smooth error nearly always.
    """
    from scipy.spatial import KDTree

    fit = regression.fit
    if not regression.nonlinear or len(fit) < 50 or fit.unexplained.max() > 0.02:
        return False
    # The median ignores the few rows in the tails where an approximation is poor.
    typical = np.median(np.abs(fit.residuals))
    if typical < 5e-4 or typical > 0.03:
        return bool(typical < 5e-4 and np.quantile(np.abs(fit.residuals), 0.9) < 5e-3)
    curved = sorted(frozenset().union(*(kept.sources for kept in regression.nonlinear)))
    # Terms that were kept by chance say nothing of which columns x depends on.
    for columns in (sorted(regression.nonlinear[0].sources), curved)[: 1 + (len(curved) <= 6)]:
        points, first = np.unique(fit.design.matrix[:, columns], axis=0, return_index=True)
        if len(points) < 50 or len(columns) > 6:
            continue
        nearest = KDTree(points).query(points[:: 1 + len(points) // 2000], k=2)[1]
        signs = fit.residuals[first[nearest]] > 0
        if np.mean(signs[:, 0] == signs[:, 1]) > 0.6 + 1.5 / np.sqrt(len(nearest)):
            return True
    return False


def is_separable(features: np.ndarray, targets: np.ndarray, held_out: np.ndarray) -> bool:
    """Whether the features split the classes without error, and not just by their number."""
    counts = targets.sum(axis=0)
    smallest = min(counts.min(), len(targets) - counts.max())
    errors = np.mean(np.abs(targets - held_out).max(axis=1) > 0.5)
    if smallest < 3 * features.shape[1] + 5 or errors > 0.1 * smallest / len(targets) + 0.02:
        return False
    fitted = GeneralisedLinear(features, targets, penalty=1e-8).predict(features)
    return bool(np.abs(targets - fitted).max() < 0.5)
