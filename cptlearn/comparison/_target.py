"""From the ways to describe a target to one weight for each source row, and its labels' check."""

from typing import Any

import numpy as np
from sklearn.base import clone

from .._random import stream
from .._tables import check_aligned, check_choice
from ..ratios import (
    OVERLAPS,
    DensityRatio,
    Weights,
    declared,
    fit_ratio,
    outcome_pvalue,
    pool,
    read_sampling,
    row_axis,
    weigh,
)

# Stricter than a test's usual level, since a false alarm withholds a valid answer.
_REFUSAL_LEVEL = 0.01


def target_weights(ratio: Any, X: Any, overlap: str, seed: int, **side_data: Any) -> Any:
    """Give the ratio times the sampling weights; `side_data` is what `DensityRatio.fit` takes."""
    check_choice(overlap, "overlap", OVERLAPS)
    n_rows, sample_weight = np.shape(row_axis(X))[0], side_data["sample_weight"]
    has_target = side_data["X_target"] is not None
    if not has_target and side_data["sample_weight_target"] is not None:
        raise ValueError("sample_weight_target weighs the rows of X_target, which is missing.")
    if ratio is None and not has_target and sample_weight is None:
        raise ValueError(
            "Describe the target with X_target, a sample of its rows, or with a known ratio."
        )
    if ratio is None:
        ratio = DensityRatio() if has_target else Weights.known(np.ones(n_rows))
    if overlap == "trim" and getattr(ratio, "overlap", None) != "trim":
        if not (has_target and isinstance(ratio, DensityRatio)):
            raise ValueError(
                'overlap="trim" finds what the source covers by fitting a DensityRatio, so it '
                'needs X_target and no other kind of ratio, or a DensityRatio(overlap="trim").'
            )
        ratio = clone(ratio).set_params(overlap="trim")
    ratio = fit_ratio(ratio, X, seed, **side_data)
    if hasattr(ratio, "is_weighted_"):
        return ratio.weights(X, sample_weight)
    if callable(getattr(ratio, "weights", ratio)):
        weights = weigh(ratio, X)
    else:
        check_aligned(X=row_axis(X), ratio=declared(ratio, "ratio"))
        weights = ratio
    if sample_weight is None:
        return weights
    if getattr(weights, "is_estimated", False):
        raise ValueError(
            "These weights were estimated, and sample_weight must be known to the fit. Pass "
            "X_target or a DensityRatio with it, or leave it out if the weights already hold it."
        )
    return Weights.known(weights).ravel() * read_sampling(sample_weight, n_rows, "sample_weight")


def check_labels(
    X: Any, y: Any, y_target: Any, trimmed: np.ndarray | None, seed: int, **side_data: Any
) -> float:
    """Refuse if the target's labels show that y given X has changed; else give the p-value."""
    if side_data["X_target"] is None:
        raise ValueError("y_target labels the rows of X_target, which is missing.")
    pooled = pool(X, side_data["X_target"], side_data["groups"], side_data["groups_target"])
    check_aligned(X_target=side_data["X_target"], y_target=y_target)
    n_target = np.count_nonzero(pooled.is_target)
    sizes = {"sample_weight": len(pooled.table) - n_target, "sample_weight_target": n_target}
    # Keeping rows in proportion to their sampling weights leaves plain samples of the populations.
    chances = np.concatenate([read_sampling(side_data[k], int(n), k) for k, n in sizes.items()])
    usable = stream(seed, 21).random(len(chances)) < chances
    if trimmed is not None and len(trimmed) == n_target:
        usable[pooled.is_target] &= ~trimmed
    pvalue = outcome_pvalue(pooled, y, y_target, seed, usable)
    if pvalue <= _REFUSAL_LEVEL:
        raise ValueError(
            f"y_target shows that y given X differs between source and target (p = {pvalue:.2g}), "
            "so no weights on the source's rows can give the scores in the target. Add the columns "
            "that explain the change, or score the models on labelled rows of the target."
        )
    return pvalue
