"""Effects and their intervals, against least squares, the p-value and simulation."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import cptlearn as cpt
from benchmarks import effects
from cptlearn import conditional_permutation_test as permutation_test

from ..checks import assert_rate_at_most

LINEAR = {"conditional": cpt.GaussianLinear(), "statistic": cpt.GCM("linear"), "random_state": 0}


def linear_table(n=2000, effect=2.0, seed=0):
    rng = np.random.default_rng(seed)
    z, (u, v) = rng.normal(size=(n, 3)), rng.normal(size=(2, n))
    x = 10 + 3 * (z[:, 0] + u)
    return x, effect * x + 20 * z[:, 0] + 5 * v * (1 + np.abs(u)), z


def test_a_linear_effect_is_that_of_least_squares():
    x, y, z = linear_table()
    result = permutation_test(x, y, z, **LINEAR)
    fit = sm.OLS(y, sm.add_constant(np.c_[x, z])).fit(cov_type="HC2")
    assert result.effect == pytest.approx(fit.params[1], abs=0.02 * fit.bse[1])
    assert result.confidence_interval() == pytest.approx(fit.conf_int()[1], abs=0.1 * fit.bse[1])
    assert "95% interval" in repr(result)
    assert pickle.loads(pickle.dumps(result)).confidence_interval() == result.confidence_interval()


def test_a_confounder_as_strong_as_the_robustness_value_explains_the_effect():
    rng = np.random.default_rng(0)
    z, hidden, u, v = rng.normal(size=(4, 20_000))
    x, y = z + 0.3**0.5 * hidden + 0.7**0.5 * u, z + 0.3**0.5 / 0.7 * hidden + v
    result = permutation_test(x, y, z, n_resamples=9, **LINEAR)
    assert result.robustness_value == pytest.approx(0.3, abs=0.02)


@pytest.mark.parametrize("alternative", ["two-sided", "greater", "less"])
@pytest.mark.parametrize("kind", ["plain", "groups", "binary", "stopped"])
def test_zero_is_excluded_exactly_when_the_test_rejects(data, alternative, kind):
    x, _, y, z = data
    options = {"alternative": alternative, "n_resamples": 999, "random_state": 0}
    options |= {"groups": {"groups": np.arange(200) // 4}, "stopped": {"max_exceedances": 15}}.get(
        kind, {}
    )
    x, sign = (x > 1 if kind == "binary" else x), -1 if alternative == "less" else 1
    for effect in (0.1, 0.2, 0.6):
        result = permutation_test(x, y + sign * effect * x, z, **options)
        for alpha in (0.01, 0.05, 0.1, max(result.pvalue, 0.002) if result.pvalue < 0.1 else 0.02):
            low, high = result.confidence_interval(1 - alpha)
            assert (not low <= 0 <= high) == (result.pvalue <= round(alpha, 12))
            assert low < result.effect < high


def test_classes_and_columns_have_effects_by_label():
    rng = np.random.default_rng(0)
    z, noise = rng.normal(size=3000), rng.normal(size=(3000, 2))
    arm = np.array(list("abc"))[np.digitize(z + rng.normal(size=3000), [-0.7, 0.7])]
    y = pd.DataFrame(noise + np.c_[z + (arm == "b") + 3 * (arm == "c"), z], columns=["p", "q"])
    one, both = (permutation_test(arm, outcome, z, n_resamples=9) for outcome in (y.p, y))
    assert one.effect == pytest.approx({"b": 1, "c": 3}, abs=0.2)
    truth = {("b", "p"): 1, ("c", "p"): 3, ("b", "q"): 0, ("c", "q"): 0}
    assert both.effect == pytest.approx(truth, abs=0.2)
    intervals = both.confidence_interval(0.999)
    assert all(low < truth[label] < high < low + 0.6 for label, (low, high) in intervals.items())


def test_a_binary_y_gives_a_difference_in_risk():
    rng = np.random.default_rng(0)
    dose = 10 * rng.integers(2, size=4000)
    ill = np.where(rng.random(4000) < 0.2 + 0.03 * dose, "yes", "no")
    result = permutation_test(dose, ill, n_resamples=9)
    difference = np.mean(ill[dose == 10] == "yes") - np.mean(ill[dose == 0] == "yes")
    assert result.effect == pytest.approx(difference / 10)


def test_no_interval_says_why(data):
    x, y, _, z = data
    kernel = permutation_test(x, y, z, statistic="hsic", n_resamples=9)
    assert kernel.effect is None and kernel.robustness_value is None
    for result, reason in [
        (kernel, "gcm"),
        (permutation_test(z.a, y, z), "Nothing is left"),
        (permutation_test(x, y, z, n_resamples=9), "at least 19"),
    ]:
        with pytest.raises(ValueError, match=reason):
            result.confidence_interval()


@pytest.mark.slow
@pytest.mark.parametrize("kind", effects.KINDS)
def test_coverage(kind):
    covered, widths = effects.simulate(kind, range(100), n=500)
    assert_rate_at_most(np.count_nonzero(~covered), 100, 0.05)
    assert np.median(widths) < 1.5
