"""The law of a number that has point masses, such as a dose that is often zero."""

from typing import Any, Self

import numpy as np

from .._tables import Table, read_table
from ..conditional import FEW_VALUES, CrossFit, FittedLaw
from ..distributions import Categorical, Distribution

# A point mass holds this many rows, this share of them, and this multiple of its neighbours'.
_MIN_ROWS, _MIN_SHARE, _MIN_SPIKE = 10, 0.01, 8


class Hurdle(Distribution):
    """Class j of `parts` is the value ``atoms[j]``, and its last class is a draw from `rest`."""

    def __init__(self, atoms: np.ndarray, parts: Categorical, rest: Distribution) -> None:
        self.atoms, self.parts, self.rest = atoms, parts, rest
        chances, others = parts.probabilities[:, :-1], parts.probabilities[:, -1]
        self.mean = chances @ atoms + others * rest.mean
        squares = (chances * (atoms - self.mean[:, None]) ** 2).sum(axis=1)
        self.std = np.sqrt(squares + others * (rest.std**2 + (rest.mean - self.mean) ** 2))

    def __len__(self) -> int:
        return len(self.parts)

    def take(self, rows: Any) -> Self:
        return type(self)(self.atoms, self.parts.take(rows), self.rest.take(rows))

    def log_density(self, x: Any) -> np.ndarray:
        """Give the log of the probability at an atom, and of the density elsewhere."""
        parts = _parts(self.atoms, x)
        within = np.where(parts == len(self.atoms), self.rest.log_density(x), 0.0)
        return self.parts.log_density(parts) + within

    def draw(self, rng: np.random.Generator, size: int) -> np.ndarray:
        parts = self.parts.draw(rng, size).astype(np.intp)
        others = self.rest.decode(self.rest.draw(rng, size))
        return np.where(parts == len(self.atoms), others, self.atoms.take(parts, mode="clip"))


class HurdleFit:
    """Two default models, cross-fitted: for which atom a row is at, if any, and for the rest."""

    def __init__(
        self, atoms: np.ndarray, z: Table, x: Table, groups: np.ndarray | None, seed: int
    ) -> None:
        self.atoms, rest = atoms, ~np.isin(x.values[:, 0], atoms)
        self._parts = CrossFit(None, z, self._classes(x), groups, seed)
        groups = None if groups is None else groups[rest]
        self._rest = CrossFit(None, z.take(rest), x.take(rest), groups, seed)

    def fitted_law(self, z: Table, x: Table) -> FittedLaw:
        """Give each row's law, as `CrossFit` does."""
        rest = self._rest.fitted_law(z, x)
        parts: Any = self._parts.law(z, self._classes(x))
        return rest._replace(law=Hurdle(self.atoms, parts, rest.law))

    def _classes(self, x: Table) -> Table:
        return read_table(_parts(self.atoms, x.values[:, 0]), "x", categorical_features=[0])


def find_atoms(x: Table) -> np.ndarray:
    """Give the values of a numeric column that are far commoner than the values next to them."""
    values, counts = np.unique(x.values, return_counts=True)
    neighbours = np.maximum(np.r_[0, counts[:-1]], np.r_[counts[1:], 0])
    spikes = counts >= np.maximum(_MIN_SPIKE * neighbours, max(_MIN_ROWS, _MIN_SHARE * len(x)))
    # With few values, the default model already gives each a mass.
    numeric = x.categories[0] is None and np.count_nonzero(~spikes) > FEW_VALUES
    return values[spikes & numeric]


def _parts(atoms: np.ndarray, x: Any) -> np.ndarray:
    return np.where(np.isin(x, atoms), np.searchsorted(atoms, x), len(atoms))
