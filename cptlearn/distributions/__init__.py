"""The law of X for each row."""

from ._base import Distribution, SwapFamily, SwapTerms, concatenate
from ._categorical import Categorical
from ._count import NegativeBinomial
from ._custom import CustomLaw
from ._exchangeable import Exchangeable
from ._gaussian import Gaussian
from ._joint import Joint
from ._location_scale import LocationScale

__all__ = [
    "Categorical",
    "CustomLaw",
    "Distribution",
    "Exchangeable",
    "Gaussian",
    "Joint",
    "LocationScale",
    "NegativeBinomial",
    "SwapFamily",
    "SwapTerms",
    "concatenate",
]
