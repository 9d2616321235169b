import numpy as np
import pandas as pd
import pytest

import cptlearn as cpt


def _through(tester):
    def run(x, y, z=None, groups=None, **options):
        """Put x and z in one frame, and test it with an estimator."""
        x = x if isinstance(x, pd.Series | pd.DataFrame) else pd.DataFrame(np.asarray(x))
        x = pd.DataFrame(x).add_prefix("x")
        z = pd.DataFrame(index=x.index) if z is None else pd.DataFrame(z, index=x.index)
        table = pd.concat([x, z.rename(columns=str)], axis=1)
        return tester(feature=list(x.columns), **options).fit(table).test(table, y, groups=groups)

    return run


ENTRIES = {
    "cpt": cpt.conditional_permutation_test,
    "crt": cpt.conditional_randomization_test,
    "CPT": _through(cpt.ConditionalPermutationTest),
    "CRT": _through(cpt.ConditionalRandomizationTest),
}


@pytest.fixture(params=ENTRIES)
def run(request):
    """Each of the four entry points, as a seeded function of (x, y, z)."""
    return lambda *data, **options: ENTRIES[request.param](
        *data, **{"n_resamples": 199, "random_state": 0} | options
    )


@pytest.fixture
def data():
    """x, an outcome that depends on it, one that does not, and Z."""
    rng = np.random.default_rng(0)
    z = pd.DataFrame(rng.normal(size=(200, 3)), columns=["a", "b", "c"])
    g, (u, v) = (z.a + z.b**2).to_numpy(), rng.normal(size=(2, 200))
    return g + u, g + v + 0.6 * u, g + v, z
