"""The automatic regression's parts, against dense formulas and known truths."""

import numpy as np
import pandas as pd
import pytest
from sklearn.preprocessing import scale

import cptlearn as cpt
from benchmarks import nulls
from cptlearn._tables import read_table
from cptlearn.learning import Design, Diffuse, regress
from cptlearn.learning._bins import FineBins
from cptlearn.learning._terms import Spline
from tests.checks import assert_rate_at_least, assert_rate_at_most


@pytest.mark.parametrize("hidden", [[], [3, 4]])
def test_diffuse_fit_is_the_best_linear_unbiased_prediction(hidden):
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(60, 90))
    y = 4 * Z[:, 0] + Z @ rng.normal(size=90) / 8 + rng.normal(size=60)
    fitted = Diffuse(Design(read_table(Z)).without(hidden), y[:, None]).fitted()[:, 0]

    Z, y = np.delete(scale(Z), hidden, axis=1), scale(y)
    terms, kernel = np.c_[np.ones(60), Z[:, 0]], Z @ Z.T
    outside = np.linalg.svd(terms)[0][:, 2:]
    kernel, y = outside.T @ kernel @ outside, outside.T @ y
    candidates = []
    for penalty in 2.0 ** np.arange(-4, 1.1, 0.5) * kernel.trace() / 58:
        covariance = kernel + penalty * np.eye(58)
        solved = np.linalg.solve(covariance, y)
        loss = 58 * np.log(y @ solved) + np.linalg.slogdet(covariance)[1]
        candidates.append((loss, outside @ kernel @ solved))
    np.testing.assert_allclose(fitted, min(candidates, key=lambda pair: pair[0])[1], atol=1e-8)


def test_diffuse_evidence_is_standard_on_noise():
    rng = np.random.default_rng(0)
    design = Design(read_table(rng.normal(size=(80, 120))))
    scores = [Diffuse(design, y).evidence() for y in rng.normal(size=(500, 80, 1))]
    assert np.mean(scores) == pytest.approx(0, abs=0.15)
    assert np.std(scores) == pytest.approx(1, abs=0.12)


@pytest.mark.parametrize("statistic", ["gcm", "hsic"])
def test_slight_effects_of_more_columns_than_rows_are_no_discovery(statistic):
    design = nulls.WIDE["all of 150 columns, n = 100"]
    test = cpt.conditional_permutation_test
    pvalues = nulls.pvalues(test, design, 30, statistic=statistic, **nulls.QUICK)
    assert_rate_at_most(np.count_nonzero(pvalues <= 0.05), 30, 0.06)


def test_a_real_effect_shows_through_slight_effects_of_many_columns():
    results = []
    for seed in range(20):
        data = nulls.wide(np.random.default_rng(seed), n=200, p=250)
        data["y"] += data["x"]
        results.append(cpt.conditional_permutation_test(**data, random_state=seed, **nulls.QUICK))
    assert_rate_at_least(sum(result.pvalue <= 0.05 for result in results), 20, 0.9)
    assert any("slight effects of many columns" in result.message for result in results)


@pytest.mark.parametrize("n", [1000, 7000])
@pytest.mark.parametrize(
    "boundary", [lambda a, b: (a - 0.2) * (b + 0.3), lambda a, b: a**2 + 2 * b**2 - 2 - a * b]
)
def test_jumps_are_found_where_they_are(n, boundary):
    rng = np.random.default_rng(n)
    Z, new = rng.normal(size=(2, n, 4))

    def truth(z):
        return np.sign(boundary(z[:, 0], z[:, 1])) + z[:, 3]

    model = cpt.AutoConditional(random_state=0).fit(Z, truth(Z) + 0.5 * rng.normal(size=n))
    assert np.mean(np.abs(model.predict_distribution(new).mean - truth(new)) > 0.5) < 0.02


def test_logistic_refuses_far_more_coefficients_than_rows():
    Z = np.random.default_rng(0).normal(size=(150, 40))
    with pytest.raises(ValueError, match="the limit for 150 rows is 1,000"):
        cpt.Logistic().fit(Z, pd.Series(np.arange(150) % 50, dtype="category"))


def test_splines_weighed_on_fine_bins_score_as_on_the_rows():
    rng = np.random.default_rng(0)
    Z = np.c_[rng.lognormal(size=5000), rng.normal(size=5000)]
    y = np.sin(2 * Z[:, :1]) / 3 + Z[:, 1:] + rng.normal(size=(5000, 1))
    design = Design(read_table(Z))
    fit, column = regress(design, y, None, rng, complexity="linear").fit, design.matrix[:, 0]
    for pieces in (2, 8, 32):
        spline = Spline((0,), np.quantile(column, np.linspace(0, 1, pieces + 1)))
        exact = fit.trial(spline.at(column)).evidence
        assert FineBins(fit, column).evidence(spline) == pytest.approx(exact, rel=0.02)
