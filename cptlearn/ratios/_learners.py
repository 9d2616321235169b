"""Three ways to learn a log density ratio. Each fits one model for every fold."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import logit
from sklearn.base import clone

from .._tables import Table
from ._basis import Basis
from ._logistic import fit_logistic
from ._rows import RawTable, pipeline_in

_N_CENTRES = 150
_WIDTHS = (0.2, 0.35, 0.6, 1.0, 1.7)
_RIDGES = np.geomspace(1e-5, 10, 13)


@dataclass
class Logistic:
    """The default classifier. Maximum likelihood calibrates it."""

    basis: Basis

    def fit(self, table: Table, design: np.ndarray, is_target: np.ndarray) -> tuple:
        # Screening within the fold keeps a row's own sample out of its weight.
        basis = self.basis.screened(design[~is_target], design[is_target], clear_only=True)
        return basis, fit_logistic(basis, basis.expand(design), is_target)

    def predict(self, model: tuple, table: Table, design: np.ndarray) -> np.ndarray:
        basis, coefficients = model
        return basis.combine(design, coefficients[:-1]) + coefficients[-1]


@dataclass
class Classifier:
    """The user's classifier, whose scores are calibrated afterwards."""

    classifier: Any

    def fit(self, table: Table, design: np.ndarray, is_target: np.ndarray) -> Any:
        return clone(self.classifier).fit(self._input(table, design), is_target.astype(int))

    def predict(self, model: Any, table: Table, design: np.ndarray) -> np.ndarray:
        if hasattr(model, "decision_function"):
            return model.decision_function(self._input(table, design))
        return logit(model.predict_proba(self._input(table, design))[:, 1].clip(1e-3, 1 - 1e-3))

    def _input(self, table: Table, design: np.ndarray) -> Any:
        """Give a pipeline the user's own columns, which it may name, and others plain numbers."""
        native = isinstance(table, RawTable) or pipeline_in(self.classifier) is not None
        return table.to_native() if native else design


def calibrate(scores: np.ndarray, is_target: np.ndarray) -> tuple[float, float]:
    """Give the slope and intercept that turn held-out scores into log ratios (Platt scaling)."""
    from sklearn.linear_model import LogisticRegression

    spread = scores.std() or 1.0
    model = LogisticRegression().fit(((scores - scores.mean()) / spread)[:, None], is_target)
    slope = float(model.coef_[0, 0]) / spread
    if slope <= 0:
        return 0.0, 0.0
    return slope, float(model.intercept_[0] - slope * scores.mean() - logit(is_target.mean()))


@dataclass
class KernelLeastSquares:
    """uLSIF (Kanamori, Hido and Sugiyama 2009), shrunk towards a ratio of 1 rather than 0."""

    seed: int

    def fit(self, table: Table, design: np.ndarray, is_target: np.ndarray) -> tuple:
        rng = np.random.default_rng(self.seed)
        source, target = rng.permutation(design[~is_target]), rng.permutation(design[is_target])
        centres = rng.permutation(design)[: min(_N_CENTRES, len(target))]
        distances = [_squared_distances(sample, centres) for sample in (source, target)]
        # The mean distance, unlike the median, is positive when most rows coincide.
        typical = distances[0].mean() or 1.0
        candidates = []
        for width in _WIDTHS:
            gamma = 1 / (width**2 * typical)
            loss, coefficients = _least_squares(*(np.exp(-gamma * d) for d in distances))
            candidates.append((loss, gamma, coefficients))
        return centres, *min(candidates, key=lambda candidate: candidate[0])[1:]

    def predict(self, model: tuple, table: Table, design: np.ndarray) -> np.ndarray:
        centres, gamma, coefficients = model
        pieces = np.array_split(design, 1 + len(design) // 20_000)
        kernels = (np.exp(-gamma * _squared_distances(piece, centres)) for piece in pieces)
        ratio = 1 + np.concatenate([kernel @ coefficients for kernel in kernels])
        return np.log(ratio.clip(1e-3))


def _squared_distances(rows: np.ndarray, centres: np.ndarray) -> np.ndarray:
    squares = (rows**2).sum(axis=1)[:, None] + (centres**2).sum(axis=1) - 2 * rows @ centres.T
    return squares.clip(0)


def _least_squares(source: np.ndarray, target: np.ndarray) -> tuple[float, np.ndarray]:
    """Choose the ridge by fitting on each half of the rows and scoring on the other."""
    grams = [half.T @ half / len(half) for half in np.array_split(source, 2)]
    halves = zip(np.array_split(source, 2), np.array_split(target, 2), strict=True)
    gaps = [other.mean(axis=0) - own.mean(axis=0) for own, other in halves]
    losses = np.zeros(len(_RIDGES))
    for train, test in ((0, 1), (1, 0)):
        eigenvalues, vectors = np.linalg.eigh(grams[train])
        path = vectors @ ((gaps[train] @ vectors)[:, None] / (eigenvalues[:, None] + _RIDGES))
        losses += (path * (grams[test] @ path)).sum(axis=0) / 2 - gaps[test] @ path
        # Without a charge for flexibility, the best of many noisy losses wins by luck.
        dof = (eigenvalues[:, None] / (eigenvalues[:, None] + _RIDGES)).sum(axis=0)
        losses += dof * (1 / len(source) + 1 / len(target)) / 2
    ridge = 2 * _RIDGES[losses.argmin()] * np.eye(len(grams[0]))
    return losses.min(), np.linalg.solve(grams[0] + grams[1] + ridge, gaps[0] + gaps[1])
