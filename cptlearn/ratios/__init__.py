"""Weights, their error and diagnostics, and the estimators of a ratio."""

from ._density_ratio import OVERLAPS, DensityRatio
from ._diagnostics import (
    MIN_EFFECTIVE_SIZE,
    DegenerateWeightsError,
    WeightDiagnostics,
    require_usable,
    weight_diagnostics,
)
from ._estimate import (
    UNBOUNDED,
    ConfidenceInterval,
    Estimate,
    Estimates,
    estimate_difference,
    estimate_means,
    ratio_dof,
)
from ._intervention import InterventionRatio
from ._jumps import product_jumps
from ._outcome_change import outcome_pvalue
from ._pooled import Pooled, pool
from ._propensity import PropensityRatio
from ._ratio import fit_ratio, weigh
from ._ratio_error import RatioError, multipliers, sum_by
from ._rows import row_axis, select_rows, systematic_resample
from ._weights import Weights, declared, read_sampling, unpack

__all__ = [
    "MIN_EFFECTIVE_SIZE",
    "OVERLAPS",
    "UNBOUNDED",
    "ConfidenceInterval",
    "DegenerateWeightsError",
    "DensityRatio",
    "Estimate",
    "Estimates",
    "InterventionRatio",
    "Pooled",
    "PropensityRatio",
    "RatioError",
    "WeightDiagnostics",
    "Weights",
    "declared",
    "estimate_difference",
    "estimate_means",
    "fit_ratio",
    "multipliers",
    "outcome_pvalue",
    "pool",
    "product_jumps",
    "ratio_dof",
    "read_sampling",
    "require_usable",
    "row_axis",
    "select_rows",
    "sum_by",
    "systematic_resample",
    "unpack",
    "weigh",
    "weight_diagnostics",
]
