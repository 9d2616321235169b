"""Smooth functions of a table, in which both ratios and conditional means are expanded."""

import copy
from collections.abc import Iterator
from itertools import combinations
from typing import Self

import numpy as np
from scipy.special import ndtri

from .._tables import Encoder, Table
from ._pairs import rank_pairs

MAX_COLUMNS = 1000
_CHUNK = 20_000
# Budgets of terms, which keep a fit's cost bounded however wide the table is.
_MAX_CURVE_TERMS, _MAX_PRODUCTS, _MAX_WAVES = 240, 120, 48
_HARMONICS = 6
# With this few numeric columns, each pair has a surface: products of these orders of harmonics.
_MAX_SURFACE_COLUMNS = 6
_SURFACE = np.array([[1, 1, 1, 1, 1, 2, 2, 3, 4, 5], [1, 2, 3, 4, 5, 2, 1, 1, 1, 1]]) - 1


class Basis:
    """The encoded columns, their squares and products, curves, surfaces and random waves.

    With too many pairs of columns it has no products, until `screened` picks some.

    Attributes
    ----------
    blocks : list of ndarray
        Sets of terms that stand or fall together. The first is the linear terms.
    labels : ndarray of shape (n_terms,)
        A number for each term, which is the same however the basis was screened.
    n_polynomial, n_single : int
        The number of leading terms that are linear, squares or products; and the number, with
        the bounded products that follow, that may enter a model alone.
    """

    def __init__(self, table: Table, rng: np.random.Generator) -> None:
        self.encoder = Encoder(table)
        source = self.encoder.source
        if len(source) > MAX_COLUMNS:
            raise ValueError(
                f"The ratio depends on {len(source):,} columns, counting one for each category, "
                f"and the limit is {MAX_COLUMNS:,}. Name fewer columns, or reduce them first."
            )
        if len(table) > _CHUNK:
            table = table.take(rng.choice(len(table), _CHUNK, replace=False))
        ordered = np.sort(self.encoder.transform(table), axis=0)
        self._numeric = np.flatnonzero(np.count_nonzero(np.diff(ordered, axis=0), axis=0) > 1)
        self._knots = [_mid_ranks(ordered[:, j]) for j in self._numeric]
        self._harmonics = min(_HARMONICS, _MAX_CURVE_TERMS // max(1, len(self._numeric)) - 1)
        pairs = self._all_pairs()
        n_waves = min(_MAX_WAVES, 6 * len(source)) if pairs.size else 0
        self._frequencies = rng.normal(size=(n_waves, len(source))).astype(np.float32)
        self._frequencies *= rng.uniform(0.8, 2.2, (n_waves, 1)) / np.sqrt(max(1, len(source)))
        self._phases = rng.uniform(0, 2 * np.pi, (n_waves, 1)).astype(np.float32)
        self._axes = np.empty((0, len(source)), np.float32)
        self._complete = pairs.shape[1] <= _MAX_PRODUCTS
        self._lay_out(pairs if self._complete else pairs[:, :0])

    def screened(self, source: np.ndarray, target: np.ndarray, *, clear_only: bool = False) -> Self:
        """Give a basis with the products that differ most between two samples of encoded rows.

        A model that learns the difference from the same rows needs `clear_only`, since the best
        of many pairs would look real to it.
        """
        if self._complete:
            return self
        basis = copy.copy(self)
        basis._axes, pairs, n_clear = rank_pairs(source, target, self._all_pairs())
        basis._lay_out(pairs[:, : min(n_clear, _MAX_PRODUCTS) if clear_only else _MAX_PRODUCTS])
        return basis

    def _all_pairs(self) -> np.ndarray:
        return np.array(np.nonzero(self.encoder.source[:, None] < self.encoder.source))

    def _lay_out(self, pairs: np.ndarray) -> None:
        self._pairs, source, n_waves = pairs, self.encoder.source, len(self._phases)
        curves = [self._harmonics + 1] * len(self._numeric)
        smooth = len(curves) if len(curves) <= _MAX_SURFACE_COLUMNS else 0
        self._surfaces = list(combinations(range(smooth), 2))
        curves += [_SURFACE.shape[1]] * len(self._surfaces)
        sizes = [len(source), len(self._numeric), *[len(self._pairs[0])] * 2, *curves, n_waves]
        self.n_terms, self.n_polynomial, self.n_single = sum(sizes), sum(sizes[:3]), sum(sizes[:4])
        products = 2 * (pairs[0] * len(source) + pairs[1])
        fixed = np.arange(self.n_terms - 2 * len(products))
        self.labels = np.insert(fixed, sum(sizes[:2]), np.r_[-products, -products - 1])
        blocks = np.split(np.arange(self.n_terms), np.cumsum(sizes)[:-1])
        blocks += [np.flatnonzero(source == j) for j in np.flatnonzero(np.bincount(source) > 1)]
        self.blocks = [blocks[0], *(block for block in blocks[1:] if len(block))]

    def expand(self, design: np.ndarray) -> np.ndarray:
        """Give the terms of encoded rows, of shape (n_terms, n), in single precision."""
        linear = design.T.astype(np.float32)
        # Polynomials of an outlier would swamp every other row.
        bounded = linear.clip(-6, 6)
        first, second = np.concatenate([bounded, (self._axes @ bounded).clip(-6, 6)])[self._pairs]
        parts = [linear, (bounded[self._numeric] ** 2 - 1) / 2, first * second]
        # A ratio that levels off is badly served by the exponential of a plain product.
        parts.append(np.tanh(parts[-1]))
        orders = np.arange(1, self._harmonics + 1, dtype=np.float32)[:, None]
        curves = []
        for j, (knots, ranks) in zip(self._numeric, self._knots, strict=True):
            scores = np.interp(design[:, j], knots, ranks + 1j * ndtri(ranks))
            bounded[j] = scores.imag
            if self._harmonics >= 0:
                angle = (np.pi * scores.real).astype(np.float32)
                curves.append(np.cos(orders * angle) / np.sqrt(orders))
                parts += [bounded[j : j + 1], curves[-1]]
        parts += [curves[a][_SURFACE[0]] * curves[b][_SURFACE[1]] for a, b in self._surfaces]
        parts.append(np.cos(self._frequencies @ bounded.clip(-3, 3) + self._phases) / 2)
        return np.concatenate(parts)

    def combine(self, design: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        """Evaluate k linear combinations of the terms, of shape (n, k)."""
        return np.concatenate([terms.T @ coefficients for terms in self._pieces(design)])

    def mean(self, design: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """Give each term's weighted mean over the rows."""
        parts = np.split(shares.astype(np.float32), range(_CHUNK, len(design), _CHUNK))
        return np.sum(list(map(np.dot, self._pieces(design), parts)), axis=0)

    def _pieces(self, design: np.ndarray) -> Iterator[np.ndarray]:
        return (self.expand(design[i : i + _CHUNK]) for i in range(0, len(design), _CHUNK))


def _mid_ranks(ordered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give knots of a column's distribution function, with ties at their middle rank."""
    tail = np.array([0.0, 0.002, 0.007, 0.02])
    levels = np.r_[tail, np.linspace(0.05, 0.95, 19), 1 - tail[::-1]]
    knots = np.unique(ordered[(levels * (len(ordered) - 1)).round().astype(np.intp)])
    ranks = np.searchsorted(ordered, knots) + np.searchsorted(ordered, knots, side="right")
    return knots, ranks / (2 * len(ordered))
