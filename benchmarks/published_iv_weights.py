"""CIV and NIV under the weights behind the published errors, which are not the efficient ones.

They differ in two ways. The scores are formed before the controls are taken out, and the VAR(1)
that prewhitens them is undone with its matrix transposed.
"""

import numpy as np


def _outside(values, controls):
    return values - controls @ np.linalg.lstsq(controls, values)[0]


def _weight(scores):
    persistence = np.linalg.lstsq(scores[:-1], scores[1:])[0]
    left, sizes, right = np.linalg.svd(persistence)
    persistence = left * np.minimum(sizes, 0.97) @ right
    white = scores[1:] - scores[:-1] @ persistence
    width = int(4 * (len(white) / 100) ** (2 / 9)) + 1  # Newey and West's rule.
    half = sum((1 - k / width) * white[k:].T @ white[: len(white) - k] for k in range(width))
    undo = np.eye(len(half)) - persistence
    return undo.T @ np.linalg.solve(half + half.T - white.T @ white, undo)


def _two_step(y, regressors, instruments, controls):
    controls = np.column_stack([np.ones(len(y)), *controls])
    free = _outside(instruments, controls)
    slopes, moments = free.T @ regressors, free.T @ y

    def solve(weight):
        return np.linalg.solve(slopes.T @ weight @ slopes, slopes.T @ weight @ moments)

    errors = y - regressors @ solve(np.linalg.inv(free.T @ free))
    return solve(_weight(instruments * errors[:, None]))


def estimates(X, y, instruments):
    """Give CIV given I, X and Y; CIV given I; and NIV with one and with three lags."""

    def lag(values, k):
        return values[4 - k : len(y) - k]

    found = [
        _two_step(y[4:], lag(X, 1), lag(instruments, 2), [lag(instruments, 3), *past])
        for past in ([lag(X, 2), lag(y, 1)], [])
    ]
    for count in (1, 3):
        lags = np.hstack([lag(instruments, 2 + k) for k in range(count)])
        found.append(_two_step(y[4:], np.c_[lag(X, 1), lag(y, 1)], lags, [])[:-1])
    return found
