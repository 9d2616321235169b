"""Column types and labels that a float cannot hold."""

import datetime
import decimal
import enum
import runpy
import uuid
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.linear_model import Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

import cptlearn as cpt
from cptlearn._tables import read_labels, read_table

QUICK = {"n_resamples": 99, "random_state": 0}
LEVEL = np.arange(120) % 6
U, V = np.random.default_rng(0).normal(size=(2, 120))
IDS = [2**62 + int(k) for k in LEVEL]
KINDS = {
    "period": list(pd.period_range("1999Q1", periods=6, freq="Q")),
    "time": [datetime.time(7, 10 * k) for k in range(6)],
    "interval": list(pd.interval_range(0, 6)),
    "enum": list(enum.Enum("Ward", "f e d c b a")),
    "int enum": list(enum.IntEnum("Grade", "f e d c b a")),
    "uuid": [uuid.UUID(int=2**100 + k) for k in range(6)],
    "tuple": [("ward", k) for k in range(6)],
}


@pytest.mark.parametrize("kind", KINDS)
def test_objects_serve_in_every_role(kind):
    column = pd.Series(KINDS[kind] * 20, dtype=None if kind in ("period", "interval") else object)
    np.testing.assert_array_equal(read_labels(column, "groups"), LEVEL)
    np.testing.assert_array_equal(read_labels(pd.Index(column), "groups"), LEVEL)
    test = cpt.conditional_permutation_test
    assert test(LEVEL + U, LEVEL + V, column, **QUICK).pvalue > 0.01
    assert test(column, LEVEL + V, U, **QUICK).pvalue == 0.01
    assert test(LEVEL + V, column, U, **QUICK).pvalue == 0.01
    model = cpt.CategoricalClassifier(GaussianNB())
    assert test(column, LEVEL + V, U, conditional=model, **QUICK).pvalue == 0.01
    assert np.isnan(read_table(column.where(LEVEL > 0)).values[:, 0]).tolist() == list(LEVEL == 0)


@pytest.mark.parametrize("container", [pd.Series, pl.Series, lambda v: pa.table({"t": v}), list])
def test_a_time_of_day_is_seconds_since_midnight(container):
    times = container([datetime.time(1, 2, 3, 500_000), None])
    np.testing.assert_array_equal(read_table(times).values[:, 0], [3723.5, np.nan])


def test_a_period_is_the_date_of_its_start():
    periods = pd.period_range("2021-11", periods=4, freq="M")
    table = read_table(pd.DataFrame({"month": periods, "day": periods.to_timestamp()}))
    np.testing.assert_array_equal(*table.values.T)
    assert table.dates == {"month", "day"}


def test_a_multiindex_is_its_levels():
    levels = pd.DataFrame({"site": LEVEL, "arm": np.where(U > 0, "a", "b")})
    index = pd.MultiIndex.from_frame(levels)
    np.testing.assert_array_equal(read_labels(index, "strata"), read_labels(levels, "strata"))
    np.testing.assert_array_equal(read_table(index).values, read_table(levels).values)


def test_a_tuple_names_one_column():
    table = pd.DataFrame({("lab", "u"): U, ("lab", "v"): V, ("site", "code"): LEVEL})
    y, x, site = U + LEVEL % 2 + np.sin(np.arange(120)), ("lab", "u"), ("site", "code")
    holdout = cpt.HoldoutLoss(make_pipeline(Ridge()))
    for statistic in ("gcm", holdout):
        options = {"statistic": statistic, "categorical_features": site, **QUICK}
        tester = cpt.ConditionalPermutationTest(feature=x, given=site, **options).fit(table, y)
        result = cpt.conditional_permutation_test(table[x], y, table[[site]], **options)
        assert result.pvalue == tester.result_.pvalue == 0.01
        assert result.statistic == pytest.approx(tester.result_.statistic)
    assert cpt.ConditionalSelector(given=site, **QUICK).fit(table, y).support_[[0, 2]].all()


LONG_IDS = {
    "list": IDS,
    "array": np.array(IDS),
    "objects": pd.Series([k + 2**70 for k in IDS]),
    "decimals": pd.Series(map(decimal.Decimal, IDS)),
    "nullable": pd.Series(IDS, dtype="Int64"),
    "polars": pl.Series(IDS),
    "arrow": pa.table({"id": IDS}),
}


@pytest.mark.parametrize("ids", LONG_IDS.values(), ids=LONG_IDS)
def test_long_ids_stay_apart(ids):
    np.testing.assert_array_equal(read_labels(ids, "groups"), LEVEL)
    np.testing.assert_array_equal(read_table(ids, "z", 0).values[:, 0], LEVEL)
    with pytest.raises(ValueError, match=r"beyond 2\*\*53.* categorical"):
        read_table(ids)


@pytest.mark.parametrize(
    "container",
    [
        lambda ids: pd.Series(ids, dtype="Int64"),
        lambda ids: pd.Series(ids, dtype="Int64").astype("category"),
        lambda ids: pd.Series(pd.Categorical.from_codes([*LEVEL, -1], IDS[:6])),
        pl.Series,
        lambda ids: pa.table({"id": ids}),
    ],
)
def test_a_gap_does_not_merge_long_ids(container):
    codes = read_table(container([*IDS, None]), "z", 0).values[:, 0]
    np.testing.assert_array_equal(codes, [*LEVEL, np.nan])


def test_long_ids_keep_their_laws_after_fit():
    z = pd.DataFrame({"id": IDS})
    model = cpt.AutoConditional(categorical_features="id").fit(z, 10 * LEVEL + U)
    np.testing.assert_allclose(model.predict_distribution(z[3:5]).mean, [30, 40], atol=1)


def test_long_ids_as_floats_are_refused():
    for read in (read_labels, lambda ids, name: read_table(ids, name, 0)):
        with pytest.raises(ValueError, match="Load them as integers"):
            read(np.array(IDS, dtype=float), "groups")


@pytest.mark.parametrize("container", [pa.table, pl.DataFrame])
def test_transform_keeps_dates_and_numbers(container):
    days = [datetime.date(2020, 1, 1 + k) for k in LEVEL]
    table = container({"u": U, "day": days, "v": V})
    y = U + 0.1 * np.random.default_rng(1).normal(size=120)
    kept = cpt.ConditionalSelector(alpha=0.03, given="day", **QUICK).fit(table, y).transform(table)
    assert kept[:, 0].tolist() == U.tolist() and kept[:, 1].tolist() == days
    selector = cpt.ConditionalSelector(alpha=0.03, **QUICK).fit(table, y)
    assert selector.transform(table).dtype == float
    with pytest.raises(ValueError, match="feature names"):
        selector.transform(table.select(["v", "day", "u"]))


def test_bikeshare_does_not_guess_what_a_point_means(tmp_path):
    script = Path(__file__).parents[1] / "examples" / "real_data" / "bikeshare.py"
    read, path = runpy.run_path(str(script))["read_trips"], tmp_path / "trips.csv"
    text = "tripduration;starttime;start station id;end station id;usertype\n{};2016-05-02;1;2;a\n"
    path.write_text(text.format("1036.0"))
    assert read(path, "ISO8601").seconds.tolist() == [1036]
    path.write_text(text.format("1.036"))
    with pytest.raises(ValueError, match=r"line 2 has '1\.036'.* thousands separator"):
        read(path, "ISO8601")
