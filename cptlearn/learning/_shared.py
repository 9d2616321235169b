"""One basis of functions of Z, on which any number of columns are regressed at once."""

import copy

import numpy as np

from .._tables import Table
from ._curves import waves
from ._design import Design
from ._model import Regression
from ._smoother import Smoother
from ._surface import Surface, choose_landmarks

# Of the spare rows, the share that general terms may use, and that all terms may.
_GENERAL_SHARE, _LARGEST_SHARE = 1 / 12, 1 / 3
# Limits on work: the general terms, the terms from one fit, and the values in the whole basis.
_MOST_GENERAL, _MOST_LEARNED, _MOST_VALUES = 120, 150, 2**26
_MOST_WAVES = 8
_SURFACE_COLUMNS = 12  # In more columns, a surface on so few landmarks is little more than linear.
_CHUNK_ROWS = 1000  # Whose features stay in the cache.


class SharedBasis:
    """Unshrunk terms that start linear, and grow by general and by learned ones."""

    def __init__(self, design: Design, groups: np.ndarray | None) -> None:
        self.design, self._groups = design, groups
        self._fit = Smoother(design, np.zeros((len(design), 1)), None)
        if design.matrix.shape[1] > self._fit.spare / 2:
            raise ValueError(
                f"Z has {design.matrix.shape[1]:,} columns once encoded, and a screen of "
                f"{len(design):,} independent rows allows {int(self._fit.spare / 2):,}. Drop "
                "columns, or test single pairs with conditional_permutation_test."
            )
        self.own_share = self._fit.leverage  # What the intercepts take of each row.
        if design.matrix.shape[1]:
            self._fit = self._fit.with_columns(design.matrix)
        self._start, self._linear, self._spare = self._fit, self.size, self._fit.spare
        self.nonlinear = np.empty((0, len(design)), np.float32)  # The later blocks, as rows.

    @property
    def blocks(self) -> list[np.ndarray]:
        """The orthonormal terms, as they were added."""
        return [basis for basis, _ in self._fit.blocks]

    @property
    def size(self) -> int:
        return sum(basis.shape[1] for basis in self.blocks)

    @property
    def leverage(self) -> np.ndarray:
        return self._fit.leverage

    def residuals(self, columns: np.ndarray) -> np.ndarray:
        """Give what least squares leaves of `columns`."""
        return self._fit.project(columns)

    def quick_residuals(self, columns: np.ndarray) -> np.ndarray:
        """Give `residuals` as rows, in single precision once the linear terms are out."""
        rows = np.ascontiguousarray(self._start.project(columns).T, np.float32)
        rows -= (rows @ self.nonlinear.T) @ self.nonlinear
        return rows

    def with_general_terms(self, rng: np.random.Generator) -> "SharedBasis":
        """Add a curve in each column and a surface in all, which no data have chosen."""
        most = min(int(_GENERAL_SHARE * self._spare), _MOST_GENERAL, self._room)
        if not self._linear or most < 2:
            return self
        scores, graded = self.design.scores, self.design.scorer.graded
        width, parts = scores.shape[1], []
        surface = 1 < width <= _SURFACE_COLUMNS
        count = min(most // (1 + surface) // max(graded.sum(), 1), _MOST_WAVES)
        if count and graded.any():
            # The first wave is nearly the linear term.
            curves = waves(scores[:, graded].T, count + 1)[int(count == 1) :]
            decay = 1 / np.arange(1, len(curves) + 1)[:, None, None]
            parts.append((curves * decay / 4).reshape(-1, len(scores)))
            most -= count * graded.sum()
        if surface:
            scales = np.full(width, 0.4 / np.sqrt(width))
            landmarks = scores[choose_landmarks(scores, most, rng)] * scales
            parts.append(Surface(np.arange(width), scales, landmarks)(scores).T)
        return self._with(np.concatenate(parts).T) if parts else self

    def with_learned_terms(
        self, targets: np.ndarray, n_rows: int, rng: np.random.Generator
    ) -> "SharedBasis":
        """Add the parts that the automatic regression finds for `targets`, in so many rows."""
        matrix, most = self.design.matrix, min(_MOST_LEARNED, self._room)
        if not self._linear or most < 1:
            return self
        if self.design.levels is not None:
            # As columns, the levels' means can change the slopes, as a batch scales its counts.
            matrix = np.hstack([matrix, targets - self.design.centre(targets)])
        rows = np.sort(rng.permutation(len(matrix))[:n_rows])
        groups = self._groups
        groups = None if groups is None else np.unique(groups[rows], return_inverse=True)[1]
        found = Regression(Design(_table(matrix[rows])), targets[rows], groups, rng)
        if not found.blocks:
            return self
        # Keep the directions that are new, and that the parts' priors leave room for a signal in.
        features = np.hstack(found.features()[1:])
        known = np.column_stack([np.ones(len(rows)), *(basis[rows] for basis in self.blocks)])
        inverse = np.linalg.pinv(known.T @ known, 1e-12, hermitian=True)
        features -= known @ (inverse @ (known.T @ features))
        signals, axes = np.linalg.eigh(features.T @ features * len(matrix) / len(rows))
        axes = (axes * signals.clip(0) ** 0.25)[:, signals > len(matrix) ** -0.5][:, -most:]
        if not axes.size:
            return self
        chunks = np.array_split(matrix, -(-len(matrix) // _CHUNK_ROWS))
        parts = [np.hstack(found.features(_table(chunk))[1:]) @ axes for chunk in chunks]
        return self._with(np.vstack(parts))

    @property
    def _room(self) -> int:
        most = min(_LARGEST_SHARE * self._spare, _MOST_VALUES / len(self.design))
        return int(most) + self._linear - self.size

    def _with(self, features: np.ndarray) -> "SharedBasis":
        grown = copy.copy(self)
        grown._fit = self._fit.with_columns(features)
        grown.nonlinear = np.vstack([self.nonlinear, grown.blocks[-1].T], dtype=np.float32)
        return grown


def _table(matrix: np.ndarray) -> Table:
    return Table(matrix, tuple(range(matrix.shape[1])), (None,) * matrix.shape[1])
