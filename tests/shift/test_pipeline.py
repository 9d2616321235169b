import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn import pipeline as sklearn_pipeline
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.cluster import KMeans
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from benchmarks.shift_designs import slope_test
from cptlearn import DensityRatio, WeightedResamplingTest, make_pipeline

X, OTHER = np.random.default_rng(0).normal(0.6, size=(2, 500, 2))
SCALED = StandardScaler().fit(X).transform(OTHER)


class Recorder(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None, X_unlabelled=None):
        self.seen_ = X_unlabelled
        return self

    def transform(self, X):
        return X


@pytest.mark.parametrize(
    ("routing", "key", "options"),
    [
        (False, "X_target", {}),
        (False, "weightedresamplingtest__X_target", {}),
        (True, "X_target", {}),
        (True, "X_target", {"transform_input": ["X_target"]}),
    ],
)
def test_the_target_sample_is_transformed_once(routing, key, options):
    tester = WeightedResamplingTest(slope_test, DensityRatio(), random_state=0)
    expected = tester.fit(StandardScaler().fit_transform(X), X_target=SCALED).ratio_
    pipeline = make_pipeline(StandardScaler(), "passthrough", tester, **options)
    with config_context(enable_metadata_routing=routing):
        assert pipeline.fit(X, **{key: OTHER}) is pipeline
    np.testing.assert_allclose(pipeline[-1].ratio_.source_weights_, expected.source_weights_)
    assert pipeline.transform_input == options.get("transform_input")
    assert not hasattr(pipeline, "fit_transform") and not hasattr(pipeline, "fit_predict")


def test_a_pipeline_that_transforms_only_the_source_is_refused():
    source, target = (pd.DataFrame(rows, columns=["a", "b"]) for rows in (X, OTHER))
    steps = StandardScaler(), DensityRatio(random_state=0)
    with pytest.raises(ValueError, match=r"cptlearn\.make_pipeline"):
        sklearn_pipeline.make_pipeline(*steps).fit(source, densityratio__X_target=target)
    assert make_pipeline(*steps).fit(source, X_target=target)[-1].source_weights_.std() < 0.1


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("method", ["fit", "fit_transform", "fit_predict"])
def test_each_step_gets_unlabelled_rows_as_it_gets_x(routing, method, tmp_path):
    with config_context(enable_metadata_routing=routing):
        a, b, c = (
            Recorder().set_fit_request(X_unlabelled=True) if routing else Recorder() for _ in "abc"
        )
        steps = a, StandardScaler(), b, FunctionTransformer(np.exp), c, KMeans(2)
        pipeline = make_pipeline(*steps, memory=str(tmp_path))
        getattr(pipeline, method)(X, X_unlabelled=OTHER)
        for step, expected in [(0, OTHER), (2, SCALED), (4, np.exp(SCALED))]:
            np.testing.assert_allclose(pipeline[step].seen_, expected)
        assert pipeline.fit(X, X_unlabelled=None)[2].seen_ is None
