"""Forward stepwise selection, by a Cholesky factor of the Gram matrix that grows a row a step."""

from collections.abc import Callable

import numpy as np

from .._compile import kernel, writable


@kernel
def _best(cross: np.ndarray, left: np.ndarray, norms: np.ndarray, floor: float) -> tuple:
    """Give the column that explains most, and the sum of the targets' shares that it explains."""
    best, most = 0, 0.0
    for j in range(len(norms)):
        gain = 0.0
        for k in range(len(left)):
            gain += cross[k, j] * cross[k, j] / (left[k] + 1e-3 * floor)
        if norms[j] > floor and gain > most * norms[j]:
            best, most = j, gain / norms[j]
    return best, most


@kernel
def _add(
    best: int,
    covariances: np.ndarray,
    factor: np.ndarray,
    step: int,
    cross: np.ndarray,
    left: np.ndarray,
    norms: np.ndarray,
) -> None:
    length, row = np.sqrt(norms[best]), covariances.copy()
    for earlier in range(step):
        weight = factor[earlier, best]
        for j in range(len(row)):
            row[j] -= weight * factor[earlier, j]
    for j in range(len(row)):
        row[j] /= length
        factor[step, j] = row[j]
        norms[j] -= row[j] * row[j]
    for k in range(len(left)):
        coordinate = cross[k, best] / length
        left[k] = abs(left[k] - coordinate * coordinate)
        for j in range(len(row)):
            cross[k, j] -= coordinate * row[j]


def forward_selection(
    cross: np.ndarray,
    left: np.ndarray,
    norms: np.ndarray,
    covariances: Callable[[int], np.ndarray],
    needed: np.ndarray,
    floor: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Add the best column while it explains the share `needed` at that step.

    `cross` has the targets' products with the columns, `left` the targets' sums of squares and
    `norms` the columns'; `covariances(j)` is a row of the Gram matrix. A column with less than
    `floor` left is spent. Gives the chosen columns, and the squares that each column explained as
    it entered, or would explain if it entered next.
    """
    factor, explained = np.empty((len(needed), len(norms))), np.zeros(len(norms))
    cross, left, norms = np.array(cross, order="C"), left.copy(), norms.copy()
    chosen: list[int] = []
    for step, share in enumerate(needed):
        best, gain = _best(cross, left, norms, floor)
        if gain <= share:
            break
        explained[best] = cross[:, best] @ cross[:, best] / norms[best]
        _add(best, writable(covariances(best)), factor, step, cross, left, norms)
        chosen.append(best)
    explained += (cross**2).sum(axis=0) / np.where(norms > floor, norms, np.inf)
    return np.array(chosen, np.intp), explained
