"""The CPT and the CRT: one engine, two sources of copies."""

from ._bound import excess_error_bound
from ._chain_checks import diagnose_mixing, diagnose_movement
from ._checks import check_outcome_left_out
from ._engine import Experiment, Options, check_classes, model_seed, prepare
from ._fit_checks import diagnose_fit
from ._functions import conditional_permutation_test, conditional_randomization_test
from ._sample import Sample
from ._testers import ConditionalPermutationTest, ConditionalRandomizationTest, Tester
from ._units import find_units

__all__ = [
    "ConditionalPermutationTest",
    "ConditionalRandomizationTest",
    "Experiment",
    "Options",
    "Sample",
    "Tester",
    "check_classes",
    "check_outcome_left_out",
    "conditional_permutation_test",
    "conditional_randomization_test",
    "diagnose_fit",
    "diagnose_mixing",
    "diagnose_movement",
    "excess_error_bound",
    "find_units",
    "model_seed",
    "prepare",
]
