import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

from benchmarks.validity_iv import SERIES, driven, shared, transition, var
from cptlearn.datasets import make_instrumental_var
from cptlearn.iv import IVRegression, TimeSeriesIV

KNOWN = {"order": 1, "instrument_lag": 1, "seasonal": None, "trend": 0, "bandwidth": 5}
# Options, then the lags of the instruments, the controls and the nuisance regressors.
VARIANTS = [
    ({"method": "civ"}, ["I2"], ["I3", "X2", "Y1"], []),
    ({"method": "civ", "past": "instruments"}, ["I2"], ["I3"], []),
    ({"method": "niv", "n_instrument_lags": 3}, ["I2", "I3", "I4"], [], ["Y1"]),
    ({"method": "civ", "effect_lag": 0, "instrument_lag": 0}, ["I0"], ["I1", "X1", "Y1"], []),
    ({"effect_lag": 2, "order": 2, "n_instrument_lags": 3}, ["I3", "I4", "I5"], [], ["Y1", "Y2"]),
]


def lagged(series, times):
    """Every series at lags 0 to 5, matched by time."""
    frame = pd.DataFrame(
        {"I": series["instruments"][:, 0], "X": series["X"][:, 0], "Y": series["y"]}
    )
    frame = frame.iloc[times].reindex(range(1000))
    return pd.concat([frame.shift(lag).add_suffix(str(lag)) for lag in range(6)], axis=1)


def take(series, rows):
    return {name: values[rows] for name, values in series.items()}


@pytest.mark.parametrize("n_missing", [0, 60])
@pytest.mark.parametrize(("options", "instruments", "given", "nuisance"), VARIANTS)
def test_lags_equal_those_built_by_hand(series, options, instruments, given, nuisance, n_missing):
    times = np.sort(np.random.default_rng(0).permutation(1000)[n_missing:])
    ours = TimeSeriesIV(**KNOWN | options).fit(**take(series, times), times=times)
    lags = lagged(series, times)
    depth = max(int(name[1]) for name in instruments + given)
    y = lags.Y0.where(lags[[f"Y{lag}" for lag in range(depth + 1)]].notna().all(axis=1))
    twin = IVRegression(covariance="hac", weights="efficient", bandwidth=5, nan_policy="omit").fit(
        lags[[f"X{ours.effect_lag}"]],
        y,
        instruments=lags[instruments],
        given=lags[given] if given else None,
        nuisance=lags[nuisance] if nuisance else None,
    )
    assert ours.n_samples_ == twin.n_samples_
    assert_allclose([ours.coef_, ours.stderr_], [twin.coef_, twin.stderr_])


def test_seasons_and_groups_equal_dummy_controls(series):
    t = np.arange(1000)
    options = KNOWN | {"seasonal": 7, "trend": 1, "past": "instruments"}
    ours = TimeSeriesIV("civ", **options).fit(**series, groups=t // 500)
    lags = lagged(series, t).assign(
        phase=pd.Categorical(t % 7 + 7 * (t // 500)), early=t * (t < 500), late=t * (t >= 500)
    )[t % 500 >= 3]
    given = lags[["I3", "phase", "early", "late"]]
    assert_allclose(
        ours.coef_,
        IVRegression().fit(lags[["X1"]], lags.Y0, instruments=lags.I2, given=given).coef_,
    )


def test_interleaved_series_equal_stacked_ones(series):
    groups, times = np.divmod(np.arange(1000), 250)
    expected = TimeSeriesIV().fit(**series, groups=groups).conf_int()
    order = np.argsort(times, kind="stable")
    labels = np.array(list("abcd"))[groups[order]]
    found = TimeSeriesIV().fit(**take(series, order), groups=labels, times=times[order])
    assert_allclose(found.conf_int(), expected)
    X = pd.DataFrame(series["X"][order], pd.MultiIndex.from_arrays([labels, times[order]]))
    with pytest.raises(ValueError, match="several levels"):
        found.fit(**take(series, order) | {"X": X})
    assert_allclose(found.fit(**take(series, order) | {"X": X}, groups=labels).conf_int(), expected)


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2020-01-01", periods=1000, freq="h"),
        pd.date_range("2020-01-01", periods=1000, freq="D", tz="Europe/Berlin"),
        pd.date_range("1900-01-01", periods=1000, freq="ME"),
        pd.date_range("2020-01-01", periods=1000, freq="10ms"),
        pd.period_range("1800", periods=1000, freq="Q"),
        pd.timedelta_range(0, periods=1000, freq="5min"),
        pd.Index(pd.date_range("2020-01-01", periods=1000).date),
        pd.RangeIndex(1000),
    ],
    ids=lambda index: str(index.dtype),
)
def test_a_time_index_shows_its_gaps(series, index):
    rows = np.delete(np.arange(1000), [100, 500, 501, 502, 900])
    data = take(series, rows)
    expected = TimeSeriesIV().fit(**data, times=rows)
    assert "3 gap(s)" in repr(expected.summary())
    found = TimeSeriesIV().fit(**data | {"X": pd.DataFrame(data["X"], index[rows])})
    assert_allclose(found.coef_, expected.coef_)
    assert_allclose(found.fit(**data, times=pd.Series(index[rows])).coef_, expected.coef_)


ZONE = "America/New_York"
LOCAL_TIMES = {
    "hours": pd.date_range("2021-10-20", periods=1000, freq="h", tz=ZONE),
    "quarter hours": pd.date_range("2021-03-10", periods=1000, freq="15min", tz=ZONE),
    "every 3 elapsed hours": pd.date_range("2021-02-01", periods=1000, freq="3h", tz=ZONE),
    "every 4 hours by the clock": pd.date_range("2021", periods=1000, freq="4h").tz_localize(ZONE),
}
TIME_CONTAINERS = {
    "index": lambda times: times,
    "series": pd.Series,
    "frame": lambda times: pd.DataFrame({"t": times}),
    "polars": lambda times: pl.from_pandas(pd.Series(times)),
    "list": lambda times: list(times.to_pydatetime()),
}


@pytest.mark.parametrize("name", LOCAL_TIMES)
def test_a_change_of_the_clocks_is_no_gap(series, name):
    rows = np.delete(np.arange(1000), [50, 600, 601])
    iv, data = TimeSeriesIV(order=1, seasonal=None, trend=0), take(series, rows)
    expected = iv.fit(**data, times=rows).coef_
    for container in TIME_CONTAINERS.values():
        assert_allclose(iv.fit(**data, times=container(LOCAL_TIMES[name][rows])).coef_, expected)


def test_local_times_without_their_zone_are_refused_where_they_repeat(series):
    with pytest.raises(ValueError, match="give them their time zone"):
        TimeSeriesIV().fit(**series, times=LOCAL_TIMES["hours"].tz_localize(None))


def test_omitted_rows_are_gaps_and_polars_dates_are_times(series):
    rows = np.delete(np.arange(1000), [7, 300])
    days = pl.Series(np.datetime64("2020-01-01") + rows)
    expected = TimeSeriesIV().fit(**take(series, rows), times=days)
    series["y"][7], series["instruments"][300] = np.nan, np.inf
    found = TimeSeriesIV(nan_policy="omit").fit(**series)
    assert found.n_omitted_ == 2
    assert_allclose(found.conf_int(), expected.conf_int())


def test_an_index_of_unparsed_dates_shows_its_gaps(series):
    rows = np.delete(np.arange(1000), 400)
    data = take(series, rows)
    data["X"] = pd.DataFrame(data["X"], pd.date_range("2020", periods=1000).astype(str)[rows])
    assert "1 gap(s)" in repr(TimeSeriesIV().fit(**data).summary())


def test_business_days_have_no_gaps(series):
    X = pd.DataFrame(series["X"], pd.bdate_range("2020-01-01", periods=1000))
    assert_allclose(
        TimeSeriesIV().fit(**series | {"X": X}).coef_, TimeSeriesIV().fit(**series).coef_
    )


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (np.arange(1000)[::-1], "sorted.*backwards"),
        (np.arange(1000) // 2, "repeat.*groups"),
        (np.random.default_rng(0).exponential(size=1000).cumsum(), "not evenly spaced"),
        (np.arange(1000) + np.arange(1000) // 2, "without a gap"),
        (np.arange(999), "inconsistent"),
        (np.append(np.arange(999), np.nan), "NaN"),
        (pd.date_range("2020", periods=1000).astype(str).to_numpy(), "text"),
    ],
)
def test_bad_times(series, times, message):
    with pytest.raises(ValueError, match=message):
        TimeSeriesIV().fit(**series, times=times)


def test_an_unsorted_time_index_is_refused(series):
    y = pd.Series(series["y"], pd.date_range("2020", periods=1000)[::-1])
    with pytest.raises(ValueError, match="sorted"):
        TimeSeriesIV().fit(**series | {"y": y})


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a year of hours, shared daily cycle", "periods removed 24 (from the data)"),
        ("shared spike every 24 steps", "periods removed 24 (from the data)"),
        ("shared curved trend", "polynomial of degree 2"),
        ("shared jump in level", "jumps in level at steps 40"),
        ("strong instrument", "trend removed none (from the data) periods removed none"),
        ("instrument acts at once", "instruments instrument0[t-1"),
        ("a control with a lagged effect", "given0[t..t-"),
    ],
)
def test_it_says_what_it_did(name, text):
    iv = TimeSeriesIV().fit(**SERIES[name](np.random.default_rng(0))[0])
    assert text in " ".join(repr(iv.summary()).split())


def test_a_period_need_not_be_whole():
    data, _ = shared(np.random.default_rng(0), lambda t: np.sin(2 * np.pi * t / 10.37))
    assert TimeSeriesIV().fit(**data).periods_ == pytest.approx([10.37], abs=0.01)


@pytest.mark.parametrize("order", [1, 2, 5, 24])
def test_the_order_is_found_when_nothing_is_hidden(order):
    matrices = np.zeros((order, 4, 4))
    matrices[0] = transition(own=(0.3, 0, 0.3, 0.3), confounding=0)
    matrices[-1, 3, 3] = 0.4
    assert TimeSeriesIV().fit(**var(np.random.default_rng(0), matrices, 5000)[0]).order_ == order


@pytest.mark.parametrize("method", ["niv", "civ"])
@pytest.mark.parametrize(("effect_lag", "instrument_lag"), [(0, 0), (0, 1), (3, 1), (1, 2)])
def test_other_lags(method, effect_lag, instrument_lag):
    data, effect = var(np.random.default_rng(0), transition(), 5000)
    now = np.arange(5, 4995)
    data["X"] = data["X"][now + effect_lag - 1]
    data["instruments"] = data["instruments"][now + effect_lag + instrument_lag - 2]
    data["y"] = data["y"][now]
    iv = TimeSeriesIV(method, effect_lag=effect_lag).fit(**data)
    assert iv.instrument_lag_ == instrument_lag
    assert abs(iv.coef_[0] - effect) < 4 * iv.stderr_[0] < 0.15


def test_one_instrument_serves_two_regressors_unless_their_eigenvalues_agree():
    matrix = np.diag([0.5, 0.5, -0.6, 0.6, 0.2])
    matrix[2:4, 0], matrix[2:, 1], matrix[4, 2:4] = 1, 0.5, (0.8, -0.4)
    data, _ = var(np.random.default_rng(0), matrix, 20_000, n_features=2)
    iv = TimeSeriesIV().fit(**data)
    assert_allclose(iv.conf_int(), [[0.8, 0.8], [-0.4, -0.4]], atol=0.15)
    with pytest.raises(ValueError, match=r"rank condition.*niv"):
        TimeSeriesIV("civ").fit(**data)
    matrix[3, 3] = -0.6
    iv.fit(**var(np.random.default_rng(0), matrix, 20_000, n_features=2)[0])
    assert iv.weak_ and np.isinf(iv.conf_int()).all()


def test_no_effect_still_gives_a_useful_interval():
    iv = TimeSeriesIV().fit(**SERIES["strong, no effect"](np.random.default_rng(0))[0])
    assert np.ptp(iv.conf_int()) < 0.4 and not iv.weak_
    assert "rest on conditional IV" in " ".join(repr(iv.summary()).split())


def test_conditional_iv_refuses_many_short_series_with_levels_of_their_own(series):
    groups = np.arange(1000) // 10
    with pytest.raises(ValueError, match="too many and too short"):
        TimeSeriesIV("civ").fit(**series, groups=groups)
    assert abs(TimeSeriesIV("civ", trend=None).fit(**series, groups=groups).coef_ - 0.8) < 0.2


def test_calendar_controls_are_not_lagged(series):
    rng = np.random.default_rng(0)
    given = pd.DataFrame({"day": np.arange(1000) % 7, "sky": rng.integers(3, size=1000)})
    text = repr(TimeSeriesIV().fit(**series, given=given.astype("category")).summary())
    assert "day[t]," in text and "sky[t..t-" in text


def test_predictions_match_the_intervened_system():
    matrix = transition(confounding=2)
    data = make_instrumental_var(20_000, transition=matrix, random_state=0)
    cycle = 3 * np.sin(np.arange(20_001) * np.pi / 6) + 50
    y = data.y + cycle[:-1]
    iv = TimeSeriesIV().fit(data.X, y, instruments=data.instruments)
    # Setting X[t] to 5 changes nothing else that enters y[t+1].
    truth = y[1:] + 0.8 * (5 - data.X[:-1, 0])
    found = iv.predict_intervention(data.X, y, do=5)
    assert np.isnan(found[: iv.order_]).all() and np.isfinite(found[iv.order_ :]).all()
    errors = (found[:-1] - truth)[iv.order_ :]
    assert abs(errors.mean()) < 0.3 and errors.std() < 0.6 * truth.std()
    assert iv.predict([[5]])[0] == pytest.approx(truth.mean(), abs=0.3)
    # A forecast past the end of the series is the prediction that a longer series gives.
    assert iv.predict_intervention(data.X[:-7], y[:-7], do=[5])[-1] == pytest.approx(
        found[-8], abs=0.05
    )
    with pytest.raises(ValueError, match="whole series"):
        iv.predict_intervention(data.X[-5:], y[-5:], do=5)
    with pytest.raises(ValueError, match="do must be"):
        iv.predict_intervention(data.X, y, do=[1, 2])


def test_prediction_equals_the_papers_recipe(series):
    iv = TimeSeriesIV(**KNOWN).fit(**series)
    x, y = series["X"][:, 0], series["y"]
    past = np.column_stack([np.ones(999), x[:-1], y[1:]])
    slopes = np.linalg.lstsq(past[:-1], y[2:] - iv.coef_ * x[1:-1])[0]
    found = iv.predict_intervention(series["X"], y, do=np.arange(1000))
    assert_allclose(found[1:], past @ slopes + iv.coef_ * np.arange(1, 1000))


def test_score_matches_each_prediction_with_the_later_outcome():
    inputs = np.random.default_rng(0).normal(size=(600, 4)) * [1, 0, 1, 0.01]
    data, _ = driven(inputs, transition(own=np.zeros(4)))
    assert TimeSeriesIV().fit(**data).score(data["X"], data["y"]) > 0.99
