"""Values that once hid an effect or a confounder."""

import numpy as np
import pytest
from scipy import stats

import cptlearn as cpt
from cptlearn._tables import read_table
from cptlearn.learning._codes import find_codes


@pytest.mark.parametrize("codes", [[-999], [999, 998], [-9999, 9999], [1e200]], ids=str)
def test_a_code_in_a_confounder_is_a_gap(run, data, codes):
    x, _, y, z = data
    rows = np.arange(20 if codes[0] < 1e9 else 1)
    coded, gappy = z.copy(), z.copy()
    coded.loc[rows, "a"], gappy.loc[rows, "a"] = np.resize(codes, len(rows)), np.nan
    result, expected = run(x, y, coded), run(x, y, gappy)
    assert (result.pvalue, result.n_rows) == (expected.pvalue, expected.n_rows)
    assert not result.n_omitted or "read as missing" in result.message


def test_ordinary_columns_have_no_codes():
    rng = np.random.default_rng(0)
    columns = [
        np.exp(2 * rng.normal(size=1000)).round(),
        rng.choice([0, 1, 10, 100], 1000),
        rng.integers(2, size=1000) * rng.uniform(100, 110, 1000),
        rng.integers(2, size=1000) * 999,
        rng.poisson(0.05, 1000),
    ]
    assert not find_codes(read_table(np.column_stack(columns)))


@pytest.mark.parametrize("unit", [2.0**-600, 2.0**600])
def test_extreme_units_keep_a_confounder(run, data, unit):
    x, _, y, z = data
    assert run(x, y, z * unit).pvalue == run(x, y, z).pvalue


@pytest.mark.parametrize(
    "extra", [lambda z: z.b, lambda z: 3 - 2 * z.a, lambda z: z.a + z.c, lambda z: 7.0]
)
def test_a_redundant_column_changes_nothing(run, data, extra):
    x, _, y, z = data
    more, clean = run(x, y, z.assign(extra=extra)), run(x, y, z)
    assert more.statistic == pytest.approx(clean.statistic, rel=1e-2)
    assert more.pvalue == pytest.approx(clean.pvalue, abs=0.02)


@pytest.mark.parametrize("where", [0, 1])
def test_one_wild_value_hides_no_effect(run, data, where):
    arrays = [data[0].copy(), data[1].copy()]
    arrays[where][5] = 99_999
    assert run(*arrays, data[3]).pvalue <= 0.01


def test_a_tiny_residual_is_still_tested():
    rng = np.random.default_rng(0)
    z, (u, v) = rng.normal(size=(500, 2)), rng.normal(size=(2, 500))
    result = cpt.conditional_permutation_test(z[:, 0] ** 2 + 1e-3 * u, u + v, z, n_resamples=99)
    assert result.pvalue == 0.01


def test_two_rare_variables_do_as_well_as_fishers_test():
    x, y = np.zeros((2, 3000), bool)
    x[:40], y[36:76] = True, True
    order = np.random.default_rng(0).permutation(3000)
    result = cpt.conditional_permutation_test(x[order], y[order], random_state=0)
    exact = stats.fisher_exact([[4, 36], [36, 2924]]).pvalue
    assert abs(result.pvalue - exact) < 4 * np.sqrt(exact / 9999)


def test_more_columns_of_y_never_lower_the_statistic(data):
    x, y, _, z = data
    others = np.random.default_rng(1).normal(size=(200, 8)) + np.sin(3 * z.to_numpy()[:, :1])
    one, many = (
        cpt.conditional_permutation_test(x, outcome, z, n_resamples=9, random_state=0).statistic
        for outcome in (y, np.c_[y, others])
    )
    assert many >= one - 1e-9
