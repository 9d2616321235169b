"""Tell when x is a function of Z, so that nothing is left to test."""

import numpy as np

from ..learning import GeneralisedLinear, Regression

# A typical residual, in x's standard deviations, above which no fit counts as a formula.
_CLOSE, _VERY_CLOSE = 3e-3, 3e-4
_UNEVEN = 4.0  # The errors' 90th percentile over their median; normal noise has 2.4.
# Neighbours are too far apart to compare in more columns, or among fewer points, than these.
_MOST_COLUMNS, _FEWEST_POINTS = 6, 50
# The gap between two classes, in standard deviations of their log odds, that pins their boundary.
_PINNED = 0.1


def is_noiseless(regression: Regression) -> bool:
    """Whether a fit leaves only rounding, or its own error of approximation.

    Such an error, unlike noise, is far larger where rows are sparse, or keeps its sign from a row
    to its nearest neighbour.
    """
    from scipy.spatial import KDTree

    fit = regression.fit
    if fit.is_exact or not regression.blocks or np.median(np.abs(fit.residuals)) > _CLOSE:
        return fit.is_exact
    median, upper = np.quantile(np.abs(fit.left_out()), [0.5, 0.9])
    if median < _VERY_CLOSE and upper > _UNEVEN * median:
        return True
    read = np.isin(fit.design.source, regression.essential_columns()) & fit.design.usable
    points, first = np.unique(fit.design.scores[:, read], axis=0, return_index=True)
    if len(points) < _FEWEST_POINTS or read.sum() > _MOST_COLUMNS:
        return False
    nearest = KDTree(points).query(points[:: 1 + len(points) // 2000], k=2)[1]
    signs = fit.residuals[first[nearest]] > 0
    return bool(np.mean(signs[:, 0] == signs[:, 1]) > 0.55 + 1.5 / np.sqrt(len(nearest)))


def is_separable(columns: np.ndarray, targets: np.ndarray, held_out: np.ndarray) -> bool:
    """Whether linear boundaries split the classes without error, though rows crowd up to them.

    Classes that lie far apart, or have few rows for their columns, are split by chance.
    """
    counts = targets.sum(axis=0)
    smallest = min(counts.min(), len(targets) - counts.max())
    errors = np.mean(np.abs(targets - held_out).max(axis=1) > 0.5)
    if smallest < 3 * columns.shape[1] + 5 or errors > 0.1 * smallest / len(targets) + 0.02:
        return False
    logs = GeneralisedLinear([columns], targets, penalty=1e-8).link([columns])
    if targets.shape[1] == 1:
        logs, targets = np.c_[0 * logs, logs], np.c_[1 - targets, targets]
    leads = (logs * targets).sum(axis=1) - np.where(targets > 0, -np.inf, logs).max(axis=1)
    return bool(0 < leads.min() < _PINNED * np.sqrt(np.mean(leads**2)))
