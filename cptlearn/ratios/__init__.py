"""Weights, their error and diagnostics, and the estimators of a ratio."""

from ._density_ratio import DensityRatio
from ._diagnostics import (
    MIN_EFFECTIVE_SIZE,
    DegenerateWeightsError,
    WeightDiagnostics,
    require_usable,
    weight_diagnostics,
)
from ._estimate import ConfidenceInterval, Estimate, Estimates, estimate_means, ratio_dof
from ._intervention import InterventionRatio
from ._jumps import product_jumps
from ._propensity import PropensityRatio
from ._ratio import fit_ratio, weigh
from ._ratio_error import RatioError, multipliers, sum_by
from ._weights import Weights, unpack

__all__ = [
    "MIN_EFFECTIVE_SIZE",
    "ConfidenceInterval",
    "DegenerateWeightsError",
    "DensityRatio",
    "Estimate",
    "Estimates",
    "InterventionRatio",
    "PropensityRatio",
    "RatioError",
    "WeightDiagnostics",
    "Weights",
    "estimate_means",
    "fit_ratio",
    "multipliers",
    "product_jumps",
    "ratio_dof",
    "require_usable",
    "sum_by",
    "unpack",
    "weigh",
    "weight_diagnostics",
]
