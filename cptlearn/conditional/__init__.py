"""scikit-learn estimators that learn the law of X from Z."""

from ._auto import AutoConditional
from ._column import FEW_VALUES
from ._crossfit import (
    CROSS_FITTED,
    ELSEWHERE,
    KNOWN,
    CrossFit,
    FittedLaw,
    check_conditional,
    law_from_own_rows,
)
from ._families import class_codes, class_targets
from ._kernel import KernelGaussian
from ._learner import Learner, plain_labels, predict_held_out, seeded_clone, split_folds
from ._linear import CountRegression, GaussianLinear, Logistic
from ._regression import COMPLEXITIES, EXACT_FIT, Design, Diffuse, Projection, Regression, regress
from ._rows import RowIndex, dependent_rows
from ._wrappers import CategoricalClassifier, GaussianRegressor, LocationScaleRegressor

__all__ = [
    "COMPLEXITIES",
    "CROSS_FITTED",
    "ELSEWHERE",
    "EXACT_FIT",
    "FEW_VALUES",
    "KNOWN",
    "AutoConditional",
    "CategoricalClassifier",
    "CountRegression",
    "CrossFit",
    "Design",
    "Diffuse",
    "FittedLaw",
    "GaussianLinear",
    "GaussianRegressor",
    "KernelGaussian",
    "Learner",
    "LocationScaleRegressor",
    "Logistic",
    "Projection",
    "Regression",
    "RowIndex",
    "check_conditional",
    "class_codes",
    "class_targets",
    "dependent_rows",
    "law_from_own_rows",
    "plain_labels",
    "predict_held_out",
    "regress",
    "seeded_clone",
    "split_folds",
]
