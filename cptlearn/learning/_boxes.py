"""Jumps along the columns: a sum of boxes, like the leaves of small trees."""

from typing import NamedTuple

import numpy as np

from .._compile import kernel
from ._part import Part, Rows, chance_level, orthonormal, whitened

_MOST_SIDES, _MOST_BOXES = 4, 40
_MOST_PARENTS = 18
# A free threshold (Miller and Siegmund, 1982) and the choice of a parent gain about this many nats
# from noise.
_THRESHOLD_NATS = 4.0
# A box must have this many rows' worth outside the fit, so that it cannot be one outlier.
_FEWEST_ROWS = 1.5


class Side(NamedTuple):
    """The rows whose score in `column` is, or is not, above `threshold`."""

    column: int
    threshold: float
    above: bool

    def flipped(self) -> "Side":
        return self._replace(above=not self.above)


Box = tuple[Side, ...]


def _inside(scores: np.ndarray, box: Box) -> np.ndarray:
    rows = np.ones(len(scores), bool)
    for column, threshold, above in box:
        rows &= (scores[:, column] > threshold) == above
    return rows


class Boxes(Part):
    """Indicators of boxes."""

    label = "boxes"

    def __init__(self, boxes: list[Box], sizes: np.ndarray, cost: float) -> None:
        self._boxes, self._sizes, self.cost = boxes, sizes, cost
        self.columns = np.unique([side.column for box in boxes for side in box])

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        return np.array([_inside(scores, box) for box in self._boxes]).T * self._sizes


@kernel
def _best_cut(
    values: np.ndarray, orders: np.ndarray, parent: np.ndarray, table: np.ndarray, n_targets: int
) -> tuple[float, int, float, bool]:
    """Find the cut of `parent` whose indicator explains most; give the squares, and the side.

    `table` has the residuals, then an orthonormal basis of the fit. If its rows in a box of m
    sum to (s, q), the box explains |s|^2 / (m - |q|^2). `values` are sorted as `orders` says.
    """
    width = table.shape[1]
    best, found = 0.0, (0, 0.0, False)
    places, sums = np.empty(len(parent) + 1, np.intp), np.empty(width, np.float32)
    for j in range(len(orders)):
        count = 0
        for place in range(len(parent)):
            places[count] = place
            count += parent[orders[j, place]]
        for above in (False, True):
            sums[:] = 0
            length, measured = 0.0, 0
            for m in range(1, count):
                here, beyond = (count - m, count - m - 1) if above else (m - 1, m)
                row, explained = orders[j, places[here]], 0.0
                for k in range(np.uint64(width)):
                    sums[k] += table[row, k]
                for k in range(np.uint64(n_targets)):
                    explained += sums[k] * sums[k]
                # By the triangle inequality, the part outside the fit is at least this long.
                if explained <= best * max(length - np.sqrt(m - measured), 0.0) ** 2:
                    continue
                outside = float(m)
                for k in range(n_targets, width):
                    outside -= sums[k] * sums[k]
                length, measured = np.sqrt(max(outside, 0.0)), m
                if explained > best * outside and outside > _FEWEST_ROWS + 1e-4 * m:
                    low, high = values[j, places[here]], values[j, places[beyond]]
                    if low != high:
                        best, found = explained / outside, (j, (low + high) / 2, above)
    return best, found[0], found[1], found[2]


class _Search:
    """Forward and backward steps, each scored against all the other boxes and the linear terms."""

    def __init__(self, rows: Rows, columns: np.ndarray) -> None:
        self.scores, self.columns, self.targets = rows.scores, columns, rows.residuals
        values = np.array(rows.scores[:, columns].T, order="C")
        self.orders = np.argsort(values, axis=1)
        self.values = np.take_along_axis(values, self.orders, 1)
        self.linear = np.vstack([np.ones(len(self.scores)), values])
        self.nats = np.log(len(columns)) + _THRESHOLD_NATS
        self.price = chance_level(self.nats, self.targets.shape[1])

    def fit(self, boxes: list[Box]) -> np.ndarray:
        """Prepare to score boxes against these; give their heights."""
        members = (_inside(self.scores, box) for box in boxes)
        basis, root = orthonormal(np.vstack([self.linear, *members]))
        coordinates, k = basis @ self.targets, self.targets.shape[1]
        width = -(-(k + len(basis)) // 32) * 32  # Whole vectors add fastest.
        self.table = np.zeros((len(self.scores), width), np.float32)
        self.table[:, :k] = whitened(self.targets - basis.T @ coordinates)
        self.table[:, k : k + len(basis)] = basis.T
        return (root.T @ coordinates)[len(self.linear) :]

    def cut(self, parent: Box) -> tuple[float, Box]:
        """Give the best box with one more side, and what it explains less its sides' price."""
        rows, k = _inside(self.scores, parent), self.targets.shape[1]
        gain, j, threshold, above = _best_cut(self.values, self.orders, rows, self.table, k)
        box = (*parent, Side(int(self.columns[j]), threshold, above))
        return gain - self.price * len(box), box

    def polish(self, box: Box) -> tuple[float, Box]:
        """Choose each side afresh given the others, or do without one."""
        for _ in range(len(box)):
            gain, box = self.cut(box[1:])
        return max([(gain, box), *(self.cut(box[:j] + box[j + 2 :]) for j in range(len(box) - 1))])

    def propose(self, boxes: list[Box]) -> tuple[float, Box]:
        """Cut the latest boxes, either side of their sides, and the halves of leading columns."""
        medians = self.values[:3, len(self.scores) // 2]
        halves = [Side(j, median, True) for j, median in zip(self.columns, medians, strict=False)]
        sides = [side for box in reversed(boxes) for side in box] + halves
        parents = [(), *boxes[::-1][: _MOST_PARENTS // 3]]
        parents += [(half,) for side in sides for half in (side, side.flipped())]
        parents = [box for box in dict.fromkeys(parents) if len(box) < _MOST_SIDES]
        return self.polish(max(map(self.cut, parents[:_MOST_PARENTS]))[1])

    def backfit(self, boxes: list[Box]) -> list[Box]:
        """Polish each box given the others, and drop those that no longer pay their price."""
        for _ in range(len(boxes)):
            self.fit(boxes[1:])
            gain, box = self.polish(boxes[0])
            boxes = [*boxes[1:], box] if gain > 0 else boxes[1:]
        return boxes


def find_boxes(rows: Rows, columns: np.ndarray) -> Boxes | None:
    """Add boxes while they beat chance, and move earlier sides as they come."""
    search, polished = _Search(rows, columns), 0
    boxes: list[Box] = []
    for _ in range(min(_MOST_BOXES, len(rows.scores) // 20)):
        search.fit(boxes)
        gain, box = search.propose(boxes)
        if gain > 0:
            boxes.append(box)
        elif polished == len(boxes):
            break
        if gain <= 0 or len(boxes) >= max(3, 2 * polished):
            boxes = search.backfit(boxes)
            polished = len(boxes)
    if not boxes:
        return None
    # The likelihood charges again for each box's height, which the price has already covered.
    cost = search.nats * sum(map(len, boxes)) - 2 * len(boxes)
    return Boxes(boxes, np.linalg.norm(search.fit(boxes), axis=1) + 1e-12, cost)
