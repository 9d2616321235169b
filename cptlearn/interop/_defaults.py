"""The one call that every adapter makes."""

from typing import Any

import numpy as np

from .._tables import Table
from ..independence import conditional_permutation_test
from ..results import IndependenceResult


def run_for_search(
    x: Table | np.ndarray, y: Table | np.ndarray, z: Table | np.ndarray, options: dict[str, Any]
) -> IndependenceResult:
    """Test with defaults that suit a graph search: seeded, and stopping early on clear nulls."""
    defaults: dict[str, Any] = {"n_resamples": 1999, "max_exceedances": 20, "random_state": 0}
    return conditional_permutation_test(x, y, z, **(defaults | options))
