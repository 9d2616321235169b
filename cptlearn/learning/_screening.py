"""Cheap scores that say which terms are worth an exact trial."""

from collections.abc import Iterator
from itertools import combinations, islice

import numpy as np

from ._binning import rank_bins
from ._bins import FEW_COLUMNS, Bins, cosines, count_bins, wave_evidence, wave_power
from ._design import Design
from ._projection import EXACT_FIT, Projection, log_evidence
from ._terms import Additive, Atoms, Cells, Pairs, Product, Spline, Step, Surface, Term

# A term, and the log of the number of rivals it was picked from.
Proposal = tuple[Term, float]

_MOST_PAIRED = 400
_SURFACE_WAVES = 4


def _graded(design: Design) -> np.ndarray:
    """Give the columns with more than two values, the only ones that can have a curve."""
    matrix = design.matrix
    inside = (matrix > matrix.min(axis=0)) & (matrix < matrix.max(axis=0))
    return np.flatnonzero(inside.any(axis=0))


class Screen:
    """Proposes terms for the current residuals of a fit."""

    def __init__(self, fit: Projection, atoms: Atoms) -> None:
        self.fit, self.atoms, self.design = fit, atoms, fit.design
        self.graded = self.design.shared("graded", lambda: _graded(self.design))
        self.graded_in_view = tuple(self.graded[self.design.usable[self.graded]].tolist())
        self.few = int(self.design.usable.sum()) <= FEW_COLUMNS
        # The most columns in one term, which keeps a long table's terms within some 300 MB.
        self.widest = int(np.clip(4e7 // len(fit), 20, 400))
        self.refresh()

    def refresh(self) -> None:
        scale = np.sqrt(self.fit.unexplained + EXACT_FIT)
        self.residuals = (self.fit.residuals / scale).astype(np.float32)

    def curves(self, coarse: bool = False) -> Iterator[Proposal]:
        """Propose splines, steps and squares for the design's most promising columns.

        With `coarse`, only splines of one or two pieces.
        """
        in_view = self.design.usable[self.graded]
        if not in_view.any():
            return
        bins = self.design.shared("bins", lambda: Bins(self.design.matrix[:, self.graded]))
        power = bins.power(self.residuals)
        evidence, sizes = wave_evidence(power, self.residuals.shape[1])
        # Curves that are too slight one by one may still add up; an obvious one goes first.
        stands_out = evidence[in_view].max() > 50
        for per_atom in () if stands_out else (1,) if coarse else (1, 3, 6):
            freedom = per_atom * len(self.graded_in_view)
            total = power[in_view, 1 : per_atom + 1].sum()
            if len(self.graded_in_view) > 2 and self._is_promising(total, freedom):
                yield Additive(self.graded_in_view, per_atom), 0.5
        cost = float(np.log(in_view.sum()))
        for rank, k in enumerate(np.argsort(np.where(in_view, -evidence, np.inf))[:6]):
            if in_view[k] and evidence[k] > (0.5 if self.few and rank < 2 else cost + 2):
                shapes = self._shapes(int(self.graded[k]), 2 if coarse else int(sizes[k]), cost)
                yield from islice(shapes, 1, 3) if coarse else shapes

    def _is_promising(self, total: float, freedom: int) -> bool:
        """Whether a sum of squared scores calls for a trial of all their columns together."""
        evidence = log_evidence(total, freedom * self.residuals.shape[1])
        affordable = freedom <= min(len(self.fit) / 3, self.widest)
        return bool(affordable and evidence > (1 if freedom < 100 else 3))

    def curve_evidence(self, column: np.ndarray) -> tuple[float, int]:
        """Give the evidence of a curve in any one column, and the waves that show it best."""
        n_bins = count_bins(len(column), 1)
        bins = rank_bins(column, n_bins)
        sums = np.array([np.bincount(bins, r, n_bins) for r in self.residuals.T])
        sums = sums / np.sqrt(np.maximum(np.bincount(bins, minlength=n_bins), 1))
        evidence, sizes = wave_evidence(wave_power(sums[:, None]), len(sums))
        return float(evidence[0]), int(sizes[0])

    def curves_in(self, atom: int, cost: float = 1.0) -> Iterator[Proposal]:
        """Propose the same for an index, or for the fitted shape of a term."""
        column = self.atoms[atom]
        evidence, waves = self.curve_evidence(column)
        if evidence > 1.5 and ((column > column.min()) & (column < column.max())).any():
            yield from self._shapes(atom, waves, cost)

    def _shapes(self, atom: int, waves: int, cost: float) -> Iterator[Proposal]:
        column = self.atoms[atom]
        order = np.argsort(column)
        ordered = column[order]
        yield Product(((atom,), (atom,))), cost
        # Knots follow the ranks mostly and the values partly, so that the tails get some too.
        n = len(column)
        spacing = 0.7 * np.arange(n) / (n - 1) + 0.3 * (ordered - ordered[0]) / np.ptp(ordered)
        for pieces in (max(1, waves // 2), waves, 4 * waves):
            inner = np.searchsorted(
                spacing, np.linspace(0, 1, min(pieces, 96, self.widest) + 1)[1:-1]
            )
            positions = [0, *inner.clip(7, n - 8), n - 1]
            if pieces <= len(column) / 10 and (pieces <= waves or len(column) >= 100 * waves):
                yield Spline((atom,), np.unique(ordered[positions])), cost + 0.5
        # The best split once the column's linear term is allowed for.
        counts = np.arange(1, n)
        norms = counts * (1 - counts / n) - ordered.cumsum()[:-1] ** 2 / n
        gains = (self.residuals[order].cumsum(axis=0, dtype=float)[:-1] ** 2).sum(axis=1)
        gains /= np.where((ordered[1:] > ordered[:-1]) & (norms > 0.5), norms, np.inf)
        split = gains.argmax()
        yield Step((atom,), ordered[split : split + 2].mean()), cost + 2.5

    def products(self, shapes: list[int]) -> Iterator[Proposal]:
        """Propose products of two atoms, and of the whole categorical columns behind them."""
        columns, matrix, norms = self._paired()
        ids, usable = columns, self.design.usable[columns]
        scores = sum(((matrix.T * r) @ matrix) ** 2 for r in self.residuals.T) * norms
        scores[~usable] = scores[:, ~usable] = 0
        count = int(usable.sum())
        if count > 2 and self._is_promising(
            scores.sum() - scores.trace(), count * (count - 1) // 2
        ):
            yield Pairs(tuple(ids[usable].tolist())), 0.5
        yield from self._best_factors(scores, ids)
        yield from self._best_products(scores, ids, ids, max(1, usable.sum() ** 2 / 2))
        if shapes:
            own = self.atoms.stack(shapes).astype(np.float32)
            scores = np.hstack([_product_scores(own, b, self.residuals) for b in (matrix, own)])
            scores[:, : len(ids)] *= usable
            yield from self._best_products(scores, shapes, [*ids, *shapes], scores.size)

    def triples(self) -> Iterator[Proposal]:
        """Propose the best product of three columns, which no pair of them need hint at."""
        usable = np.flatnonzero(self.design.usable)
        if not self.few or len(usable) < 3:
            return
        matrix = self.design.matrix[:, usable].astype(np.float32)
        i, j = np.triu_indices(len(usable), 1)
        scores = _product_scores(matrix[:, i] * matrix[:, j], matrix, self.residuals)
        pair, k = np.unravel_index(scores.argmax(), scores.shape)
        cost = float(np.log(scores.size / 2))
        if log_evidence(scores[pair, k], self.residuals.shape[1]) > cost:
            yield Product(tuple((int(usable[c]),) for c in (i[pair], j[pair], k))), cost

    def _paired(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Give the columns whose products are screened, and 1 / each product's variance."""

        def prepare(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            matrix = self.design.matrix[:, columns].astype(np.float32, order="F")
            squares = matrix**2
            variances = squares.T @ squares - (matrix.T @ matrix) ** 2 / len(matrix)
            return columns, matrix, np.triu(1 / np.maximum(variances, 0.05 * len(matrix)))

        width = self.design.matrix.shape[1]
        if width <= _MOST_PAIRED:
            return self.design.shared("paired", lambda: prepare(np.arange(width)))
        # A column that takes part in a product shows in the residuals' mean or in their spread.
        squares = self.design.shared("squares", lambda: (self.design.matrix**2).astype(np.float32))
        spread = (self.residuals**2).mean(axis=1)
        relevance = ((self.fit.targets.T @ self.design.matrix) ** 2).sum(axis=0)
        relevance += ((spread - spread.mean()) @ squares) ** 2 / 4
        return prepare(np.argsort(-relevance * self.design.usable)[:50])

    def _best_factors(self, scores: np.ndarray, columns: np.ndarray) -> Iterator[Proposal]:
        """Propose the interaction of whole factors, which may show in no single pair of levels."""
        # A gap's indicator is a factor of its own.
        owners = (2 * self.design.source + self.design.coder.marks_gap)[columns]
        if (np.diff(np.sort(owners)) > 0).all():
            return
        members = (owners[:, None] == np.unique(owners)) & self.design.usable[columns, None]
        sizes = members.sum(axis=0)
        freedom = np.triu(np.outer(sizes, sizes), 1)
        totals = members.T @ (scores + scores.T) @ members
        evidence = log_evidence(totals, np.maximum(freedom, 1) * self.residuals.shape[1])
        evidence *= (freedom > 1) & (freedom <= min(200, self.widest))
        a, b = np.unravel_index(evidence.argmax(), evidence.shape)
        cost = float(np.log(max(int(np.sum(freedom > 1)), 1)))
        if evidence[a, b] > cost / 2:
            yield Product(tuple(tuple(columns[members[:, k]].tolist()) for k in (a, b))), cost

    def _best_products(
        self, scores: np.ndarray, left: np.ndarray | list, right: np.ndarray | list, rivals: float
    ) -> Iterator[Proposal]:
        source, cost = self.design.source, float(np.log(rivals))
        for _ in range(4):
            i, j = np.unravel_index(scores.argmax(), scores.shape)
            a, b = int(left[i]), int(right[j])
            own_cost = cost / 2 if a == b else cost
            evidence = log_evidence(scores[i, j], self.residuals.shape[1])
            if evidence <= (own_cost / 2 if self.few else own_cost + 1):
                return
            scores[i, j] = 0
            yield Product(((a,), (b,))), own_cost
            if max(a, b) >= len(source) > min(a, b):
                levels = tuple(np.flatnonzero(source == source[min(a, b)]).tolist())
                if 1 < len(levels) <= min(200, self.widest):
                    yield Product(((max(a, b),), levels)), own_cost

    def joint_inputs(self, involved: list[int]) -> list[tuple[int, ...]]:
        """Give the columns worth a joint function: the best pair, those so far, and all if few."""
        usable = np.flatnonzero(self.design.usable).tolist()
        return list(dict.fromkeys(map(tuple, [self._best_pair(), involved] + [usable] * self.few)))

    def surface(self, inputs: tuple[int, ...], size: int) -> Term | None:
        """Give a joint function of a few columns: one value for each cell, or `size` bumps."""
        if not 2 <= len(inputs) <= FEW_COLUMNS or size < 5:
            return None
        # Sorting by a scramble of their values picks the same landmarks in any row order.
        rows = self.atoms.stack(inputs)
        scramble = np.sin(1e3 * (rows @ np.sqrt(np.arange(2, len(inputs) + 2) + 0.1)))
        distinct = rows[np.unique(scramble.round(12), return_index=True)[1][:1000]]
        if len(distinct) <= min(200, self.widest, len(self.fit) / 4):
            return Cells(inputs, distinct)
        # About one and a half spacings between landmarks, however many dimensions.
        width = 2.4 * np.sqrt(len(inputs)) * size ** (-1 / len(inputs))
        return Surface(inputs, distinct[:size], max(width, 0.3))

    def _best_pair(self) -> list[int]:
        """Find the two columns whose slow waves, multiplied, fit the residuals best."""
        in_view = np.flatnonzero(self.design.usable[self.graded])
        if len(in_view) < 3 or len(self.graded) > FEW_COLUMNS or len(self.fit) < 100:
            return []
        bins = self.design.shared("bins", lambda: Bins(self.design.matrix[:, self.graded]))
        waves = cosines(bins.n_bins)[:, :_SURFACE_WAVES].astype(np.float32)
        bank = (waves * bins.n_bins**0.5)[bins.bins].reshape(len(self.fit), -1)
        power = _product_scores(bank, bank, self.residuals)
        power = power.reshape(2 * (len(self.graded), _SURFACE_WAVES)).sum(axis=(1, 3))
        pair = max(combinations(in_view, 2), key=lambda pair: power[pair])
        evidence = log_evidence(power[pair], _SURFACE_WAVES**2 * self.residuals.shape[1])
        return self.graded[list(pair)].tolist() if evidence > np.log(len(in_view)) + 1 else []


def _product_scores(left: np.ndarray, right: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """Give the squared z score of the residuals on each product of two columns."""
    norms = np.maximum((left**2).T @ right**2, 0.05 * len(left))
    return sum(((left.T * r) @ right) ** 2 for r in residuals.T) / norms
