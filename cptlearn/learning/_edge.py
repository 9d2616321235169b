"""Find a jump across a curved boundary, such as a threshold on weight over height squared."""

import numpy as np
from scipy.special import expit

from ._terms import Atoms, Edge, quadratic_columns

_MOST_ROWS = 20_000
_MOST_STEPS = 40


def find_edge(
    atoms: Atoms, inputs: tuple[int, ...], target: np.ndarray, smooth: np.ndarray
) -> Edge | None:
    """Fit `target` by linear terms and one edge, starting from a `smooth` fit that blurs it."""
    rows = slice(None, None, -(-len(target) // _MOST_ROWS))
    columns, target, smooth = (
        quadratic_columns(atoms.stack(inputs)[rows]),
        target[rows],
        smooth[rows],
    )
    if len(target) < 10 * columns.shape[1]:
        return None
    plane = np.linalg.qr(columns[:, : 1 + len(inputs)])[0]
    target = target - plane @ (plane.T @ target)

    def misfit(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        shape = expit(columns @ weights)
        outside = shape - plane @ (plane.T @ shape)
        height = outside @ target / (outside @ outside + 1e-9)
        return target - height * outside, shape, height

    above = smooth > np.quantile(smooth, [0.02, 0.98]).mean()
    weights = _solve(columns.T @ columns, columns.T @ (8.0 * above - 4), 1e-6)
    (left, shape, height), damping = misfit(weights), 1e-2
    for _ in range(_MOST_STEPS):  # Levenberg-Marquardt, with the height as one more unknown.
        slopes = np.vstack([columns.T * (height * shape * (1 - shape)), shape])
        inside = slopes @ plane
        gram = slopes @ slopes.T - inside @ inside.T
        moved = weights + _solve(gram, slopes @ left, damping)[:-1]
        found = misfit(moved)
        gain = len(left) * (1 - found[0] @ found[0] / (left @ left + 1e-300))
        if gain > 0:
            weights, (left, shape, height) = moved, found
        damping *= 0.2 if gain > 0 else 10
        if 0 < gain < 0.05 or damping > 1e3:
            break
    # With many rows on its slope, it is a curve that other terms fit better.
    return Edge(inputs, weights) if np.mean(np.abs(shape - 0.5) < 0.4) < 0.25 else None


def _solve(gram: np.ndarray, cross: np.ndarray, damping: float) -> np.ndarray:
    return np.linalg.solve(gram + np.diag(damping * gram.diagonal() + 1e-9), cross)
