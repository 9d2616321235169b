"""Does X still matter for Y once Z is accounted for?"""

from . import datasets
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
    diagnose_fit,
    diagnose_mixing,
    diagnose_movement,
    excess_error_bound,
)
from .iv import (
    CIVConditions,
    ConfidenceSet,
    Identifiability,
    IVRegression,
    IVSummary,
    IVTest,
    TimeSeriesIV,
    WeakInstrumentWarning,
    civ_conditions,
    var_identifiability,
)
from .pipeline import Pipeline, make_pipeline
from .plotting import FitDisplay, MixingDisplay, MovementDisplay, NullDistributionDisplay
from .results import FitDiagnostics, IndependenceResult, MixingDiagnostics, MovementDiagnostics
from .sampling import sample_permutations
from .selection import (
    ConditionalEliminator,
    ConditionalSelector,
    SelectionDisplay,
    SelectionSummary,
    conditional_scores,
)
from .statistics import GCM, HSIC, DistanceCorrelation, HoldoutLoss, Scorer, Statistic

__version__ = "0.1.0"

__all__ = [
    "GCM",
    "HSIC",
    "AutoConditional",
    "CIVConditions",
    "Categorical",
    "CategoricalClassifier",
    "ConditionalEliminator",
    "ConditionalPermutationTest",
    "ConditionalRandomizationTest",
    "ConditionalSelector",
    "ConfidenceSet",
    "CountRegression",
    "CustomLaw",
    "DistanceCorrelation",
    "Distribution",
    "FitDiagnostics",
    "FitDisplay",
    "Gaussian",
    "GaussianLinear",
    "GaussianRegressor",
    "HoldoutLoss",
    "IVRegression",
    "IVSummary",
    "IVTest",
    "Identifiability",
    "IndependenceResult",
    "Joint",
    "KernelGaussian",
    "LocationScale",
    "LocationScaleRegressor",
    "Logistic",
    "MixingDiagnostics",
    "MixingDisplay",
    "MovementDiagnostics",
    "MovementDisplay",
    "NegativeBinomial",
    "NullDistributionDisplay",
    "Pipeline",
    "Scorer",
    "SelectionDisplay",
    "SelectionSummary",
    "Statistic",
    "TimeSeriesIV",
    "WeakInstrumentWarning",
    "civ_conditions",
    "conditional_permutation_test",
    "conditional_randomization_test",
    "conditional_scores",
    "datasets",
    "diagnose_fit",
    "diagnose_mixing",
    "diagnose_movement",
    "excess_error_bound",
    "make_pipeline",
    "sample_permutations",
    "var_identifiability",
]
