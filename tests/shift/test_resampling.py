import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats
from sklearn import config_context
from sklearn.frozen import FrozenEstimator
from sklearn.preprocessing import StandardScaler

from benchmarks.shift_designs import DESIGNS, slope_test
from cptlearn import (
    ConditionalPermutationTest,
    DegenerateWeightsError,
    DensityRatio,
    InterventionRatio,
    WeightedResamplingTest,
    level_bound,
    make_pipeline,
)
from cptlearn.datasets import make_dormant_independence
from tests.checks import assert_scikit_learn_compatible

X = np.random.default_rng(0).normal(size=(1000, 2))


def tilt(table):
    return np.exp(np.asarray(table, dtype=float)[:, 0] / 2)


def equal(table):
    return np.ones(len(table))


def first_mean(rows, y=None):
    return stats.ttest_1samp(np.asarray(rows, dtype=float)[:, 0], 0.5)


def run(table=X, y=None, test=first_mean, ratio=tilt, **options):
    options = {"random_state": 0, "n_resamples": 5, **options}
    return WeightedResamplingTest(test, ratio, **options).fit(table).test(table, y)


def indifferent(rows, y=None):
    return 0.5


def test_scikit_learn_checks():
    assert_scikit_learn_compatible(WeightedResamplingTest(indifferent, equal, n_resamples=2))


@pytest.mark.parametrize("sampling", ["distinct", "proportional", "replacement", "rejection"])
def test_resamples_follow_the_target(sampling):
    table, seen = np.random.default_rng(0).uniform(size=(20_000, 1)), []

    def record(rows):
        seen.append(rows[:, 0])
        return 1.0

    result = run(table, None, record, lambda t: t[:, 0], sampling=sampling, resample_size=200)
    assert result.resample_size == 200 and np.shape(seen) == (5, 200)
    assert stats.kstest(np.ravel(seen), stats.beta(2, 1).cdf).pvalue > 1e-3
    assert sampling == "replacement" or all(len(set(rows)) == 200 for rows in seen)
    assert 4 <= run(sampling=sampling).resample_size < 1000


def test_equal_weights_give_the_ordinary_test():
    result = run(X + 0.45, ratio=equal, n_resamples=1)
    assert result.resample_size == 1000
    assert result.pvalue == pytest.approx(first_mean(X + 0.45).pvalue)
    assert result.statistic == pytest.approx(first_mean(X + 0.45).statistic)


def test_size_rules():
    assert run(resample_size="sqrt").resample_size == 31
    size = run(resample_size="bound", second_moment=1.3, max_level=0.3).resample_size
    assert level_bound(1000, size, 1.3) <= 0.3 < level_bound(1000, size + 1, 1.3)
    stop_at_100 = lambda rows: float(len(rows) < 100)  # noqa: E731
    assert run(resample_size="heuristic", goodness_of_fit=stop_at_100).resample_size == 87
    table = make_dormant_independence(1000, random_state=0)
    grown = run(table, None, slope_test, InterventionRatio(2, [1]), resample_size="heuristic")
    assert 31 <= grown.resample_size < 500
    sizes = [
        run(ratio=lambda t, s=s: tilt(t) ** s, n_resamples=40).resample_size for s in (1, 2, 3)
    ]
    assert sizes[0] > 2 * sizes[1] > 4 * sizes[2]


def test_a_small_target_sample_shrinks_the_resample():
    tester = WeightedResamplingTest(indifferent, DensityRatio(), random_state=0)
    target = np.random.default_rng(1).normal(0.2, size=(60, 2))
    assert tester.fit(X, X_target=target).test(X).resample_size <= 30


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.DataFrame, np.ndarray.tolist])
def test_rows_keep_their_type_and_their_y(convert):
    table = convert(X)

    def check(rows, y):
        assert isinstance(rows, np.ndarray if isinstance(table, list) else type(table))
        np.testing.assert_array_equal(np.asarray(rows)[:, 1] > 0, y)
        return first_mean(rows)

    np.testing.assert_allclose(run(table, X[:, 1] > 0, check).pvalues, run().pvalues)


def test_scipy_tests_get_columns():
    table = pd.DataFrame(X, columns=["a", "b"], index=[7] * 1000).assign(c=X[:, 1] ** 3)
    expected = run(test=lambda rows: stats.pearsonr(*rows.T)).pvalue
    assert run(table, None, stats.pearsonr, columns=["a", "b"]).pvalue == pytest.approx(expected)
    assert run(table, table.b, stats.pearsonr, columns="a").pvalue == pytest.approx(expected)
    assert run(test=partial(stats.ttest_1samp, popmean=0.5), columns=[0]).pvalue == run().pvalue


@pytest.mark.parametrize("effect", [0, 1])
def test_a_tester_inside_a_pipeline(effect):
    table = make_dormant_independence(2000, effect=effect, random_state=0)
    tester = WeightedResamplingTest(
        ConditionalPermutationTest(n_resamples=999),
        InterventionRatio(2, [1]),
        columns=[0],
        n_resamples=6,
        random_state=0,
    )
    pipeline = make_pipeline(StandardScaler(), tester).fit(table[:, :3], table[:, 3])
    result = pickle.loads(pickle.dumps(pipeline)).test(table[:, :3], table[:, 3])
    assert result.pvalue == pipeline[-1].result_.pvalue
    assert (result.pvalue < 0.02) == bool(effect)


def test_a_pipeline_routes_and_transforms_the_target_sample():
    target = np.random.default_rng(1).normal([0.5, 0], size=(1000, 2))
    tester = WeightedResamplingTest(first_mean, DensityRatio(), random_state=0)
    with config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(StandardScaler(), tester, transform_input=["X_target"])
        result = pipeline.fit(100 + 5 * X, X_target=100 + 5 * target).test(100 + 5 * X)
    assert result.pvalue > 0.01


def test_workers_and_threads_do_not_matter():
    expected = run().pvalues
    np.testing.assert_array_equal(run(n_jobs=2).pvalues, expected)
    with ThreadPoolExecutor(3) as pool:
        for result in pool.map(lambda _: run(), range(3)):
            np.testing.assert_array_equal(result.pvalues, expected)


def test_a_test_that_writes_to_its_rows_leaves_the_table_alone():
    table = X.copy()
    run(table, test=lambda rows: rows.fill(0) or 1.0)
    np.testing.assert_array_equal(table, X)


def test_merging_steadies_the_answer():
    design = DESIGNS["dormant 1,000"]
    table = make_dormant_independence(1000, effect=0.5, random_state=0)
    spreads = [
        np.log(
            [
                run(
                    table,
                    None,
                    slope_test,
                    design.known_ratio,
                    resample_size=80,
                    n_resamples=k,
                    random_state=seed,
                ).pvalue
                for seed in range(30)
            ]
        ).std()
        for k in (1, 40)
    ]
    assert spreads[1] < spreads[0] / 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"resample_size": "root"}, "'sqrt', 'heuristic', 'bound'"),
        ({"resample_size": 0.5}, "must be an integer"),
        ({"resample_size": 600, "ratio": lambda t: t[:, 0] > 0}, "weights are positive"),
        ({"resample_size": "heuristic"}, "needs goodness_of_fit"),
        ({"resample_size": "bound", "max_level": 0.06}, "Raise max_level"),
        ({"resample_size": "bound", "sampling": "replacement"}, "holds only"),
        ({"sampling": "rejection", "weight_bound": 1}, "weight_bound is 1"),
        ({"sampling": "rejection", "resample_size": 900}, "kept only"),
        ({"n_resamples": 10**9}, "limit is 4 GiB"),
        ({"ratio": lambda t: t[:, 0]}, "negative"),
        ({"ratio": lambda t: np.ones(3)}, "inconsistent"),
        ({"ratio": np.ones(1000)}, "ratio must be a function"),
        ({"ratio": DensityRatio()}, "X_target"),
        ({"test": lambda rows: np.nan}, "p-value nan"),
        ({"test": lambda rows: np.nan, "table": X * [1, 0]}, "p-value nan"),
        (
            {
                "test": stats.pearsonr,
                "table": pd.DataFrame({"age": X[:, 0], "site": ["a", "b"] * 500}),
                "ratio": equal,
            },
            "column 'site' holds text",
        ),
        ({"test": lambda rows: True}, "one p-value"),
        ({"test": lambda rows: stats.ttest_1samp(rows, 0)}, "one p-value"),
        ({"test": "ttest"}, "function or a tester"),
        ({"columns": ["z"]}, "not a column"),
        ({"y": X[:, 1], "ratio": InterventionRatio()}, "Column 1 holds the same values as y"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(ValueError, match=message):
        run(**options)


def test_degenerate_weights_are_refused_and_blamed():
    with pytest.raises(DegenerateWeightsError, match=r"effective sample size is \d\.\d.*\[0"):
        run(ratio=lambda table: tilt(table) ** 12)


def test_report_and_plot():
    result = run()
    assert f"5 of {result.resample_size} rows" in repr(result)
    np.testing.assert_array_equal(result.plot().lines[0].get_ydata(), np.sort(result.pvalues))


def test_fitted_and_frozen_parts_are_used_as_they_are():
    ratio = DensityRatio(random_state=0).fit(X, X_target=X[:500] + 0.5)
    assert run(ratio=ratio).pvalue == run(ratio=FrozenEstimator(ratio)).pvalue
    tester = FrozenEstimator(ConditionalPermutationTest(n_resamples=99, random_state=0).fit(X))
    assert run(y=X.sum(axis=1), test=tester, n_resamples=1).pvalue <= 0.02


@pytest.mark.filterwarnings("ignore:An input array is constant")
def test_a_constant_column_gives_a_pvalue_of_one():
    assert run(X * [1, 0], test=stats.pearsonr).pvalue == 1
