"""Awkward and bad input, at both estimators."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from cptlearn.iv import IVRegression, TimeSeriesIV

ESTIMATORS = [IVRegression(), TimeSeriesIV("niv"), TimeSeriesIV("civ")]


@pytest.fixture(params=ESTIMATORS, ids=["rows", "niv", "civ"])
def estimator(request):
    return clone(request.param)


@pytest.fixture
def data(series):
    return series | {"given": np.random.default_rng(1).normal(size=(1000, 2))}


def read_only(values):
    values = values.copy()
    values.flags.writeable = False
    return values


CONTAINERS = {
    "read-only": read_only,
    "lists": np.ndarray.tolist,
    "float32": np.float32,
    "one column": lambda values: values.reshape(1000, -1),
    "polars": lambda values: pl.DataFrame(values.reshape(1000, -1)),
    "nullable": lambda values: pd.DataFrame(values, dtype="Float64"),
    "arrow": lambda values: pd.DataFrame(values, dtype="float64[pyarrow]"),
    "shuffled index": lambda values: pd.DataFrame(
        values, np.random.default_rng(0).permutation(1000)
    ),
    "repeated index": lambda values: pd.DataFrame(values, np.arange(1000) // 2),
    "text index": lambda values: pd.DataFrame(values, [f"r{j}" for j in range(1000)]),
    "shifted": lambda values: values + 1e9,
    "tiny": lambda values: values * 1e-9,
}


@pytest.mark.parametrize("name", CONTAINERS)
def test_containers_and_units_change_nothing(estimator, data, name):
    expected = estimator.fit(**data).conf_int()
    estimator.fit(**{key: CONTAINERS[name](values) for key, values in data.items()})
    assert_allclose(estimator.conf_int(), expected, rtol=1e-5)


def test_effects_scale_with_the_units_of_x(estimator, data):
    expected = estimator.fit(**data).conf_int(), estimator.confidence_set().intervals
    estimator.fit(**data | {"X": data["X"] * 1e-9, "given": data["given"] * [1e9, 1e-9]})
    assert_allclose(estimator.conf_int() * 1e-9, expected[0], rtol=1e-6)
    assert_allclose(estimator.confidence_set().intervals * 1e-9, expected[1], rtol=1e-6)


def test_redundant_controls_change_nothing(estimator, data):
    expected = estimator.fit(**data).conf_int()
    given = np.column_stack([data["given"], np.full(1000, 0.1), data["given"] @ [1, 2]])
    assert_allclose(estimator.fit(**data | {"given": given}).conf_int(), expected, rtol=1e-3)
    empty = estimator.fit(**data | {"given": given[:, :0]}).conf_int()
    assert_allclose(empty, estimator.fit(**data | {"given": None}).conf_int())


def test_ill_conditioned_controls_are_all_kept(data):
    years = np.linspace(1990, 2020, 1000)
    data["y"] += ((years - 2005) / 5) ** 3
    raw, centred = (np.vander(values, 4) for values in (years, years - 2005))
    found, expected = (IVRegression().fit(**data | {"given": g}).coef_ for g in (raw, centred))
    assert_allclose(found, expected, rtol=1e-6)


def test_categories_act_as_their_dummies(estimator, data):
    site = pd.Series(np.random.default_rng(0).choice(list("abc"), 1000), name="site")
    data["instruments"] = pd.Series(data["instruments"][:, 0] > 0, name="windy")
    expected = estimator.fit(**data | {"given": pd.get_dummies(site, drop_first=True)}).coef_
    assert_allclose(estimator.fit(**data | {"given": site}).coef_, expected)
    assert "site" in repr(estimator.summary()) and "windy" in repr(estimator.summary())


def test_prediction_checks_its_controls(data):
    site = pd.DataFrame({"site": np.resize(list("abc"), 1000)})
    data["y"] += 5 * (site.site == "c").to_numpy()
    iv, X = IVRegression().fit(**data | {"given": site}), np.zeros((2, 1))
    assert np.diff(iv.predict(X, given=pd.DataFrame({"site": ["a", "c"]}))) == pytest.approx(
        5, abs=1
    )
    with pytest.raises(ValueError, match=r"unseen in fit in 1 row"):
        iv.predict(X, given=pd.DataFrame({"site": ["a", "z"]}))
    with pytest.raises(ValueError, match="had the columns"):
        iv.predict(X, given=pd.DataFrame({"place": ["a", "b"]}))


def spoil(values):
    values = values.copy()
    values[[3, 5]] = np.nan
    return values


BAD = [
    (lambda d: {"y": spoil(d["y"])}, "y has NaN or inf in 2 of 1000 rows.*omit"),
    (lambda d: {"X": spoil(d["X"])}, "X .*NaN or inf in 2"),
    (lambda d: {"given": pd.DataFrame({"a": d["X"][:, 0], "age": spoil(d["y"])})}, "'age'.*NaN"),
    (lambda d: {"instruments": None}, "needs instruments"),
    (lambda d: {"instruments": np.full(1000, 0.1)}, "rank condition.*constant"),
    (lambda d: {"instruments": d["given"] @ [1, 2]}, "rank condition.*collinear"),
    (lambda d: {"instruments": d["instruments"] * [1, 2]}, "rank condition.*collinear"),
    (lambda d: {"instruments": d["instruments"][:, :0]}, "rank condition"),
    (lambda d: {"X": np.ones((1000, 1))}, "rank condition.*x0.*constant"),
    (lambda d: {"X": d["given"][:, :1]}, "rank condition.*x0.*collinear"),
    (lambda d: {"given": pd.DataFrame({"sales": 2 * d["y"]})}, "sales.* duplicates y"),
    (lambda d: {"instruments": d["y"]}, "duplicates y"),
    (lambda d: {"given": pd.DataFrame({"id": [f"k{j}" for j in range(1000)]})}, "'id'.*ID"),
    (lambda d: {"X": pd.DataFrame({"size": ["S", "L"] * 500})}, "'size' holds text"),
    (lambda d: {"y": d["given"]}, "one column"),
    (lambda d: {"y": d["y"][1:]}, "inconsistent numbers"),
    (lambda d: {"X": pd.DataFrame(d["X"]), "y": pd.Series(d["y"])[::-1]}, "indexes.*disagree"),
    (lambda d: {k: v[:4] for k, v in d.items()}, "sample"),
]


@pytest.mark.parametrize(("change", "message"), BAD, ids=[message for _, message in BAD])
def test_errors_name_the_cause(estimator, data, change, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(**data | change(data))


def test_too_few_instruments(table):
    with pytest.raises(ValueError, match=r"rank condition.*2 instrument.*too few"):
        IVRegression().fit(**table | {"instruments": table["instruments"][:, :2]})


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("method", "nvi"),
        ("past", "some"),
        ("covariance", "HAC"),
        ("weights", "gmm"),
        ("nan_policy", "drop"),
        ("order", 0),
        ("order", "bic"),
        ("effect_lag", -1),
        ("bandwidth", 2.5),
        ("bandwidth", 5000),
        ("seasonal", 1),
        ("seasonal", "daily"),
        ("trend", "linear"),
    ],
)
def test_bad_options(series, name, value):
    with pytest.raises(ValueError, match=name):
        TimeSeriesIV(**{name: value}).fit(**series)


def test_bad_queries(table):
    iv = IVRegression().fit(**table | {"X": pd.DataFrame(table["X"], columns=["a", "b"])})
    assert iv.confidence_set(feature="b").name == "b"
    for call, message in [
        (lambda: iv.conf_int(95), "alpha"),
        (lambda: iv.confidence_set(feature="c"), r"columns are \['a', 'b'\]"),
        (lambda: iv.anderson_rubin_test([1, 2, 3]), "coef must hold"),
        (lambda: iv.predict(pd.DataFrame(table["X"], columns=["b", "a"])), "feature names"),
        (lambda: IVRegression().conf_int(), "not fitted"),
        (lambda: IVRegression(bandwidth=3).fit(**table), "applies to"),
        (lambda: IVRegression().fit(**table, groups=np.ones(400)), "two groups"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_omitted_rows_are_counted(data):
    iv = IVRegression(nan_policy="omit").fit(**data | {"y": spoil(data["y"])})
    assert "2 incomplete rows omitted" in repr(iv.summary())
    complete = {name: np.delete(values, [3, 5], axis=0) for name, values in data.items()}
    assert_allclose(iv.coef_, IVRegression().fit(**complete).coef_)


def test_names_stay_text(estimator, data):
    found = estimator.fit(**data | {"X": pd.DataFrame({"<b>$x$": data["X"][:, 0]})}).summary()
    assert "<b>$x$" in repr(found) and "&lt;b&gt;$x$" in found._repr_html_()


def test_a_request_past_the_memory_limit_is_refused_quickly():
    x, y, instruments = np.random.default_rng(0).normal(size=(3, 100_000))
    iv = TimeSeriesIV("civ", order=20_000, seasonal=None, trend=0, instrument_lag=1)
    with pytest.raises(ValueError, match="limit is 4 GiB"):
        iv.fit(x[:, None], y, instruments=instruments)


def interval(data):
    return TimeSeriesIV().fit(**data).conf_int()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning", "ignore:.*fork:RuntimeWarning")
def test_threads_and_forks_agree(data):
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(interval, [data] * 3))
    if "fork" in multiprocessing.get_all_start_methods():
        context = multiprocessing.get_context("fork")
        queue = context.Queue()
        child = context.Process(target=lambda: queue.put(interval(data)))
        child.start()
        found.append(queue.get(timeout=60))
        child.join()
    assert_array_equal(found, [interval(data)] * len(found))


def generated(rng):
    n = int(rng.choice([5, 12, 40, 200]))

    def columns(count):
        kinds = [
            lambda: rng.normal(size=n),
            lambda: rng.normal(size=n).cumsum(),
            lambda: rng.standard_cauchy(n),
            lambda: rng.random(n) < 0.1,
            lambda: rng.integers(3, size=n),
            lambda: np.arange(n) % 4,
            lambda: np.arange(n),
        ]
        picks = rng.choice(7, count, p=[0.4, 0.15, 0.15, 0.1, 0.1, 0.05, 0.05])
        return np.column_stack([kinds[j]() * 10.0 ** rng.integers(-3, 4) for j in picks])

    instruments = columns(rng.integers(1, 4))
    X = columns(rng.integers(1, 3)) + rng.integers(2) * instruments[:, :1]
    data = {"X": X, "y": columns(1)[:, 0] + rng.integers(2) * X[:, 0], "instruments": instruments}
    return data | ({"given": columns(2)} if rng.random() < 0.5 else {})


@pytest.mark.parametrize("covariance", ["classical", "robust", "hac"])
def test_generated_tables_give_a_sound_result_or_a_clear_error(estimator, covariance):
    n_fitted = 0
    for run in range(40):
        data = {k: read_only(v) for k, v in generated(np.random.default_rng(run)).items()}
        try:
            estimator.set_params(covariance=covariance).fit(**data)
        except ValueError as error:
            assert any(cause in str(error) for cause in ("rank condition", "sample", "duplicates"))
            continue
        n_fitted += 1
        found, pieces = estimator.summary(), estimator.confidence_set().intervals
        assert (found.intervals[:, 0] <= found.coef).all()
        assert (found.coef <= found.intervals[:, 1]).all()
        assert ((found.pvalues >= 0) & (found.pvalues <= 1)).all()
        assert (pieces.ravel()[1:] >= pieces.ravel()[:-1]).all()
    assert n_fitted >= 10


def test_row_order_changes_nothing(table):
    order = np.random.default_rng(0).permutation(400)
    shuffled = IVRegression().fit(**{name: values[order] for name, values in table.items()})
    assert_allclose(shuffled.conf_int(), IVRegression().fit(**table).conf_int())
