"""Level and power, by seeded simulation."""

from functools import partial

import numpy as np
import pytest

import cptlearn as cpt
from benchmarks import nulls, power, random_nulls, real_data, yardstick
from tests.checks import assert_rate_at_least, assert_rate_at_most
from tests.sampling.test_permutations import FAMILIES, make

TESTS = {"cpt": cpt.conditional_permutation_test, "crt": cpt.conditional_randomization_test}
both_tests = pytest.mark.parametrize("test", TESTS.values(), ids=TESTS)


@pytest.mark.parametrize("pairing", ["auto", "uniform"])
@pytest.mark.parametrize("family", [name for name in FAMILIES.split() if name != "custom"])
def test_known_law_holds_the_level_after_one_sweep(family, pairing):
    """y is a function of the law alone, so any leak of Z into the copies would show."""
    _, law, _ = make(family, 60)
    y, options = law.expected_features()[-1], {"n_sweeps": 1, "pairing": pairing, "n_resamples": 19}
    pvalues = [
        TESTS["cpt"](
            x, y, conditional=law, statistic="correlation", random_state=k, **options
        ).pvalue
        for k, x in enumerate(law.sample(200, 0))
    ]
    assert_rate_at_most(np.count_nonzero(np.array(pvalues) <= 0.1), 200, 0.1)


@both_tests
def test_bikeshare_table(data_file, test):
    data_file("bikeshare_oct2011.csv.gz")
    runs = [real_data.bikeshare_tests(test, seed) for seed in range(12)]
    pvalues = np.array([[result.pvalue for result in run] for run in runs])
    np.testing.assert_allclose(
        [r.statistic for r in runs[0]], real_data.BIKESHARE["statistic"], atol=1e-6
    )
    np.testing.assert_allclose(
        pvalues.mean(axis=0), real_data.BIKESHARE[runs[0][0].method], atol=0.015
    )
    assert pvalues.std(axis=0, ddof=1).max() <= 0.02


def assert_level(pvalues):
    assert_rate_at_most(np.count_nonzero(pvalues <= 0.05), len(pvalues), 0.055)
    assert_rate_at_most(np.count_nonzero(pvalues <= 0.005), len(pvalues), 0.0075)


def pooled(test, designs, runs, first=0):
    """Give each design runs of its own. Pooled, they bound the level more tightly."""
    found = [
        nulls.pvalues(test, design, runs, first + k * runs, **nulls.QUICK)
        for k, design in enumerate(designs)
    ]
    for pvalues in found:
        assert_level(pvalues)
    return np.concatenate(found)


@pytest.mark.slow
@pytest.mark.parametrize("first", [0, 1000])
def test_level_on_random_nulls(first):
    families = random_nulls.TUNED | random_nulls.FRESH
    tables = (
        random_nulls.draw(family, first + seed, n=400 + 10 * seed)
        for family in families
        for seed in range(30)
    )
    found = [yardstick.default(table.data, seed) for seed, table in enumerate(tables)]
    assert_level(np.array(found))


@pytest.mark.slow
def test_power_on_random_nulls():
    found = [yardstick.powers(family, range(20), n=800) for family in random_nulls.TUNED]
    default, oracle = np.mean(found, axis=0)
    assert default >= 0.75 * oracle


@pytest.mark.slow
@both_tests
def test_level_on_the_eight_nulls(test):
    assert_level(pooled(test, nulls.EIGHT.values(), 100))


@pytest.mark.slow
@both_tests
def test_level_on_other_nulls(test):
    designs = [design for name, design in nulls.OTHERS.items() if "5,000" not in name]
    assert_level(pooled(test, designs, 40))


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["HARD", "SHARP", "WIDE"])
def test_level_under_joint_sharp_or_diffuse_confounding(kind):
    designs = [design for name, design in getattr(nulls, kind).items() if "4,000" not in name]
    assert_level(pooled(TESTS["cpt"], designs, 50))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["n = 200, p = 60", "40 groups of 6, x varies"])
@pytest.mark.parametrize("alternative", ["greater", "less"])
def test_one_sided_level(name, alternative):
    pvalues = nulls.pvalues(
        TESTS["cpt"], nulls.OTHERS[name], 400, alternative=alternative, **nulls.QUICK
    )
    assert_rate_at_most(np.count_nonzero(pvalues <= 0.05), 400, 0.055)


@pytest.mark.slow
def test_power_is_near_that_of_the_true_regressions():
    found = [power.default_and_oracle(TESTS["cpt"], n, 80, **nulls.QUICK) for n in nulls.EIGHT]
    default, oracle = np.transpose(found)
    assert default.mean() >= oracle.mean() - 0.06 and (default >= oracle - 0.15).all()


@pytest.mark.slow
@pytest.mark.parametrize("unequal", [False, True])
def test_power_under_strong_confounding(unequal):
    alike, uniform, randomization = power.strong_confounding(600, unequal)
    assert alike >= 2 * uniform and alike >= 0.85 * randomization


@pytest.mark.slow
@pytest.mark.parametrize("through", ["square", "spread"])
def test_hsic_finds_what_gcm_cannot(through):
    def hits(statistic, effect):
        design = partial(power.hidden_dependence, through=through, effect=effect)
        pvalues = nulls.pvalues(TESTS["cpt"], design, 100, statistic=statistic, **nulls.QUICK)
        return np.count_nonzero(pvalues <= 0.05)

    assert_rate_at_least(hits("hsic", 1), 100, 0.9)
    assert_rate_at_most(hits("gcm", 1), 100, 0.06)


@pytest.mark.slow
@pytest.mark.parametrize("statistic", ["hsic", "dcor"])
@pytest.mark.parametrize("name", ["square", "heteroskedastic"])
def test_kernel_statistics_hold_the_level(name, statistic):
    pvalues = nulls.pvalues(
        TESTS["cpt"], nulls.EIGHT[name], 200, statistic=statistic, **nulls.QUICK
    )
    assert_rate_at_most(np.count_nonzero(pvalues <= 0.05), 200, 0.055)


@pytest.mark.slow
def test_holdout_test_is_exact_with_a_known_law():
    from sklearn.tree import DecisionTreeRegressor

    def design(rng):
        z, u, v = rng.normal(size=(3, 100))
        return {"x": z + u, "y": z**2 + z + v, "z": z, "conditional": cpt.Gaussian(z, 1)}

    statistic = cpt.HoldoutLoss(DecisionTreeRegressor())
    for test in TESTS.values():
        pvalues = nulls.pvalues(test, design, 400, statistic=statistic, n_resamples=19)
        assert_rate_at_most(np.count_nonzero(pvalues <= 0.1), 400, 0.1)
