import numpy as np
import pytest

import cptlearn as cpt
from benchmarks.selection_designs import DESIGNS, simulate
from tests.checks import assert_rate_at_most


@pytest.mark.slow
@pytest.mark.parametrize("name", DESIGNS)
def test_false_discovery_rate(name):
    false, found = simulate(DESIGNS[name], 50)
    # Under the global null each run scores 0 or 1, so 50 of them leave a wide Monte Carlo error.
    assert false.mean() <= 0.1 + max(0.02, 2.5 * false.std() / np.sqrt(50))
    assert name == "global null" or found.mean() > 0.6


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [{"correction": "holm"}, {"selector": cpt.ConditionalEliminator}],
    ids=["holm", "eliminator"],
)
def test_familywise_error(options):
    false, _ = simulate(DESIGNS["blocks"], 40, **options)
    assert_rate_at_most(np.count_nonzero(false), 40, 0.1)
