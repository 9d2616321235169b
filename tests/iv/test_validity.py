"""Coverage, level and the published errors, by simulation."""

from itertools import product

import numpy as np
import pytest
from scipy import stats

from benchmarks import papers_iv
from benchmarks.panel_designs import PANELS, firms_and_years
from benchmarks.validity_iv import ROWS, SERIES, coverage
from cptlearn.iv import IVRegression, TimeSeriesIV
from tests.checks import assert_rate_at_least, assert_rate_at_most

pytestmark = pytest.mark.slow
REFUSED = ("100 series of 10", "civ")


@pytest.mark.parametrize("method", ["niv", "civ"])
def test_strong_instruments_give_coverage_near_the_nominal(method):
    hits, _, width = coverage(TimeSeriesIV(method), SERIES["strong instrument"], 1000)
    assert 920 <= hits <= 980 and width < 0.2


@pytest.mark.parametrize(
    ("name", "method"),
    [case for case in product(list(SERIES)[1:], ["niv", "civ"]) if case != REFUSED],
)
def test_series_are_covered(name, method):
    hits, kept, _ = coverage(TimeSeriesIV(method), SERIES[name], 75)
    assert_rate_at_least(hits, 75, 0.94)
    assert_rate_at_least(kept, 75, 0.93)


@pytest.mark.parametrize("name", ROWS)
def test_independent_rows_are_covered(name):
    hits, kept, _ = coverage(IVRegression(), ROWS[name], 200)
    assert_rate_at_least(min(hits, kept), 200, 0.95)


@pytest.mark.parametrize("name", PANELS)
def test_panels_and_surveys_are_covered(name):
    hits, kept, _ = coverage(IVRegression(), PANELS[name], 200)
    assert_rate_at_least(min(hits, kept), 200, 0.935)


@pytest.mark.parametrize("weights", ["2sls", "efficient"])
def test_every_test_holds_its_level_under_two_way_clusters(weights):
    rejections = np.zeros(3, int)
    for run in range(400):
        rng, iv = np.random.default_rng(run), IVRegression(weights=weights)
        low, high = iv.fit(**firms_and_years(rng, k=3)[0]).conf_int()[0]
        rejections[:2] += not low <= 1 <= high, iv.overidentification_.pvalue < 0.05
        rejections[2] += iv.fit(**firms_and_years(rng, strength=0)[0]).first_stage_.pvalue < 0.05
    assert_rate_at_most(rejections.max(), 400, 0.055)


@pytest.mark.parametrize("strength", [0, 5])
def test_the_classical_anderson_rubin_test_is_exact_in_12_rows(strength):
    rng, pvalues = np.random.default_rng(0), []
    instruments, unit = rng.exponential(size=(12, 3)), np.array(list("abc") * 4)
    for _ in range(1500):
        hidden = rng.normal(size=12)
        X = strength * instruments[:, :2] + hidden[:, None] + 0.1 * rng.normal(size=(12, 2))
        iv = IVRegression(covariance="classical")
        iv.fit(X, X @ [1, 2] + hidden + (unit == "a"), instruments=instruments, given=unit)
        pvalues.append(iv.anderson_rubin_test([1, 2]).pvalue)
    assert stats.kstest(pvalues, "uniform").pvalue > 1e-3


def test_the_overidentification_test_holds_its_level():
    fits = (
        TimeSeriesIV().fit(
            **SERIES["strong, 3 instruments and 2 regressors"](np.random.default_rng(run))[0]
        )
        for run in range(300)
    )
    assert_rate_at_most(sum(iv.overidentification_.pvalue < 0.05 for iv in fits), 300, 0.05)


def test_published_errors_and_the_bias_of_naive_iv():
    errors = papers_iv.table_errors(1000, 80)
    for j, published in enumerate(papers_iv.PUBLISHED[1000]):
        low, high = papers_iv.median_bounds(errors[:, 5 + j], z=3.3)
        assert low <= published <= high
        low, high = papers_iv.median_bounds(errors[:, j], z=3.3)
        # Where weights matter, ours give errors about a fifth below the published ones.
        assert low <= published <= 1.25 * high
    assert np.median(errors[:, 4]) > 5 * np.median(errors[:, 0])


@pytest.mark.parametrize("gap", papers_iv.PUBLISHED_BY_GAP)
def test_published_errors_by_eigenvalue_gap(gap):
    low, high = papers_iv.median_bounds(papers_iv.gap_errors(gap, 60), z=3.3)
    assert low <= papers_iv.PUBLISHED_BY_GAP[gap] <= high
