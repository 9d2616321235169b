"""Grow a sum of boxes, whose sharp edges neither smooth terms nor boosting can follow.

This is recursive partitioning in the additive form of Friedman (1991): any box may be split, and
stays in the model. After each split the thresholds move to where they fit best.
"""

import numpy as np

from ._terms import Atoms, Box, Boxes, box_columns

_MOST_SPLITS = 16
_MOST_ROWS = 3000  # For choosing the splits; their thresholds are settled on all rows.
_QUANTILES = (np.arange(24) + 0.5) / 24
# The chi-squared gain that a split needs, about what the best of its rivals reaches by chance.
_NEEDED = 13.0


def grow_boxes(atoms: Atoms, inputs: tuple[int, ...], targets: np.ndarray) -> Boxes | None:
    """Fit `targets` by linear terms and boxes in a few atoms, and give the boxes."""
    values = atoms.stack(inputs)
    rows = slice(None, None, -(-len(values) // _MOST_ROWS))
    partition = _Partition(values[rows], targets[rows], [], [])
    partition.grow()
    if not partition.boxes:
        return None
    if rows.step > 1:
        partition = _Partition(values, targets, partition.splits, partition.boxes)
    for _ in range(2):
        partition.settle(range(len(partition.splits)))
    return Boxes([(inputs[k], threshold) for k, threshold in partition.splits], partition.boxes)


class _Partition:
    def __init__(
        self,
        values: np.ndarray,
        targets: np.ndarray,
        splits: list[tuple[int, float]],
        boxes: list[Box],
    ) -> None:
        self.values, self.targets, self.splits, self.boxes = values, targets, splits, boxes
        self._orders = np.argsort(values.T, axis=1)
        self._refit()

    def _above(self) -> list[np.ndarray]:
        return [self.values[:, column] > threshold for column, threshold in self.splits]

    def _refit(self) -> None:
        columns = np.vstack(
            [box_columns(self._above(), [(), *self.boxes], len(self.values)).T, self.values.T]
        )
        gram = columns @ columns.T + 1e-6 * np.eye(len(columns))
        coefficients = np.linalg.solve(gram, columns @ self.targets)
        self._heights = coefficients[1 : 1 + len(self.boxes)]
        self._residuals = self.targets - columns.T @ coefficients

    def grow(self) -> None:
        """Add the best split of a box or its sibling, for as long as one is clearly needed."""
        n, width = self.values.shape
        grid = np.quantile(self.values, _QUANTILES, axis=0, method="lower").T
        steps = (self.values[:, :, None] > grid).reshape(n, -1).astype(np.float32)
        # A chequerboard shows in no single split, so halves may be split before they are chosen.
        halves = np.arange(width) * len(_QUANTILES) + len(_QUANTILES) // 2
        while len(self.splits) < _MOST_SPLITS:
            siblings = [(*box[:-1], (box[-1][0], not box[-1][1])) for box in self.boxes]
            parents = [(), *self.boxes, *siblings]
            inside = box_columns(self._above(), parents, n).T.astype(np.float32)
            gains = self._gains(np.vstack([inside, steps.T[halves], 1 - steps.T[halves]]), steps)
            gains[len(parents) :] -= 3
            parent, step = map(int, np.unravel_index(gains.argmax(), gains.shape))
            if gains[parent, step] < _NEEDED:
                return
            first = len(self.splits)
            if parent < len(parents):
                box = parents[parent]
            else:
                below, column = divmod(parent - len(parents), width)
                box = self._split((), column, grid.flat[halves[column]], not below)
            self._split(box, step // len(_QUANTILES), grid.flat[step], True)
            self._refit()
            self.settle([*range(first, len(self.splits)), *(split for split, _ in box)])

    def _gains(self, inside: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """Give the chi-squared gain of each step within each parent."""
        sizes, counts = np.maximum(inside.sum(axis=1, keepdims=True), 1), inside @ steps
        norms = counts * (1 - counts / sizes)
        gains = np.zeros(norms.shape)
        for residual in self._residuals.T.astype(np.float32):
            centred = inside * (residual - (inside @ residual)[:, None] / sizes)
            gains += (centred @ steps) ** 2 / (residual.var() + 1e-9)
        # A box of a few rows would only chase outliers.
        return gains / np.where(norms > 4, norms, np.inf) - 2 * (self.targets.shape[1] - 1)

    def _split(self, parent: Box, column: int, threshold: float, above: bool) -> Box:
        self.boxes.append((*parent, (len(self.splits), above)))
        self.splits.append((column, threshold))
        return self.boxes[-1]

    def settle(self, splits: range | list[int]) -> None:
        """Move each threshold to its best place, with the boxes' heights held."""
        n = len(self.values)
        for split in splits:
            above, column = self._above(), self.splits[split][0]
            now, sides = above[split], []
            for side in (False, True):
                above[split] = np.full(n, side)
                sides.append(box_columns(above, self.boxes, n) @ self._heights)
            jump = sides[1] - sides[0]
            if_below = self._residuals + jump * now[:, None]
            saving = (jump * (2 * if_below - jump)).sum(axis=1)
            order = self._orders[column]
            order = order[saving[order] != 0]
            ordered = self.values[order, column]
            places = np.flatnonzero(ordered[1:] > ordered[:-1])
            if len(places):
                best = places[saving[order].cumsum()[places].argmin()]
                self.splits[split] = column, ordered[best : best + 2].mean()
                self._residuals = if_below - jump * self._above()[split][:, None]
        self._refit()
