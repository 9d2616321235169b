import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats
from scipy.special import expit
from sklearn import config_context
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from benchmarks import ratio_designs
from cptlearn import (
    Categorical,
    CountRegression,
    DegenerateWeightsError,
    DensityRatio,
    Gaussian,
    GaussianLinear,
    GaussianRegressor,
    InterventionRatio,
    PropensityRatio,
    weight_diagnostics,
    weighted_correlation_test,
    weighted_mean_test,
)
from cptlearn.ratios._logistic import _newton
from tests.checks import assert_scikit_learn_compatible

METHODS = ["classifier", "kernel"]


class SelfTargeted(DensityRatio):
    def fit(self, X, y=None, sample_weight=None):
        return super().fit(X, X_target=X, sample_weight=sample_weight)


@pytest.mark.parametrize(
    "estimator", [SelfTargeted(n_folds=2), InterventionRatio(), PropensityRatio()]
)
def test_scikit_learn_checks(estimator):
    assert_scikit_learn_compatible(estimator)


def weigh(X, target, **options):
    return DensityRatio(random_state=0, **options).fit(X, X_target=target).weights(X)


def patients(rng, n, share):
    return pd.DataFrame(
        {
            "site": rng.choice(["north", "south", "east"], n, p=[share, 0.8 - share, 0.2]),
            "age": pd.array(np.where(rng.random(n) < 0.1, np.nan, rng.normal(50, 9, n)), "Float64"),
            "smoker": rng.random(n) < 0.3,
            "seen": pd.Timestamp("2020") + pd.to_timedelta(rng.integers(900, size=n), "D"),
            "same": 1.0,
        }
    )


def test_newton_matches_scikit_learn():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 3))
    labels = rng.random(500) < expit(2 * X[:, 0] - 1)
    ours = _newton(np.r_[X.T, np.ones((1, 500))], labels, np.zeros(4), np.r_[[0.5] * 3, 1e9])
    theirs = LogisticRegression(C=0.5, tol=1e-9).fit(X, labels)
    np.testing.assert_allclose(ours, np.r_[theirs.coef_[0], theirs.intercept_], atol=2e-3)


@pytest.mark.parametrize(
    ("shift", "method", "share"),
    [
        ("mean", "classifier", 0.25),
        ("scale", "classifier", 0.25),
        ("nonlinear", "classifier", 0.5),
        ("mean", "kernel", 0.5),
        ("nonlinear", "kernel", 0.8),
    ],
)
def test_error_is_a_fraction_of_that_of_equal_weights(shift, method, share):
    X, target, truth = ratio_designs.simulate(shift, np.random.default_rng(0))
    error = ratio_designs.error(weigh(X, target, method=method), truth)
    assert error < share * ratio_designs.error(np.ones(len(X)), truth)


@pytest.mark.parametrize(
    "options", [{}, {"method": "kernel"}, {"classifier": KNeighborsClassifier(1)}]
)
def test_one_distribution_gives_weights_near_one(options):
    X, target = np.random.default_rng(0).normal(size=(2, 1000, 3))
    weights = weigh(X, target[:500], **options)
    assert weights.min() > 0 and np.mean((weights - 1) ** 2) < 0.15**2


@pytest.mark.parametrize("width", [17, 80])
def test_a_shift_in_correlation_is_found_among_many_pairs(width):
    X, target = np.random.default_rng(0).normal(size=(2, 1000, width))
    assert weight_diagnostics(weigh(X, target)).effective_size > 950
    target[:, -1] = 0.5 * target[:, 3] + np.sqrt(0.75) * target[:, -1]
    weights, product = weigh(X, target), X[:, 3] * X[:, -1]
    assert np.average(product, weights=weights) > 0.25
    low, high = weighted_mean_test(product, weights).confidence_interval(0.999)
    assert 0.2 < low < 0.5 < high


def test_a_shift_spread_thinly_over_many_pairs_is_found():
    rng = np.random.default_rng(0)
    X, target = rng.normal(size=(2, 2000, 30))
    target = np.sqrt(0.97) * target + np.sqrt(0.03) * rng.normal(size=(2000, 1))
    result = weighted_mean_test(X.sum(axis=1) ** 2 / 30, weigh(X, target), 1 + 29 * 0.03)
    assert result.pvalue > 1e-3 and result.stderr < 0.2


def test_pairs_are_screened_without_the_rows_they_weigh(monkeypatch):
    X, target = np.random.default_rng(0).normal(size=(2, 200, 17))
    sizes = []

    def record(source, target, pairs):
        sizes.append(len(source))
        return np.empty((0, 17), np.float32), pairs, 0

    monkeypatch.setattr("cptlearn.ratios._basis.rank_pairs", record)
    weigh(X, target)
    assert sizes == [160] * 5 + [200]  # The last is for the tests' regression, not the weights.


def test_no_model_sees_the_row_it_weighs():
    class Remembering(LogisticRegression):
        def fit(self, X, y):
            self.seen_ = set(X[:, 0])
            return super().fit(X, y)

        def decision_function(self, X):
            assert self.seen_.isdisjoint(X[:, 0])
            return super().decision_function(X)

    X, target = np.random.default_rng(0).normal(size=(2, 300, 2))
    X[0, 1] = 1e12
    X = np.r_[X, X[:50]]
    ratio = DensityRatio(Remembering(), random_state=0).fit(X, X_target=target + 0.5)
    np.testing.assert_array_equal(ratio.weights(X[100:200][::-1]), ratio.weights(X)[100:200][::-1])


@pytest.mark.parametrize("kind", [*METHODS, "pipeline", "plain"])
def test_mixed_frames(kind):
    rng = np.random.default_rng(0)
    X, target = patients(rng, 1500, 0.2), patients(rng, 1500, 0.6)
    encode = make_column_transformer((OneHotEncoder(), ["site"]))
    classifiers = {
        "pipeline": make_pipeline(encode, LogisticRegression()),
        "plain": LogisticRegression(),
    }
    options = {"method": kind} if kind in METHODS else {"classifier": classifiers[kind]}
    before = X.copy()
    weights = weigh(X, target[target.columns[::-1]], **options)
    means = pd.Series(weights).groupby(X.site).mean()
    np.testing.assert_allclose(means[["north", "south", "east"]], [3, 1 / 3, 1], rtol=0.25)
    np.testing.assert_allclose(
        weigh(pl.from_pandas(X), pl.from_pandas(target), **options), weights, 1e-4
    )
    pd.testing.assert_frame_equal(X, before)


@pytest.mark.parametrize("method", METHODS)
def test_units_and_workers_do_not_matter(method):
    X, target = np.random.default_rng(0).normal(size=(2, 300, 2))
    target += 0.5
    expected = weigh(X, target, method=method)
    moved = [rows * [1e-9, 1] + [0, 1e9] for rows in (X, target)]
    np.testing.assert_allclose(weigh(*moved, method=method), expected, rtol=1e-2)
    np.testing.assert_array_equal(weigh(X, target, method=method, n_jobs=2), expected)


@pytest.mark.parametrize("method", METHODS)
def test_awkward_columns(method):
    rng = np.random.default_rng(0)
    rare = (rng.random((2, 2000, 1)) < [[[0.05]], [[0.15]]]).astype(float)
    share = np.average(rare[0, :, 0], weights=weigh(*rare, method=method))
    assert share == pytest.approx(rare[1].mean(), abs=0.03)
    np.testing.assert_allclose(weigh(np.ones((50, 2)), np.ones((30, 2)), method=method), 1, 1e-3)
    wide = np.tile(rng.normal(size=(2, 60, 40)), 2)
    assert weight_diagnostics(weigh(*wide, method=method)).effective_size > 30


@pytest.mark.parametrize(
    "options", [{}, {"method": "kernel"}, {"classifier": KNeighborsClassifier(25)}]
)
@pytest.mark.parametrize("gap", ["far", "a third far", "new category"])
def test_poor_overlap_is_refused_and_blamed(gap, options):
    rng = np.random.default_rng(0)
    X, target = (
        pd.DataFrame({"a": rng.normal(size=600), "b": rng.normal(size=600), "c": "old"})
        for _ in "st"
    )
    if gap == "new category":
        target.loc[:200, "c"] = "new"
    else:
        target.loc[: 600 if gap == "far" else 200, "b"] += 10
    blamed = "c" if gap == "new category" else "b"
    with pytest.raises(DegenerateWeightsError, match=rf"effective sample size.*\['{blamed}'\]"):
        weighted_mean_test(X.a, weigh(X, target, **options))


def test_density_ratio_names_bad_input():
    X = patients(np.random.default_rng(0), 100, 0.3)
    for target, options, message in [
        (None, {}, "needs a sample of the target"),
        (X.drop(columns="age"), {}, r"lacks the columns \['age'\]"),
        (X.head(3), {}, "X_target has 3 rows"),
        (X.assign(same=np.inf), {}, "'same' has inf"),
        (X.assign(id=[f"p{i}" for i in range(100)]), {}, "'id' of X_target"),
        (X, {"method": "kliep"}, "'classifier', 'kernel'"),
        (X, {"classifier": LinearRegression()}, "predict_proba"),
    ]:
        with pytest.raises(ValueError, match=message):
            weigh(X, target, **options)
    ratio = DensityRatio(features=["site"]).fit(X, X_target=X[["site"]])
    with pytest.raises(ValueError, match="feature names"):
        ratio.weights(X[X.columns[::-1]])
    with pytest.raises(ValueError, match="limit is 1,000"):
        weigh(*np.random.default_rng(0).normal(size=(2, 20, 1001)))


def chain(n, slope, noise=2.0, seed=0):
    x, e = np.random.default_rng(seed).normal(size=(2, n))
    return np.column_stack([x, slope * x + noise * e])


def intervene(table, **options):
    return InterventionRatio(1, [0], random_state=0, **options).fit(table)


@pytest.mark.parametrize("target", [Gaussian(0.5, 1), stats.norm(0.5, 1)])
@pytest.mark.parametrize(
    "conditional",
    [
        None,
        GaussianRegressor(LinearRegression()),
        FrozenEstimator(GaussianLinear().fit(*np.hsplit(chain(9000, 1, seed=5), 2))),
    ],
)
def test_intervention_recovers_the_true_ratio(target, conditional):
    table = chain(4000, 1)
    ratio = intervene(table, target=target, conditional=conditional)
    for rows in (table, chain(500, 1, seed=1)):
        truth = stats.norm.pdf(rows[:, 1], 0.5) / stats.norm.pdf(rows[:, 1], rows[:, 0], 2)
        assert np.median(np.abs(ratio.weights(rows) / truth - 1)) < 0.06


@pytest.mark.parametrize("between", [0.5, 2, 3, 3.6])
def test_default_target_keeps_the_variance_finite(between):
    variance = (
        intervene(chain(20_000, np.sqrt(between)), conditional=GaussianLinear()).target_.std ** 2
    )
    assert 0.7 * (4 - between) < variance < 2 * (4 - between)


def test_default_target_is_tamer_than_the_marginal_when_no_variance_is_finite():
    table = chain(5000, 2.4)
    marginal = intervene(table, target=Gaussian(0, table[:, 1].std()))
    sizes = [
        weight_diagnostics(r.source_weights_).effective_size for r in (intervene(table), marginal)
    ]
    assert sizes[0] > sizes[1]


@pytest.mark.parametrize("kind", ["labels", "binary", "counts", "skewed", "years"])
def test_default_target_cuts_the_edge_for_every_type(kind):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1.5, 1.5, 3000)
    z = {
        "labels": np.array(["lo", "mid", "hi"])[np.digitize(x + rng.logistic(size=3000), [-1, 1])],
        "binary": rng.random(3000) < expit(x),
        "counts": rng.poisson(np.exp(1 + x / 3)),
        "skewed": x / 2 + rng.exponential(size=3000),
        "years": (40 + 3 * x + 5 * rng.normal(size=3000)).round(),
    }[kind]
    table, values = pd.DataFrame({"x": x, "z": z}), z == "hi" if kind == "labels" else z
    options = {"conditional": CountRegression()} if kind == "counts" else {}
    weights = InterventionRatio("z", random_state=0, **options).fit(table).weights(table)
    assert np.corrcoef(x, values)[0, 1] > 0.3
    assert abs(np.cov(x, values, aweights=weights)[0, 1]) < 0.3 * np.cov(x, values)[0, 1]
    assert weighted_correlation_test(x, values, weights).pvalue > 1e-3


def dosed(n):
    rng = np.random.default_rng(0)
    z = rng.normal(size=n)
    dose = (rng.random(n) < expit(z)) * rng.gamma(2, size=n)
    return pd.DataFrame({"dose": dose, "z": z}), z + dose + rng.normal(size=n)


@pytest.mark.parametrize("whole", [False, True])
def test_a_point_mass_is_modelled(whole):
    table = dosed(4000)[0]
    table["dose"] = np.ceil(100 * table.dose) if whole else table.dose
    ratio = InterventionRatio("dose", random_state=0).fit(table[:2000])
    for rows in (table[:2000], table[2000:]):
        covariance = np.cov(rows.dose > 0, rows.z, aweights=ratio.weights(rows))[0, 1]
        assert abs(covariance) < 0.25 * np.cov(rows.dose > 0, rows.z)[0, 1]


@pytest.mark.parametrize(("target", "mean"), [({0: 1.0}, 0), (stats.uniform(1, 2), 2)])
def test_a_target_may_keep_to_a_point_mass_or_leave_it(target, mean):
    table, outcome = dosed(3000)
    weights = InterventionRatio("dose", target=target, random_state=0).fit(table).weights(table)
    assert not weights[np.asarray((table.dose == 0) == bool(mean))].any()
    low, high = weighted_mean_test(outcome, weights).confidence_interval(0.999)
    assert low < mean < high < low + 0.8


def test_weights_that_leave_the_feature_confounded_are_refused():
    z, noise = np.random.default_rng(0).uniform(-1, 1, size=(2, 3000))
    table = pd.DataFrame({"dose": z**2 + 2 * noise, "z": z})
    unrelated = FrozenEstimator(GaussianLinear().fit(table[["z"]], table.dose + z))
    weights = InterventionRatio("dose", conditional=unrelated).fit(table).weights(table)
    with pytest.raises(DegenerateWeightsError, match=r"'dose' with the columns \['z'\]"):
        weighted_correlation_test(table.dose, z, weights)


def test_policies_as_targets():
    rng = np.random.default_rng(0)
    x = rng.normal(size=4000)
    log = pd.DataFrame({"x": x, "arm": np.where(rng.random(4000) < expit(x), "b", "a")})
    reward = x * (log.arm == "b") + rng.normal(size=4000)
    greedy = lambda given: Categorical(given.x > 0, ["a", "b"])  # noqa: E731
    for target, truth in [({"b": 1.0}, 0), (greedy, stats.norm.pdf(0))]:
        weights = InterventionRatio("arm", target=target, random_state=0).fit(log).weights(log)
        low, high = weighted_mean_test(reward, weights).confidence_interval(0.999)
        assert low < truth < high < low + 0.3


@pytest.mark.parametrize("share", [0.03, 0.4])
def test_an_action_never_taken_in_a_subgroup_is_refused(share):
    rng = np.random.default_rng(0)
    old = rng.random(2000) < share
    log = pd.DataFrame({"old": old, "treated": ~old & (rng.random(2000) < 0.5)})
    weights = InterventionRatio("treated", target={True: 1.0}).fit(log).weights(log)
    with pytest.raises(DegenerateWeightsError, match="beyond every source row"):
        weighted_mean_test(rng.normal(size=2000), weights)


def test_intervention_names_bad_input():
    table = chain(200, 1)
    with pytest.raises(ValueError, match="given lists the feature"):
        InterventionRatio(1, [0, 1]).fit(table)
    with pytest.raises(ValueError, match="target must be"):
        intervene(table, target="normal")
    with pytest.raises(ValueError, match="target must map labels to probabilities"):
        intervene(table, target={0: 0.5, 1: 0.2})
    with pytest.raises(DegenerateWeightsError, match="function of"):
        weighted_mean_test(table[:, 0], intervene(chain(200, 2, noise=0)).source_weights_)
    table[:2, 1] = np.nan
    with pytest.raises(ValueError, match="Column 1 has NaN or inf in 2 of 200"):
        intervene(table)


def test_propensity_ratio():
    log = pd.DataFrame({"p": [0.5, 0.25], "new": [1.0, 0.5], "arm": ["a", "b"]})
    for target, expected in [
        (None, [2, 4]),
        (0.5, [1, 2]),
        ("new", [2, 2]),
        (lambda t: t.arm == "b", [0, 4]),
    ]:
        np.testing.assert_allclose(
            PropensityRatio("p", target=target).fit(log).weights(log), expected
        )
    for target in ({"a": 0.5, "b": 0.5}, log.new.to_numpy()):
        with pytest.raises(ValueError, match="target must be one probability"):
            PropensityRatio("p", target=target).fit(log).weights(log)
    for values, message in [([0, 1], "is 0 in 1"), ([50, 25], "probabilities"), ([None, 1], "NaN")]:
        with pytest.raises(ValueError, match=message):
            PropensityRatio("p").fit(log).weights(log.assign(p=values))


@pytest.mark.parametrize("seed", range(25))
def test_generated_tables_give_a_result_or_a_clear_error(seed):
    rng = np.random.default_rng(seed)
    n, makers = (
        int(rng.choice([12, 60, 400])),
        [
            lambda n: rng.standard_cauchy(n),
            lambda n: rng.poisson(0.3, n),
            lambda n: rng.choice(["a", "b", "c"], n, p=[0.9, 0.09, 0.01]),
            lambda n: np.where(rng.random(n) < 0.5, np.nan, rng.lognormal(0, 3, n)),
            lambda n: np.zeros(n),
            lambda n: rng.normal(1e9, 1, n),
        ],
    )
    table = pd.DataFrame(
        {f"c{j}": makers[k](2 * n) for j, k in enumerate(rng.choice(6, rng.integers(1, 5)))}
    )
    X, values = table[:n], rng.normal(size=n)
    for weights in (
        lambda: weigh(X, table[n:]),
        lambda: InterventionRatio(random_state=0).fit(X).weights(X),
    ):
        try:
            assert 1e-4 < weighted_mean_test(values, weights()).pvalue <= 1
        except ValueError as error:
            assert "effective sample size" in str(error) or "'c0'" in str(error)


@pytest.mark.parametrize("routing", [False, True])
def test_ratios_can_be_tuned_by_a_search(routing):
    X, target = np.random.default_rng(0).normal(size=(2, 600, 2))
    target = target[:500] + np.array([0, 0.8])

    def balance(ratio, rows, y=None):
        return -abs(np.average(rows[:, 1], weights=ratio.weights(rows)) - 0.8)

    with config_context(enable_metadata_routing=routing):
        search = GridSearchCV(
            DensityRatio(random_state=0), {"features": [[0], [1]]}, scoring=balance, cv=2
        )
        assert search.fit(X, X_target=target).best_params_ == {"features": [1]}
