"""The saddlepoint tail, against exact laws and against many copies."""

import itertools
import pickle

import numpy as np
import pytest
from scipy import stats

import cptlearn
from benchmarks import tails
from cptlearn.statistics import IndependentRows, PermutedRows, StudentisedSum, tail_probability

CPT, CRT = cptlearn.conditional_permutation_test, cptlearn.conditional_randomization_test


def plain_sum(rows, terms):
    return StudentisedSum(rows, terms, np.zeros_like(terms), np.ones(len(terms)))


def test_binomial_tails_on_both_sides():
    rows = IndependentRows(np.array([[[0.98], [0.02]]]), np.array([[500.0]]))
    count = plain_sum(rows, np.array([[[0.0], [1.0]]]))
    for k in (18, 30, 60):
        found = tail_probability(count, np.array([k]), "greater", lattice=True)
        assert found == pytest.approx(stats.binom.sf(k - 1, 500, 0.02), rel=0.03)
    found = tail_probability(count, np.array([1]), "less", lattice=True)
    assert found == pytest.approx(stats.binom.cdf(1, 500, 0.02), rel=0.05)


def test_studentised_normal_rows_follow_student():
    values, weights = np.polynomial.hermite_e.hermegauss(40)
    n, t = 30, np.array([2.5, 3.5, 4.2])
    rows = IndependentRows(np.tile(weights[:, None], (3, 1, 1)), np.full((3, 1), n))
    terms = np.tile(values[:, None], (3, 1, 1))
    found = tail_probability(StudentisedSum(rows, terms, terms**2, np.zeros(3)), t, "two-sided")
    exact = 2 * stats.t.sf(t * np.sqrt((n - 1) / (n - t**2)), n - 1)
    assert found == pytest.approx(exact, rel=0.1)


def test_weighted_permutations_in_uneven_strata_match_enumeration():
    rng = np.random.default_rng(0)
    odds, y = rng.normal(size=(2, 22))
    strata = np.repeat([0, 1], [14, 8])
    subsets = itertools.combinations(range(14), 6), itertools.combinations(range(14, 22), 4)
    chosen = np.array([a + b for a, b in itertools.product(*subsets)])
    sums, chances = y[chosen].sum(axis=1), np.exp(odds[chosen].sum(axis=1))
    order = rng.permutation(22)
    rows = PermutedRows(
        np.array([0 * odds, odds])[:, order], strata[order], np.array([[8, 6], [4, 4]])
    )
    for edge in np.quantile(sums, [0.98, 0.999]):
        statistic = plain_sum(rows, np.array([[0 * y, y]])[..., order])
        exact = chances[sums >= edge].sum() / chances.sum()
        assert tail_probability(statistic, np.array([edge]), "greater") == pytest.approx(
            exact, 0.25
        )


@pytest.mark.parametrize("statistic", ["gcm", "correlation"])
def test_hypergeometric_tail(statistic):
    found = tails.hypergeometric_ratios(400, 12, 20, statistic)
    assert len(found) > 6 and found == pytest.approx(np.ones(len(found)), rel=0.15)


@pytest.mark.slow
@pytest.mark.parametrize("case", tails.CASES, ids=str)
def test_against_many_copies(case):
    # A rare x with a sparse y has few distinct sums, and a smooth tail runs between their steps.
    most = 2.5 if case[1] == "sparse" else 1.5
    assert 1 / 1.5 < tails.ratios(tails.experiment(*case[:4]), 50_000, [2e-3])[0] < most


def _variants():
    rng = np.random.default_rng(0)
    z, u, v = rng.normal(size=(3, 240))
    labels = np.arange(240) // 4
    whole = rng.normal(size=60)[labels]
    return {
        "a fitted law": (z + u, z + v + 0.2 * u, {}),
        "a narrow law": (z + u / 300, v + 0.2 * u, {}),
        "strata": (z + u, z + v + 0.25 * u, {"strata": labels}),
        "large strata": (z + u, z + v + 0.2 * u, {"strata": labels % 4}),
        "groups": (z + u, z + v + 0.2 * u, {"groups": labels}),
        "whole groups": (whole, v + 0.15 * whole, {"groups": labels}),
        "two columns": (np.column_stack([z + u, whole]), z + v + 0.2 * u, {}),
        "one side": (z + u, z + v - 0.15 * u, {"alternative": "less"}),
    }, z


@pytest.mark.slow
@pytest.mark.parametrize("name", _variants()[0])
def test_every_kind_of_copy(name, monkeypatch):
    # Asked where the copies are precise, and not held to their limits, it must agree with them.
    monkeypatch.setattr("cptlearn.independence._tail._ENOUGH_EXTREME", np.inf)
    monkeypatch.setattr("cptlearn.independence._tail._LARGEST_PVALUE", 1)
    monkeypatch.setattr("cptlearn.independence._tail._DOUBT", 0)
    variants, z = _variants()
    x, y, options = variants[name]
    result = CPT(x, y, z, n_resamples=19_999, random_state=0, **options)
    # Copies under a narrow law stay near the data, which the tail does not follow.
    error = (1 if name == "a narrow law" else 0.25) * result.pvalue + 3 * result.monte_carlo_error
    assert result.tail_pvalue != result.pvalue == pytest.approx(result.tail_pvalue, abs=error)


@pytest.mark.parametrize("test", [CPT, CRT])
def test_the_floor_prints_as_a_bound(test):
    z, u, v = np.random.default_rng(0).normal(size=(3, 300))
    strong = test(z + u, z + u + v, z, n_resamples=99, random_state=0)
    assert strong.pvalue == 0.01 and 1e-40 < strong.tail_pvalue < 1e-15
    assert "≤ 0.01" in str(strong) and f"{strong.tail_pvalue:.1g}" in str(strong)
    null = test(z + u, z + v, z, n_resamples=999, random_state=0)
    assert null.tail_pvalue == null.pvalue and "≤" not in str(null)
    assert test(z + u, u, z, statistic="hsic", n_resamples=19).tail_pvalue is None


@pytest.mark.parametrize("statistic", ["gcm", "correlation"])
def test_the_very_end_of_the_range(statistic):
    x = np.arange(12.0)
    tail = CPT(x, x, statistic=statistic, n_resamples=99, random_state=0).tail_pvalue
    assert 1e-9 < tail < 1e-3  # One arrangement in 12! is 2e-9.


def test_a_result_pickles_without_its_law():
    rng = np.random.default_rng(0)
    rate = rng.uniform(1, 5, 200)
    x, law = rng.gamma(3, 1 / rate), cptlearn.CustomLaw(lambda x, rate: -rate * x, rate)
    result = CPT(x, x + rng.normal(size=200), rate, conditional=law, n_resamples=99)
    x[:] = 0
    assert 1e-40 < pickle.loads(pickle.dumps(result)).tail_pvalue == result.tail_pvalue < 0.01
