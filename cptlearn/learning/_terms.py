"""The terms that a regression can add. Each turns atoms into new columns.

An atom is one standardised vector: a column of the design, or the fitted shape of an earlier
term. Terms on such shapes give interactions and compositions of any depth.
"""

from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Any, ClassVar

import numpy as np
from scipy.special import expit


class Atoms:
    """The design's columns, then one vector for each term so far."""

    def __init__(self, matrix: np.ndarray) -> None:
        self.matrix = matrix
        self.shapes: list[np.ndarray] = []

    def __len__(self) -> int:
        return self.matrix.shape[1] + len(self.shapes)

    def __getitem__(self, atom: int) -> np.ndarray:
        width = self.matrix.shape[1]
        return self.matrix[:, atom] if atom < width else self.shapes[atom - width]

    def stack(self, atoms: Any) -> np.ndarray:
        if tuple(atoms) == tuple(range(self.matrix.shape[1])):
            return self.matrix
        return np.array([self[atom] for atom in atoms]).reshape(-1, len(self.matrix)).T


class Term:
    """A few new columns."""

    label: ClassVar[str]
    inputs: tuple[int, ...]

    def columns(self, atoms: Atoms) -> np.ndarray:
        raise NotImplementedError


@dataclass
class Components(Term):
    """Leading principal components, which stand for a factor that many columns share."""

    loadings: np.ndarray
    label = "principal components"

    def __post_init__(self) -> None:
        self.inputs = tuple(np.flatnonzero(self.loadings.any(axis=1)))

    def columns(self, atoms: Atoms) -> np.ndarray:
        return atoms.matrix @ self.loadings


@dataclass
class Index(Term):
    """A weighted sum of atoms; a curve in the fit so far acts as a link function."""

    inputs: tuple[int, ...]
    weights: np.ndarray
    label = "index"

    def columns(self, atoms: Atoms) -> np.ndarray:
        return atoms.stack(self.inputs) @ self.weights[:, None]


@dataclass
class Product(Term):
    """Every product of one atom from each of several sets."""

    factors: tuple[tuple[int, ...], ...]
    label = "product"

    def __post_init__(self) -> None:
        self.inputs = sum(self.factors, ())

    def columns(self, atoms: Atoms) -> np.ndarray:
        return np.array([prod(atoms[a] for a in each) for each in product(*self.factors)]).T


@dataclass
class Additive(Term):
    """The square of each of many atoms, and then a few waves in each."""

    inputs: tuple[int, ...]
    per_atom: int
    label = "curves"

    def columns(self, atoms: Atoms) -> np.ndarray:
        values = atoms.stack(self.inputs).T
        parts = [values**2]
        if self.per_atom > 1:
            phases = np.pi / 2 * (np.tanh(values / 2) + 1)
            parts += [np.cos(k * phases) for k in range(2, self.per_atom + 1)]
        return np.concatenate(parts).T


@dataclass
class Pairs(Term):
    """The product of every two of many atoms."""

    inputs: tuple[int, ...]
    label = "products"

    def columns(self, atoms: Atoms) -> np.ndarray:
        values = atoms.stack(self.inputs).T
        first, second = np.triu_indices(len(values), 1)
        return (values[first] * values[second]).T


@dataclass
class Step(Term):
    """A jump."""

    inputs: tuple[int]
    threshold: float
    label = "step"

    def columns(self, atoms: Atoms) -> np.ndarray:
        return (atoms[self.inputs[0]] > self.threshold)[:, None].astype(float)


# The splits that bound a box, each with whether the box lies above it.
Box = tuple[tuple[int, bool], ...]


def box_columns(above: list[np.ndarray], boxes: list[Box], n_rows: int) -> np.ndarray:
    """Mark the rows in each box, from the rows above each split."""
    inside = np.ones((len(boxes), n_rows), bool)
    for row, box in zip(inside, boxes, strict=True):
        for split, side in box:
            row &= above[split] == side
    return inside.T.astype(float)


@dataclass
class Boxes(Term):
    """An indicator for each of several boxes. A split is an atom and a threshold."""

    splits: list[tuple[int, float]]
    boxes: list[Box]
    label = "boxes"

    def __post_init__(self) -> None:
        self.inputs = tuple(atom for atom, _ in self.splits)

    def columns(self, atoms: Atoms) -> np.ndarray:
        above = [atoms[atom] > threshold for atom, threshold in self.splits]
        return box_columns(above, self.boxes, len(atoms.matrix))


def quadratic_columns(values: np.ndarray) -> np.ndarray:
    """Give a constant, then the columns, then their products and squares."""
    factors = np.vstack([np.ones(len(values)), values.T])
    first, second = np.triu_indices(len(factors))
    return (factors[first] * factors[second]).T


@dataclass
class Edge(Term):
    """A steep rise across the surface on which a quadratic in a few atoms is zero."""

    inputs: tuple[int, ...]
    weights: np.ndarray
    label = "edge"

    def columns(self, atoms: Atoms) -> np.ndarray:
        return expit(quadratic_columns(atoms.stack(self.inputs)) @ self.weights)[:, None]


@dataclass
class Spline(Term):
    """A cubic spline, flat outside its knots."""

    inputs: tuple[int]
    knots: np.ndarray
    label = "spline"

    def columns(self, atoms: Atoms) -> np.ndarray:
        return self.at(atoms[self.inputs[0]])

    def at(self, values: np.ndarray) -> np.ndarray:
        from scipy.interpolate import BSpline

        values = values.clip(self.knots[0], self.knots[-1])
        knots = np.concatenate([[self.knots[0]] * 3, self.knots, [self.knots[-1]] * 3])
        return BSpline.design_matrix(values, knots, 3, extrapolate=True).toarray(order="F")

    def finer(self) -> "Spline":
        """Give the spline with every piece halved."""
        return Spline(self.inputs, np.union1d(self.knots, (self.knots[1:] + self.knots[:-1]) / 2))


@dataclass
class Cells(Term):
    """One indicator for each combination of discrete atoms."""

    inputs: tuple[int, ...]
    cells: np.ndarray
    label = "cells"

    def columns(self, atoms: Atoms) -> np.ndarray:
        return (_squared_distances(atoms.stack(self.inputs), self.cells) < 1e-9).astype(float)


@dataclass
class Surface(Term):
    """Gaussian bumps at landmarks, for a smooth function of several atoms."""

    inputs: tuple[int, ...]
    landmarks: np.ndarray
    width: float
    label = "kernel"

    def columns(self, atoms: Atoms) -> np.ndarray:
        distances = _squared_distances(atoms.stack(self.inputs), self.landmarks)
        distances *= -0.5 / self.width**2
        return np.exp(distances, out=distances)


@dataclass
class Trees(Term):
    """Boosted trees: for each target, one model for each fold."""

    inputs: tuple[int, ...]
    models: list[list[Any]]
    label = "boosted trees"

    def columns(self, atoms: Atoms) -> np.ndarray:
        rows = atoms.stack(self.inputs)
        means = [np.mean([model.predict(rows) for model in folds], axis=0) for folds in self.models]
        return np.column_stack(means)


def _squared_distances(rows: np.ndarray, centres: np.ndarray) -> np.ndarray:
    distances = (-2 * centres @ rows.T).T
    distances += np.einsum("ij,ij->i", rows, rows)[:, None]
    distances += np.einsum("ij,ij->i", centres, centres)
    return distances
