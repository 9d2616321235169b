"""Grow a regression from linear terms, through smooth ones, to trees."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ..._tables import Table
from ._boosting import boost
from ._design import Design
from ._linear import choose_linear
from ._projection import EXACT_FIT, Projection, Trial
from ._pursuit import curved_direction, fitted_direction, refine
from ._screening import Proposal, Screen
from ._terms import Additive, Atoms, Index, Pairs, Surface, Term, Trees

COMPLEXITIES = ("linear", "smooth", "trees")

_MOST_ROUNDS = 30
# Evidence, in nats beyond the cost of the search, that no chance pattern reaches.
_STRONG = 8.0


class _Kept(NamedTuple):
    term: Term
    weights: np.ndarray  # With `offset`, these turn the term's columns into its atom.
    offset: float
    sources: frozenset[int]  # The design's columns that it reads, directly or not.


class Regression:
    """A least-squares fit of several targets on terms of Z; `regress` chooses the terms."""

    def __init__(self, design: Design, targets: np.ndarray, groups: np.ndarray | None) -> None:
        self.centre, spread = targets.mean(axis=0), targets.std(axis=0)
        self.scale = np.where(spread > 0, spread, 1.0)
        self.fit = Projection(design, (targets - self.centre) / self.scale, groups)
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


def regress(
    design: Design,
    targets: np.ndarray,
    groups: np.ndarray | None,
    rng: np.random.Generator,
    *,
    complexity: str = "trees",
    validate: bool = True,
    sparse: bool = False,
) -> Regression:
    """Regress `targets`, of shape (n, k), on Z, adding terms while they explain something.

    With `validate`, a term must also lower the leave-one-out error. A `sparse` target gets only
    the strongest linear terms and curves.
    """
    regression = Regression(design, targets, groups)
    regression.add_linear(sparse)
    if complexity != "linear" and design.usable.any() and len(design) >= 15:
        search = _Search(regression, rng, validate, sparse)
        search.smooth()
        if complexity == "trees" and not sparse:
            search.trees()
        if not validate:
            search.undersmooth()
    return regression


class _Search:
    def __init__(
        self, regression: Regression, rng: np.random.Generator, validate: bool, sparse: bool
    ) -> None:
        self.regression, self.fit, self.atoms = regression, regression.fit, regression.atoms
        self.rng, self.validate, self.sparse = rng, validate, sparse
        self.screen = Screen(self.fit, self.atoms)
        self.margin = 4.0 if sparse else 1.0 if self.screen.few else 2.0
        # Strata use up rows, but only the terms' share of the rest inflates the residuals.
        spare = len(self.fit) - self.fit.size
        if self.fit.group_sums is not None:
            spare = min(spare, max(self.fit.group_sums.shape[0], spare // 4))
        self.largest = self.fit.size + min(spare // 2, 800)
        self.shapes: list[int] = []
        self.after_linear = self.fit.residuals
        self.surfaced = False
        self.strong: list[frozenset[int]] = []

    @property
    def n_strong(self) -> int:
        return len(self.strong)

    @property
    def exact(self) -> bool:
        return bool(self.fit.unexplained.max() < EXACT_FIT)

    def smooth(self) -> None:
        """Add the best proposals, round after round, until none is good enough."""
        for _ in range(2 if self.sparse else _MOST_ROUNDS):
            if self.exact:
                return
            scored = self._score(self._curves_and_products())
            scored += self._score(self._links())
            # Surfaces cost the most, so they wait until nothing simpler is convincing.
            if max((entry[0] for entry in scored), default=0.0) < 2 * _STRONG:
                scored += self._surfaces()
            if not self._accept(scored):
                return
            self.screen.refresh()

    def _curves_and_products(self) -> Iterable[Proposal]:
        yield from self.screen.curves(coarse=self.sparse)
        if not self.sparse:
            yield from self.screen.products(self.shapes[-20:])
            yield from self.screen.triples()

    def _links(self) -> Iterable[Proposal]:
        """Propose curves in the latest shapes, in the whole fit, and along single directions."""
        if self.sparse:
            return
        for shape in self.shapes[-2:]:
            yield from self.screen.curves_in(shape)
        linear = tuple(self.regression.linear.tolist())
        # A direction fitted to noise shows a curve worth about this many nats for each column.
        indexes = [(fitted_direction(self.fit, self.atoms, linear), 0.15)]
        if self.n_strong:
            indexes.append((fitted_direction(self.fit, self.atoms, (*linear, *self.shapes)), 0.15))
        if self.screen.few or self.n_strong:
            indexes.append((curved_direction(self.fit, self.atoms, linear), 1.0))
        for index, chance in indexes:
            if index is None:
                continue
            width = len(index.inputs)
            if self.screen.curve_evidence(index.columns(self.atoms)[:, 0])[0] < 2 + chance * width:
                continue
            index = refine(self.fit, self.atoms, index)
            if len(index.inputs) > 1:
                atom = self.regression.keep(index, index.columns(self.atoms), None)
                yield from self.screen.curves_in(atom, cost=1 + width * (1 + chance / 2))

    def _involved(self) -> list[int]:
        """Give the columns behind the strong terms; an index of many columns names none."""
        return sorted(frozenset().union(*(s for s in self.strong if len(s) <= 6)))

    def _surfaces(self) -> list[tuple[float, float, Term]]:
        """Score joint functions, growing each for as long as there is some sign of a gain."""
        scored: list[tuple[float, float, Term]] = []
        if self.sparse or not (self.screen.few or self.n_strong):
            return scored
        for inputs in self.screen.joint_inputs(self._involved()):
            size = min(10 * len(inputs), 60, self.screen.widest, len(self.fit) // 5)
            while size <= min(len(self.fit) / 4, self.screen.widest) and (
                term := self.screen.surface(inputs, size)
            ):
                found = self._score([(term, 1.0)])
                scored += found
                if not (found or self.rough) or not isinstance(term, Surface):
                    break
                size = size * 5 // 2
        return scored

    def _score(self, proposals: Iterable[Proposal]) -> list[tuple[float, float, Term]]:
        scored = []
        for term, cost in proposals:
            surplus = self.fit.trial(term.columns(self.atoms)).evidence - cost - self.margin
            if surplus > 0:
                scored.append((surplus, cost, term))
        return scored

    def _accept(self, scored: list[tuple[float, float, Term]]) -> bool:
        """Keep the best proposal, and any strong one on other columns, to save rounds."""
        taken: set[int] = set()
        # A term in every column at once is for when none stands out.
        specific = [entry for entry in scored if not isinstance(entry[2], Additive | Pairs)]
        scored = specific if any(entry[0] > _STRONG for entry in specific) else scored
        for _, cost, term in sorted(scored, key=lambda entry: -entry[0]):
            sources = self.regression.sources(term.inputs)
            if not taken.isdisjoint(sources):
                continue
            columns = term.columns(self.atoms)
            if self._keep(term, columns, cost + self.margin + (_STRONG if taken else 0.0)):
                taken.update(sources)
        return bool(taken)

    def _keep(self, term: Term, columns: np.ndarray, needed: float) -> bool:
        trial = self.fit.trial(columns)
        too_large = self.fit.size + trial.freedom > self.largest
        if trial.evidence <= needed or (too_large and not isinstance(term, Trees)):
            return False
        if self.validate and not self.fit.predicts_better(trial):
            return False
        self.shapes.append(self.regression.keep(term, columns, trial))
        if trial.evidence > needed + _STRONG:
            sources = self.regression.kept[-1].sources
            self.strong.append(frozenset() if isinstance(term, Additive) else sources)
            self.surfaced |= isinstance(term, Surface)
        return True

    def undersmooth(self) -> None:
        """Add terms without asking for evidence, where the rows can spare them.

        What a fit misses can be too diffuse to detect, yet large enough to bias a test: a slight
        curve in every column, or the remains of a truth that took several joint terms.
        """
        if self.exact:
            return
        graded, curved = self.screen.graded_in_view, bool(self.regression.nonlinear)
        wavy = self.n_strong > 1 or frozenset() in self.strong
        spare = 0 if self.fit.design.screen else min(len(self.fit) // 10, self.screen.widest)
        if 0 < len(graded) <= spare:
            self._force(Additive(graded, min(spare // len(graded), 4 if wavy else 1)))
        if curved and 0 < len(graded) * (len(graded) - 1) // 2 <= min(spare, 100):
            self._force(Pairs(graded))
        size = int(min(len(self.fit) / 4, self.screen.widest, self.largest - self.fit.size))
        if self.rough and (term := self.screen.surface(tuple(self._involved()), size)):
            self._force(term)

    def _force(self, term: Term) -> None:
        columns = term.columns(self.atoms)
        trial = self.fit.trial(columns)
        if trial.freedom and self.fit.size + trial.freedom <= self.largest:
            self.regression.keep(term, columns, trial)

    @property
    def rough(self) -> bool:
        """Whether the fit needed a surface, or several terms that are not one for each column."""
        return self.surfaced or (self.n_strong >= 2 and max(map(len, self.strong)) > 1)

    def trees(self) -> None:
        """Pay for trees only if the smooth terms needed many pieces, a sign of a rough truth."""
        usable = np.flatnonzero(self.fit.design.usable)
        rough = self.rough and (self.n_strong >= 4 or self.surfaced)
        if self.exact or not rough or len(self.fit) < 200 or self.fit.targets.shape[1] > 4:
            return
        inputs: Sequence[int] = usable.tolist() if len(usable) <= 30 else self._involved()
        boosted = (
            boost(self.fit, self.after_linear, self.atoms, list(inputs), self.rng)
            if len(inputs)
            else None
        )
        if boosted is not None:
            self._keep(*boosted, needed=self.margin)
