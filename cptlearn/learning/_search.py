"""Propose nonlinear parts from a fit's residuals, and admit them by marginal likelihood."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ._boxes import find_boxes
from ._cells import find_cells
from ._curves import find_curves, has_link
from ._linear import is_diffuse, linear_effects
from ._neighbours import find_fine_surface
from ._network import find_network
from ._part import MARGIN, Part, Rows, chance_level, whitened
from ._polynomial import Polynomial
from ._products import find_products
from ._smoother import Smoother, Trial
from ._surface import Surface, find_surface, find_wide_surface

# Each allows the parts of those before it. "additive" has curves, and "smooth" all but the jumps.
_LEVELS = ("linear", "additive", "smooth", "trees")

_ROUNDS, _FEWEST_ROWS = 3, 8
# Limits on work, which grow no faster than the rows: the rows that proposals see, the features of a
# block, the values in one, and the columns that the surface, the boxes and the networks start from.
_PROPOSAL_ROWS, _MOST_FEATURES, _MOST_VALUES = 20_000, 600, 10**8
_SURFACE_COLUMNS, _BOX_COLUMNS, _CROSSED_COLUMNS, _NETWORK_COLUMNS = 10, 6, 4, 100
_NAMED_COLUMNS = 5  # Effects that these many columns do not hold are diffuse.
_UNITS, _EDGE_UNITS = 5, 2
_ROWS_PER_WEIGHT = 4  # With fewer, a network fits the noise faster than its cost grows.
# Below this many nats, what is left is too slight for its shape to matter, and a surface will do.
_SHAPELY = 4 * MARGIN


class Block(NamedTuple):
    """A part with its features in the fitted rows, and their prior variance."""

    part: Part
    features: np.ndarray
    variance: float


class Search:
    """The nonlinear parts of one fit.

    Attributes
    ----------
    fit : Smoother
        The linear fit with the admitted `blocks`.
    rivals : list of Block
        Parts that the data do not rule out, although they are not needed for the best prediction.
    length : float
        The nats that describe the admitted blocks' coefficients: their Occam factor.
    """

    def __init__(self, start: Smoother, complexity: str, rng: np.random.Generator) -> None:
        self.start = self.fit = start
        self.level, self.rng = _LEVELS.index(complexity), rng
        self.blocks: list[Block] = []
        self.rivals: list[Block] = []
        self.length, self.looked_closely = 0.0, False
        self.surface: Surface | None = None
        self.ran = bool(self.level and start.design.usable.any() and start.spare > _FEWEST_ROWS)
        if self.ran:
            self._prepare()
            for _ in range(_ROUNDS):
                if self.fit.is_exact or not self._round():
                    break

    def precaution(self, among: np.ndarray) -> Part:
        """Give the terms that a test fits on no evidence, as many as cost a few percent of rows."""
        squared, crossed = (c[np.isin(c, among)] for c in (self.curved, self.leading))
        return Polynomial(squared[: len(self.fit) // 20], crossed[: len(self.fit) // 60])

    def _allows(self, complexity: str) -> bool:
        return self.level >= _LEVELS.index(complexity)

    def _prepare(self) -> None:
        fit, design = self.start, self.start.design
        self.scores, self.graded = design.scores, design.scorer.graded
        self.effects = linear_effects(fit) * design.usable
        usable = np.flatnonzero(design.usable)
        self.ranked = usable[np.argsort(-self.effects[usable], kind="stable")]
        self.widest = self.ranked[:_NETWORK_COLUMNS]
        self.curved = self.ranked[self.graded[self.ranked]]
        self.relevance = np.zeros(len(self.effects))
        self.most = int(min(_MOST_FEATURES, _MOST_VALUES / len(fit), 0.6 * fit.spare))
        leading = self.ranked[:_CROSSED_COLUMNS]
        needed = chance_level(MARGIN + 1, fit.targets.shape[1]) * fit.unexplained.mean()
        self.leading = leading[self.effects[leading] * fit.targets.size > needed]
        self.sample: slice | np.ndarray = slice(None)
        if len(fit) > _PROPOSAL_ROWS:
            self.sample = self.rng.choice(len(fit), _PROPOSAL_ROWS, replace=False)

    def _round(self) -> bool:
        """Look cheaply for any sign of more; only then pay for the flexible parts."""
        fit, first = self.fit, not self.blocks
        scores = np.asfortranarray(self.scores[self.sample])
        rows = Rows(scores, fit.residuals[self.sample], fit.targets[self.sample])
        trials = self._try(self._screen(rows, first))
        if not self._allows("smooth"):
            return self._admit(trials)
        diffuse = not fit.design.sparse and is_diffuse(self.start, self.ranked[:_NAMED_COLUMNS])
        if diffuse and first:
            trials |= self._try([find_wide_surface(rows, self.widest, self.most, self.rng)])
        link = first and has_link(fit.targets - fit.residuals, fit.residuals)
        if link or _best(trials) > MARGIN:
            self.surface = self._surface(rows)
            trials |= self._try([self.surface])
            if link or _best(trials) > _SHAPELY or diffuse:
                trials |= self._try(self._shapes(rows, self.surface, diffuse))
        if not first and self._allows("trees") and not self.looked_closely:
            self.looked_closely = True
            trials |= self._try([self._fine_surface(rows)])
        return self._admit(trials)

    def _fine_surface(self, rows: Rows) -> Surface | None:
        scales = np.zeros(len(self.effects))
        if self.surface:
            scales[self.surface.columns] = self.surface.scales
        order = np.argsort(-(scales + 1e-9 * self.graded)[self.ranked], kind="stable")
        columns = self.ranked[order[: _SURFACE_COLUMNS + 2]]
        most = int(min(self.most, len(self.fit) / 2.5))
        return find_fine_surface(
            rows, columns, scales[columns] + 1e-9 * (not self.surface), most, self.rng
        )

    def _screen(self, rows: Rows, first: bool) -> list[Part | None]:
        curves = find_curves(self.fit.design.bins, self.fit.residuals, self.curved, self.most)
        if not self._allows("smooth"):
            return [curves]
        products = find_products(rows, self.ranked, self.graded)
        if curves:
            # A column with a curve of its own is only a little likelier to act jointly.
            self.relevance[curves.columns] += curves.variances / 50
        if products:
            self.relevance += products.roughness
        if not first:
            return [curves, products]
        squares = Polynomial(self.curved[: self.most // 3], self.leading[:0])
        cells = find_cells(self.scores, self.ranked, self.most, self.rng)
        return [curves, products, squares, Polynomial(self.leading, self.leading), cells]

    def _surface(self, rows: Rows) -> Surface:
        """Start from the columns with any sign of relevance, in the mean or in the spread."""
        sizes = (whitened(rows.residuals).clip(-4, 4) ** 2).sum(axis=1, keepdims=True)
        sizes = whitened(sizes - sizes.mean())[:, 0] / len(sizes)
        spread = (sizes @ rows.scores) ** 2 + (sizes @ rows.scores**2) ** 2 / 2
        relevance = self.relevance + self.effects / 20 + spread / 3 + 1e-12
        count = np.clip(np.count_nonzero(self.relevance), _SURFACE_COLUMNS, 3 * _SURFACE_COLUMNS)
        columns = self.ranked[np.argsort(-relevance[self.ranked])[:count]]
        most = int(min(self.most, 3 * len(self.fit) ** (2 / 3)))
        return find_surface(rows, columns, relevance[columns], most, self.rng)

    def _network(self, rows: Rows, columns: np.ndarray) -> Part | None:
        columns = columns[: int(min(len(self.fit) / _ROWS_PER_WEIGHT / 2, self.most / 2))]
        count = int(min(len(self.fit) / _ROWS_PER_WEIGHT, self.most) / max(len(columns), 1))
        if len(columns) < 2:
            return None
        return find_network(rows, columns, False, min(count, _UNITS), self.rng)

    def _shapes(self, rows: Rows, surface: Surface, diffuse: bool) -> list[Part | None]:
        """Propose the parts that find directions and jumps, in the surface's columns first."""
        parts = [self._network(rows, self.widest if diffuse else surface.columns[:_NAMED_COLUMNS])]
        if self._allows("trees"):
            ranked = np.array(list(dict.fromkeys([*surface.columns, *self.ranked])))
            parts.append(find_boxes(rows, ranked[: max(_BOX_COLUMNS, len(surface.columns))]))
            strong = surface.columns[surface.scales > surface.scales[0] / 3][:_CROSSED_COLUMNS]
            if len(strong) > 1:
                parts.append(find_network(rows, strong, True, _EDGE_UNITS, self.rng))
        return parts

    def _try(self, parts: Sequence[Part | None]) -> dict[Part, Trial]:
        return {p: self._trial(p(self.scores)) for p in parts if p and len(p.columns)}

    def _trial(self, features: np.ndarray) -> Trial:
        trial = self.fit.trial(features)
        if self.fit.groups is None or not trial.variance:
            return trial
        # Any flexible block gains much by fitting the groups' own noise, which it would use up.
        return trial.deflated(self.fit.with_trial(trial, trial.variance).overdispersion(self.rng))

    def _admit(self, trials: dict[Part, Trial]) -> bool:
        """Add the best part, and any other that still beats the margin after it."""
        before = len(self.blocks)
        for part in sorted(trials, key=lambda part: part.cost - trials[part].gain):
            trial = trials[part]
            if trial.gain > max(part.cost - 2 * MARGIN, MARGIN) and not before:
                self.rivals.append(Block(part, trial.features, trial.variance))
            if trial.gain - part.cost > MARGIN and len(self.blocks) > before:
                trial = self._trial(trial.features)
            if trial.gain - part.cost > MARGIN:
                grown = self.fit.with_trial(trial, trial.variance)
                uneven = grown.overdispersion(self.rng) if grown.groups is None else 1.0
                if trial.gain / uneven - part.cost > MARGIN:
                    self.fit = grown
                    self.blocks.append(Block(part, trial.features, trial.variance))
                    self.length += trial.occam
                    continue
            if isinstance(part, Surface):
                largest = trial.variances[trial.gains > trial.gain - MARGIN].max()
                # Groups are few, so a surface as large as they allow could use them all up.
                variance = largest if self.blocks and self.fit.groups is None else trial.variance
                self.rivals += [Block(part, trial.features, variance)] * bool(variance)
        return len(self.blocks) > before


def _best(trials: dict[Part, Trial]) -> float:
    return max((trial.gain - part.cost for part, trial in trials.items()), default=0.0)
