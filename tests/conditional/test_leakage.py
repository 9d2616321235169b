"""A model that memorises its rows must never give one of them its law."""

import numpy as np
import pytest
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import cptlearn as cpt
from cptlearn._tables import read_table
from cptlearn.conditional import CrossFit
from tests.checks import assert_rate_at_most


class Memoriser(BaseEstimator):
    def fit(self, X, y):
        self.model_ = KNeighborsRegressor(1).fit(X, y)
        return self

    def predict_distribution(self, X):
        return cpt.Gaussian(self.model_.predict(X), 1)


WRAPPED = cpt.GaussianRegressor(KNeighborsRegressor(1))
MEMORISERS = {
    "wrapped": WRAPPED,
    "own": Memoriser(),
    "pipeline": make_pipeline(StandardScaler(), WRAPPED),
    "search": GridSearchCV(WRAPPED, {"cv": [3]}, cv=2),
}


@pytest.mark.parametrize("model", MEMORISERS.values(), ids=MEMORISERS)
@pytest.mark.parametrize(
    ("fitted", "tested", "source"),
    [
        (np.arange(100), np.arange(100)[::-1], "cross-fitted"),
        (np.arange(100), np.arange(50, 150), "cross-fitted"),
        (np.arange(100), np.arange(100, 150), "fitted elsewhere"),
        (np.tile(np.arange(60), 3), np.tile(np.arange(60), 4), "cross-fitted"),
    ],
    ids=["all", "some", "none", "duplicated"],
)
def test_no_row_is_predicted_from_itself(model, fitted, tested, source):
    data = np.random.default_rng(0).normal(size=(150, 3))
    z, x = read_table(data[:, 1:]), read_table(data[:, 0])
    found = CrossFit(model, z.take(fitted), x.take(fitted)).fitted_law(
        z.take(tested), x.take(tested)
    )
    assert found.source == source
    assert (found.law.mean != data[tested, 0]).all()


def test_a_frozen_flexible_model_knows_its_rows():
    data = np.random.default_rng(0).normal(size=(100, 3))
    frozen = FrozenEstimator(
        cpt.GaussianRegressor(KNeighborsRegressor(1)).fit(data[:, 1:], data[:, 0])
    )
    z, x = read_table(data[:, 1:].astype("float32")), read_table(data[:, 0])
    assert (CrossFit(frozen, z, x).law(z, x).mean != data[:, 0]).mean() > 0.95


@pytest.mark.parametrize("overlap", [slice(0, 150), slice(75, 225), slice(150, 300)], ids=str)
@pytest.mark.parametrize(
    "model", [None, cpt.CategoricalClassifier(KNeighborsClassifier(25))], ids=["auto", "knn"]
)
def test_level_on_all_discrete_rows(model, overlap):
    rng, hits = np.random.default_rng(0), 0
    for k in range(120):
        z = rng.integers(2, size=(300, 2))
        x, y = rng.random((2, 300)) < 0.3 + 0.4 * z[:, 0]
        table = np.column_stack([x, z])
        tester = cpt.ConditionalPermutationTest(model, n_resamples=99, random_state=k)
        hits += tester.fit(table[:150]).test(table[overlap], y[overlap]).pvalue <= 0.05
    assert_rate_at_most(hits, 120, 0.05)
