"""Sparse products of waves, which also tell the other parts which columns matter."""

import math

import numpy as np

from ._curves import waves
from ._part import MARGIN, Part, Rows, chance_level, column_prices, whitened

Term = tuple[tuple[int, int], ...]  # The column and the wave of each factor.

_WAVES = 4
_MOST_ROUNDS, _TERMS_PER_ROUND = 8, 6
# The multiplications that a blind scan of pairs, or of triples, may spend on each row.
_SCAN_WORK = 120_000
# Those scans find strong products that have no weaker sign, which this many rows will show.
_SCAN_ROWS = 2000


class Products(Part):
    """Products of waves in a few columns each.

    Attributes
    ----------
    roughness : ndarray of shape (n_scores,)
        The variance of the fitted terms that read each column, weighted by their frequency.
    """

    label = "products"

    def __init__(self, terms: list[Term], sizes: np.ndarray, width: int, cost: float) -> None:
        self.terms, self._sizes, self.cost = terms, sizes, cost
        self.roughness = np.zeros(width)
        for term, size in zip(terms, sizes, strict=True):
            for column, wave in term:
                self.roughness[column] += size**2 * (wave + 1)
        self.columns = np.flatnonzero(self.roughness)

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        atoms = dict(zip(self.columns, _atoms(scores[:, self.columns]), strict=True))
        features = np.array([np.prod([atoms[j][w] for j, w in t], axis=0) for t in self.terms])
        return features.T * self._sizes


def _atoms(scores: np.ndarray) -> np.ndarray:
    return waves(scores.T, _WAVES).transpose(1, 0, 2)


def _studentised(parents: np.ndarray, atoms: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """Give the squared score of each parent times each atom, which uneven noise cannot inflate."""
    squares, total = atoms**2, np.zeros((len(parents), len(atoms)), np.float32)
    for residual in residuals:
        weighted = parents * residual
        variances = weighted**2 @ squares.T
        total += (weighted @ atoms.T) ** 2 / (variances + 1e-3)
    return total


def _scan(columns: np.ndarray, residual: np.ndarray) -> list[tuple[int, ...]]:
    """Try pairs and triples of leading `columns` blindly; give the best, less their last factor."""
    bounded = np.tanh(columns[: math.isqrt(_SCAN_WORK)])
    pairs = np.abs(np.triu((bounded * residual) @ bounded.T, 1))
    triples, work = [], 0
    for first in range(len(bounded) - 2):
        rest = bounded[first + 1 :]
        if (work := work + len(rest) ** 2) > _SCAN_WORK:
            break
        sums = np.abs((rest * (residual * bounded[first])) @ rest.T)
        np.fill_diagonal(sums, 0)
        triples.append((sums.max(), first, first + 1 + sums.argmax() // len(rest)))
    singles = [(first,) for first in np.argsort(-pairs.max(axis=1))[:4]]
    return [*singles, *((first, second) for _, first, second in sorted(triples)[-2:])]


class _Pursuit:
    """Orthogonal matching pursuit, in which terms grow a factor at a time (Friedman, 1991)."""

    def __init__(self, rows: Rows, columns: np.ndarray, graded: np.ndarray) -> None:
        self.rows, self.residuals = rows, rows.residuals
        curved = columns[graded[columns]].tolist()
        self.factors = [(j, 0) for j in columns.tolist()]
        self.factors += [(j, wave) for wave in range(1, _WAVES) for j in curved]
        higher = waves(rows.scores[:, curved].T.astype(np.float32), _WAVES)[1:]
        parts = [rows.scores[:, columns].T, higher.reshape(-1, len(rows.scores))]
        self.atoms = np.concatenate(parts, dtype=np.float32)
        self.index = {factor: k for k, factor in enumerate(self.factors)}
        self.prices = dict(zip(columns.tolist(), column_prices(len(columns)), strict=True))
        # A heavy tail is a sign of a product, so that target is the one to scan.
        white = whitened(self.residuals[:_SCAN_ROWS]).astype(np.float32)
        residual = white[:, (white**2).var(axis=0).argmax()]
        seeds = _scan(self.atoms[: len(columns), :_SCAN_ROWS], residual)
        self.seeds = [tuple(sorted(self.factors[k] for k in seed)) for seed in seeds]
        self.terms: list[Term] = []
        self.cost = 0.0
        self.basis = np.empty((0, len(rows.scores)))

    def values(self, terms: list[Term]) -> np.ndarray:
        return np.array([self.atoms[[self.index[f] for f in term]].prod(axis=0) for term in terms])

    def price(self, term: Term, used: set[int]) -> float:
        """Give the log of the number of terms that were as likely beforehand."""
        columns = (math.log(len(used)) if j in used else self.prices[j] for j, _ in term)
        orders = math.prod(wave + 1 for _, wave in term)
        return max(sum(columns) + math.log(orders / math.factorial(len(term))), 0.0) + 1

    def candidates(self) -> dict[Term, float]:
        """Give the new terms whose plain score comes near their price, with that price."""
        subterms = [term[:j] + term[j + 1 :] for term in self.terms for j in range(len(term))]
        parents = list(dict.fromkeys([(), *self.seeds, *self.terms, *subterms]))
        residuals = whitened(self.residuals).T.astype(np.float32)
        scores = _studentised(self.values(parents), self.atoms, residuals).ravel()
        cells = np.flatnonzero(scores > chance_level(MARGIN, len(residuals)))
        used, found = {j for term in self.terms for j, _ in term}, {}
        for cell in cells[np.argsort(-scores[cells])[: 6 * _TERMS_PER_ROUND]].tolist():
            parent, factor = parents[cell // len(self.atoms)], self.factors[cell % len(self.atoms)]
            term = tuple(sorted((*parent, factor)))
            if term not in self.terms and all(factor[0] != j for j, _ in parent):
                price = self.price(term, used)
                if scores[cell] > chance_level(price + MARGIN - 1, len(residuals)):
                    found[term] = price
        return found

    def grow(self, prices: dict[Term, float]) -> bool:
        """Add the best of some terms, each weighed given those before it; say if any was."""
        terms, before = list(prices), len(self.terms)
        if not before:
            self.basis = self.rows.linear_basis(np.unique([j for term in terms for j, _ in term]))
        outside = self.values(terms).astype(float)
        outside -= (outside @ self.basis.T) @ self.basis
        needed = chance_level(np.array(list(prices.values())) + MARGIN, self.residuals.shape[1])
        for _ in range(_TERMS_PER_ROUND):
            lengths = np.einsum("ij,ij->i", outside, outside) + 1e-6 * outside.shape[1]
            surplus = ((outside @ whitened(self.residuals)) ** 2).sum(axis=1) / lengths - needed
            if surplus[best := surplus.argmax()] <= 0 or len(self.terms) > outside.shape[1] / 8:
                break
            direction = outside[best] / np.sqrt(lengths[best])
            self.residuals = self.residuals - np.outer(direction, direction @ self.residuals)
            outside -= np.outer(outside @ direction, direction)
            self.basis, needed[best] = np.vstack([self.basis, direction]), np.inf
            self.terms.append(terms[best])
            self.cost += prices[terms[best]] - 1
        return len(self.terms) > before


def find_products(rows: Rows, columns: np.ndarray, graded: np.ndarray) -> Products | None:
    """Add products of `columns`, ranked by their linear effect, while they beat chance."""
    pursuit = _Pursuit(rows, columns, graded)
    for _ in range(_MOST_ROUNDS):
        if not ((prices := pursuit.candidates()) and pursuit.grow(prices)):
            break
    if not (terms := pursuit.terms):
        return None
    basis = pursuit.basis[-len(terms) :]
    coefficients = np.linalg.lstsq(basis @ pursuit.values(terms).T, basis @ rows.residuals)[0]
    sizes = np.linalg.norm(coefficients, axis=1) + 1e-12
    return Products(terms, sizes, rows.scores.shape[1], pursuit.cost)
