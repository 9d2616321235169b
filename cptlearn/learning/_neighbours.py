"""Structure so local that only near neighbours share it, such as the rows of one day or place."""

import numpy as np

from ._part import MARGIN, Rows, chance_level, whitened
from ._surface import Surface, choose_landmarks

_NEIGHBOURS, _QUERIES = 2, 1000
_STEP = 4.0  # The factor by which the search changes a column's weight.
# The distance, in the kernel's own units, from a typical row to its nearest landmark.
_REACH = 0.35


class _Likeness:
    """Moran's (1950) statistic of the residuals, between neighbours under weighted columns."""

    def __init__(self, rows: Rows, columns: np.ndarray, rng: np.random.Generator) -> None:
        self.points = rows.scores[:, columns]
        self._residuals = whitened(whitened(rows.residuals).clip(-2.5, 2.5))
        head = np.sort(self.points[:_QUERIES], axis=0)
        self._coarse = np.count_nonzero(np.diff(head, axis=0), axis=0) < len(head) / 4
        # Among equal rows, a trace of noise gives each its own neighbours.
        self._jitter = 1e-6 * rng.random((len(self.points), 1))

    def __call__(self, weights: np.ndarray) -> float:
        from scipy.spatial import KDTree

        points = np.hstack([(self.points * weights)[:, weights > 0], self._jitter])
        asked = np.arange(0, len(points), -(-len(points) // _QUERIES))
        tree = KDTree(points, balanced_tree=False, compact_nodes=False)
        nearest = tree.query(points[asked], _NEIGHBOURS + 1, eps=0.5)[1][:, 1:]
        products = np.einsum("ik,ijk->ij", self._residuals[asked], self._residuals[nearest])
        # Most neighbours are mutual, so most products are counted twice.
        return float(products.sum() / np.sqrt(2 * (products**2).sum() + 1e-9))

    def nested_pair(self) -> list[np.ndarray]:
        """Give weights for any two columns that nest, like month and day, and tie alike rows.

        In so few dimensions a sort finds the neighbours, which is cheap enough for every pair.
        """
        p = self.points.shape[1]
        best, found = np.sqrt(chance_level(MARGIN + 2 * np.log(p), 1)), []
        for inner, order in enumerate(np.argsort(self.points[: _QUERIES * 5].T)):
            for outer in np.flatnonzero(self._coarse & (np.arange(p) != inner)):
                rows = self._residuals[order[np.argsort(self.points[order, outer], kind="stable")]]
                products = np.einsum("ij,ij->i", rows[1:], rows[:-1])
                if (score := products.sum() / (np.linalg.norm(products) + 1e-9)) > best:
                    best, found = score, [np.eye(p)[outer] + np.eye(p)[inner] / _STEP]
        return found


def find_fine_surface(
    rows: Rows, columns: np.ndarray, scales: np.ndarray, most: int, rng: np.random.Generator
) -> Surface | None:
    """Weigh the columns so that neighbours are most alike, and give a kernel at that scale.

    The search starts from `scales`, equal weights or a nested pair, if any of them shows a sign.
    """
    from scipy.spatial import KDTree

    likeness = _Likeness(rows, columns, rng)
    starts = [scales / scales.max(), np.ones(len(columns)), *likeness.nested_pair()]
    best, weights = max(((likeness(w), w) for w in starts), key=lambda pair: pair[0])
    if best < np.sqrt(chance_level(MARGIN, 1)):
        return None
    for _ in range(2):
        before = best
        for j in range(len(columns)):
            for weight in (weights[j] * _STEP, 0.0) if weights[j] else (1.0,):
                tried = np.where(np.arange(len(columns)) == j, weight, weights)
                if tried.any() and (score := likeness(tried)) > best + 0.2 * np.sign(weight - 1e-9):
                    best, weights = score, tried
                    break
        if best < before + 1:
            break
    kept = np.argsort(-weights)[: np.count_nonzero(weights)]
    points = likeness.points[:, kept] * weights[kept]
    landmarks = points[choose_landmarks(points, most, rng)]
    gaps = KDTree(landmarks).query(landmarks, 2)[0][:, 1]
    stretch = 2 * _REACH / np.median(gaps)
    surface = Surface(columns[kept], weights[kept] * stretch, landmarks * stretch)
    surface.cost = float(len(kept))
    return surface
