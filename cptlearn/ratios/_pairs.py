"""Which products of columns a shift acts on, when there are too many to try them all."""

import numpy as np
from scipy.special import ndtr

_FALSE_DISCOVERY_RATE = 0.1
_MAX_ROWS = 20_000
_N_AXES = 4


def rank_pairs(
    source: np.ndarray, target: np.ndarray, pairs: np.ndarray
) -> tuple[np.ndarray, np.ndarray, int]:
    """Order the `pairs`, of shape (2, n_pairs), by how clearly their covariance differs.

    A change that is spread thinly over many pairs shows in the variance along a few axes. These
    count as further columns, each paired with itself. Gives the axes, the ordered pairs, and how
    many of those stand out from chance by Benjamini and Hochberg's rule.
    """
    from scipy.stats import false_discovery_control

    source, target = _centred(source), _centred(target)
    # An axis is judged on other rows than it was found on, where chance cannot have chosen it.
    trial = _axes(source[::2], target[::2])
    along = _scores(source[1::2] @ trial.T, target[1::2] @ trial.T).diagonal()
    scores = np.r_[_scores(source, target)[pairs[0], pairs[1]], along]
    pairs = np.hstack([pairs, np.tile(source.shape[1] + np.arange(len(along)), (2, 1))])
    order = np.argsort(-scores, kind="stable")
    clear = false_discovery_control(2 * ndtr(-scores.astype(float))) <= _FALSE_DISCOVERY_RATE
    return _axes(source, target), pairs[:, order], int(clear.sum())


def _centred(rows: np.ndarray) -> np.ndarray:
    bounded = rows[:: -(-len(rows) // _MAX_ROWS)].astype(np.float32).clip(-6, 6)
    return bounded - bounded.mean(axis=0)


def _axes(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Give the directions along which the variance changes most, scaled to unit variance."""
    before, after = (rows.T @ rows / len(rows) for rows in (source, target))
    changes, vectors = np.linalg.eigh(after - before)
    axes = vectors.T[np.argsort(-np.abs(changes))[:_N_AXES]]
    variances = (axes @ (before + after) * axes).sum(axis=1, keepdims=True) / 2
    return axes / np.sqrt(variances.clip(1e-6))


def _scores(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Give the change in each covariance, in standard errors."""
    (before, noise), (after, more) = _covariances(source), _covariances(target)
    return np.abs(after - before) / np.sqrt(noise + more + 1e-12)


def _covariances(centred: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the columns' covariances, and the variance of each."""
    squares, n = centred**2, len(centred)
    covariances = centred.T @ centred / n
    # Rare categories may never meet, so the variance under independence is a floor.
    floor = np.outer(covariances.diagonal(), covariances.diagonal())
    return covariances, np.maximum(squares.T @ squares / n - covariances**2, floor) / n
