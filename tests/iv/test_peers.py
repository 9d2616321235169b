"""Estimates and tests against linearmodels, ivmodels and published figures."""

import numpy as np
import pandas as pd
import pytest
from ivmodels.tests import (
    anderson_rubin_test,
    conditional_likelihood_ratio_test,
    inverse_anderson_rubin_test,
)
from linearmodels.iv import IV2SLS, IVGMM
from numpy.testing import assert_allclose

from benchmarks.validity_iv import rows
from cptlearn.iv import IVRegression
from cptlearn.iv._intervals import likelihood_ratio

GROUPS = np.arange(400) % 37
COVARIANCES = {
    "classical": ({"covariance": "classical"}, "unadjusted", {}),
    "robust": ({}, "robust", {}),
    "hac": ({"covariance": "hac", "bandwidth": 7}, "kernel", {"bandwidth": 7}),
    "clustered": ({}, "clustered", {"clusters": GROUPS}),
}


def peer_arguments(table):
    controls = np.column_stack([np.ones(len(table["y"])), table["given"]])
    return table["y"], controls, np.hstack([table["X"], table["nuisance"]]), table["instruments"]


@pytest.mark.parametrize("weights", ["2sls", "efficient"])
@pytest.mark.parametrize("small", [False, True])
@pytest.mark.parametrize("name", COVARIANCES)
def test_estimates_equal_linearmodels(table, name, small, weights):
    options, kind, config = COVARIANCES[name]
    ours = IVRegression(weights=weights, small_sample=small, **options)
    ours.fit(**table, groups=config.get("clusters"))
    if weights == "2sls":
        model = IV2SLS(*peer_arguments(table))
    else:
        model = IVGMM(*peer_arguments(table), weight_type=kind, **config)
    peer = model.fit(cov_type=kind, debiased=small, **config)
    assert_allclose(
        [ours.intercept_, *ours.coef_, *ours.nuisance_coef_],
        peer.params.iloc[[0, 4, 5, 6]],
        rtol=1e-10,
    )
    assert_allclose(ours.stderr_, peer.std_errors.iloc[4:6], rtol=1e-10)
    prediction = ours.predict(table["X"], given=table["given"], nuisance=table["nuisance"])
    assert_allclose(prediction, table["y"] - peer.resids, atol=1e-9)
    if weights == "efficient" and name != "classical":
        assert_allclose(ours.overidentification_.statistic, peer.j_stat.stat)
    elif weights == "2sls" and name == "classical":
        assert_allclose(ours.overidentification_.statistic, peer.sargan.stat)


@pytest.mark.parametrize("name", COVARIANCES)
def test_first_stage_is_the_usual_f(table, name):
    options, kind, config = COVARIANCES[name]
    x, instruments = table["X"][:, :1], table["instruments"]
    ours = IVRegression(**options).fit(
        x, table["y"], instruments=instruments, given=table["given"], groups=config.get("clusters")
    )
    design = np.hstack([instruments, peer_arguments(table)[1]])
    peer = IV2SLS(x, design, None, None).fit(cov_type=kind, debiased=True, **config)
    assert_allclose(
        ours.first_stage_.statistic, peer.wald_test(np.eye(9)[:5], np.zeros(5)).stat / 5
    )


def test_anderson_rubin_equals_ivmodels(table):
    X, y, Z, C, W = table.values()
    ours = IVRegression(covariance="classical").fit(**table)
    for coef in ([1, -2], [0.8, -1.9], [0, 0]):
        found = ours.anderson_rubin_test(coef)
        peer = anderson_rubin_test(Z, X, y, np.array(coef), W=W, C=C, critical_values="f")
        assert_allclose([found.statistic, found.pvalue], peer, rtol=1e-8, atol=1e-12)
    peer = inverse_anderson_rubin_test(
        Z, X[:, 1:], y, W=np.hstack([X[:, :1], W]), C=C, critical_values="f"
    )
    assert_allclose(
        ours.confidence_set(feature=1).intervals, np.sort(peer._boundary().T), rtol=1e-7
    )


def test_sets_of_every_shape_equal_ivmodels():
    shapes, grid = set(), np.linspace(-8, 8, 161)
    for run in range(40):
        data, _ = rows(np.random.default_rng(run), first_stage=run % 4, k=2, n=100)
        data["y"] += (run % 4 == 3) * 2 * (data["instruments"] @ [1, -1])
        found = IVRegression(covariance="classical").fit(**data).confidence_set()
        peer = inverse_anderson_rubin_test(
            data["instruments"], data["X"], data["y"], critical_values="f"
        )
        assert [value in found for value in grid] == list(peer(grid[:, None]) <= 0)
        shapes.add((len(found.intervals), found.bounded))
    assert shapes == {(0, True), (1, True), (1, False), (2, False)}


def test_likelihood_ratio_is_a_cautious_form_of_ivmodels():
    for run in range(5):
        data, _ = rows(np.random.default_rng(run), first_stage=15, k=4, n=3000)
        data["y"] -= 0.8 * data["X"][:, 0]
        ours = IVRegression(covariance="classical").fit(**data)
        peer = conditional_likelihood_ratio_test(
            data["instruments"], data["X"], data["y"], np.zeros(1)
        )
        assert peer[1] * 0.99 <= likelihood_ratio(ours._robust, 0, 0.05)[2] <= peer[1] + 0.03


def test_fulton(data_file):
    fish = pd.read_csv(data_file("fulton.csv"))
    for small, stderr in ((False, 0.431049), (True, 0.443193)):
        iv = IVRegression(small_sample=small).fit(
            fish[["p"]], fish.q, instruments=fish.Stormy, given=fish[["Mon", "Tue", "Wed", "Thu"]]
        )
        assert_allclose([iv.coef_[0], iv.stderr_[0]], [-1.119417, stderr], atol=5e-7)


def test_german_electricity(data_file):
    hours = pd.read_csv(data_file("german_electricity.csv.gz"), index_col=0, parse_dates=True)
    hours = hours.loc["2017-11":]
    local = hours.index.tz_convert("Europe/Berlin")
    calendar = {
        part: pd.Categorical(getattr(local, part))
        for part in ("hour", "day_of_week", "month", "year")
    }
    given = hours[["solar_mw"]].assign(**calendar)
    past = pd.concat({f"wind{lag}": hours.wind_mw.shift(lag) for lag in range(1, 51)}, axis=1)
    price, iv = hours[["price_eur_mwh"]], IVRegression(nan_policy="omit")
    found = [
        iv.fit(price, hours.load_mw, instruments=instruments, given=controls).coef_[0]
        for instruments, controls in (
            (price, given),
            (hours.wind_mw, given),
            (hours.wind_mw, given.join(past)),
        )
    ]
    assert_allclose(found, [100, -68, -111], atol=2)
