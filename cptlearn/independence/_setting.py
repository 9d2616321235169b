"""The law that a test of some rows would use, for the diagnostics to examine."""

from typing import Any, NamedTuple

import numpy as np

from .._parallel import serial_blas
from .._random import RandomState, draw_seed, stream
from .._tables import check_count, complete_rows, read_groups, read_labels
from ..conditional import check_conditional, dependent_rows, law_from_own_rows
from ..distributions import Distribution
from ..learning import Design
from ..sampling import encode_possible, match_law
from ._engine import model_seed
from ._functions import read_inputs


class Setting(NamedTuple):
    law: Distribution
    values: np.ndarray
    design: Design
    rng: np.random.Generator


def set_up(
    x: Any,
    z: Any,
    conditional: Any,
    random_state: RandomState,
    groups: Any,
    strata: Any = None,
    categorical_features: Any = None,
    for_swaps: bool = False,
) -> Setting:
    """Find the law that a test of these rows would use; `for_swaps`, as its sampler sees it."""
    x, z = read_inputs(x, z, categorical_features, conditional, groups=groups, strata=strata)
    complete_rows({"x": x.values})
    check_count(len(x), "The number of rows", 3)
    seed = draw_seed(random_state)
    design = Design(z, None if strata is None else read_labels(strata, "strata"))
    if isinstance(conditional, Distribution):
        law = match_law(conditional, len(x))
    else:
        codes = dependent_rows(z, x, read_groups(groups)[0])
        with serial_blas():
            law = law_from_own_rows(
                check_conditional(conditional), design, x, codes, model_seed(seed)
            ).law
        law = law.unrounded() if for_swaps else law
    return Setting(law, encode_possible(law, x), design, stream(seed, 6))
