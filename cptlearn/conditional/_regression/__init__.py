"""The automatic regression on Z, shared by the conditional models and the statistics.

A test needs a small bias more than a small prediction error, so terms are chosen leniently and
fitted without shrinkage. The fit is then a projection, whose held-out predictions and whose
effect on any other vector have closed forms.
"""

from ._design import Design
from ._diffuse import Diffuse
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
    "Projection",
    "Regression",
    "regress",
]
