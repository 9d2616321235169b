import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit, cross_validate
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from cptlearn._tables import read_table
from cptlearn.iv import IVRegression, TimeSeriesIV
from tests.checks import assert_scikit_learn_compatible


def instruments_for(X):
    """X with a little noise, and spare columns."""
    values = read_table(X).values
    noise = np.random.default_rng(0).normal(
        size=(len(values), values.shape[1] + len(values) // 20 + 1)
    )
    return np.column_stack(
        [values + 0.01 * noise[:, : values.shape[1]], noise[:, values.shape[1] :]]
    )


class SuppliedRegression(IVRegression):
    def fit(self, X, y):
        return super().fit(X, y, instruments=instruments_for(X))


class SuppliedSeries(TimeSeriesIV):
    def fit(self, X, y):
        return super().fit(X, y, instruments=instruments_for(X))


@pytest.mark.parametrize(
    "estimator", [SuppliedRegression(), SuppliedSeries(), SuppliedSeries(effect_lag=0)], ids=repr
)
def test_estimator_checks(estimator):
    assert_scikit_learn_compatible(estimator)


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("kind", [IVRegression, TimeSeriesIV])
def test_pipelines_and_searches(series, kind, routing):
    X, y, instruments = series.values()
    side = {"instruments" if routing else "iv__instruments": instruments}
    pipeline = Pipeline([("scale", StandardScaler(with_std=False)), ("iv", kind())])
    with config_context(enable_metadata_routing=routing):
        search = GridSearchCV(
            pipeline,
            {"iv__small_sample": [False, True]},
            cv=TimeSeriesSplit(2),
            error_score="raise",
        )
        search.fit(X, y, **side)
        folds = cross_validate(
            pipeline, X, y, params=side, cv=2, return_estimator=True, error_score="raise"
        )
    assert_allclose(search.best_estimator_[-1].coef_, kind().fit(**series).coef_)
    second_half = kind().fit(X[500:], y[500:], instruments=instruments[500:])
    assert_allclose(folds["estimator"][0][-1].coef_, second_half.coef_)


@pytest.mark.parametrize("kind", [IVRegression, TimeSeriesIV])
def test_pickled_and_frozen(series, kind):
    iv = kind().fit(**series)
    assert_allclose(pickle.loads(pickle.dumps(iv)).conf_int(), iv.conf_int())
    assert_allclose(FrozenEstimator(iv).fit(series["X"], series["y"]).conf_int(), iv.conf_int())
