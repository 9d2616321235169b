"""The costliest learner: cross-fitted boosted trees stacked with the other terms."""

from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from .._random import assign_folds
from ._projection import Projection
from ._terms import Atoms, Trees

_FOLDS = 5


def boost(
    fit: Projection, targets: np.ndarray, atoms: Atoms, inputs: list[int], rng: np.random.Generator
) -> tuple[Trees, np.ndarray] | None:
    """Give the trees and their out-of-fold predictions, for the `targets` where they compete.

    These are the linear fit's residuals, whose edges the smooth terms have not yet blurred.
    """
    from sklearn.ensemble import HistGradientBoostingRegressor

    rows, n = np.ascontiguousarray(atoms.stack(inputs)), len(fit)
    folds = assign_folds(n, _FOLDS, rng, fit.groups)
    if folds.max() < _FOLDS - 1:
        return None
    options: dict[str, Any] = {
        "learning_rate": 0.2,
        "max_leaf_nodes": int(np.clip(n // 100, 8, 31)),
        "min_samples_leaf": 10,
        "random_state": int(rng.integers(2**31)),
    }
    models, columns, smooth_errors = [], [], fit.held_out_residuals(rng).T ** 2
    # One OpenMP thread gives the same sums everywhere, and is safe after a fork.
    with threadpool_limits(1, "openmp"):
        for target, rival in zip(targets.T, smooth_errors, strict=True):
            held = folds == 0
            pilot = HistGradientBoostingRegressor(max_iter=300, early_stopping=True, **options)
            pilot.fit(rows[~held], target[~held], X_val=rows[held], y_val=target[held])
            rounds = int(pilot.validation_score_.argmax())
            if np.mean((pilot.predict(rows[held]) - target[held]) ** 2) > 1.15 * rival[held].mean():
                continue
            column, trees = np.empty(n), []
            for fold in range(_FOLDS):
                held = folds == fold
                model = HistGradientBoostingRegressor(
                    max_iter=max(rounds, 1), early_stopping=False, **options
                )
                trees.append(model.fit(rows[~held], target[~held]))
                column[held] = model.predict(rows[held])
            # Out-of-fold noise correlates negatively with the residuals, which must not count.
            if column @ (fit.project(target[:, None])[:, 0]) > 0:
                models.append(trees)
                columns.append(column)
    return (Trees(tuple(inputs), models), np.column_stack(columns)) if models else None
