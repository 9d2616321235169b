"""Which model is best in a population other than the one that was sampled."""

from ._compare import compare_models
from ._result import ModelComparison
from ._scorer import shift_scorer

__all__ = ["ModelComparison", "compare_models", "shift_scorer"]
