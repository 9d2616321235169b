"""Does X still matter for Y once Z is accounted for?"""

from .conditional import (
    AutoConditional,
    CategoricalClassifier,
    CountRegression,
    GaussianLinear,
    GaussianRegressor,
    KernelGaussian,
    LocationScaleRegressor,
    Logistic,
)
from .distributions import (
    Categorical,
    CustomLaw,
    Distribution,
    Gaussian,
    Joint,
    LocationScale,
    NegativeBinomial,
)
from .independence import (
    ConditionalPermutationTest,
    ConditionalRandomizationTest,
    conditional_permutation_test,
    conditional_randomization_test,
)
from .pipeline import Pipeline, make_pipeline
from .plotting import NullDistributionDisplay
from .results import IndependenceResult
from .sampling import sample_permutations
from .statistics import GCM, HSIC, DistanceCorrelation, HoldoutLoss, Scorer, Statistic

__version__ = "0.1.0"

__all__ = [
    "GCM",
    "HSIC",
    "AutoConditional",
    "Categorical",
    "CategoricalClassifier",
    "ConditionalPermutationTest",
    "ConditionalRandomizationTest",
    "CountRegression",
    "CustomLaw",
    "DistanceCorrelation",
    "Distribution",
    "Gaussian",
    "GaussianLinear",
    "GaussianRegressor",
    "HoldoutLoss",
    "IndependenceResult",
    "Joint",
    "KernelGaussian",
    "LocationScale",
    "LocationScaleRegressor",
    "Logistic",
    "NegativeBinomial",
    "NullDistributionDisplay",
    "Pipeline",
    "Scorer",
    "Statistic",
    "conditional_permutation_test",
    "conditional_randomization_test",
    "make_pipeline",
    "sample_permutations",
]
