"""A fitted regression: its terms, its held-out predictions, and its predictions for new rows."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from .._tables import Table
from ._design import Design
from ._linear import choose_linear
from ._projection import Projection, Trial, standardise
from ._terms import Atoms, Index, Term


class _Kept(NamedTuple):
    term: Term
    weights: np.ndarray  # With `offset`, these turn the term's columns into its atom.
    offset: float
    sources: frozenset[int]  # The design's columns that it reads, directly or not.


class Regression:
    """A least-squares fit of several targets on terms of Z; `regress` chooses the terms."""

    def __init__(self, design: Design, targets: np.ndarray, groups: np.ndarray | None) -> None:
        standard, self.centre, self.scale = standardise(targets)
        self.fit = Projection(design, standard, groups)
        self.atoms = Atoms(design.matrix)
        self.linear = np.empty(0, np.intp)
        self.kept: list[_Kept] = []
        self._columns: list[np.ndarray] = []
        self._coder, self._names = design.coder, design.whole.names

    def add_linear(self, sparse: bool = False) -> None:
        """Add the linear terms."""
        design = self.fit.design
        chosen, factors = choose_linear(self.fit, sparse)
        if chosen is None:
            self.linear = np.flatnonzero(design.usable)
            self.fit.add_all_linear()
            return
        self.linear = chosen
        if factors is not None:
            columns = factors.columns(self.atoms)
            self.keep(factors, columns, self.fit.trial(columns))
        if len(chosen):
            self.fit.add(self.fit.trial(design.matrix[:, chosen]))

    def keep(self, term: Term, columns: np.ndarray, trial: Trial | None) -> int:
        """Record a term and add it to the fit, or with no `trial` only record it as an atom."""
        weights = np.ones(1)
        if trial is not None:
            if columns.shape[1] > 1:
                # The term's shape is the mix of its columns that gave the largest gain.
                target = (trial.coordinates**2).sum(axis=0).argmax()
                weights = trial.mixes @ trial.coordinates[:, target]
            self.fit.add(trial)
            self._columns.append(columns)
        shape = columns @ weights
        weights = weights / (shape.std() or 1.0)
        shape = columns @ weights
        self.atoms.shapes.append(shape - shape.mean())
        self.kept.append(_Kept(term, weights, shape.mean(), self.sources(term.inputs)))
        return len(self.atoms) - 1

    def sources(self, atoms: Iterable[int]) -> frozenset[int]:
        """Give the design's columns that some atoms read."""
        width = self.atoms.matrix.shape[1]
        sets = ({atom} if atom < width else self.kept[atom - width].sources for atom in atoms)
        return frozenset().union(*sets)

    @property
    def nonlinear(self) -> list[_Kept]:
        """The terms beyond the linear ones."""
        return [kept for kept in self.kept if not isinstance(kept.term, Index)]

    @property
    def used_columns(self) -> set[int]:
        """The table's columns on which the fit depends."""
        used = frozenset(self.linear.tolist()).union(*(kept.sources for kept in self.nonlinear))
        return set(self._coder.source[list(used)].tolist())

    def importances(self, column_sets: list[set[int]]) -> np.ndarray:
        """Give the share of variance lost with each set of the table's columns, beyond chance.

        Indicators of gaps stay in, and of several targets the one that loses most counts.
        """
        features, coder = self.fit.design.centre(self.features()), self._coder
        reads = [frozenset([column]) for column in self.linear.tolist()]
        for kept, columns in zip(self.nonlinear, self._columns, strict=True):
            reads += [kept.sources] * columns.shape[1]
        owners = [{int(coder.source[c]) for c in read if not coder.marks_gap[c]} for read in reads]
        gram = features.T @ features
        inverse = np.linalg.inv(gram + np.diag(1e-8 * gram.diagonal() + 1e-9))
        coefficients, lost = inverse @ (features.T @ self.fit.targets), []
        for dropped in column_sets:
            rows = [k for k, owner in enumerate(owners) if owner & dropped]
            wald = coefficients[rows] * np.linalg.solve(
                inverse[np.ix_(rows, rows)], coefficients[rows]
            )
            lost.append((wald.sum(axis=0) - len(rows) * self.fit.unexplained).max())
        return np.maximum(lost, 0) / len(features)

    def essential_columns(self) -> tuple:
        """Name the table's columns without which a close fit would be far worse."""
        columns = sorted(self.used_columns)
        lost = self.importances([{j} for j in columns])
        limit = 10 * self.fit.unexplained.max() + 1e-4
        return tuple(
            self._names[j] for j, share in zip(columns, lost, strict=True) if share > limit
        )

    def describe(self) -> str:
        """Name the terms, with the columns that each reads."""

        def names(columns: Iterable[int]) -> str:
            found = dict.fromkeys(self._coder.source[sorted(columns)])
            listed = ", ".join(str(self._names[j]) for j in found)
            return listed if len(found) <= 3 else f"{len(found)} columns"

        parts = [f"linear({names(self.linear)})"] * bool(len(self.linear))
        parts += [f"{kept.term.label}({names(kept.sources)})" for kept in self.nonlinear]
        return " + ".join(dict.fromkeys(parts)) or "constant"

    def features(self, table: Table | None = None) -> np.ndarray:
        """Give the columns of every term, for new rows or, by default, the fitted ones."""
        if table is None:
            return np.column_stack([self.atoms.matrix[:, self.linear], *self._columns])
        atoms = Atoms(self._coder.matrix(table))
        parts = [atoms.matrix[:, self.linear]]
        for term, weights, offset, _ in self.kept:
            columns = term.columns(atoms)
            atoms.shapes.append(columns @ weights - offset)
            parts += [columns] * (not isinstance(term, Index))
        return np.column_stack(parts)

    def held_out(self, rng: np.random.Generator) -> np.ndarray:
        """Predict each fitted row from the others, in the targets' units."""
        return self.centre + self.scale * (self.fit.targets - self.fit.held_out_residuals(rng))

    def release(self) -> None:
        """Solve for the coefficients that `predict` needs, and let go of the training rows."""
        design, features, targets = self.fit.design, self.features(), self.fit.targets
        centred = design.centre(features)
        lengths = np.linalg.norm(centred, axis=0)
        lengths[lengths < 1e-9] = np.inf
        centred /= lengths
        inverse = np.linalg.pinv(centred.T @ centred, 1e-11, hermitian=True)
        self._coefficients = inverse @ (centred.T @ targets) / lengths[:, None]
        rest = targets - features @ self._coefficients
        intercepts = design.level_means(rest)
        if design.levels is not None:
            intercepts[np.bincount(design.levels) == 0] = rest.mean(axis=0)
        # The last intercept serves the levels that were never seen.
        self._intercepts = np.vstack([intercepts, rest.mean(axis=0)])
        del self.fit, self.atoms, self._columns

    def predict(self, table: Table) -> np.ndarray:
        """Predict new rows, after `release`."""
        levels = self._coder.levels(table)
        last = len(self._intercepts) - 1
        intercepts = self._intercepts[last if levels is None else np.minimum(levels, last)]
        return self.centre + self.scale * (self.features(table) @ self._coefficients + intercepts)
