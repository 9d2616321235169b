"""Tests for a shift, and tests for a population other than the one that was sampled."""

from ._detect import detect_shift
from ._level_bound import level_bound
from ._report import ShiftDisplay, ShiftReport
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
    "ShiftDisplay",
    "ShiftReport",
    "WeightedResamplingTest",
    "WeightedTestResult",
    "detect_shift",
    "level_bound",
    "weighted_correlation_test",
    "weighted_difference_test",
    "weighted_mean_test",
]
