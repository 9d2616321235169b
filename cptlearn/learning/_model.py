"""The automatic regression: its fit, its predictions for new rows, and its form for a test."""

import copy
from typing import NamedTuple

import numpy as np

from .._tables import Table
from ._design import Design
from ._linear import Linear, choose_linear, diffuse_fit, select_columns
from ._part import Part
from ._search import Block, Search
from ._smoother import EXACT_FIT, Smoother, standardise

# A test's prior variances are this many times the likeliest, times the root of the rows: a
# direction costs the power 1/n, while what it leaves biases the statistic by about 1/sqrt(n).
_UNDERSMOOTHING = 2.2
_LARGEST_SHARE = 0.4  # Of the spare rows, that a test's nonlinear terms may use.
# The squares that a fit leaves of the truth, in units of the noise's variance, are of the order of
# the L nats that describe its coefficients (Barron and Cover, 1991). They are fewer when the fit
# gains far more than L, since then little lies near the limit of detection. This factor times
# L (L / gain)^2 covers them on the random nulls and real tables that the learner was tuned on.
_MISSED_PER_NAT = 8.0


class Adjustment(NamedTuple):
    """A regression as a test needs it: with the least bias, and an estimate of the bias left.

    For any variable v that shares the targets' dependence on Z, ``missed * v @ leak`` is the
    expected product of the two's residuals that comes from structure too fine for either fit.
    """

    fit: Smoother
    leak: np.ndarray
    missed: float = 0.0  # See `Regression.missed`.
    guard: np.ndarray | None = None


class Regression:
    """A fit of several targets on Z: linear terms, and the parts that the likelihood admits.

    Parameters
    ----------
    targets : ndarray of shape (n, n_targets)
    complexity : {"linear", "additive", "smooth", "trees"}
    strict : bool
        Keep only the linear terms that stand out from chance, as suits a law's spread.

    Attributes
    ----------
    missed : float
        An estimate of the squares of the true mean that are too fine for the fit, in units of the
        noise's variance.
    """

    def __init__(
        self,
        design: Design,
        targets: np.ndarray,
        groups: np.ndarray | None,
        rng: np.random.Generator,
        *,
        complexity: str = "trees",
        strict: bool = False,
    ) -> None:
        standard, self.centre, self.scale = standardise(targets)
        self._coder, self._names = design.coder, design.whole.names
        self._blank = Smoother(design, standard, groups)
        if strict:
            self.linear = Linear(select_columns(self._blank, strict=True))
        else:
            self.linear = choose_linear(self._blank, design.sparse)
        self._start = self.linear.added_to(self._blank)
        search = Search(self._start, complexity, rng)
        self.fit, self.blocks, self.missed = search.fit, search.blocks, 0.0
        if self.blocks and not self.fit.is_exact:
            left = (self.fit.unexplained + EXACT_FIT) / (self._start.unexplained + EXACT_FIT)
            gain = -len(design) * np.log(left).sum() / 2
            length = search.length
            self.missed = _MISSED_PER_NAT * length * min(length / gain, 1 / 3) ** 2 / len(left)
        self._rivals = search.rivals
        self._precaution: Part | None = None
        if search.ran:
            self._scorer, self._precaution = design.scorer, search.precaution(self.linear.columns)

    @property
    def used_columns(self) -> set[int]:
        """The table's columns on which the fit, or its form for a test, depends."""
        design = self.fit.design
        linear = np.flatnonzero(design.usable) if self.linear.variance else self.linear.columns
        parts = (block.part.columns for block in self.blocks + self._rivals)
        return set(design.source[np.concatenate([linear, *parts])].tolist())

    def narrowed(self, design: Design) -> "Regression":
        """Refit the same terms on a view with fewer columns, holding the others at their mean."""
        scores = design.scores * design.usable if self.blocks else np.empty(0)

        def blinded(block: Block) -> Block:
            unchanged = design.usable[block.part.columns].all()
            return block if unchanged else block._replace(features=block.part(scores))

        narrow = copy.copy(self)
        narrow._blank = Smoother(design, self.fit.targets, self.fit.groups)
        narrow.fit = narrow._start = self.linear.added_to(narrow._blank)
        narrow.blocks, narrow._rivals = list(map(blinded, self.blocks)), []
        narrow._precaution = None
        if narrow.blocks:
            narrow.fit = narrow.fit.with_prior(_stacked(narrow.blocks))
        return narrow

    def importances(self, column_sets: list[set[int]]) -> np.ndarray:
        """Give the share of variance lost with each set of the table's columns, beyond chance.

        Indicators of gaps stay in, and of several targets the one that loses most counts.
        """
        design, lost = self.fit.design, []
        for columns in column_sets:
            hidden = np.isin(design.source, list(columns)) & ~self._coder.marks_gap
            fit = self.narrowed(design.hiding(hidden)).fit
            lost.append((fit.noise - self.fit.noise).max())
        return np.maximum(lost, 0)

    def essential_columns(self) -> list[int]:
        """Give the table's columns without which a close fit would be far worse."""
        columns = np.array(sorted(self.used_columns), np.intp)
        lost = self.importances([{j} for j in columns])
        return columns[lost > 10 * self.fit.unexplained.max() + 1e-4].tolist()

    def describe(self) -> str:
        """Name the parts in a few words, with the columns that they read."""

        def names(columns: np.ndarray) -> str:
            found = np.unique(self._coder.source[columns])
            listed = ", ".join(str(self._names[j]) for j in found)
            return listed if len(found) <= 3 and len(listed) <= 30 else f"{len(found)} columns"

        parts = [f"linear({names(self.linear.columns)})"] * bool(len(self.linear.columns))
        parts += ["ridge"] * bool(self.linear.variance)
        if self.blocks:
            labels = "/".join(list(dict.fromkeys(block.part.label for block in self.blocks))[:3])
            parts.append(
                f"{labels}({names(np.concatenate([b.part.columns for b in self.blocks]))})"
            )
        return " + ".join(parts) or "constant"

    def adjustment(self, protect: bool = True) -> Adjustment:
        """Undersmooth: widen every prior, and bring in the rivals that the data allow.

        With nothing to `protect`, as under a known law, the best prediction has the most power.
        """
        if not protect:
            return Adjustment(self.fit, np.zeros_like(self.fit.residuals))
        fit, design, n = self._start, self.fit.design, len(self.fit)
        # A part that was admitted late, after its rivals, also gets the variance it had alone.
        blocks = sorted(self.blocks + self._rivals, key=lambda block: block.variance)
        blocks = list({block.part: block for block in blocks}.values())
        if self._precaution is not None and len(self._precaution.columns):
            blocks.append(Block(self._precaution, self._precaution(design.scores), 1 / n))
        if blocks and not self.fit.is_exact:
            features = _stacked(blocks) * np.sqrt(_UNDERSMOOTHING * np.sqrt(n))
            fit = fit.with_prior(features, _LARGEST_SHARE * fit.spare)
        elif blocks:
            fit = self.fit
        shape = self._start.residuals - self.fit.residuals
        leak = shape * self.fit.noise / ((shape**2).sum(axis=0) + 1e-300)
        selected = len(self.linear.columns) < np.count_nonzero(design.usable)
        if not selected or (design.sparse and not self.linear.variance):
            return Adjustment(fit, leak, self.missed)
        guard = diffuse_fit(self._blank)
        return Adjustment(fit.with_columns(guard), leak, self.missed, guard)

    def held_out(self, rng: np.random.Generator) -> np.ndarray:
        """Predict each fitted row from the others, in the targets' units."""
        return self.centre + self.scale * (self.fit.targets - self.fit.held_out_residuals(rng))

    def features(self, table: Table | None = None) -> list[np.ndarray]:
        """Give the linear columns, then each part's features, in new rows or the fitted ones."""
        if table is None:
            features = [self.fit.design.matrix[:, self.linear.columns]]
            return features + [block.features * np.sqrt(block.variance) for block in self.blocks]
        return self._features(self._coder.matrix(table))

    def _features(self, matrix: np.ndarray) -> list[np.ndarray]:
        scores = self._scorer(matrix) if self.blocks else matrix
        parts = (block.part(scores) * np.sqrt(block.variance) for block in self.blocks)
        return [matrix[:, self.linear.columns], *parts]

    def release(self) -> None:
        """Solve for the coefficients that `predict` needs, and let go of the training rows."""
        design, (linear, *parts), errors = self.fit.design, self.features(), self.fit.residuals
        # The posterior mean of shrunk coefficients is their prior variance times their score.
        self._slight = self.linear.variance * (design.matrix.T @ errors) * design.usable[:, None]
        shrunk = [features.T @ errors for features in parts]
        rest = self.fit.targets - errors - design.matrix @ self._slight - _combined(parts, shrunk)
        centred = design.centre(linear)
        free = np.linalg.pinv(centred.T @ centred, 1e-11, hermitian=True) @ (centred.T @ rest)
        self._coefficients, rest = [free, *shrunk], rest - linear @ free
        intercepts = design.level_means(rest)
        if design.levels is not None:
            intercepts[np.bincount(design.levels) == 0] = rest.mean(axis=0)
        # The last intercept serves the levels that were never seen.
        self._intercepts = np.vstack([intercepts, rest.mean(axis=0)])
        self.blocks = [block._replace(features=np.empty(0)) for block in self.blocks]
        del self.fit, self._blank, self._start, self._rivals

    def predict(self, table: Table) -> np.ndarray:
        """Predict new rows, after `release`."""
        levels, matrix = self._coder.levels(table), self._coder.matrix(table)
        last = len(self._intercepts) - 1
        intercepts = self._intercepts[last if levels is None else np.minimum(levels, last)]
        fitted = _combined(self._features(matrix), self._coefficients) + matrix @ self._slight
        return self.centre + self.scale * (fitted + intercepts)


def _stacked(blocks: list[Block]) -> np.ndarray:
    return np.concatenate([block.features.T * np.sqrt(block.variance) for block in blocks]).T


def _combined(features: list[np.ndarray], coefficients: list[np.ndarray]) -> np.ndarray | int:
    return sum(block @ weights for block, weights in zip(features, coefficients, strict=True))
