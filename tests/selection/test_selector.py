import pickle
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats
from sklearn import config_context
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import SelectFdr, SelectFwe, SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline

import cptlearn as cpt
from benchmarks import selection_designs
from cptlearn.results import adjust
from tests.checks import assert_scikit_learn_compatible

Selector = partial(cpt.ConditionalSelector, alpha=0.02, random_state=0)


@pytest.fixture
def table():
    """Only a and b matter; c and d are correlated with them."""
    rng = np.random.default_rng(0)
    a, b, c, d, e, noise = rng.normal(size=(6, 300))
    return pd.DataFrame({"a": a, "b": b, "c": a**2 + c, "d": b + d, "e": e}), a + a**2 + b + noise


def kept(selector):
    return selector.get_feature_names_out().tolist()


@pytest.mark.filterwarnings("ignore:No features were selected")
@pytest.mark.parametrize(
    "selector",
    [
        cpt.ConditionalSelector(n_resamples=199, min_features=1),
        cpt.ConditionalEliminator(min_features=1),
    ],
    ids=["selector", "eliminator"],
)
def test_scikit_learn_checks(selector):
    assert_scikit_learn_compatible(selector)


@pytest.mark.parametrize("correction", ["bh", "by", "holm", "none"])
@pytest.mark.parametrize("tester", [None, cpt.ConditionalRandomizationTest()], ids=["cpt", "crt"])
def test_selects_what_matters(table, tester, correction):
    selector = pickle.loads(pickle.dumps(Selector(tester, correction=correction).fit(*table)))
    assert kept(selector) == ["a", "b"]
    assert pd.DataFrame(selector.results_).n_resamples[2:].max() < 2000


def test_corrections_match_their_definitions():
    p = np.array([0.01, 0.04, 0.03, 0.5])
    np.testing.assert_allclose(adjust(p, "holm"), [0.04, 0.09, 0.09, 0.5])
    np.testing.assert_allclose(adjust(p, "bh"), [0.04, 0.16 / 3, 0.16 / 3, 0.5])
    np.testing.assert_allclose(adjust(p, "by"), stats.false_discovery_control(p, method="by"))


def test_enough_copies_are_drawn_for_a_lone_signal(table):
    X, y = table
    selector = Selector(alpha=1e-4, correction="holm").fit(
        X[["b", "e"]][:100], 3 * X.b[:100] + X.a[:100]
    )
    assert kept(selector) == ["b"] and selector.results_["n_resamples"][0] >= 200_000 - 10
    for forced in (
        Selector(n_resamples=99),
        Selector(cpt.ConditionalPermutationTest(n_resamples=99)),
    ):
        with pytest.raises(ValueError, match=r"too few.*at least 249"):
            forced.fit(X, y)
    assert Selector(n_resamples=249).fit(X, y).pvalues_[:2].tolist() == [0.004, 0.004]


def test_a_reused_outcome_fit_equals_a_fresh_one():
    from cptlearn._tables import read_table
    from cptlearn.learning import Design
    from cptlearn.statistics import Outcome

    X, y, _ = cpt.datasets.make_sparse_regression(500, 60, n_signals=4, effect=0.5, random_state=0)
    design, outcome = Design(read_table(X), sparse=True), Outcome(read_table(y), 0)
    fits = [outcome.residualise(design.without([j]), None, "linear") for j in range(60)]
    assert len({id(fit.parts[0]) for fit in fits}) < 12
    for j, fit in enumerate(fits):
        fresh = outcome.regress(design.without([j]), outcome.targets, None, "linear").fit
        np.testing.assert_allclose(fit.residuals, fresh.residuals, atol=1e-10)


@pytest.mark.parametrize("groups", [[["a", "e"]], {"pair": ["a", "e"]}, [0, 1, 2, 3, 0]])
def test_feature_groups(table, groups):
    selector = Selector(feature_groups=groups).fit(*table)
    assert kept(selector) == ["a", "b", "e"] and len(selector.results_["feature"]) == 4


def test_given_columns_are_kept_untested_and_may_have_gaps(table):
    X, y = table
    X = X.assign(e=X.e.mask(X.e > 1))
    selector = Selector(given="e").fit(X, y)
    assert kept(selector) == ["a", "b", "e"] and np.isnan(selector.pvalues_[4])
    assert selector.transform(X).shape == (300, 3) and not selector.discoveries_[4]
    with pytest.raises(ValueError, match="'e' is listed more than once"):
        Selector(given="e", feature_groups=[["a", "e"]]).fit(X, y)


def test_nan_policy(table):
    X, y = table
    X = X.assign(a=X.a.mask(X.index < 20))
    with pytest.raises(ValueError, match="'a' has NaN or inf in 20 of 300"):
        Selector().fit(X, y)
    # c also loses the rows without a, which confounds it.
    for selector in (
        Selector(nan_policy="omit"),
        Selector(cpt.ConditionalPermutationTest(nan_policy="omit")),
    ):
        selector.fit(X, np.where(X.index == 299, np.nan, y))
        assert (
            selector.results_["n_rows"].tolist() == [279, 299, 279, 299, 299]
            and selector.support_[:2].all()
        )


@pytest.mark.parametrize("extra", [0, 350])
def test_one_hot_and_duplicated_columns_are_tested_as_one(table, extra):
    X, _ = table
    rng = np.random.default_rng(1)
    site = pd.get_dummies(rng.choice(list("uvw"), 300), dtype=int)
    X = pd.concat(
        [
            X[["b"]].assign(again=2 * X.b),
            site,
            pd.DataFrame(rng.normal(size=(300, extra))).add_prefix("n"),
        ],
        axis=1,
    )
    linear = cpt.ConditionalPermutationTest(
        cpt.AutoConditional(max_complexity="linear"), statistic=cpt.GCM("linear")
    )
    selector = Selector(linear, alpha=0.1).fit(X, X.b + 2 * site.u + rng.normal(size=300))
    assert (
        selector.results_["feature"][:2] == ["b + again", "u + v + w"]
        and selector.support_[:5].all()
    )


def test_bad_tables(table):
    X, y = table
    with pytest.raises(ValueError, match="'target' holds the same values as y"):
        Selector().fit(X.assign(target=y), y)
    with pytest.raises(ValueError, match=r"'id'.*like an ID"):
        Selector().fit(X.assign(id=[f"p{k}" for k in range(300)]), y)
    with pytest.raises(ValueError, match="'bh', 'by', 'holm'"):
        Selector(correction="fdr").fit(X, y)
    with pytest.raises(ValueError, match="disagree"):
        Selector().fit(X, pd.Series(y)[::-1])
    assert Selector().fit(X.assign(one=1), y).pvalues_[5] == 1
    assert not Selector().fit(X, np.ones(300)).support_.any()


def test_mixed_columns_keep_their_names_and_types():
    X, y, support = selection_designs.mixed(np.random.default_rng(0))
    X["when"] = pd.date_range("2020-01-01", periods=len(X))
    selector = Selector(given=["when"]).fit(X, y)
    assert selector.support_[:-1][support].sum() >= 3
    assert selector.transform(X).shape == (len(X), selector.support_.sum())
    pd.testing.assert_frame_equal(
        selector.set_output(transform="pandas").transform(X), X[kept(selector)]
    )
    np.testing.assert_array_equal(
        Selector(given=["when"]).fit(pl.from_pandas(X), y).pvalues_, selector.pvalues_
    )


def test_unlabelled_rows_teach_the_conditional_models(table):
    X, y = table
    selector = Selector(alpha=0.05).fit(X[:60], y[:60], X_unlabelled=X[60:])
    assert selector.support_[:2].any() and selector.results_["n_rows"].max() == 60
    assert selector.results_["model"] != Selector().fit(X[:60], y[:60]).results_["model"]
    with pytest.raises(ValueError, match="feature names should match"):
        Selector().fit(X, y, X_unlabelled=X.iloc[:, ::-1])


def test_min_features_keeps_a_search_alive(table):
    X, _ = table
    noise = np.random.default_rng(1).normal(size=300)
    search = GridSearchCV(
        make_pipeline(Selector(min_features=2), Ridge()),
        {"conditionalselector__alpha": [1e-3, 2e-3]},
        cv=2,
    )
    selector = search.fit(X, noise).best_estimator_[0]
    assert selector.support_.sum() == 2 and not selector.discoveries_.any()
    assert str(selector.summary()).count("not a discovery") == 2


@pytest.mark.parametrize("routing", [False, True])
def test_groups_reach_the_selector_through_cross_validation(table, routing):
    X, y = table
    groups, selector = np.arange(300) // 3, Selector()
    with config_context(enable_metadata_routing=routing):
        passed = {"groups": groups, "params": {"conditionalselector__groups": groups}}
        if routing:
            selector, passed = selector.set_fit_request(groups=True), {"params": {"groups": groups}}
        pipeline = make_pipeline(selector, LinearRegression())
        scores = cross_validate(pipeline, X, y, cv=GroupKFold(2), return_estimator=True, **passed)
    assert all(fitted[0].support_[1] for fitted in scores["estimator"])


def test_inside_a_column_transformer(table):
    transformer = make_column_transformer(
        (Selector(), ["a", "b", "e"]), verbose_feature_names_out=False
    )
    assert list(transformer.set_output(transform="pandas").fit_transform(*table)) == ["a", "b"]


@pytest.mark.parametrize(
    "select",
    [partial(SelectKBest, k=2), partial(SelectFdr, alpha=0.01), partial(SelectFwe, alpha=0.01)],
)
def test_score_function(table, select):
    assert kept(select(partial(cpt.conditional_scores, random_state=0)).fit(*table)) == ["a", "b"]


def test_elimination_keeps_one_of_two_near_copies(table):
    X, y = table
    X = X.assign(near=X.b + 0.01 * X.e**3).drop(columns="e")
    assert kept(Selector().fit(X, y)) == ["a"]
    assert kept(cpt.ConditionalEliminator(alpha=0.02, random_state=0).fit(X, y)) in (
        ["a", "b"],
        ["a", "near"],
    )


def test_names_stay_text_and_progress_shows(table, capsys):
    X, y = table
    selector = Selector(verbose=1).fit(X.rename(columns={"a": r"<b>$\nope$"}), y)
    assert "features" in capsys.readouterr().err
    assert "&lt;b&gt;" in selector.summary()._repr_html_()
    selector.plot().figure_.canvas.draw()


def test_integer_classes_need_no_order():
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=300)
    X = rng.normal(size=(300, 4)) + np.outer(y == 1, [1.5, 0, 0, 0])
    assert Selector().fit(X, y).get_support().tolist() == [True, False, False, False]


def test_columns_tied_by_a_formula_are_tested_as_one():
    weight, height, age, noise = np.random.default_rng(0).normal(size=(4, 400))
    X = pd.DataFrame({"weight": 75 + 12 * weight, "height": 1.7 + height / 10, "age": age})
    X["bmi"] = X.weight / X.height**2
    selector = Selector().fit(X, X.bmi / 5 + noise)
    assert selector.results_["feature"] == ["weight + height + bmi", "age"]
    assert kept(selector) == ["weight", "height", "bmi"]


def test_gaps_in_a_confounder_select_nothing_false():
    z, u, v = np.random.default_rng(0).normal(size=(3, 400))
    X = pd.DataFrame({"z": np.where(np.arange(400) % 5, z, np.nan), "x": 2 * z + u})
    assert kept(Selector(nan_policy="omit").fit(X, 2 * z + v)) == ["z"]


def test_dates_beside_numbers_can_be_transformed(table):
    X, y = table
    X = X.assign(when=pd.date_range("2020", periods=300))
    np.testing.assert_array_equal(Selector().fit(X, y).transform(X), X[["a", "b"]])


def test_one_frozen_model_cannot_serve_every_feature(table):
    X, y = table
    frozen = FrozenEstimator(cpt.GaussianLinear().fit(X.drop(columns="a"), X.a))
    with pytest.raises(ValueError, match="describes one feature"):
        Selector(cpt.ConditionalPermutationTest(frozen)).fit(X, y)
    assert "a" in kept(
        Selector(cpt.ConditionalPermutationTest(frozen), given=list("bcde")).fit(X, y)
    )
