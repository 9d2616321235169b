"""Conditional importance, against its closed form and on real pipelines."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from joblib import parallel_config
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import make_scorer, mean_squared_error, r2_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.importance import closed_form, gaussian
from cptlearn import GaussianLinear, conditional_importance

LINEAR = {"conditional": GaussianLinear(), "outcome_model": GaussianLinear()}


def run(*data, **options):
    return conditional_importance(*data, random_state=0, **LINEAR | options)


def test_closed_form_coverage_and_level():
    ratio, coverage, flagged = closed_form(300, 100, **LINEAR)
    assert ratio == pytest.approx(1, abs=0.06)
    assert coverage > 0.95 - 3 * np.sqrt(0.05 * 0.95 / 200)
    assert flagged < 0.05 + 3 * np.sqrt(0.05 * 0.95 / 300)


@pytest.mark.parametrize(
    ("name", "scorer"),
    [
        (None, make_scorer(r2_score)),
        ("neg_mean_squared_error", make_scorer(mean_squared_error, greater_is_better=False)),
    ],
)
def test_squared_errors_match_the_general_scorer(name, scorer):
    data = gaussian(0, 2000)[:3]
    quick, general = (run(*data, scoring=scoring, n_repeats=20) for scoring in (name, scorer))
    np.testing.assert_allclose(
        quick.importances, general.importances, atol=quick.standard_errors.max()
    )
    np.testing.assert_allclose(quick.standard_errors, general.standard_errors, 0.3)


@pytest.mark.parametrize("library", [pd, pl])
def test_a_pipeline_with_text_and_a_rare_class(library):
    rng = np.random.default_rng(0)
    age, site = rng.normal(size=1600), rng.choice(["$a", "b", "c"], 1600)
    X = library.DataFrame(
        {"age": age, "site": site, "proxy": age + rng.normal(size=1600), "no": -(age**2)}
    )
    y = np.where(rng.logistic(size=1600) < 2 * age + 3 * (site == "b") - 6, "ill", "well")
    encoder = make_column_transformer(
        (OneHotEncoder(), ["site"]), ("passthrough", ["age", "proxy"])
    )
    model = make_pipeline(encoder, LogisticRegression()).fit(X[:800], y[:800])
    found = run(
        model,
        X[800:],
        y[800:],
        conditional=None,
        outcome_model=None,
        scoring="roc_auc",
        feature_groups={"<age>": ["age", "no"]},
    )
    table = pd.DataFrame(found.table).set_index("feature")
    assert table.pvalue["<age>"] < 0.01 and table.pvalue["site"] < 0.05 < table.pvalue["proxy"]
    assert "&lt;age&gt;" in found._repr_html_()
    assert found.plot().ax_.get_yticklabels()[0].get_text() == "proxy"


def test_an_unused_feature_and_a_model_that_works_in_place():
    _, X, y, _ = gaussian(0, 300)
    model = make_pipeline(StandardScaler(copy=False), Ridge()).fit(X.copy(), y)
    model[-1].coef_[4], before = 0, X.copy()
    found = run(model, X, y)
    np.testing.assert_array_equal(X, before)
    assert (found.importances[4], found.pvalues[4]) == (0, 1) and found.pvalues[0] < 1e-4
    with parallel_config("threading"):
        np.testing.assert_array_equal(run(model, X, y, n_jobs=2).importances, found.importances)


def test_repeated_rows_give_no_narrower_interval():
    model, X, y, _ = gaussian(0, 800)
    rows = np.arange(800).repeat(4)
    once, repeated = run(model, X, y), run(model, X[rows], y[rows], groups=rows)
    assert np.mean(repeated.standard_errors / once.standard_errors) == pytest.approx(1, abs=0.25)


def test_bad_input():
    model, X, y, _ = gaussian(0, 100)
    with pytest.raises(NotFittedError):
        run(Ridge(), X, y)
    for data, options, message in [
        ((np.where(X > 2, np.nan, X), y), {}, "Column 0 has NaN"),
        ((X[:5], y[:5]), {}, "number of rows"),
        ((X[:, 0], y), {}, "must be a table"),
        ((X, y), {"scoring": ["r2"]}, "one name or one scorer"),
        ((X, y), {"scoring": lambda *_: np.nan}, "NaN or inf"),
        ((X, y), {"n_repeats": 0}, "n_repeats"),
    ]:
        with pytest.raises(ValueError, match=message):
            run(model, *data, **options)
