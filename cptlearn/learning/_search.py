"""Grow a regression from linear terms, through smooth ones, to trees."""

from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np

from ._bins import FEW_COLUMNS, FineBins
from ._boosting import boost
from ._design import Design
from ._edge import find_edge
from ._model import Regression
from ._partition import grow_boxes
from ._projection import EXACT_FIT
from ._pursuit import curved_direction, fitted_direction, refine
from ._screening import Proposal, Screen
from ._terms import Additive, Pairs, Spline, Step, Surface, Term, Trees

COMPLEXITIES = ("linear", "smooth", "trees")

_MOST_ROUNDS = 30
_LONG = 3000  # From this many rows, splines are ranked on bins, and only the winners tried in full.
# Evidence, in nats beyond the cost of the search, that no chance pattern reaches.
_STRONG = 8.0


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
            search.edges()
            search.boxes()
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
        self.splines: list[Spline] = []  # The strong ones with several pieces.
        self.jumps: list[int] = []  # The shapes of strong steps and splines along an index.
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
        scored, binned = [], cache(lambda atom: FineBins(self.fit, self.atoms[atom]))
        for term, cost in proposals:
            if isinstance(term, Spline) and len(self.fit) >= _LONG and self.fit.is_plain:
                evidence = binned(term.inputs[0]).evidence(term)
            else:
                evidence = self.fit.trial(term.columns(self.atoms)).evidence
            surplus = evidence - cost - self.margin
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
            if isinstance(term, Spline) and len(term.knots) > 4:
                self.splines.append(term)
            if isinstance(term, Spline | Step) and len(sources) > 1:
                self.jumps.append(self.shapes[-1])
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
        for spline in self.splines:
            if 2 * len(spline.knots) <= min(len(self.fit) // 8, self.screen.widest):
                self._force(spline.finer())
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

    @property
    def pieced(self) -> bool:
        """Whether the fit needed a surface or several terms, as a jump would."""
        return self.surfaced or self.n_strong >= 2

    def edges(self) -> None:
        """Try jumps across curved boundaries, which joint terms can only blur or straighten."""
        if not (self.pieced or self.jumps):
            return
        k = self.fit.unexplained.argmin()
        starts = {tuple(self._involved()): self.fit.targets[:, k] - self.fit.residuals[:, k]}
        for atom in self.jumps[:2]:
            starts[tuple(sorted(self.regression.sources([atom])))] = self.atoms[atom]
        for inputs, start in starts.items():
            if self.exact or not 2 <= len(inputs) <= 6:
                continue
            if term := find_edge(self.atoms, inputs, self.after_linear[:, k], start):
                self._keep(term, term.columns(self.atoms), self.margin + len(term.weights) / 2)

    def boxes(self) -> None:
        """Try jumps along the columns, which smooth terms follow only with several pieces."""
        if self.exact or not (self.pieced or self.splines):
            return
        usable = np.flatnonzero(self.fit.design.usable).tolist()
        inputs = tuple(usable if self.screen.few else self._involved()[: 2 * FEW_COLUMNS])
        if inputs and (term := grow_boxes(self.atoms, inputs, self.after_linear)):
            self._keep(term, term.columns(self.atoms), needed=self.margin + 1)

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
