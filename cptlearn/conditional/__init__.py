"""scikit-learn estimators that learn the law of X from Z."""

from ._auto import AutoConditional
from ._column import FEW_VALUES
from ._crossfit import (
    CROSS_FITTED,
    KNOWN,
    CrossFit,
    FittedLaw,
    check_conditional,
    law_from_own_rows,
)
from ._families import class_codes, class_targets
from ._kernel import KernelGaussian
from ._linear import CountRegression, GaussianLinear, Logistic
from ._rows import RowIndex, dependent_rows
from ._wrappers import CategoricalClassifier, GaussianRegressor, LocationScaleRegressor

__all__ = [
    "CROSS_FITTED",
    "FEW_VALUES",
    "KNOWN",
    "AutoConditional",
    "CategoricalClassifier",
    "CountRegression",
    "CrossFit",
    "FittedLaw",
    "GaussianLinear",
    "GaussianRegressor",
    "KernelGaussian",
    "LocationScaleRegressor",
    "Logistic",
    "RowIndex",
    "check_conditional",
    "class_codes",
    "class_targets",
    "dependent_rows",
    "law_from_own_rows",
]
