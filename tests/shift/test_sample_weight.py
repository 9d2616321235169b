import numpy as np
import pytest
from scipy.stats import spearmanr
from sklearn.dummy import DummyRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.metrics import get_scorer
from sklearn.model_selection import KFold
from sklearn.neighbors import KNeighborsClassifier

from benchmarks.survey_designs import survey, survey_covered
from cptlearn import DensityRatio, Weights, compare_models, shift_scorer, weighted_mean_test
from tests.checks import assert_rate_at_least

MSE = "neg_mean_squared_error"
RNG = np.random.default_rng(0)
(X, Y, WEIGHT), (TARGET, _, TARGET_WEIGHT) = survey(RNG, 1500, 0), survey(RNG, 1000, 0.5)
SIDE_DATA = {"X_target": TARGET, "sample_weight": WEIGHT, "sample_weight_target": TARGET_WEIGHT}
ZERO = FrozenEstimator(DummyRegressor(strategy="constant", constant=0).fit(X, Y))


@pytest.fixture(scope="module")
def ratio():
    return DensityRatio(random_state=0).fit(X, **SIDE_DATA)


@pytest.mark.parametrize(
    "options", [{}, {"method": "kernel"}, {"classifier": KNeighborsClassifier(80)}]
)
def test_the_ratio_is_between_the_populations(options):
    weights = DensityRatio(random_state=0, **options).fit(X, **SIDE_DATA).weights(X)
    assert spearmanr(weights / WEIGHT, X[:, 0]).statistic > 0.6
    low, high = weighted_mean_test(Y, weights).confidence_interval(0.999)
    assert low < 0.5 < high < low + 1


def test_scale_never_matters_and_equal_weights_change_nothing(ratio):
    scaled = {"sample_weight": 1e300 * WEIGHT / 99, "sample_weight_target": 1e-300 * TARGET_WEIGHT}
    other = DensityRatio(random_state=0).fit(X, X_target=TARGET, **scaled)
    np.testing.assert_allclose(other.weights(X), ratio.weights(X))
    plain, equal = (
        DensityRatio(random_state=0).fit(X, X_target=TARGET, sample_weight=w).weights(X)
        for w in (None, np.full(1500, 7))
    )
    np.testing.assert_array_equal(plain, equal)


def test_rows_without_weight_neither_cover_nor_count():
    far = np.r_[TARGET, TARGET[:200] + 50]
    ratio = DensityRatio(random_state=0)
    ratio.fit(X, X_target=far, sample_weight_target=np.arange(1200) < 1000)
    assert weighted_mean_test(X[:, 0], ratio.weights(X)).estimate == pytest.approx(
        TARGET[:, 0].mean(), abs=0.02
    )
    ratio.fit(X, X_target=TARGET, sample_weight=X[:, 0] < 1)
    with pytest.raises(ValueError, match="does not cover"):
        weighted_mean_test(Y, ratio.weights(X))


def test_sampling_weights_are_never_dropped_or_counted_twice(ratio):
    part = ratio.weights(X[:99], WEIGHT[:99])
    np.testing.assert_allclose(
        part / part.sum(), ratio.weights(X)[:99] / ratio.weights(X)[:99].sum()
    )
    expected = -np.average(Y[:99] ** 2, weights=np.asarray(part))
    assert shift_scorer(MSE, ratio)(ZERO, X[:99], Y[:99], WEIGHT[:99]) == pytest.approx(expected)
    with pytest.raises(ValueError, match="needs those of these rows"):
        ratio.weights(X[:99])
    unweighted = DensityRatio().fit(X, X_target=TARGET)
    for other, message in [(unweighted, "fitted without"), (ratio.weights(X), "already hold it")]:
        with pytest.raises(ValueError, match=message):
            compare_models([ZERO], X, Y, ratio=other, sample_weight=WEIGHT)


@pytest.mark.parametrize("scoring", [MSE, "explained_variance"])
def test_a_known_ratio_is_multiplied_and_the_source_score_is_weighted(scoring):
    options = {"scoring": scoring, "n_resamples": 20, "cv": KFold(3), "random_state": 0}
    tilt = Weights.known(np.exp(X[:, 0] / 2))
    weighted = compare_models([Ridge()], X, Y, ratio=tilt, sample_weight=3 * WEIGHT, **options)
    product = compare_models([Ridge()], X, Y, ratio=tilt * WEIGHT, **options)
    assert weighted.table["low"] == pytest.approx(product.table["low"])
    scores = [
        get_scorer(scoring)(Ridge().fit(X[a], Y[a]), X[b], Y[b], sample_weight=WEIGHT[b])
        for a, b in KFold(3).split(X)
    ]
    assert weighted.unweighted_scores["Ridge"] == pytest.approx(np.mean(scores))
    alone = compare_models([Ridge()], X, Y, sample_weight=WEIGHT, **options)
    assert alone.scores["Ridge"] == pytest.approx(np.mean(scores), rel=0.02)


@pytest.mark.slow
def test_informative_weights_are_covered():
    assert_rate_at_least(np.nansum(survey_covered(range(150))), 150, 0.945)
