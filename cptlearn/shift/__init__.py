"""Tests and model comparisons for a population other than the one that was sampled."""

from ._compare import compare_models
from ._comparison import ModelComparison
from ._density_ratio import DensityRatio
from ._diagnostics import DegenerateWeightsError, WeightDiagnostics, weight_diagnostics
from ._intervention import InterventionRatio
from ._level_bound import level_bound
from ._propensity import PropensityRatio
from ._resampling import WeightedResamplingTest
from ._resampling_result import ResamplingResult
from ._scorer import shift_scorer
from ._weighted_tests import WeightedTestResult, weighted_correlation_test, weighted_mean_test
from ._weights import Weights

__all__ = [
    "DegenerateWeightsError",
    "DensityRatio",
    "InterventionRatio",
    "ModelComparison",
    "PropensityRatio",
    "ResamplingResult",
    "WeightDiagnostics",
    "WeightedResamplingTest",
    "WeightedTestResult",
    "Weights",
    "compare_models",
    "level_bound",
    "shift_scorer",
    "weight_diagnostics",
    "weighted_correlation_test",
    "weighted_mean_test",
]
