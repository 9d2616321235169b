"""Predicting anything from Z.

One learner serves every purpose: linear terms, and general nonlinear parts that the marginal
likelihood admits and weighs. The fit is a linear smoother, so its held-out predictions and its
effect on any other vector have closed forms.
"""

from ._design import Design, indicator_matrix
from ._estimators import (
    Learner,
    name_gaps,
    plain_labels,
    predict_held_out,
    seeded_clone,
    split_folds,
)
from ._glm import GeneralisedLinear, TooManyCoefficientsError
from ._model import Adjustment, Regression
from ._shared import SharedBasis
from ._smoother import EXACT_FIT, Smoother, standardise
from ._wild import regress_tamed, tamed, usual_range

# What a user may ask for, from the cheapest.
COMPLEXITIES = ("linear", "smooth", "trees")

__all__ = [
    "COMPLEXITIES",
    "EXACT_FIT",
    "Adjustment",
    "Design",
    "GeneralisedLinear",
    "Learner",
    "Regression",
    "SharedBasis",
    "Smoother",
    "TooManyCoefficientsError",
    "indicator_matrix",
    "name_gaps",
    "plain_labels",
    "predict_held_out",
    "regress_tamed",
    "seeded_clone",
    "split_folds",
    "standardise",
    "tamed",
    "usual_range",
]
