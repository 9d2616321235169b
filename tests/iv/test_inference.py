"""Each fast path beside a naive twin, and the agreement of tests with intervals."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

from benchmarks.validity_iv import ROWS, SERIES, rows
from cptlearn.iv import IVRegression, TimeSeriesIV, WeakInstrumentWarning
from cptlearn.iv._covariance import Bartlett, automatic_bandwidth
from cptlearn.iv._intervals import _tail


def test_bartlett_windows_equal_the_double_sum_across_gaps():
    rng = np.random.default_rng(0)
    scores, steps = rng.normal(size=(3, 60)), rng.choice([1, 1, 1, 2, 4, 2**40], 59)
    times = np.append(0, steps.cumsum())
    kernel = Bartlett(5, steps)
    kernel.tune(scores, np.ones(60), 60)
    weights = np.maximum(1 - np.abs(times[:, None] - times) / 6, 0)
    assert_allclose(kernel.covariance(kernel.pool(scores)), scores @ weights @ scores.T)


def test_bandwidth_grows_with_memory_at_any_lag():
    noise = np.random.default_rng(0).normal(size=(1, 20_003))
    white, echo = noise[:, 3:], noise[:, 3:] + noise[:, :-3]
    assert automatic_bandwidth(echo) > 2 * automatic_bandwidth(white)


def naive_anderson_rubin(table, coef, bandwidth):
    """The quadratic form from the rows, with the nuisance coefficient searched on a grid."""
    n = len(table["y"])
    controls = np.column_stack([np.ones(n), table["given"]])
    residual = np.eye(n) - controls @ np.linalg.pinv(controls)
    instruments = residual @ table["instruments"]
    kernel = np.maximum(1 - np.abs(np.subtract.outer(range(n), range(n))) / (bandwidth + 1), 0)
    factor = n / (n - controls.shape[1]) / (1 - bandwidth / n)

    def form(angle):
        mix = (
            np.cos(angle) * (table["y"] - table["X"] @ coef)
            + np.sin(angle) * table["nuisance"].ravel()
        )
        scores = instruments * (residual @ mix)[:, None]
        centred, total = scores - scores.mean(axis=0), scores.sum(axis=0)
        return total @ np.linalg.solve(centred.T @ kernel @ centred * factor, total)

    best = min(np.linspace(0, np.pi, 100), key=form)
    return optimize.minimize_scalar(
        form, bounds=(best - 0.04, best + 0.04), options={"xatol": 1e-9}
    ).fun


@pytest.mark.parametrize("bandwidth", [0, 4])
@pytest.mark.parametrize("first_stage", [0, 3, 100])
def test_robust_anderson_rubin_equals_a_search_over_the_rows(first_stage, bandwidth):
    for run in range(4):
        rng = np.random.default_rng(run)
        data = rows(rng, first_stage, k=4, n=120, n_nuisance=1)[0] | {"given": rng.normal(size=120)}
        iv = IVRegression(covariance="hac", bandwidth=bandwidth).fit(**data)
        found = iv.anderson_rubin_test(0.7)
        assert_allclose(
            found.statistic * found.df, naive_anderson_rubin(data, [0.7], bandwidth), rtol=1e-6
        )


@pytest.mark.parametrize("name", ROWS)
def test_the_set_inverts_the_test(name):
    for run in range(3):
        iv = IVRegression().fit(**ROWS[name](np.random.default_rng(run))[0])
        found = iv.confidence_set(0.1)
        for end in found.intervals[np.isfinite(found.intervals)]:
            assert iv.anderson_rubin_test(end).pvalue == pytest.approx(0.1, abs=1e-6)
        for value in (-1e6, -3, 0, 0.5, 1, 1.5, 2, 1e6):
            assert (value in found) == (iv.anderson_rubin_test(value).pvalue >= 0.1)


@pytest.mark.parametrize(
    "name", ["strong, no effect", "strong, small effect", "middling instrument"]
)
def test_p_values_agree_with_intervals_that_hold_the_estimate(name):
    for run in range(10):
        found = TimeSeriesIV().fit(**SERIES[name](np.random.default_rng(run))[0]).summary(0.2)
        low, high = found.intervals[0]
        assert low <= found.coef[0] <= high
        assert (found.pvalues[0] < 0.2) == (not low <= 0 <= high)


def test_conditional_tail_matches_simulation():
    rng = np.random.default_rng(0)
    first, rest = rng.chisquare(1, 400_000), rng.chisquare(5, 400_000)
    for ratio, strength in ((2, 2), (5, 12), (4, 300)):
        simulated = np.mean(first / ratio + rest / strength > 1)
        assert _tail(ratio, strength, 6) == pytest.approx(simulated, abs=0.003)


def test_a_useless_instrument_warns_and_gives_no_narrow_interval():
    widths = []
    for run in range(40):
        data, _ = rows(np.random.default_rng(run), first_stage=0)
        with pytest.warns(WeakInstrumentWarning, match="weak"):
            iv = IVRegression().fit(**data)
        widths.append(np.ptp(iv.conf_int()))
    assert iv.weak_ and "weak" in repr(iv.summary())
    assert np.isinf(widths).sum() >= 33 and min(widths) > 0.5


def test_an_invalid_instrument_is_reported(table):
    table["y"] += 3 * table["instruments"][:, 1]
    iv = IVRegression().fit(**table)
    assert iv.overidentification_.pvalue < 1e-4
    assert "disagree" in repr(iv.summary())
    assert iv.confidence_set().empty


@pytest.mark.parametrize("covariance", ["classical", "robust", "hac"])
def test_exact_and_constant_outcomes(table, covariance):
    iv = IVRegression(covariance=covariance, weights="efficient")
    assert_allclose(
        iv.fit(**table | {"y": table["X"] @ [2, 0]}).conf_int(), [[2, 2], [0, 0]], atol=1e-9
    )
    assert list(iv.summary().pvalues) == [0, 1]
    iv.fit(**table | {"y": np.full(400, 0.1)})
    assert list(iv.summary().pvalues) == [1, 1]
    assert iv.anderson_rubin_test().pvalue == 1 and 0 in iv.confidence_set()


@pytest.mark.parametrize("covariance", ["classical", "robust"])
def test_a_regressor_as_its_own_instrument_is_least_squares(table, covariance):
    X, y = table["X"][:40], table["y"][:40]
    iv = IVRegression(covariance=covariance).fit(X, y, instruments=X)
    assert_allclose(iv.coef_, np.linalg.lstsq(np.column_stack([X, np.ones(40)]), y)[0][:2])
    assert np.isfinite(iv.conf_int()).all() and iv.confidence_set().bounded
