import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit
from sklearn import config_context
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor
from sklearn.model_selection import GridSearchCV, LeaveOneOut, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, scale

import cptlearn as cpt
from cptlearn._tables import read_table
from cptlearn.conditional import CrossFit
from cptlearn.datasets import make_confounded
from cptlearn.learning import Design, Regression
from tests.checks import assert_scikit_learn_compatible

MODELS = [
    cpt.AutoConditional(),
    cpt.GaussianLinear(),
    cpt.Logistic(),
    cpt.CountRegression(),
    cpt.KernelGaussian(),
    cpt.GaussianRegressor(LinearRegression()),
    cpt.LocationScaleRegressor(LinearRegression()),
    cpt.CategoricalClassifier(LogisticRegression()),
]


@pytest.fixture
def Z():
    return np.random.default_rng(0).normal(size=(300, 3))


def held_out(model, Z, x):
    z, x = read_table(Z), read_table(x)
    return CrossFit(model, z, x).law(z, x)


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_scikit_learn_checks(model):
    assert_scikit_learn_compatible(model)


def test_gaussian_linear_is_least_squares_and_leave_one_out(Z):
    x, model = Z[:, 0] + np.random.default_rng(1).normal(size=300), cpt.GaussianLinear()
    expected = LinearRegression().fit(Z, x).predict(Z + 1)
    np.testing.assert_allclose(model.fit(Z, x).predict_distribution(Z + 1).mean, expected)
    left_out = cross_val_predict(LinearRegression(), Z, x, cv=LeaveOneOut())
    np.testing.assert_allclose(held_out(model, Z, x).mean, left_out)
    assert model.std_ == pytest.approx(np.sqrt(np.mean((x - left_out) ** 2)))


def test_absorbed_factor_equals_one_hot_columns(Z):
    rng = np.random.default_rng(1)
    table = pd.DataFrame({"a": Z[:, 0], "site": pd.Categorical(np.arange(300) % 100)})
    x, dummies = (
        Z[:, 0] + rng.normal(size=100)[table.site] + rng.normal(size=300),
        pd.get_dummies(table),
    )
    law = cpt.GaussianLinear().fit(table, x).predict_distribution(table)
    np.testing.assert_allclose(law.mean, LinearRegression().fit(dummies, x).predict(dummies))


def test_downdated_factorisation_equals_a_fresh_fit(Z):
    Z = np.column_stack([Z, Z[:, 0] + Z[:, 1], Z[:, 2] ** 2])
    design, rng = Design(read_table(Z)), np.random.default_rng(0)
    target = rng.normal(size=(300, 1))
    for dropped in ([0], [2], [0, 1], [2, 4]):
        fresh = Design(read_table(np.delete(Z, dropped, axis=1)))
        fits = [
            Regression(d, target, None, rng, complexity="linear").fit
            for d in (design.without(dropped), fresh)
        ]
        np.testing.assert_allclose(fits[0].residuals, fits[1].residuals, atol=1e-10)
        np.testing.assert_allclose(fits[0].leverage, fits[1].leverage, atol=1e-10)


def test_groups_are_held_out_whole(Z):
    groups, rng = np.arange(300) // 10, np.random.default_rng(1)
    x = Z[:, 0] + rng.normal(size=30)[groups] + rng.normal(size=300)
    z, table = read_table(Z), read_table(x)
    law = CrossFit(cpt.GaussianLinear(), z, table, groups).law(z, table)
    folds = [(np.flatnonzero(groups != g), np.flatnonzero(groups == g)) for g in range(30)]
    np.testing.assert_allclose(
        law.mean, cross_val_predict(LinearRegression(), Z, x, cv=folds), atol=1e-3
    )


@pytest.mark.parametrize("n_classes", [2, 4])
def test_logistic_matches_scikit_learn(Z, n_classes):
    Z, rng = scale(Z), np.random.default_rng(1)
    x = (Z @ rng.normal(size=(3, n_classes)) + rng.gumbel(size=(300, n_classes))).argmax(axis=1)
    peer, model = LogisticRegression(tol=1e-10, max_iter=1000), cpt.Logistic(alpha=1.0)
    law = model.fit(Z, x).predict_distribution(Z)
    np.testing.assert_allclose(law.probabilities, peer.fit(Z, x).predict_proba(Z), atol=1e-4)
    exact = [
        peer.fit(np.delete(Z, i, 0), np.delete(x, i)).predict_proba(Z[[i]])[0] for i in range(10)
    ]
    np.testing.assert_allclose(held_out(model, Z, x).probabilities[:10], exact, atol=1e-3)


def test_counts_match_scikit_learn(Z):
    x = np.random.default_rng(1).poisson(np.exp(1 + Z[:, 0] / 2))
    law = cpt.CountRegression(family="poisson", alpha=0).fit(Z, x).predict_distribution(Z)
    peer = PoissonRegressor(alpha=0, tol=1e-10).fit(Z, x)
    np.testing.assert_allclose(law.mean, peer.predict(Z), rtol=1e-5)


def naive_kernel(train, x, query, bandwidth, exact, smooth, period):
    rows = []
    for _, row in query.iterrows():
        same = (train[exact] == row[exact].to_numpy()).all(axis=1).to_numpy()
        gaps = np.abs(train[smooth].to_numpy()[same] - row[smooth])
        weights = np.exp(-0.5 * (np.minimum(gaps, period - gaps) / bandwidth) ** 2)
        mean = np.average(x[same], weights=weights)
        rows.append((weights.sum(), mean, np.average((x[same] - mean) ** 2, weights=weights)))
    return np.transpose(rows)


def test_kernel_runs_the_bikeshare_recipe_like_its_naive_twin(data_file):
    rides = pd.read_csv(data_file("citibike_jc_2016.csv.gz"), parse_dates=["Start Time"])
    rides = rides[rides["Start Time"].dt.day_of_week < 5]
    time, exact = rides["Start Time"].dt, ["Start Station ID", "End Station ID"]
    Z = rides[exact].assign(minute=60 * time.hour + time.minute)
    x, june = np.log(rides["Trip Duration"]).to_numpy(), (time.month == 6).to_numpy()
    model = cpt.KernelGaussian(bandwidth=20, exact=exact, periods={"minute": 1440}, min_weight=20)
    supported = model.fit(Z[~june], x[~june]).supported(Z[june])
    assert 31000 < (~june).sum() < 33500 and 6500 < supported.sum() < 7500
    query = Z[june][supported][::40]
    weight, mean, variance = naive_kernel(Z[~june], x[~june], query, 20, exact, "minute", 1440)
    law = model.predict_distribution(query)
    np.testing.assert_allclose(model.training_weight(query), weight)
    np.testing.assert_allclose([law.mean, law.std**2], [mean, variance], rtol=1e-8)
    with pytest.raises(ValueError, match=f"{(~supported).sum()} of {june.sum()} rows have no"):
        model.predict_distribution(Z[june])


def test_kernel_wraps_around_and_chooses_a_bandwidth():
    rng = np.random.default_rng(0)
    Z = pd.DataFrame({"route": rng.choice(["a", "b"], 800), "hour": rng.uniform(0, 24, 800)})
    x = 1e9 + np.sin(Z.hour.to_numpy() * np.pi / 6) + rng.normal(size=800) / 3
    model = cpt.KernelGaussian(periods={"hour": 24}).fit(Z, x)
    assert 0.2 < model.bandwidth_[0] < 1.2
    _, mean, variance = naive_kernel(Z, x - 1e9, Z[:30], model.bandwidth_[0], ["route"], "hour", 24)
    law = model.predict_distribution(Z[:30])
    np.testing.assert_allclose([law.mean - 1e9, law.std**2], [mean, variance], atol=1e-6)
    with pytest.raises(ValueError, match="'hour' has some in 1 rows"):
        model.fit(Z.assign(hour=Z.hour.mask(Z.index == 0)), x)


@pytest.mark.parametrize("confounder", ["linear", "square", "sine", "product", "step"])
def test_auto_finds_the_mean(confounder):
    x, _, z, g = make_confounded(3000, confounder=confounder, return_mean=True, random_state=0)
    model = pickle.loads(pickle.dumps(cpt.AutoConditional(random_state=0).fit(z[:2000], x[:2000])))
    assert np.mean((model.predict_distribution(z[2000:]).mean - g[2000:]) ** 2) < 0.04
    assert "trees" not in model.description_


def test_auto_learns_spread_and_shape():
    x, _, z = make_confounded(3000, confounder="heteroskedastic", random_state=0)
    law = cpt.AutoConditional(random_state=0).fit(z, x).predict_distribution(z)
    assert np.median(np.abs(np.log(law.std) - z[:, 1] / 2)) < 0.06
    x, _, z = make_confounded(3000, confounder="skewed", random_state=0)
    law = cpt.AutoConditional(random_state=0).fit(z, x).predict_distribution(z)
    assert stats.kstest(law.cdf(x), "uniform").statistic < 0.05


def test_auto_pays_for_trees_on_a_rough_truth():
    rng = np.random.default_rng(0)
    Z = rng.uniform(0, 4, size=(4000, 3))
    x = 3 * rng.normal(size=(4, 4, 4))[tuple(Z.astype(int).T)] + rng.normal(size=4000)
    scores = {}
    for complexity in ("linear", "smooth", "trees"):
        model = cpt.AutoConditional(max_complexity=complexity, random_state=0).fit(
            Z[:3000], x[:3000]
        )
        scores[complexity] = -np.var(x[3000:] - model.predict_distribution(Z[3000:]).mean)
    assert "boxes" in model.description_
    assert scores["linear"] < scores["smooth"] < scores["trees"]


@pytest.mark.parametrize(
    ("kind", "draw"),
    [
        ("binary", lambda rng, g: rng.random(len(g)) < expit(g)),
        ("binary", lambda rng, g: np.where(rng.random(len(g)) < expit(g), 2.5, -1)),
        (
            "multiclass",
            lambda rng, g: np.array(list("abc"))[np.digitize(g + rng.normal(size=len(g)), [0, 1])],
        ),
        ("count", lambda rng, g: np.digitize(g + rng.normal(size=len(g)), [-1, 0, 1]) + 1),
        ("count", lambda rng, g: np.round(50 + 5 * g + 3 * rng.normal(size=len(g)))),
        ("ordinal", lambda rng, g: np.digitize(g + rng.normal(size=len(g)), [0, 1]) / 2),
    ],
)
def test_auto_reads_the_type_and_keeps_to_the_support(Z, kind, draw):
    x = draw(np.random.default_rng(1), Z[:, 0])
    model = cpt.AutoConditional(random_state=0).fit(Z, x)
    assert model.kind_ == kind
    assert set(model.predict_distribution(Z).sample(20, 0).ravel()) <= set(x)


def test_auto_finds_overdispersed_counts(Z):
    rng = np.random.default_rng(1)
    x = rng.poisson(np.exp(1 + Z[:, 0]) * rng.gamma(2, 0.5, 300))
    model = cpt.AutoConditional(random_state=0).fit(Z, x)
    assert "negative binomial" in model.description_
    assert model.predict_distribution(Z).dispersion[0] == pytest.approx(0.5, abs=0.2)


@pytest.mark.parametrize("routing", [False, True])
def test_a_search_chooses_by_likelihood(Z, routing):
    x = Z[:, 0] ** 2 + np.random.default_rng(1).normal(size=300)
    pipeline = make_pipeline(PolynomialFeatures(), cpt.GaussianLinear())
    with config_context(enable_metadata_routing=routing):
        search = GridSearchCV(pipeline, {"polynomialfeatures__degree": [1, 2]}).fit(Z, x)
    assert search.best_params_ == {"polynomialfeatures__degree": 2}
