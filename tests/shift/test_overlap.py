from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeRegressor

from cptlearn import (
    DegenerateWeightsError,
    DensityRatio,
    WeightedResamplingTest,
    compare_models,
    shift_scorer,
    weighted_mean_test,
)
from cptlearn.ratios._overlap import Sample, _run_pvalue, best_cap, find_gaps
from tests.checks import assert_rate_at_most

MODELS = {"line": LinearRegression(), "tree": DecisionTreeRegressor(max_depth=4)}


def gaps(X, target, groups=None):
    return find_gaps(
        Sample(X, np.ones(len(X)), groups), Sample(target, np.ones(len(target)), groups)
    )


def test_the_chance_of_a_run_matches_enumeration():
    orders = list(combinations(range(11), 7))
    assert _run_pvalue(3, 7, 4) == pytest.approx(np.mean([o[:3] == (0, 1, 2) for o in orders]))


def test_the_cap_meets_crumps_condition():
    ratios = np.random.default_rng(0).lognormal(size=20_000)
    sample = Sample(np.empty((20_000, 0)), np.ones(20_000), None, np.log(ratios))
    cap = np.exp(best_cap(sample, sample))
    assert 1 + cap == pytest.approx(2 * np.mean(1 + ratios[ratios <= cap]), rel=0.01)


def test_one_population_has_no_gaps_even_if_clustered_or_rounded():
    rng, groups, hits = np.random.default_rng(0), np.arange(300) // 10, 0
    for _ in range(25):
        X, target = rng.exponential(size=(2, 300, 3))
        clustered = [rows[groups] + rows / 100 for rows in (X, target)]
        rounded = [(30 * rng.random((300, 1))).round(digits) for digits in (0, 9)]
        hits += sum(gaps(*d)[0].any() for d in [(X, target), (*clustered, groups), rounded])
    assert_rate_at_most(hits, 75, 0.01)


@pytest.mark.parametrize(("mean", "spread"), [(0.4, 1), (0, 1.3)])
def test_a_smooth_shift_is_not_a_gap(mean, spread):
    rng = np.random.default_rng(0)
    samples = ((rng.normal(size=(500, 2)), rng.normal(mean, spread, (2000, 2))) for _ in range(30))
    assert_rate_at_most(sum(gaps(*pair)[0].any() for pair in samples), 30, 0.03)


@pytest.mark.parametrize(
    ("lacks", "columns"),
    [
        (lambda X: X[:, 1] < 0.06, [1]),
        (lambda X: np.abs(X[:, 2] - 0.5) < 0.04, [2]),
        (lambda X: (X[:, 0] > 0.7) & (X[:, 1] > 0.7), [0, 1]),
        (lambda X: X.sum(axis=1) > 2.1, None),
    ],
)
def test_gaps_of_any_shape_are_found(lacks, columns):
    X, target = np.random.default_rng(0).random((2, 2000, 3))
    rows, found = gaps(X[~lacks(X)], target)
    assert np.count_nonzero(rows != lacks(target)) < 0.3 * lacks(target).sum()
    assert columns is None or np.flatnonzero(found).tolist() == columns


@pytest.fixture(scope="module")
def sites():
    rng = np.random.default_rng(0)
    X, target = (
        pd.DataFrame({"age": rng.uniform(20, 70, 1000), "site": rng.choice(["a", "b"], 1000)})
        for _ in "st"
    )
    target.loc[:49, "site"] = "new"
    return X, target


def test_every_entry_point_refuses_a_small_gap_and_the_remedies_work(sites):
    X, target = sites
    ratio = DensityRatio(random_state=0).fit(X, X_target=target)
    calls = [
        lambda ratio: weighted_mean_test(X.age, ratio.weights(X)),
        lambda ratio: shift_scorer("r2", ratio),
        lambda ratio: WeightedResamplingTest(lambda rows: 1.0, ratio).fit(X).test(X),
    ]
    remedies = [
        DensityRatio(random_state=0, **options).fit(X, X_target=target)
        for options in ({"overlap": "trim"}, {"features": ["age"]})
    ]
    for call in calls:
        with pytest.raises(DegenerateWeightsError, match=r"\['site'\].*\"trim\".*features="):
            call(ratio)
        for remedy in remedies:
            call(remedy)
    assert np.flatnonzero(remedies[0].trimmed_).tolist() == list(range(50))
    assert "target left out        5.0%" in repr(calls[0](remedies[0]))


def test_remedies_that_cannot_work_are_not_named():
    X = np.random.default_rng(0).random((300, 1))
    with pytest.raises(DegenerateWeightsError) as refusal:
        compare_models(MODELS, X, X[:, 0], X_target=X + 2)
    assert "trim" not in str(refusal.value) and "features" not in str(refusal.value)
    with pytest.raises(DegenerateWeightsError, match="covers only 0 of"):
        compare_models(MODELS, X, X[:, 0], X_target=X + 2, overlap="trim")


def test_trimming_is_the_comparison_on_the_rest_and_spares_a_covered_target():
    rng = np.random.default_rng(0)
    X, target = rng.random((1000, 2)), rng.random((800, 2)) * [1.2, 1]
    y, beyond = X[:, 0] ** 2 + rng.normal(size=1000) / 10, target[:, 0] > X[:, 0].max()

    def compare(target, overlap):
        return compare_models(MODELS, X, y, X_target=target, overlap=overlap, random_state=0)

    trimmed, rest = compare(target, "trim"), compare(target[~beyond], "raise")
    assert np.isin(np.flatnonzero(beyond), trimmed.trimmed_rows).all()
    assert trimmed.trimmed_share == pytest.approx(beyond.mean(), abs=0.01)
    assert "Left out" in repr(trimmed)
    assert trimmed.table["low"] == pytest.approx(rest.table["low"], abs=0.01)
    assert compare(target[~beyond], "trim").table == rest.table


def test_trimming_mends_weights_that_a_few_rows_carry():
    rng = np.random.default_rng(0)
    X, target = rng.normal(size=(500, 2)), rng.normal([2.5, 0], size=(500, 2))
    ratio = DensityRatio(overlap="trim", random_state=0).fit(X, X_target=target)
    low, high = weighted_mean_test(X[:, 0], ratio.weights(X)).confidence_interval(0.999)
    assert low < target[~ratio.trimmed_, 0].mean() < high < 2.5
    assert ratio.weights([[0.0, 0.0], [4.0, 0.0]]).astype(bool).tolist() == [True, False]
