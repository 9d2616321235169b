"""Inputs that trip other libraries, through the functions and the estimators."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression

import cptlearn as cpt


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("where", [0, 1])
def test_nan_in_x_or_y(run, data, bad, where):
    arrays, z = [data[0].copy(), data[1].copy()], data[3]
    arrays[where][:3] = bad
    with pytest.raises(ValueError, match="NaN or inf in 3 of 200"):
        run(*arrays, z)
    result = run(*arrays, z, nan_policy="omit")
    assert (result.n_omitted, result.n_rows) == (3, 197) and "3 omitted" in repr(result)
    # An estimator's fit needs no y, so it may have learned from the three rows.
    dropped = run(arrays[0][3:], arrays[1][3:], z[3:].to_numpy())
    assert result.statistic == pytest.approx(dropped.statistic, rel=1e-2 * where + 1e-9)


def test_nan_statistic(run, data):
    x, y, _, z = data
    with pytest.raises(ValueError, match="NaN or inf on the observed data"):
        run(x, y, z, statistic=lambda *_: np.nan)
    with pytest.raises(ValueError, match=r"NaN or inf on \d+ of 199 copies"):
        run(x, y, z, statistic=lambda copy, *_: 1.0 if (copy == x).all() else np.inf)


def test_gaps_in_z(run, data):
    x, y, _, z = data
    z = z.assign(c=z.c.mask(z.c > 1), empty=np.nan)
    assert run(x, y, z).pvalue == 0.005
    with pytest.raises(ValueError, match="'c'"):
        run(x, y, z, conditional=cpt.GaussianRegressor(LinearRegression()))
    with pytest.raises(ValueError, match="'c' has inf"):
        run(x, y, z.fillna({"c": np.inf}))


@pytest.mark.parametrize("statistic", ["gcm", "correlation", "hsic", lambda x, y, z: x @ y])
def test_constants_give_one(run, data, statistic):
    x, y, _, z = data
    for pair in [(np.full(200, 0.1), y), (x, np.full(200, 0.1)), (np.array(["a"] * 200), y)]:
        result = run(*pair, z, statistic=statistic)
        assert result.pvalue == 1 and "constant" in result.message


@pytest.mark.parametrize(
    "statistic", [lambda x, y, z: x.sum(), lambda x, y, z: np.mean(x - x.mean())]
)
@pytest.mark.parametrize("seed", range(5))
def test_ties_up_to_rounding_give_one(data, statistic, seed):
    x, y, _, z = data
    options = {"statistic": statistic, "n_resamples": 99, "random_state": seed}
    assert cpt.conditional_permutation_test(x - x.mean(), y, z, **options).pvalue == 1


@pytest.mark.parametrize("statistic", ["gcm", "residual_correlation", "hsic", "dcor"])
def test_copies_that_cannot_move_give_one(statistic):
    x = np.arange(60.0) * 100 + np.random.default_rng(0).normal(size=60)
    law = cpt.Gaussian(np.arange(60) * 100, 1)
    result = cpt.conditional_permutation_test(
        x, x % 100, conditional=law, statistic=statistic, n_resamples=99
    )
    assert result.pvalue == 1 and "ties" in result.message


FUNCTIONS = {
    "duplicate": lambda z: z.a,
    "sum": lambda z: 1e3 + z.a - 2 * z.c,
    "square": lambda z: z.b**2,
    "product": lambda z: z.a * z.b,
    "sine": lambda z: np.sin(z.a),
    "logarithm": lambda z: np.log(z.a + 5),
    "ratio": lambda z: (z.a + 7) / (z.b + 10) ** 2,
    "threshold": lambda z: z.a > 0.3,
    "oblique": lambda z: z.a + z.b > 0,
    "bands": lambda z: pd.cut(z.a, [-9, -0.5, 0.5, 9]).astype(str),
}


@pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)
def test_x_is_a_function_of_z(run, data, function):
    z = data[3]
    x = function(z)
    y = 3 * pd.factorize(x, sort=True)[0] / x.nunique() + data[2]
    result = run(x, y, z)
    assert result.pvalue == 1 and "Nothing is left to test" in result.message


@pytest.mark.parametrize(
    "model", [cpt.GaussianLinear(), cpt.GaussianRegressor(LinearRegression()), cpt.KernelGaussian()]
)
def test_x_is_a_linear_function_of_z_under_other_models(run, data, model):
    _, y, _, z = data
    assert run(z.a + z.b, y, z, conditional=model, statistic="correlation").pvalue == 1


def test_y_left_in_the_table(run, data):
    x, y, _, z = data
    with pytest.raises(ValueError, match="'target' holds the same values as y"):
        run(x, y, z.assign(target=y.astype("float32")))
    labels = np.where(y > 1, "ill", "well")
    with pytest.raises(ValueError, match="'target' holds the same values as y"):
        run(x, labels, z.assign(target=labels == "ill"))


@pytest.mark.parametrize("dtype", [object, "category"])
def test_id_column(run, data, dtype):
    x, y, _, z = data
    with pytest.raises(ValueError, match=r"'id'.*like an ID"):
        run(x, y, z.assign(id=pd.Series([f"p{k}" for k in range(200)], dtype=dtype)))


def test_numbers_saved_as_text(run, data):
    x, y, _, z = data
    with pytest.raises(ValueError, match=r"'a'.*numbers or dates as text"):
        run(x, y, z.assign(a=z.a.round(1).astype(str).str.replace(".", ",")))


def test_redundant_and_wide_z(run, data):
    x, y, null, z = data
    redundant = z.assign(one=1.0, again=z.a, total=z.a + z.c, text="same")
    wide = np.column_stack([z, np.random.default_rng(1).normal(size=(200, 300))])
    for table in (redundant, wide):
        assert run(x, y, table).pvalue == 0.005
        assert run(x, null, table).pvalue > 0.01


def test_empty_or_constant_z_is_the_ordinary_test(run, data):
    x, y, _, _ = data
    results = [run(x, y, z) for z in (None, np.empty((200, 0)), np.ones((200, 2)))]
    assert all(result.exact for result in results)
    assert len({(result.statistic, result.pvalue) for result in results}) == 1


def test_every_column_type(run, data):
    x, y, null, z = data
    rng = np.random.default_rng(1)
    mixed = pd.DataFrame(
        {
            "when": pd.Timestamp("2020-01-01", tz="UTC") + pd.to_timedelta(z.a * 1e6, "s"),
            "b": z.b.astype("float64[pyarrow]"),
            "text": ["rare", *rng.choice(["u", "v", None], 199)],
            "level": pd.Categorical(rng.integers(3, size=200)),
            "flag": pd.array(rng.choice([True, False, None], 200), dtype="boolean"),
            "count": pd.array(rng.choice([1, 2, 5, None], 200), dtype="Int64"),
            "day": [datetime.date(2020, 1, 1 + k % 28) for k in range(200)],
        }
    )
    assert run(x, y, mixed).pvalue == 0.005
    assert run(x, null, mixed).pvalue > 0.01


def test_a_class_with_one_row(run, data):
    x, y, _, z = data
    labels = np.where(x - z.a - z.b**2 > 0, "high", "low").astype(object)
    labels[0] = "alone"
    assert run(labels, y, z).pvalue == 0.005
    assert run(y, labels, z).pvalue == 0.005


def test_categories_unseen_in_fit(data):
    x, y, _, z = data
    table = z.assign(x=x, site=["old"] * 90 + ["older"] * 90 + ["new"] * 20)
    tester = cpt.ConditionalPermutationTest(feature="x", n_resamples=199, random_state=0)
    assert tester.fit(table[:150]).test(table, y).pvalue == 0.005
    with pytest.raises(ValueError, match="20 of 200 rows have no conditional law"):
        tester.set_params(feature="site").fit(table[:150]).test(table, y)


@pytest.mark.parametrize("values", [[0, 1], [1, 2, 3, 4, 5], [0.5, 1.0, 4.0], list(range(40))])
def test_copies_stay_on_the_support(run, data, values):
    x, y, _, z = data
    x = np.array(values)[(np.argsort(np.argsort(x)) * len(values)) // 200]
    seen = set()
    run(x, y, z, statistic=lambda copy, *_: seen.update(copy.round(9)) or 0.0)
    assert seen <= set(values) or (len(values) == 40 and all(k >= 0 and k == int(k) for k in seen))


def frozen_array(array):
    array = np.array(array)
    array.flags.writeable = False
    return array


def reindexed(index):
    return lambda x, y, z: (pd.Series(x, index), pd.Series(y, index), z.set_axis(index))


CONTAINERS = {
    "shuffled": reindexed(np.random.default_rng(0).permutation(200)),
    "repeated": reindexed(np.arange(200) // 7),
    "text index": reindexed([f"r{k}" for k in range(200)]),
    "integer labels": lambda x, y, z: (x, y, z.set_axis([7, 0, 3], axis=1)),
    "polars": lambda x, y, z: (pl.Series(x), pl.Series(y), pl.from_pandas(z)),
    "arrow": lambda x, y, z: (pa.chunked_array([x]), y, pa.table(z)),
    "lists": lambda x, y, z: (x.tolist(), y.tolist(), z.to_numpy().tolist()),
    "float32": lambda *data: [np.asarray(part, "float32") for part in data],
    "read-only": lambda *data: [frozen_array(part) for part in data],
    "columns": lambda x, y, z: (x[:, None], y[:, None], np.asfortranarray(z)),
}


@pytest.mark.parametrize("convert", CONTAINERS.values(), ids=CONTAINERS)
def test_containers_give_the_same_result(data, convert):
    x, _, y, z = data
    x, y, z = (part.astype("float32").astype(float) for part in (x, y, z))
    options = {"n_resamples": 199, "random_state": 0}
    for test in (cpt.conditional_permutation_test, cpt.conditional_randomization_test):
        clean, other = test(x, y, z.to_numpy(), **options), test(*convert(x, y, z), **options)
        assert other.pvalue == clean.pvalue and other.statistic == pytest.approx(clean.statistic)
    _, y, table = convert(x, y, z)
    tester = cpt.ConditionalPermutationTest(**options)
    clean = clone(tester).fit(z.to_numpy(), np.ravel(y)).result_
    assert tester.fit(table, y).result_.pvalue == clean.pvalue


def test_indexes_that_disagree(run, data):
    x, y, _, z = data
    with pytest.raises(ValueError, match=r"indexes of .* disagree"):
        run(pd.Series(x), pd.Series(y)[::-1], z)
    with pytest.raises(ValueError, match="inconsistent numbers"):
        run(x, y[1:], z)


def test_columns_must_match_between_fit_and_test(data):
    _, y, _, z = data
    tester = cpt.ConditionalPermutationTest().fit(z)
    for other in (z[["b", "a", "c"]], z.rename(columns={"a": "A"})):
        with pytest.raises(ValueError, match="feature names should match"):
            tester.test(other, y)
    with pytest.raises(ValueError, match="feature names should match"):
        tester.fit(z.set_axis([0, 1, 2], axis=1)).test(z.set_axis([1, 0, 2], axis=1), y)
    with pytest.raises(ValueError, match="Expected 2D array"):
        cpt.GaussianLinear().fit(z.to_numpy(), y).predict_distribution(np.zeros(3))


@pytest.mark.parametrize("statistic", ["gcm", "correlation", "hsic"])
@pytest.mark.parametrize("change", [lambda v: v + 1e9, lambda v: v * 1e-9], ids=["shift", "scale"])
def test_units_do_not_matter(run, data, change, statistic):
    x, _, y, z = data
    clean = run(x, y, z, statistic=statistic)
    changed = run(change(x), change(y), z.assign(b=change(z.b)), statistic=statistic)
    assert changed.statistic == pytest.approx(clean.statistic, rel=1e-2)
    assert changed.pvalue == pytest.approx(clean.pvalue, abs=0.03)


@pytest.mark.parametrize(
    ("options", "match"),
    [
        ({"statistic": "gmc"}, "'gcm', 'correlation'"),
        ({"alternative": "two_sided"}, "'two-sided', 'greater', 'less'"),
        ({"nan_policy": "drop"}, "'raise', 'omit'"),
        ({"n_resamples": 0}, "at least 1"),
        ({"n_resamples": 10**12}, "limit is 4 GiB"),
        ({"random_state": -1}, "random_state"),
        ({"conditional": LinearRegression()}, "GaussianRegressor"),
        ({"statistic": "hsic", "alternative": "less"}, "has no sign"),
        ({"statistic": lambda x, y, z: x}, "one number"),
        ({"statistic": cpt.GCM("cubic")}, "'smooth', 'trees'"),
    ],
)
def test_bad_options(run, data, options, match):
    with pytest.raises((ValueError, TypeError), match=match):
        run(data[0], data[1], data[3], **options)


def test_bad_columns(data):
    with pytest.raises(ValueError, match=r"both the feature and given.*\['b', 'c'\]"):
        cpt.ConditionalPermutationTest(feature="a", given=["a", "b"]).fit(data[3])
    with pytest.raises(ValueError, match=r"'A'.*\['a', 'b', 'c'\]"):
        cpt.ConditionalRandomizationTest(feature="A").fit(data[3])


def test_seeds_of_every_kind_and_any_n_jobs(run, data):
    x, _, y, z = data
    for seed in (lambda: 5, lambda: np.random.RandomState(5), lambda: np.random.default_rng(5)):
        one, two = (run(x, y, z, n_resamples=2000, random_state=seed(), n_jobs=k) for k in (1, 2))
        np.testing.assert_array_equal(one.null_distribution, two.null_distribution)


def test_frozen_model_is_used_as_it_is(run, data):
    x, y, _, z = data
    model = cpt.GaussianLinear().fit(z[:100], x[:100])
    rest = x[100:], y[100:], z[100:].reset_index(drop=True)
    result = run(*rest, conditional=clone(FrozenEstimator(model)), statistic="residual_correlation")
    assert result.law_source == "fitted elsewhere" and not result.exact
    residuals = rest[0] - model.predict_distribution(rest[2]).mean
    assert result.estimate == pytest.approx(np.corrcoef(residuals, rest[1])[0, 1])


def test_names_stay_text(data):
    x, y, _, z = data
    result = cpt.conditional_permutation_test(
        pd.Series(x, name=r"<b>$\nope$"), y, z, n_resamples=99
    )
    assert "&lt;b&gt;" in result._repr_html_() and "<b>" not in result._repr_html_()
    display = result.plot()
    display.figure_.canvas.draw()
    assert r"<b>\$\nope\$" in display.ax_.get_title()


def test_rows_that_lack_a_confounder_are_left_out(run):
    z, other, u, v = np.random.default_rng(0).normal(size=(4, 400))
    gaps = np.arange(400) % 5 == 0
    table = pd.DataFrame(
        {"z": np.where(gaps, np.nan, z), "other": np.where(np.roll(gaps, 1), np.nan, other)}
    )
    result = run(2 * z + u, 2 * z + v, table)
    assert result.pvalue > 0.01 and result.n_rows == 320
    assert "80 rows were left out" in result.message and "['z']" in result.message
    twice = table.assign(again=2 * table.z + other / 100)
    assert run(2 * z + u, 2 * z + v, twice).pvalue > 0.01


@pytest.mark.parametrize("unit", ["D", "h"])
def test_dates_bring_their_calendar(run, unit):
    when = pd.date_range("2020", periods=730, freq=unit, tz="Asia/Tokyo")
    cycle = 1.5 * (when.day_of_week >= 5) + np.sin(when.hour.to_numpy() * np.pi / 12)
    x, y = cycle + np.random.default_rng(0).normal(size=(2, 730))
    assert run(x, y, pd.DataFrame({"when": when})).pvalue > 0.01


@pytest.mark.parametrize(
    "second", [lambda x, z: z.a * z.b, lambda x, z: z.c - x], ids=["alone", "jointly"]
)
def test_a_column_of_x_that_z_fixes_does_not_block_the_rest(run, data, second):
    x, y, _, z = data
    result = run(pd.DataFrame({"dose": x, "fixed": second(x, z)}), y, z)
    assert result.pvalue == 0.005 and "fixed" in result.message


def test_the_sign_follows_a_declared_order(data):
    x, y, _, z = data
    labels = np.where(x - z.a - z.b**2 > 0, "high", "low")
    for ordered in (
        pd.Series(pd.Categorical(labels, ["low", "high"], ordered=True)),
        pl.Series(labels, dtype=pl.Enum(["low", "high"])),
    ):
        result = cpt.conditional_permutation_test(
            ordered, y, z, alternative="greater", n_resamples=99
        )
        assert result.estimate > 0 and "(high against low)" in repr(result)


def test_a_law_made_from_a_series_must_share_its_index(data):
    x, y, _, z = data
    with pytest.raises(ValueError, match="indexes of z and law disagree"):
        cpt.conditional_permutation_test(x, y, z, conditional=cpt.Gaussian(z.a.sort_values(), 1))


@pytest.mark.parametrize("labels", ["groups", "strata"])
def test_labels_given_to_fit_are_not_forgotten(data, labels):
    tester = cpt.ConditionalPermutationTest().fit(data[3], **{labels: np.arange(200) // 5})
    with pytest.raises(ValueError, match=f"test needs the {labels}"):
        tester.test(data[3], data[1])


def test_a_column_of_an_unknown_type_is_named(run, data):
    x, y, _, z = data
    with pytest.raises(TypeError, match="Column 'month' must hold"):
        run(x, y, z.assign(month=[{"number": 1}] * 200))
