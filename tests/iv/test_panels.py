"""Fixed effects, clusters and sampling weights, beside dummies, double sums and linearmodels."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from linearmodels.iv import IV2SLS, IVGMM
from numpy.testing import assert_allclose

from benchmarks.panel_designs import categories, firms_and_years, short_panel, villages
from cptlearn.iv import IVRegression, TimeSeriesIV
from cptlearn.iv._clusters import Clustered, TwoWay
from cptlearn.iv._fixed_effects import FixedEffects, count_effects, mark_singletons
from cptlearn.iv._inputs import renumber

ROW = np.arange(400)
WEIGHTS = np.random.default_rng(1).lognormal(size=400)
FACTORS = {
    "one": [ROW // 7],
    "crossed": [ROW // 10, ROW % 9],
    "nested": [ROW // 5, ROW // 20],
    "a chain": [(ROW + 1) // 2, ROW // 2],
    "islands": [ROW // 4, ROW % 3 + 3 * (ROW // 100)],
    "three": [ROW // 8, ROW % 11, ROW % 3],
    "cells and margins": [ROW % 5 + 5 * (ROW // 100), ROW % 5, ROW // 100],
}


def dummies(*factors):
    return np.hstack([np.eye(factor.max() + 1)[factor] for factor in factors])


def report(iv):
    """Every number that a fit publishes."""
    spare = iv.overidentification_
    tests = [iv.first_stage_, iv.anderson_rubin_test(0.9), *([spare] if spare else [])]
    table = pd.DataFrame(iv.summary().table).select_dtypes(float)
    return np.append(table, [(test.statistic, test.pvalue) for test in tests])


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize("name", FACTORS)
def test_absorbing_equals_least_squares_on_dummies(name, weights):
    design = dummies(*FACTORS[name]) * (1 if weights is None else np.sqrt(weights)[:, None])
    values = np.random.default_rng(0).normal(size=(2, 400))
    values[1] = design @ values[0, : design.shape[1]] if design.shape[1] <= 400 else 0
    fitted = (design @ np.linalg.lstsq(design, values.T)[0]).T
    expected = values - fitted
    effects = FixedEffects(FACTORS[name], weights).remove(values)
    assert_allclose(values, expected, atol=1e-7)
    assert_allclose(effects @ design.T, fitted, atol=1e-7)
    assert count_effects(FACTORS[name]) + 1 == np.linalg.matrix_rank(design)


def test_the_count_bounds_the_rank_and_singletons_are_fitted_exactly():
    rng = np.random.default_rng(0)
    for n_factors in [2, 3] * 20:
        factors = [renumber(rng.integers(rng.integers(3, 25), size=30)) for _ in range(n_factors)]
        design = dummies(*factors)
        excess = count_effects(factors) + 1 - np.linalg.matrix_rank(design)
        assert excess == 0 if n_factors == 2 else excess >= 0
        alone = mark_singletons(factors, 30)
        assert_allclose(np.diag(design @ np.linalg.pinv(design))[alone], 1)
        assert not (design[~alone].sum(axis=0) == 1).any()


@pytest.mark.parametrize(
    ("covariance", "side"),
    [
        ("classical", {}),
        ("hac", {"sample_weight": WEIGHTS}),
        ("robust", {}),
        ("robust", {"groups": ROW // 10, "sample_weight": WEIGHTS}),
        ("robust", {"groups": ROW // 5}),
        ("robust", {"groups": np.column_stack([ROW // 10, ROW % 9])}),
    ],
)
def test_categories_give_what_their_dummies_give(table, covariance, side):
    codes = np.column_stack([table["given"], *FACTORS["crossed"]])
    expanded = np.hstack([table["given"], *(dummies(f)[:, 1:] for f in FACTORS["crossed"])])
    fits = [
        IVRegression(covariance=covariance, categorical_features=named).fit(
            **table | {"given": given}, **side
        )
        for given, named in ((codes, [3, 4]), (expanded, None))
    ]
    assert_allclose(*map(report, fits), rtol=1e-6, atol=1e-12)
    assert_allclose(fits[0].intercept_, fits[1].intercept_)
    assert_allclose(fits[0].predict(table["X"]), fits[1].predict(table["X"]))
    assert_allclose(
        fits[0].predict(table["X"], given=codes), fits[1].predict(table["X"], given=expanded)
    )


@pytest.mark.parametrize("as_dummies", [False, True])
def test_two_rows_a_unit_equal_their_difference(as_dummies):
    data, _ = short_panel(np.random.default_rng(0), dummies=as_dummies)
    changes = {name: data[name][1::2] - data[name][::2] for name in ("X", "y", "instruments")}
    peer = IV2SLS(changes["y"], None, changes["X"], changes["instruments"]).fit(debiased=True)
    strength = peer.first_stage.diagnostics["f.stat"].item()
    for groups in (data["groups"], None):
        iv = IVRegression().fit(**data | {"groups": groups})
        assert_allclose(iv.coef_, peer.params)
        assert_allclose(iv.stderr_, peer.std_errors, rtol=0.005)
        assert_allclose(iv.first_stage_.statistic, strength, rtol=0.015)


def test_matched_pairs_of_clusters_equal_their_difference():
    data, _ = villages(np.random.default_rng(0), n_villages=200)
    names = "y", "X", "instruments"
    y, x, z = (np.diff(data[name].reshape(100, 2, 10).mean(axis=2)) for name in names)
    peer = IV2SLS(y, None, x, z).fit(debiased=True)
    assert_allclose(IVRegression().fit(**data).stderr_, peer.std_errors, rtol=0.01)


def test_rows_alone_in_a_category_change_nothing_but_are_predicted():
    data, _ = short_panel(np.random.default_rng(0), n_units=40, n_singletons=100)
    iv = IVRegression().fit(**data)
    without = IVRegression().fit(**{name: values[:80] for name, values in data.items()})
    assert_allclose(report(iv), report(without))
    assert (iv.n_samples_, iv.n_omitted_) == (80, 100)
    assert "100 rows alone in their category omitted" in repr(iv.summary())
    assert_allclose(iv.predict(data["X"], given=data["given"])[80:], data["y"][80:])


def test_thousands_of_levels_named_as_codes():
    data, _ = short_panel(np.random.default_rng(0), n_units=30_000)
    data["given"] = pl.DataFrame({"unit": 10**18 + data["groups"]})
    iv = IVRegression(categorical_features="unit").fit(**data)
    assert abs(iv.coef_[0] - 1) < 4 * iv.stderr_[0] < 0.03
    assert "unit (30,000 levels)" in repr(iv.summary())
    errors = data["y"] - iv.predict(data["X"], given=data["given"])
    assert_allclose(errors[::2], -errors[1::2], atol=1e-9)


def test_a_level_whose_rows_were_all_omitted_is_unseen(table):
    table["y"][:10], table["given"] = np.nan, categories(site=ROW // 10)
    iv = IVRegression(nan_policy="omit").fit(**table)
    with pytest.raises(ValueError, match="unseen in fit in 10 row"):
        iv.predict(table["X"], given=table["given"])
    assert_allclose(iv.predict([[0, 0]], given=table["given"][10:11], nuisance=[0]), iv.intercept_)


@pytest.mark.parametrize("series", [pd.Series, pl.Series, lambda x: pa.chunked_array([x])])
@pytest.mark.parametrize("kind", [IVRegression, TimeSeriesIV])
def test_x_may_be_a_series(table, kind, series):
    x, side = table["X"][:, 0], {"y": table["y"], "instruments": table["instruments"]}
    found, expected = kind().fit(series(x), **side), kind().fit(x[:, None], **side)
    assert_allclose(found.predict(series(x)), expected.predict(x[:, None]))
    assert kind().fit(pd.Series(x, name="price"), **side).summary().names == ["price"]


def test_the_table_holds_the_effects_and_the_first_stage(table):
    judge = pd.Series(np.array(list("abc"))[ROW % 3], name="judge")
    table["instruments"] = pd.DataFrame(table["instruments"] * 50).join(judge)
    iv = IVRegression().fit(**table, groups=ROW // 4, sample_weight=WEIGHTS)
    found = pd.DataFrame(iv.summary().table)
    assert_allclose(found[found.stage == "second"][["low", "high"]], iv.conf_int())
    assert (found.first_stage_f == iv.first_stage_.statistic).all()
    instruments = pd.get_dummies(table["instruments"], drop_first=True, dtype=float)
    design = np.column_stack([instruments, table["given"], np.ones(400)])
    peer = IV2SLS(table["X"][:, 1], design, None, None, weights=WEIGHTS)
    peer = peer.fit(cov_type="clustered", clusters=ROW // 4, debiased=True)
    first = found[found.outcome == "x1"]
    assert list(first.term[-2:]) == ["judge=b", "judge=c"]
    assert_allclose(first[["coef", "stderr"]].T, [peer.params[:7], peer.std_errors[:7]])


def test_two_way_covariances_equal_the_double_sum_and_bound_each_way():
    rng = np.random.default_rng(0)
    first, second = (renumber(rng.integers(size, size=400)) for size in (30, 6))
    ways = TwoWay(Clustered(first, None, 0), Clustered(second, None, 0))
    same = [codes[:, None] == codes for codes in (first, second)]
    for shocks in (0, 3):
        scores = rng.normal(size=(3, 400))
        scores += shocks * (scores[:, first] + scores[:, 100 + second])
        pooled, usual = ways.pool(scores), scores @ (same[0] | same[1]) @ scores.T
        assert_allclose(ways.cross_covariance(pooled, pooled), usual)
        for links in (*same, same[0] & same[1], same[0] | same[1]):
            assert (
                np.linalg.eigvalsh(ways.covariance(pooled) - scores @ links @ scores.T)[0] > -1e-6
            )
        mix = rng.normal(size=(3, 3)) * [1e-3, 1, 1e3]
        assert_allclose(ways.covariance(mix @ pooled), mix @ ways.covariance(pooled) @ mix.T, 1e-4)
    assert_allclose(ways.covariance(pooled), usual)


def test_two_way_errors_equal_linearmodels_in_every_container():
    data, _ = firms_and_years(np.random.default_rng(0), k=2)
    groups = data.pop("groups")
    peer = IV2SLS(data["y"], np.ones(1800), data["X"], data["instruments"])
    expected = peer.fit(cov_type="clustered", clusters=groups).std_errors.iloc[1]
    frame = pd.DataFrame({"firm": 10**18 + groups[:, 0], "year": groups[:, 1].astype(str)})
    index = pd.MultiIndex.from_frame(frame)
    for labels in (groups, groups[:, ::-1].tolist(), frame, pl.from_pandas(frame), index):
        iv = IVRegression(small_sample=False).fit(**data, groups=labels)
        assert_allclose(iv.stderr_, expected)
    assert "clustered two ways, in 60 and 30 groups" in repr(iv.summary())


@pytest.mark.parametrize("n_groups", [2, 3, 4])
def test_no_more_groups_than_instruments_give_no_interval(table, n_groups):
    iv = IVRegression().fit(
        **table | {"X": table["X"][:, :1], "nuisance": None}, groups=ROW % n_groups
    )
    assert iv.weak_ and np.isinf(iv.conf_int()).all() and iv.summary().pvalues == 1


def test_a_negative_two_way_variance_is_never_reported():
    n_negative = 0
    for run in range(40):
        data, _ = firms_and_years(np.random.default_rng(run), n_firms=4, n_years=4, shocks=0)
        iv = IVRegression().fit(**data)
        errors = data["y"] - iv.predict(data["X"])
        scores = (errors * (data["instruments"][:, 0] - data["instruments"].mean())).reshape(4, 4)
        n_negative += sum(scores.sum(0) ** 2 + scores.sum(1) ** 2) < np.sum(scores**2)
        assert iv.stderr_[0] > 0 and np.ptp(iv.conf_int()) > 4 * iv.stderr_[0]
    assert n_negative


@pytest.mark.parametrize("weights", ["2sls", "efficient"])
@pytest.mark.parametrize(
    ("options", "kind", "config"),
    [
        ({}, "robust", {}),
        ({"covariance": "hac", "bandwidth": 5}, "kernel", {"bandwidth": 5}),
        ({}, "clustered", {"clusters": ROW % 37}),
    ],
)
def test_weighted_estimates_equal_linearmodels(table, weights, options, kind, config):
    ours = IVRegression(weights=weights, **options)
    ours.fit(**table, groups=config.get("clusters"), sample_weight=WEIGHTS)
    controls = np.column_stack([np.ones(400), table["given"]])
    columns = table["y"], controls, np.hstack([table["X"], table["nuisance"]]), table["instruments"]
    if weights == "2sls":
        model = IV2SLS(*columns, weights=WEIGHTS)
    else:
        model = IVGMM(*columns, weights=WEIGHTS, weight_type=kind, **config)
    peer = model.fit(cov_type=kind, debiased=True, **config)
    assert_allclose([ours.intercept_, *ours.coef_], peer.params.iloc[[0, 4, 5]], rtol=1e-9)
    assert_allclose(ours.stderr_, peer.std_errors.iloc[4:6], rtol=1e-9)
    if weights == "efficient":
        assert_allclose(ours.overidentification_.statistic, peer.j_stat.stat)


def test_the_scale_of_weights_is_free_and_zeros_drop_rows(table):
    side = {"groups": ROW // 4, "sample_weight": WEIGHTS * (ROW >= 50)}
    expected = report(IVRegression().fit(**{k: v[50:] for k, v in (table | side).items()}))
    for scale in (1, 1e-300, 1e300):
        iv = IVRegression().fit(**table | side | {"sample_weight": side["sample_weight"] * scale})
        assert_allclose(report(iv), expected, rtol=1e-6)
    assert iv.n_omitted_ == 50 and "50 rows of zero weight" in repr(iv.summary())
    gaps = np.where(ROW < 50, np.nan, WEIGHTS)
    iv = IVRegression(nan_policy="omit").fit(**table | side | {"sample_weight": gaps})
    assert_allclose(report(iv), expected, rtol=1e-6)


def test_whole_weights_give_the_estimate_of_repeated_rows(table):
    counts = ROW % 3 + 1
    weighted = IVRegression().fit(**table, sample_weight=counts)
    repeated = IVRegression().fit(**{k: v.repeat(counts, axis=0) for k, v in table.items()})
    assert_allclose(weighted.predict(table["X"]), repeated.predict(table["X"]))


@pytest.mark.parametrize(
    ("options", "change", "message"),
    [
        ({}, {"groups": np.column_stack([ROW % 3, ROW % 5, ROW % 7])}, "3 columns.*one way or two"),
        ({}, {"groups": np.column_stack([ROW % 30, 0 * ROW])}, "at least two groups"),
        ({"covariance": "hac"}, {"groups": np.column_stack([ROW % 3, ROW % 5])}, "groups needs"),
        ({}, {"given": categories(a=ROW // 2, b=(ROW + 1) // 2)}, "fit every row"),
        ({}, {"given": categories(id=ROW)}, r"\['id'\] of given fit every row"),
        ({}, {"given": categories(a=ROW % 8), "instruments": ROW % 8}, "collinear with the contr"),
        ({"categorical_features": "site"}, {}, "categorical_features names 'site'"),
        ({"covariance": "classical"}, {"sample_weight": WEIGHTS}, "sample_weight needs"),
        ({}, {"sample_weight": WEIGHTS - 1}, "sample_weight is negative"),
        ({}, {"sample_weight": 0 * WEIGHTS}, "zero in every row"),
        ({}, {"sample_weight": np.where(ROW, 1, np.nan)}, "sample_weight has NaN or inf in 1 "),
        ({}, {"sample_weight": np.where(ROW, 1, 1e9)}, "effective sample size of 1,"),
        ({}, {"sample_weight": WEIGHTS[1:]}, "inconsistent numbers"),
    ],
)
def test_errors_name_the_cause(table, options, change, message):
    with pytest.raises(ValueError, match=message):
        IVRegression(**options).fit(**table | change)


def test_time_series_refuse_two_columns_of_groups(series):
    with pytest.raises(ValueError, match="join them into one"):
        TimeSeriesIV().fit(**series, groups=np.indices((2, 500)).reshape(2, -1).T)
