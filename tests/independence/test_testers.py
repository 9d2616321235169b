import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.model_selection import cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

import cptlearn as cpt
from benchmarks import nulls
from tests.checks import assert_scikit_learn_compatible

TESTERS = [cpt.ConditionalPermutationTest, cpt.ConditionalRandomizationTest]
FUNCTIONS = [cpt.conditional_permutation_test, cpt.conditional_randomization_test]


@pytest.mark.parametrize("tester", TESTERS)
def test_scikit_learn_checks(tester):
    assert_scikit_learn_compatible(tester(n_resamples=19))


@pytest.mark.parametrize(("tester", "function"), list(zip(TESTERS, FUNCTIONS, strict=True)))
def test_estimators_agree_with_the_functions(data, tester, function):
    x, _, y, z = data
    table, options = z.assign(x=x, ignored=y), {"n_resamples": 199, "random_state": 1}
    fitted = tester(feature="x", given=["a", "b", "c"], **options).fit(table, y)
    expected = function(x, y, z, **options).null_distribution
    np.testing.assert_allclose(fitted.result_.null_distribution, expected)
    restored = pickle.loads(pickle.dumps(fitted))
    np.testing.assert_allclose(restored.test(table, y).null_distribution, expected)


@pytest.mark.parametrize("routing", [False, True])
def test_pipelines(data, routing):
    x, y, _, z = data
    table, groups = z.assign(x=x), np.arange(200) // 2
    tester = cpt.ConditionalPermutationTest(feature="x", n_resamples=99, random_state=0)
    scaler = make_column_transformer(
        (StandardScaler(), ["x", "a", "b"]), verbose_feature_names_out=False
    )
    scaler.set_output(transform="pandas")
    with config_context(enable_metadata_routing=routing):
        pipeline = clone(cpt.make_pipeline(scaler, tester))
        assert pipeline.fit(table[:100]).test(table, y, groups=groups).n_groups == 100
        scores = cross_validate(
            pipeline, table, y, cv=2, scoring=lambda p, X, y: p.test(X, y).pvalue
        )
        assert scores["test_score"].max() <= 0.02
        params = {"conditionalpermutationtest__groups": groups}
        if routing:
            tester, params = tester.set_fit_request(groups=True), {"groups": groups}
        assert make_pipeline(scaler, tester).fit(table, y, **params)[-1].result_.n_groups == 100


def test_a_pipeline_as_the_conditional_model(run, data):
    x, y, null, z = data
    model = make_pipeline(PolynomialFeatures(), cpt.GaussianLinear())
    assert run(x, y, z, conditional=model, statistic="correlation").pvalue == 0.005
    assert run(x, null, z, conditional=model, statistic="correlation").pvalue > 0.01


def test_several_columns_move_together(run, data):
    x, y, _, z = data
    noise = np.random.default_rng(1).normal(size=200)
    both = pd.DataFrame(
        {"dose": x, "arm": np.where(noise > 0, "u", "v"), "count": (3 * noise).round()}
    )
    assert run(both, y, z).pvalue == 0.005
    rows = {tuple(row) for row in both.to_numpy()}
    kept = cpt.conditional_permutation_test(
        both, y, z, statistic=lambda copy, *_: {tuple(row) for row in copy} == rows, n_resamples=20
    )
    assert kept.null_distribution.all()


def test_integer_codes_can_be_named_categorical(data):
    x, y, _, z = data
    table = z.assign(code=np.digitize(x, [0, 2]), site=np.arange(200) % 4)
    options = {"categorical_features": ["code", "site"], "n_resamples": 9}
    assert (
        "3 classes"
        in cpt.ConditionalPermutationTest(feature="code", **options).fit(table, y).result_.model
    )
    assert (
        "3 classes"
        in cpt.conditional_permutation_test(table.code, y, table[["a", "site"]], **options).model
    )


def test_x_that_is_constant_within_groups_stays_so(run):
    visits = nulls.visits(np.random.default_rng(0), varying=False)
    x, y, z, groups = visits.values()
    spread = run(
        x, y, z, groups=groups, statistic=lambda copy, *_: np.ptp(copy.reshape(40, 6), axis=1).max()
    )
    assert spread.n_groups == 40 and not spread.null_distribution.any()
    assert run(x, y + x, z, groups=groups).pvalue <= 0.01


def test_plain_statistics_permute_within_groups():
    visits = nulls.visits(np.random.default_rng(0))
    result = cpt.conditional_permutation_test(
        **visits, statistic=lambda x, *_: x[:6].sum(), n_resamples=50
    )
    assert result.pvalue == 1
    with pytest.raises(ValueError, match="x varies within groups"):
        cpt.conditional_randomization_test(**visits, statistic="correlation")


def test_result_prints_its_law_and_error(data):
    x, _, y, z = data
    known = cpt.conditional_permutation_test(x, y, z, conditional=cpt.Gaussian(z.a + z.b**2, 1))
    assert "known, so the level is exact" in repr(known) and "Monte Carlo error" in repr(known)
    fitted = cpt.conditional_permutation_test(x, y, z, n_resamples=99)
    assert "cross-fitted, so the level is approximate" in repr(fitted)
    assert "linear(a, b, c) + " in fitted.model and fitted.outcome_model in repr(fitted)


def test_a_law_up_to_factors_works_only_in_the_permutation_test(data):
    x, y, _, z = data
    law = cpt.CustomLaw(lambda x, z: x * (z.a + z.b**2).to_numpy(), z)
    options = {"conditional": law, "n_resamples": 99, "random_state": 0}
    assert cpt.conditional_permutation_test(x, y, z, **options).pvalue == 0.01
    with pytest.raises(ValueError, match="only in the permutation test"):
        cpt.conditional_randomization_test(x, y, z, **options)


def test_progress_bar(run, data, capsys):
    run(data[0], data[1], data[3], verbose=1)
    assert "copies" in capsys.readouterr().err
