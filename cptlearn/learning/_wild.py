"""Wild values in a target, such as a slip of the keyboard."""

from collections.abc import Callable

import numpy as np

from ._design import Design
from ._model import Regression

# Among the distinct values, this share at each end, and at least one, may be wild.
_WILD_SHARE = 0.01
_CLOSE = 0.05  # A fit that leaves less of the variance would notice one tamed value.


def usual_range(values: np.ndarray) -> tuple[float, float]:
    """Give the range of the values that cannot be wild, which is endless if there are few."""
    distinct = np.unique(values)
    if len(distinct) < 4:
        return -np.inf, np.inf
    tail = 1 + int(_WILD_SHARE * len(distinct))
    return distinct[tail], distinct[-1 - tail]


def tamed(values: np.ndarray, design: Design) -> np.ndarray:
    """Pull in the values that lie a whole range beyond the rest, unless Z predicts as much.

    One such value would carry a covariance and its variance alike, and so hide any effect. The
    result is a function of the column and of Z, so testing it tests the same null.
    """
    low, high = usual_range(values)
    reach = high - low
    usual = (values >= low - reach) & (values <= high + reach)
    if usual.all():
        return values
    predicted: np.ndarray | float = (low + high) / 2
    if np.count_nonzero(design.usable) < np.count_nonzero(usual) / 2:
        terms = np.column_stack([np.ones(len(values)), design.matrix[:, design.usable]])
        inside = terms[usual]
        predicted = terms @ np.linalg.lstsq(inside.T @ inside, inside.T @ values[usual])[0]
    bounds = np.minimum(predicted, low) - reach, np.maximum(predicted, high) + reach
    return values.clip(*bounds)


def regress_tamed(
    regress: Callable[[np.ndarray], Regression], targets: np.ndarray, design: Design
) -> tuple[Regression, np.ndarray]:
    """Regress tamed targets, and give them too; but not if taming is what spoils a close fit."""
    pulled = np.column_stack([tamed(target, design) for target in targets.T])
    regression = regress(pulled)
    if regression.fit.unexplained.max() < _CLOSE and (pulled != targets).any():
        raw = regress(targets)
        if (_held_out_squares(raw) <= _held_out_squares(regression)).all():
            return raw, targets
    return regression, pulled


def _held_out_squares(regression: Regression) -> np.ndarray:
    return ((regression.fit.left_out() * regression.scale) ** 2).sum(axis=0)
