import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

from cptlearn import (
    DegenerateWeightsError,
    DensityRatio,
    PropensityRatio,
    Weights,
    weight_diagnostics,
    weighted_correlation_test,
    weighted_mean_test,
)
from tests.checks import assert_rate_at_most

known = Weights.known


@pytest.fixture
def sample():
    x, noise = np.random.default_rng(0).normal(size=(2, 400))
    return x, 0.2 * x + noise, known(np.exp(x / 2))


@pytest.mark.parametrize("alternative", ["two-sided", "greater", "less"])
def test_equal_weights_and_symmetric_values_give_students_test(sample, alternative):
    values = np.r_[sample[0], -sample[0]] + 0.05
    ours = weighted_mean_test(values, known(np.full(800, 3.0)), alternative=alternative)
    theirs = stats.ttest_1samp(values, 0, alternative=alternative)
    assert ours.pvalue == pytest.approx(theirs.pvalue)
    assert ours.confidence_interval(0.9) == pytest.approx(tuple(theirs.confidence_interval(0.9)))


def test_estimates_and_errors_match_the_jackknife(sample):
    x, y, weights = sample

    def correlation(w):
        covariance = np.cov(x, y, aweights=w)
        return covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1])

    for result, statistic in [
        (weighted_mean_test(y, weights), lambda w: np.average(y, weights=w)),
        (weighted_correlation_test(x, y, weights), correlation),
    ]:
        left_out = [statistic(weights * keep) for keep in 1 - np.eye(400)]
        assert result.estimate == pytest.approx(statistic(weights))
        assert result.stderr == pytest.approx(np.sqrt(399 * np.var(left_out)), rel=0.05)


@pytest.mark.parametrize("alternative", ["two-sided", "greater", "less"])
def test_intervals_invert_the_tests(sample, alternative):
    x, y, weights = sample
    for end in weighted_mean_test(x**2, weights, alternative=alternative).confidence_interval():
        if np.isfinite(end):
            at_end = weighted_mean_test(x**2, weights, end, alternative=alternative)
            assert at_end.pvalue == pytest.approx(0.05)
    result = weighted_correlation_test(
        x, -y if alternative == "less" else y, weights, alternative=alternative
    )
    assert np.abs(result.confidence_interval(1 - result.pvalue)).min() < 1e-6


def test_units_order_and_containers_do_not_matter(sample):
    x, y, weights = sample
    expected, order = weighted_correlation_test(x, y, weights).pvalue, np.argsort(y)
    for array in sample:
        array.flags.writeable = False
    for data in [
        (x + 1e9, y * 1e-9, weights * 1e300),
        (x * 1e200, y, weights * 1e-300),
        [array[order] for array in sample],
        [pd.Series(array, index=[f"r{i % 7}" for i in order]) for array in sample],
        [pl.Series(array) for array in sample],
        (list(x), y[:, None], weights.astype("f4")),
    ]:
        assert weighted_correlation_test(*data[:2], known(data[2])).pvalue == pytest.approx(
            expected, rel=1e-4
        )


def test_constant_and_collinear_values(sample):
    x, _, weights = sample
    assert weighted_mean_test(np.full(400, 0.1), weights).pvalue == 1
    assert weighted_correlation_test(x, np.full(400, 0.1), weights).pvalue == 1
    assert weighted_correlation_test(x, np.ones(400), weights).confidence_interval() == (-1, 1)
    collinear = weighted_correlation_test(x, -3 * x, weights)
    assert collinear.pvalue < 1e-3 and collinear.confidence_interval().high < -0.9


def test_gaps_are_refused_or_dropped_and_counted(sample):
    x, y, weights = sample
    x[:3], weights[3] = np.nan, np.inf
    with pytest.raises(ValueError, match="x has NaN or inf in 3 of 400"):
        weighted_correlation_test(x, y, weights)
    result = weighted_correlation_test(x, y, weights, nan_policy="omit")
    assert result.n_omitted == 4 and "rows omitted" in repr(result)
    assert result.pvalue == pytest.approx(
        weighted_correlation_test(x[4:], y[4:], weights[4:]).pvalue
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"weights": known(-np.ones(50))}, "negative in 50"),
        ({"weights": known(np.r_[np.ones(47), [1e4] * 3])}, "effective sample size is 3.0 of 50"),
        ({"weights": known(np.ones(49))}, "inconsistent numbers"),
        ({"alternative": "bigger"}, "two-sided"),
        ({"popmean": np.nan}, "popmean"),
        ({"values": ["a", "b"] * 25}, "must hold numbers"),
        ({"groups": [0, 1] * 25}, "at least 4 groups"),
        ({"weights": known(pd.Series(np.ones(50), index=range(1, 51)))}, "indexes"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(ValueError, match=message):
        weighted_mean_test(
            **{"values": pd.Series(range(50)), "weights": known(np.ones(50)), **change}
        )


def test_repeating_rows_within_groups_changes_nothing(sample):
    _, y, weights = sample
    repeated = weighted_mean_test(y.repeat(3), weights.repeat(3), groups=np.arange(400).repeat(3))
    assert repeated.stderr == pytest.approx(weighted_mean_test(y, weights).stderr)


def test_level_with_known_weights():
    rng, hits = np.random.default_rng(0), np.zeros(2)
    for _ in range(1000):
        x = rng.normal(size=500)
        for side, alternative in enumerate(["less", "greater"]):
            hits[side] += (
                weighted_mean_test(x, known(np.exp(x)), 1, alternative=alternative).pvalue < 0.05
            )
    assert_rate_at_most(hits.max(), 1000, 0.05)


@pytest.mark.parametrize("repeats", [1, 4])
def test_rare_events_that_never_meet_are_no_evidence(repeats):
    groups = np.arange(500).repeat(repeats)
    x, y = groups < 25, groups >= 475
    result = weighted_correlation_test(x, y, known(np.ones(len(x))), groups=groups)
    assert result.pvalue == pytest.approx(stats.pearsonr(x[::repeats], y[::repeats])[1], rel=0.05)
    assert weighted_correlation_test(x, x, known(np.ones(len(x))), groups=groups).pvalue < 1e-4


def test_a_heavy_stratum_without_events_leaves_room_for_them():
    rows = np.arange(1000)
    events, weights = rows >= 980, known(np.where(rows < 20, 0.3 / 0.02, 0.7 / 0.98))
    result = weighted_mean_test(events, weights, 0.044)
    assert result.pvalue > 0.1
    high = result.confidence_interval().high
    assert weighted_mean_test(events, weights, high).pvalue == pytest.approx(0.05)


def test_a_proportion_stays_between_zero_and_one():
    events, weights = np.arange(60) < 1, known(np.ones(60))
    assert weighted_mean_test(events, weights).confidence_interval().low == 0
    assert weighted_mean_test(~events, weights).confidence_interval().high == 1


class TestEstimatedWeights:
    @pytest.fixture
    def fitted(self):
        rng = np.random.default_rng(0)
        X, target = rng.normal(size=(2000, 2)), rng.normal(0.4, size=(100, 2))
        return X, target, DensityRatio(random_state=0).fit(X, X_target=target)

    def test_a_column_of_x_gets_the_target_samples_own_mean_and_error(self, fitted):
        X, target, ratio = fitted
        fresh = np.random.default_rng(1).normal(size=(1500, 2))
        for rows, noise in ((X, 0.01), (X[::-1], 0.01), (fresh, 0.12)):
            result = weighted_mean_test(rows[:, 0], ratio.weights(rows))
            assert result.estimate == pytest.approx(target[:, 0].mean(), abs=noise)
            assert result.stderr == pytest.approx(stats.sem(target[:, 0]), rel=0.15)
        assert weighted_mean_test(X[:, 0], known(ratio.weights(X))).stderr < result.stderr / 2

    def test_the_record_survives_what_users_do(self, fitted):
        X, _, ratio = fitted
        weights, order = ratio.weights(X), np.argsort(X[:, 1])
        expected = weighted_mean_test(X[:, 0], weights).stderr
        same = [
            weights / weights.sum(),
            weights.copy(),
            weights[:, None],
            pickle.loads(pickle.dumps(weights)),
        ]
        for other in same:
            assert weighted_mean_test(X[:, 0], other).stderr == pytest.approx(expected)
        for other in (weights[order], np.take(weights, order)):
            assert weighted_mean_test(X[order, 0], other).stderr == pytest.approx(expected)
        assert isinstance(weights.mean(), float) and type(weights > 1) is np.ndarray
        with pytest.raises(ValueError, match="resized"):
            weighted_mean_test(X[:, 0].repeat(2), weights.repeat(2))

    def test_weights_without_a_record_are_refused(self, fitted):
        X, _, ratio = fitted
        weights, other = ratio.weights(X), ratio.weights(X[::-1])
        frame = pd.DataFrame({"weight": weights})
        for lost in (
            frame.weight,
            list(weights),
            np.where(X[:, 0] > 0, weights, 0),
            weights * other,
        ):
            with pytest.raises(ValueError, match=r"Weights\.known"):
                weighted_mean_test(X[:, 0], lost)
        with pytest.raises(ValueError, match=r"Weights\.known"):
            weighted_correlation_test(*X.T, frame.weight)
        assert (known(np.ones(2000)) * weights).is_estimated
        assert (weights * pd.Series(X[:, 0] > 0)).is_estimated

    def test_moved_weights_are_refused(self, fitted):
        X, _, ratio = fitted
        weights, shuffled = ratio.weights(X), ratio.weights(X)
        with warnings.catch_warnings(action="ignore"):
            np.random.default_rng(0).shuffle(shuffled)
        for moved in (np.sort(weights), np.roll(weights, 3), np.roll(weights**0, 3), shuffled):
            for derived in (moved, moved[:], 2 * moved, pickle.loads(pickle.dumps(moved))):
                with pytest.raises(ValueError, match=r"reordered|plain"):
                    weighted_mean_test(X[:, 0], derived)
        weights /= weights.sum()
        assert weighted_mean_test(X[:, 0], weights).stderr == pytest.approx(
            weighted_mean_test(X[:, 0], ratio.source_weights_).stderr
        )

    def test_a_frame_sorted_after_it_was_weighed_is_refused(self, fitted):
        X, target = map(pd.DataFrame, fitted[:2])
        ratio = DensityRatio(random_state=0).fit(X, X_target=target)
        ordered, weights = X.sort_values(0), ratio.weights(X)
        with pytest.raises(ValueError, match="indexes of values and weights disagree"):
            weighted_mean_test(ordered[0], 2 * weights)
        expected = weighted_mean_test(X[0], weights).stderr
        for right in (weights[ordered.index], ratio.weights(ordered)):
            assert weighted_mean_test(ordered[0], right).stderr == pytest.approx(expected)

    def test_a_skewed_subgroup_is_as_precise_as_with_known_weights(self, fitted):
        X, _, ratio = fitted
        inside, weights = X[:, 1] < -1.3, ratio.weights(X)
        values = np.random.default_rng(1).exponential(size=2000)[inside]
        estimated, plain = (
            np.ptp(weighted_mean_test(values, w[inside]).confidence_interval())
            for w in (weights, known(weights))
        )
        assert estimated == pytest.approx(plain, rel=0.25)

    def test_a_subgroup_is_estimated_as_a_subgroup(self, fitted):
        X, _, ratio = fitted
        inside, truth = X[:, 0] < 0, stats.truncnorm(-np.inf, -0.4, loc=0.4).mean()
        for weights in (ratio.weights(X)[inside], ratio.weights(X[inside])):
            low, high = weighted_mean_test(X[inside, 0], weights).confidence_interval(0.999)
            assert low < truth < high < 0


@pytest.mark.parametrize("shape", [-0.3, 0.2, 0.8])
def test_tail_index_recovers_a_pareto_shape(shape):
    weights = stats.genpareto(shape).rvs(100_000, random_state=0)
    assert weight_diagnostics(weights).tail_index == pytest.approx(shape, abs=0.15)


def test_diagnostics_and_their_plot():
    diagnostics = weight_diagnostics([4, 2, 2, 0])
    assert diagnostics.effective_size == pytest.approx(64 / 24)
    assert diagnostics.largest_share == 0.5 and "50.00%" in repr(diagnostics)
    np.testing.assert_allclose(diagnostics.plot().lines[0].get_ydata(), [2, 1, 1])


def test_open_bandit(data_file):
    log = pd.read_csv(data_file("open_bandit.csv.gz")).query("policy == 'bts'")
    men, women = (log[log.campaign == name] for name in ("men", "women"))
    ratio = PropensityRatio("propensity_score").fit(log)
    result = weighted_mean_test(men.click, ratio.weights(men))
    assert round(result.diagnostics.effective_size) == 656
    assert (result.estimate, result.stderr) == pytest.approx((0.00319, 0.00083), abs=5e-6)
    assert result.confidence_interval().high > 0.0046
    with pytest.raises(DegenerateWeightsError, match=r"effective sample size is 2\.\d of 10,000"):
        weighted_mean_test(women.click, ratio.weights(women))
