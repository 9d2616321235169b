"""Tests for a population other than the one that was sampled."""

from ._level_bound import level_bound
from ._resampling import WeightedResamplingTest
from ._resampling_result import ResamplingResult
from ._weighted_tests import (
    WeightedTestResult,
    weighted_correlation_test,
    weighted_difference_test,
    weighted_mean_test,
)

__all__ = [
    "ResamplingResult",
    "WeightedResamplingTest",
    "WeightedTestResult",
    "level_bound",
    "weighted_correlation_test",
    "weighted_difference_test",
    "weighted_mean_test",
]
