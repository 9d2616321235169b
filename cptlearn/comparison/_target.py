"""From the ways to describe a target to one weight for each source row."""

from typing import Any

import numpy as np
from sklearn.base import clone

from .._tables import check_aligned, check_choice
from ..ratios import (
    OVERLAPS,
    DensityRatio,
    Weights,
    declared,
    fit_ratio,
    read_sampling,
    row_axis,
    weigh,
)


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
