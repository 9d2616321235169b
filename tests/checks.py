"""Assertions that several test files share."""

from scipy import stats
from sklearn.utils import estimator_checks


def assert_rate_at_most(hits, runs, rate):
    """Fail if a true rate of `rate` gives this many hits less than once in 1,000 times."""
    assert stats.binom.sf(hits - 1, runs, rate) > 1e-3, f"{hits}/{runs} is above {rate}"


def assert_rate_at_least(hits, runs, rate):
    assert stats.binom.cdf(hits, runs, rate) > 1e-3, f"{hits}/{runs} is below {rate}"


def assert_scikit_learn_compatible(estimator):
    """Run all of scikit-learn's checks, with the data-frame and set_output ones it leaves out."""
    estimator_checks.check_estimator(estimator, on_skip=None)
    names = ["check_dataframe_column_names_consistency"]
    if hasattr(estimator, "transform"):
        names += [
            "check_get_feature_names_out_error",
            "check_transformer_get_feature_names_out",
            "check_transformer_get_feature_names_out_pandas",
            "check_set_output_transform",
            "check_set_output_transform_pandas",
            "check_global_output_transform_pandas",
            "check_set_output_transform_polars",
            "check_global_set_output_transform_polars",
        ]
    for name in names:
        getattr(estimator_checks, name)(type(estimator).__name__, estimator)
