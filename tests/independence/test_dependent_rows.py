"""Rows that depend on each other, whether or not anyone said so."""

import numpy as np
import pandas as pd
import pytest

import cptlearn as cpt
from benchmarks import nulls
from cptlearn import conditional_permutation_test as permutation_test
from cptlearn.independence._serial import _memory

from ..checks import assert_rate_at_most


def test_memory_matches_bartletts_formula():
    x, y = nulls.autoregression(np.random.default_rng(0), (2, 200_000), 0.8)
    memory = _memory(*((v - v.mean()) / np.linalg.norm(v - v.mean()) for v in (x, y)))
    assert memory.excess == pytest.approx(2 * 0.64 / 0.36, rel=0.05)
    assert memory.length == pytest.approx(2 * 0.64 / (1 - 0.64**2), rel=0.1)


@pytest.mark.parametrize("name", [name for name in nulls.DEPENDENT if "noise" not in name][:-1])
def test_blocks_are_counted_and_named(name):
    result = permutation_test(**nulls.DEPENDENT[name](np.random.default_rng(1)), n_resamples=9)
    assert "blocks" in result.message and result.n_groups >= 6 and not result.exact


@pytest.mark.slow
@pytest.mark.parametrize("name", nulls.DEPENDENT)
def test_level(name):
    pvalues = nulls.pvalues(nulls.unless_refused, nulls.DEPENDENT[name], 150, **nulls.QUICK)
    assert_rate_at_most((pvalues <= 0.05).sum(), 150, 0.06)


def test_a_real_effect_between_series_is_found(run):
    x, y, z = nulls.series(np.random.default_rng(0), n=2000, rho=0.7).values()
    result = run(x, y + 0.5 * x, z)
    assert result.pvalue <= 0.01 and result.n_groups


@pytest.mark.parametrize("by", ["x", "y", "z"])
def test_sorting_independent_rows_makes_no_blocks(by):
    found = 0
    for seed in range(10):
        data = nulls.confounded(np.random.default_rng(seed), "sine", effect=0.5)
        order = np.argsort(data[by].reshape(500, -1)[:, 0])
        result = permutation_test(**{k: v[order] for k, v in data.items()}, n_resamples=9)
        found += result.n_groups is not None and result.n_groups < 30
    assert found <= 1


def test_matched_pairs_stay_exact():
    x, y = np.random.default_rng(0).normal(size=(2, 400))
    assert permutation_test(x, y, strata=np.arange(400) // 2, statistic="correlation").exact


def test_what_cannot_be_allowed_for_is_refused_with_a_remedy():
    rng = np.random.default_rng(0)
    x, y = nulls.autoregression(rng, (2, 500), 0.8)
    with pytest.raises(ValueError, match="Use 'gcm'"):
        permutation_test(x, y, statistic="correlation")
    with pytest.raises(ValueError, match="changes from row to row"):
        permutation_test(*(1 + rng.normal(size=(2, 300))).cumsum(axis=1))
    assert permutation_test(x, y, statistic="correlation", groups=range(500)).exact


def test_the_selector_finds_nothing_among_independent_series():
    found = 0
    for seed in range(20):
        series = nulls.autoregression(np.random.default_rng(seed), (6, 500), 0.9)
        selector = cpt.ConditionalSelector(random_state=seed).fit(series[1:].T, series[0])
        found += selector.discoveries_.any()
    assert_rate_at_most(found, 20, 0.1)


def test_two_columns_of_groups_give_the_two_way_variance():
    x, y, z, groups = nulls.two_way(np.random.default_rng(0), 200, 100).values()
    linear = {"conditional": cpt.GaussianLinear(), "statistic": cpt.GCM("linear")}
    result = permutation_test(x, y, z, groups=pd.DataFrame(groups), n_resamples=9, **linear)
    terms = np.prod([v - np.polyval(np.polyfit(z, v, 1), z) for v in (x, y)], axis=0)
    variance = sum((np.bincount(codes, terms) ** 2).sum() for codes in groups.T) - terms @ terms
    assert result.statistic == pytest.approx(abs(terms.sum()) / np.sqrt(variance), rel=0.1)


def test_nested_groups_are_the_larger_ones_and_three_columns_are_refused(data):
    x, y, _, z = data
    ward, options = np.arange(200) // 10, {"n_resamples": 9, "random_state": 0}
    nested = permutation_test(x, y, z, groups=np.c_[np.arange(200) // 2, ward], **options)
    assert nested.statistic == permutation_test(x, y, z, groups=ward, **options).statistic
    with pytest.raises(ValueError, match="one way or two"):
        permutation_test(x, y, z, groups=np.c_[ward, ward, ward])


def test_a_tool_that_clusters_one_way_refuses_crossed_groups():
    x, _, _, groups = nulls.two_way(np.random.default_rng(0)).values()
    with pytest.raises(ValueError, match="only one way"):
        cpt.weighted_mean_test(x, cpt.Weights.known(np.ones(len(x))), groups=groups)


@pytest.mark.parametrize("statistic", ["gcm", "correlation"])
def test_a_table_written_out_from_counts_has_independent_rows(statistic):
    x, y = np.repeat([[1, 1, 0, 0], [0, 1, 1, 0]], [40, 80, 60, 220], axis=1)
    result = permutation_test(x, y, statistic=statistic, n_resamples=999)
    assert result.exact and result.pvalue == 0.001
