"""What the automatic regression finds, and what it leaves alone."""

import numpy as np
import pytest

from benchmarks import nulls, random_nulls
from cptlearn._tables import read_table
from cptlearn.learning import Design, Regression, tamed


def regress(z, y, groups=None):
    return Regression(Design(read_table(z)), y[:, None], groups, np.random.default_rng(0))


def squared_error(regression, y, mean):
    return ((y - regression.scale * regression.fit.residuals[:, 0] - mean) ** 2).sum()


@pytest.mark.parametrize("family", random_nulls.TUNED)
def test_the_fit_is_near_the_truth(family):
    tables = [random_nulls.draw(family, seed, 600, 15) for seed in range(4)]
    errors = [squared_error(regress(t.z, t.y), t.y, t.mean) for t in tables]
    assert np.mean(errors) < 0.2 * 600


@pytest.mark.parametrize("p", [5, 60])
def test_a_linear_truth_gains_little_else(p):
    rng, excess = np.random.default_rng(0), []
    for _ in range(10):
        z = rng.normal(size=(500, p))
        mean = z @ rng.normal(size=p) / np.sqrt(p)
        y = mean + rng.normal(size=500)
        excess.append(squared_error(regress(z, y), y, mean) - p - 1)
    assert np.mean(excess) < 12


@pytest.mark.parametrize("p", [12, 13, 50])
def test_a_product_with_no_main_effect_is_found_among_any_number_of_columns(p):
    rng = np.random.default_rng(p)
    z = rng.normal(size=(500, p))
    y = 4 * np.tanh(z[:, -3:]).prod(axis=1) + rng.normal(size=500)
    assert {p - 3, p - 2, p - 1} <= set(
        np.concatenate([b.part.columns for b in regress(z, y).blocks])
    )


def test_rows_with_the_same_z_share_an_intercept():
    rng = np.random.default_rng(0)
    cell = rng.integers(128, size=1000)
    z, mean = (cell[:, None] >> np.arange(7)) % 2, rng.normal(size=128)[cell]
    y = mean + rng.normal(size=1000)
    assert squared_error(regress(z, y), y, mean) < 160


def test_a_column_that_tells_groups_apart_does_not_absorb_their_noise():
    for seed in range(5):
        visits = nulls.visits(np.random.default_rng(seed), varying=False)
        fit = regress(visits["z"], visits["x"] + visits["y"], visits["groups"]).adjustment().fit
        assert fit.spare > 240 - 35


def test_new_rows_are_predicted_like_the_fitted_ones():
    table = random_nulls.draw("process", 0, 400, 6)
    regression = regress(table.z, table.y)
    fitted = table.y - regression.scale * regression.fit.residuals[:, 0]
    regression.release()
    np.testing.assert_allclose(regression.predict(read_table(table.z))[:, 0], fitted, atol=0.02)


def test_only_a_value_that_z_does_not_predict_is_tamed():
    rng = np.random.default_rng(0)
    z, y = rng.normal(size=(2, 200))
    z[0], y = 100, y + np.r_[100, z[1:]]
    y[1] = 9999
    result = tamed(y, Design(read_table(z)))
    assert result[0] > 80 and result[1] < 20 and (result[2:] == y[2:]).all()
