import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn import config_context
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.metrics import (
    average_precision_score,
    balanced_accuracy_score,
    get_scorer,
    get_scorer_names,
    make_scorer,
    mean_squared_error,
)
from sklearn.model_selection import (
    GridSearchCV,
    KFold,
    LeaveOneOut,
    RepeatedKFold,
    ShuffleSplit,
    TimeSeriesSplit,
    cross_val_predict,
    cross_val_score,
    cross_validate,
)
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeRegressor

from cptlearn import (
    DegenerateWeightsError,
    DensityRatio,
    Weights,
    compare_models,
    shift_scorer,
    weighted_mean_test,
)
from cptlearn.comparison._metrics import SCORES, score_range
from cptlearn.datasets import make_covariate_shift

MSE = "neg_mean_squared_error"
DATA = make_covariate_shift(400, random_state=0)
CLASSES = make_covariate_shift(400, task="classification", random_state=0)
MODELS = {"line": LinearRegression(), "mean": DummyRegressor(), "ridge": Ridge()}


known = Weights.known


def ratio(X):
    return np.exp(0.7 * np.asarray(X)[:, 0])


def compare(models=MODELS, X=DATA.X, y=DATA.y, **options):
    return compare_models(
        models, X, y, **{"ratio": ratio, "scoring": MSE, "random_state": 0, **options}
    )


def task_of(scoring):
    if scoring == "r2" or "error" in scoring:
        return DATA, Ridge()
    return CLASSES, LogisticRegression()


def frozen(model, task):
    other = make_covariate_shift(300, task=task, random_state=1)
    return FrozenEstimator(model.fit(other.X, other.y))


@pytest.mark.parametrize("scoring", [*SCORES, "balanced_accuracy", "neg_median_absolute_error"])
def test_scores_match_scikit_learn(scoring):
    data, model = task_of(scoring)
    options = {"scoring": scoring, "n_resamples": 20}
    result = compare([model], data.X, data.y, cv=KFold(3), **options)
    plain = cross_val_score(model, data.X, data.y, cv=KFold(3), scoring=scoring).mean()
    assert result.unweighted_scores[type(model).__name__] == pytest.approx(plain)
    model, train, test = model.fit(data.X[:150], data.y[:150]), np.arange(150), np.arange(150, 400)
    expected = get_scorer(scoring)(
        model, data.X[test], data.y[test], sample_weight=data.weights[test]
    )
    assert compare({"m": model}, data.X, data.y, cv=[(train, test)], **options).scores[
        "m"
    ] == pytest.approx(expected)
    assert shift_scorer(scoring, ratio)(model, data.X[test], data.y[test]) == pytest.approx(
        expected
    )


@pytest.mark.parametrize("estimated", [False, True])
@pytest.mark.parametrize("scoring", ["r2", "neg_root_mean_squared_error", "f1", "roc_auc"])
def test_per_row_errors_agree_with_the_bootstrap(scoring, estimated):
    data, model = task_of(scoring)
    models = {"m": frozen(model, "regression" if data is DATA else "classification")}
    options = {
        "cv": [([], np.arange(400))],
        **({"ratio": None, "X_target": data.X_target[:80]} if estimated else {}),
    }
    rows, bootstrap = (
        compare(models, data.X, data.y, scoring=s, **options)
        for s in (scoring, get_scorer(scoring))
    )
    stderr = rows._estimate("m", None).stderr
    assert bootstrap._estimate("m", None).stderr == pytest.approx(stderr, rel=0.3)
    assert bootstrap.scores["m"] == pytest.approx(rows.scores["m"], abs=stderr)


def test_frozen_models_get_the_paired_weighted_test():
    models = {
        name: frozen(model, "regression") for name, model in {"a": Ridge(1), "b": Ridge(60)}.items()
    }
    a, b = ((model.predict(DATA.X) - DATA.y) ** 2 for model in models.values())
    expected = weighted_mean_test(b - a, known(DATA.weights), alternative="greater").pvalue
    for cv in (5, RepeatedKFold(n_splits=3, n_repeats=3, random_state=0)):
        assert compare(models, cv=cv).pvalue("a", "b") == pytest.approx(expected)


def test_frozen_models_are_scored_on_all_rows_at_once():
    model, scoring = frozen(LogisticRegression(), "classification"), "average_precision"
    result = compare({"m": model}, CLASSES.X, CLASSES.y, scoring=scoring, n_resamples=20)
    expected = get_scorer(scoring)(model, CLASSES.X, CLASSES.y, sample_weight=ratio(CLASSES.X))
    assert result.scores["m"] == pytest.approx(expected)


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_folds_are_pooled_for_a_rare_class(n_jobs):
    X, y = CLASSES.X, CLASSES.y * (np.arange(400) % 6 == 0)
    models = {"m": make_pipeline(StandardScaler(), LogisticRegression(class_weight="balanced"))}
    options = {"cv": KFold(4), "n_resamples": 20, "n_jobs": n_jobs}
    for scoring, metric, method in [
        ("average_precision", average_precision_score, "decision_function"),
        ("balanced_accuracy", balanced_accuracy_score, "predict"),
    ]:
        predictions = cross_val_predict(models["m"], X, y, cv=KFold(4), method=method)
        score = compare(models, X, y, scoring=scoring, **options).scores["m"]
        assert score == pytest.approx(metric(y, predictions, sample_weight=ratio(X)))
    with pytest.raises(ValueError, match="must be scored together"):
        compare(models, X, y, scoring=lambda model, X, y: model.score(X, y), **options)


def test_pooled_losses_are_those_of_cross_val_predict():
    predictions = cross_val_predict(Ridge(), DATA.X, DATA.y, cv=KFold(5))
    expected = -mean_squared_error(DATA.y, predictions, sample_weight=DATA.weights)
    assert compare(cv=KFold(5)).scores["ridge"] == pytest.approx(expected)


@pytest.mark.parametrize(
    "cv", [ShuffleSplit(4, test_size=0.4, random_state=0), TimeSeriesSplit(3), LeaveOneOut()]
)
def test_any_splitter(cv):
    models = {name: MODELS[name] for name in ("line", "mean")}
    result = compare(
        models, DATA.X[:150], DATA.y[:150], cv=cv, scoring=None, ratio=None, X_target=DATA.X_target
    )
    assert result.best == "line" and np.isfinite(result.table["unweighted"]).all()
    assert result.pvalue("line", "mean") < 0.05


def test_each_model_is_fitted_once_per_fold_and_predicts_once():
    calls = []

    class Counting(Ridge):
        def fit(self, X, y):
            calls.append("fit")
            return super().fit(X, y)

        def predict(self, X):
            calls.append("predict")
            return super().predict(X)

    for scoring in (MSE, lambda model, X, y: -np.abs(model.predict(X) - y).mean()):
        calls.clear()
        compare([Counting()], scoring=scoring, n_resamples=20)
        assert calls == ["fit", "predict"] * 5


def test_scorers_that_take_no_weights_or_ignore_them_are_resampled():
    def refuses(model, X, y):
        return -np.mean((model.predict(X) - y) ** 2)

    def ignores(model, X, y, **options):
        return refuses(model, X, y)

    model, expected = Ridge().fit(DATA.X, DATA.y), compare()
    assert abs(expected.scores["ridge"] / expected.unweighted_scores["ridge"] - 1) > 0.05
    for scoring in (refuses, ignores):
        assert compare(scoring=scoring, n_resamples=20).scores == pytest.approx(
            expected.scores, rel=0.01
        )
        exact = shift_scorer(MSE, ratio)(model, DATA.X, DATA.y)
        assert shift_scorer(scoring, ratio)(model, DATA.X, DATA.y) == pytest.approx(exact, rel=0.01)


def test_table_set_and_adjustment():
    result = pickle.loads(pickle.dumps(compare({**MODELS, "twin": Ridge()})))
    assert result.pvalue("ridge", "twin") == 1
    assert set(result.best_set) == {"line", "ridge", "twin"}
    table = pd.DataFrame(result.table).set_index("model")
    assert table.index[0] == result.best and (table.low < table.score).all()
    smallest = min(result.pvalue(name, "mean") for name in result.best_set)
    assert table.adjusted_pvalue["mean"] == pytest.approx(12 * smallest)
    with pytest.raises(ValueError, match="The models are"):
        result.pvalue("ridge", "forest")


def test_names_are_shown_as_typed():
    result = compare({"<b>$a$": Ridge(), "$\\x$": DummyRegressor()})
    assert "&lt;b&gt;$a$" in result._repr_html_()
    ax = result.plot()
    ax.figure.canvas.draw()
    assert r"<b>\$a\$" in ax.get_xlabel()
    assert ax.get_yticklabels()[0].get_text() == r'over "\$\x\$"'


def test_unstable_models_widen_the_test_and_stable_ones_do_not():
    models = {"line": Ridge(), "mean": DummyRegressor(), "tree": DecisionTreeRegressor()}
    inflation = compare(models)._evaluation.inflation
    assert inflation[0, 1] < 1.1 < 1.3 < inflation[0, 2] <= 2


def test_groups_stay_together_and_count_once():
    X, y, groups = DATA.X.repeat(3, axis=0), DATA.y.repeat(3), np.arange(400).repeat(3)
    result = compare({**MODELS, "nearest": KNeighborsRegressor(1)}, X, y, groups=groups)
    assert result.scores["nearest"] < -1
    widths = [np.ptp(r.confidence_interval("line")) for r in (result, compare())]
    assert widths[0] == pytest.approx(widths[1], rel=0.2)
    with pytest.raises(ValueError, match="GroupKFold"):
        compare(MODELS, X, y, groups=groups, cv=list(ShuffleSplit(random_state=0).split(X)))


def test_containers_scale_workers_and_routing_do_not_matter():
    models = {**MODELS, "tree": DecisionTreeRegressor(max_features=1)}
    expected, index = compare(models).table["low"], [f"r{i % 9}" for i in range(400)]
    with config_context(enable_metadata_routing=True):
        routed = compare(models)
    for result in [
        routed,
        compare(models, pd.DataFrame(DATA.X, index=index), pd.Series(DATA.y, index=index)),
        compare(models, pl.DataFrame(DATA.X), pl.Series(DATA.y)),
        compare(models, DATA.X.tolist(), DATA.y.tolist()),
        compare(models, y=DATA.y[:, None], ratio=known(DATA.weights * 1e-300)),
        compare(models, ratio=known(list(DATA.weights * 1e300)), n_jobs=2),
    ]:
        assert result.table["low"] == pytest.approx(expected)


@pytest.mark.parametrize("scoring", [name for name in SCORES if "_ov" in name])
def test_multiclass_areas_match_scikit_learn_and_their_own_derivative(scoring):
    rng = np.random.default_rng(0)
    X, counts = rng.normal(size=(150, 2)).round(), rng.integers(1, 4, 150)
    y = np.array(["a", "b", "c"])[np.digitize(X[:, 0] + rng.normal(size=150), [-1, 0.3])]
    model, score = LogisticRegression().fit(X, y), SCORES[scoring]
    expected = get_scorer(scoring)(model, X.repeat(counts, axis=0), y.repeat(counts))
    result = compare({"m": FrozenEstimator(model)}, X, y, ratio=known(counts), scoring=scoring)
    assert result.scores["m"] == pytest.approx(expected)
    terms, shares = score.terms(model, X, y), counts / counts.sum()
    values = score.linearise(terms, shares, np.zeros(150))[1]
    moved = [score.value(terms, shares + 1e-7 * (row - shares)) for row in np.eye(150)[:9]]
    slopes = (np.array(moved) - score.value(terms, shares)) / 1e-7
    np.testing.assert_allclose((values - shares @ values)[:9], slopes, atol=1e-5)
    with pytest.raises(ValueError, match="A class is missing"):
        compare([model], X, np.r_[["d"], y[1:]], scoring=scoring, cv=KFold(3))


@pytest.mark.parametrize("scoring", ["accuracy", "roc_auc", "balanced_accuracy", "neg_log_loss"])
def test_intervals_keep_to_the_scores_range(scoring):
    X, y = CLASSES.X[:120], CLASSES.X[:120, 0] > 0
    models = {"good": LogisticRegression(C=30), "blind": DummyClassifier()}
    result = compare(models, X, y, scoring=scoring, n_resamples=20)
    least, most = (-np.inf, 0) if "neg" in scoring else (0, 1)
    table = pd.DataFrame(result.table)
    assert (table.low >= least).all() and (table.high <= most).all()
    assert result.confidence_interval("good", "blind").high <= most - least


def test_every_named_score_has_a_range():
    assert all(score_range(name) != (-np.inf, np.inf) for name in get_scorer_names())
    for name in ("accuracy", "f1_macro", "roc_auc", "r2", "neg_log_loss", "neg_max_error"):
        assert score_range(get_scorer(name)) == score_range(name)
    assert score_range(make_scorer(balanced_accuracy_score, adjusted=True)) == (-np.inf, np.inf)


def test_the_seed_reaches_splitters_and_candidates():
    inner = KFold(3, shuffle=True)
    candidates = {"ridge": [DecisionTreeRegressor(max_features=1, max_depth=d) for d in (3, 4)]}
    search = GridSearchCV(make_pipeline(Ridge()), candidates, cv=inner)
    first, second = (compare([search], cv=KFold(2, shuffle=True)).scores for _ in range(2))
    assert first == second
    assert inner.random_state is None and candidates["ridge"][0].random_state is None


def test_the_plot_shows_the_paired_leads():
    result = compare()
    segments = [s[:, 0] for lines in result.plot().collections for s in lines.get_segments()]
    leads = [result.confidence_interval(result.best, name) for name in result.table["model"][1:]]
    np.testing.assert_allclose(sorted(map(tuple, segments)), sorted(leads))
    single = compare({"m": Ridge()})
    segment = single.plot().collections[0].get_segments()[0]
    np.testing.assert_allclose(segment[:, 0], single.confidence_interval("m"))


def test_sparse_text_and_mixed_inputs():
    result = compare(X=sparse.csr_array(DATA.X), ratio=known(DATA.weights))
    assert result.scores == pytest.approx(compare().scores, rel=1e-3)
    texts = [f"{'good' if label else 'bad'} film {i}" for i, label in enumerate(CLASSES.y)]
    models = [make_pipeline(CountVectorizer(), LogisticRegression()), DummyClassifier()]
    labels = np.array(["no", "yes"])[CLASSES.y]
    assert compare(models, texts, labels, ratio=known(CLASSES.weights), scoring=None).scores[
        "Pipeline"
    ] == pytest.approx(1)
    X, target = (
        pd.DataFrame(rows, columns=list("abc")).assign(c=np.where(rows[:, 2] > 0, "p", "q"))
        for rows in (DATA.X, DATA.X_target)
    )
    encode = make_column_transformer((OneHotEncoder(), ["c"]), remainder="passthrough")
    models = [make_pipeline(encode, Ridge()), DummyRegressor()]
    assert compare(models, X, ratio=None, X_target=target).best_set == ["Pipeline"]


def test_a_small_target_sample_widens_the_interval():
    data = make_covariate_shift(3000, random_state=0)
    widths = [
        np.ptp(
            compare(
                [DummyRegressor()], data.X, data.y, ratio=None, X_target=data.X_target[:n]
            ).confidence_interval("DummyRegressor")
        )
        for n in (3000, 100)
    ]
    assert widths[1] > 2 * widths[0]


@pytest.mark.parametrize("routing", [False, True])
def test_training_with_the_weights(routing):
    train, test = np.arange(200), np.arange(200, 400)
    fitted = LinearRegression().fit(DATA.X[train], DATA.y[train], DATA.weights[train])
    expected = shift_scorer(MSE, ratio)(fitted, DATA.X[test], DATA.y[test])
    pipeline = make_pipeline(StandardScaler(), LinearRegression())
    models = [LinearRegression(), pipeline, GridSearchCV(LinearRegression(), {})]
    with config_context(enable_metadata_routing=routing):
        result = compare(models, cv=[(train, test)], weighted_fit=True)
    assert list(result.scores.values()) == pytest.approx([expected] * 3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ratio": None}, "X_target"),
        ({"ratio": DATA.weights}, "Weights.known"),
        ({"overlap": "clip"}, "'raise', 'trim'"),
        ({"overlap": "trim"}, "needs X_target"),
        ({"sample_weight": -DATA.weights}, "sample_weight is negative"),
        ({"sample_weight": DATA.weights[1:]}, "sample_weight has 399"),
        ({"sample_weight_target": DATA.weights}, "X_target, which is missing"),
        ({"ratio": known(-DATA.weights)}, "negative in 400"),
        ({"ratio": known(np.r_[np.nan, DATA.weights[1:]])}, "NaN or inf in 1 of 400"),
        ({"ratio": known(DATA.weights[1:])}, "inconsistent"),
        ({"ratio": known(DATA.weights**10)}, r"effective sample size is \d\.\d.*columns \[0"),
        ({"ratio": None, "X_target": DATA.X_target + np.array([0, 9, 0])}, r"effective.*\[1\]"),
        ({"y": np.r_[np.nan, DATA.y[1:]]}, "y has NaN"),
        ({"y": pd.Series([None, None] + ["a", "b"] * 199)}, "y has NaN or inf in 2 of 400"),
        ({"y": np.ones(400), "scoring": "r2"}, "y is constant"),
        ({"scoring": "mse"}, "neg_mean_squared_error"),
        ({"scoring": "accuracy"}, "continuous"),
        ({"scoring": [MSE]}, "one score"),
        ({"scoring": lambda model, X, y: np.nan}, "is nan on a fold"),
        ({"models": Ridge()}, "dict or a list"),
        ({"models": {"a": Ridge}}, "must be an estimator"),
        ({"models": [Ridge(), LogisticRegression()], "scoring": None}, "name a scoring"),
        ({"models": [KNeighborsRegressor()], "weighted_fit": True}, "takes no sample_weight"),
        ({"X": pd.DataFrame(DATA.X), "y": pd.Series(DATA.y)[::-1]}, "indexes"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(ValueError, match=message):
        compare(**options)


@pytest.mark.parametrize("scoring", [MSE, "explained_variance"])
def test_zero_weights_select_a_subgroup(scoring):
    inside, model = DATA.X[:, 0] > 0, frozen(Ridge(), "regression")
    result = compare({"m": model}, ratio=known(inside), scoring=scoring, n_resamples=20)
    expected = get_scorer(scoring)(model, DATA.X[inside], DATA.y[inside])
    assert result.scores["m"] == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("estimated", [False, True])
def test_a_search_selects_for_the_target(routing, estimated):
    used = DensityRatio(random_state=0).fit(DATA.X, X_target=DATA.X_target) if estimated else ratio
    scorer = pickle.loads(pickle.dumps(shift_scorer(MSE, used)))
    model = make_pipeline(StandardScaler(), DummyRegressor(strategy="constant"))
    grid = {"dummyregressor__constant": [DATA.y.mean(), DATA.y_target.mean()]}
    with config_context(enable_metadata_routing=routing):
        picks = [
            GridSearchCV(model, grid, scoring=s).fit(DATA.X, DATA.y).best_index_
            for s in (MSE, scorer)
        ]
    assert picks == [0, 1]


@pytest.mark.parametrize("routing", [False, True])
def test_the_users_own_weights_multiply_the_ratio(routing):
    model, grid = DummyRegressor(strategy="constant"), {"constant": [0.0]}
    with config_context(enable_metadata_routing=routing):
        if routing:
            model.set_fit_request(sample_weight=False)
        search = GridSearchCV(model, grid, scoring=shift_scorer(MSE, ratio))
        search.fit(DATA.X, DATA.y, sample_weight=1 / DATA.weights)
    assert search.best_score_ == pytest.approx(-np.mean(DATA.y**2))


@pytest.mark.parametrize("routing", [False, True])
def test_training_with_the_ratio_does_not_apply_it_twice(routing):
    model, scorer = DummyRegressor(strategy="constant", constant=0), shift_scorer(MSE, ratio)
    expected = cross_val_score(model, DATA.X, DATA.y, scoring=scorer).mean()
    weights = {"sample_weight": 3 * ratio(DATA.X)}
    with config_context(enable_metadata_routing=routing):
        if routing:
            model.set_fit_request(sample_weight=True)
        for scoring in (scorer, {"target": scorer}):
            search = GridSearchCV(model, {}, scoring=scoring, refit="target")
            assert search.fit(DATA.X, DATA.y, **weights).best_score_ == pytest.approx(expected)
        scores = cross_validate(model, DATA.X, DATA.y, scoring=scorer, params=weights)
    assert scores["test_score"].mean() == pytest.approx(expected)


def test_weights_that_may_hold_the_ratio_need_a_choice():
    data, tempered = (Ridge().fit(DATA.X, DATA.y), DATA.X, DATA.y), np.sqrt(ratio(DATA.X))
    with pytest.raises(ValueError, match="apply the shift twice"):
        shift_scorer(MSE, ratio)(*data, sample_weight=tempered)
    for choice, power in [("ignore", 1), ("multiply", 1.5)]:
        score = shift_scorer(MSE, ratio, fit_weights=choice)(*data, sample_weight=tempered)
        assert score == pytest.approx(get_scorer(MSE)(*data, sample_weight=ratio(DATA.X) ** power))


def test_shift_scorer_refuses_before_the_search():
    with pytest.raises(NotFittedError):
        shift_scorer(MSE, DensityRatio())
    with pytest.raises(ValueError, match="cannot follow its rows"):
        shift_scorer(MSE, DATA.weights)
    with pytest.raises(DegenerateWeightsError):
        shift_scorer(MSE, DensityRatio().fit(DATA.X, X_target=DATA.X_target + 9))
    with pytest.raises(DegenerateWeightsError):
        shift_scorer(MSE, lambda X: ratio(X) ** 30)(Ridge().fit(DATA.X, DATA.y), DATA.X, DATA.y)
