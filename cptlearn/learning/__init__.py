"""Predicting anything from Z."""

from ._design import Design
from ._diffuse import Diffuse
from ._estimators import (
    Learner,
    name_gaps,
    plain_labels,
    predict_held_out,
    seeded_clone,
    split_folds,
)
from ._glm import GeneralisedLinear
from ._model import Regression
from ._projection import EXACT_FIT, Projection
from ._search import COMPLEXITIES, regress

__all__ = [
    "COMPLEXITIES",
    "EXACT_FIT",
    "Design",
    "Diffuse",
    "GeneralisedLinear",
    "Learner",
    "Projection",
    "Regression",
    "name_gaps",
    "plain_labels",
    "predict_held_out",
    "regress",
    "seeded_clone",
    "split_folds",
]
