"""Seeded simulations, in pieces small enough for workers to share."""

import numpy as np
import pytest

from benchmarks import comparison_designs, ratio_designs
from benchmarks.difference_designs import DIFFERENCES, difference_covered
from benchmarks.overlap_designs import GAPS, gap_outcomes
from benchmarks.shift_designs import DESIGNS, SKEWED, default_pvalues, mean_pvalues, skewed_pvalues
from tests.checks import assert_rate_at_least, assert_rate_at_most

pytestmark = pytest.mark.slow
KINDS = ["known", "intervention", "density"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", DESIGNS)
def test_default_level(name, kind):
    runs = 300 if name in ("dormant 100", "dormant 1,000") else 200 if kind == "known" else 60
    for hits in (default_pvalues(DESIGNS[name], kind, True, range(runs)) <= 0.05).sum(axis=0):
        assert_rate_at_most(hits, runs, 0.055)


@pytest.mark.parametrize("kind", KINDS[:2])
def test_default_power_is_twice_the_authors(kind):
    hits = (default_pvalues(DESIGNS["dormant 1,000"], kind, False, range(600)) <= 0.05).sum(axis=0)
    assert_rate_at_least(hits[0], 600, 2 * 0.126)
    assert_rate_at_least(hits[1], 600, 2 * 0.412)


@pytest.mark.parametrize(
    ("shift", "n_target"), [(0.5, None), (1, None), (1.5, None), (2, None), (0.15, 100), (0.7, 100)]
)
def test_level_on_the_shifted_column(shift, n_target):
    for hits in (mean_pvalues(shift, n_target, range(300)) <= 0.05).sum(axis=0):
        assert_rate_at_most(hits, 300, 0.055)


@pytest.mark.parametrize("name", SKEWED)
def test_level_on_rare_and_skewed_values(name):
    runs = 300 if "intervention" in name else 1000
    hits = np.count_nonzero(skewed_pvalues(name, "two-sided", range(runs)) <= 0.05)
    assert_rate_at_most(hits, runs, 0.055)


@pytest.mark.parametrize("shift", ratio_designs.SHIFTS)
def test_density_ratio_beats_a_gaussian_fit(shift):
    from scipy.stats import multivariate_normal

    errors = []
    for run in range(6):
        X, target, truth = ratio_designs.simulate(shift, np.random.default_rng(run))
        below, above = (
            multivariate_normal(v.mean(axis=0), np.cov(v.T)).pdf(X) for v in (X, target)
        )
        errors.append(
            [ratio_designs.error(w, truth) for w in (ratio_designs.ours(X, target), above / below)]
        )
    assert np.subtract(*np.mean(errors, axis=0)) < 0


@pytest.mark.parametrize("task", comparison_designs.SCORINGS)
@pytest.mark.parametrize(
    ("tie", "ratio", "runs"),
    [
        ("fixed", "known", 600),
        ("refitted", "known", 600),
        ("fixed", "equal", 150),
        ("fixed", "tenth", 200),
    ],
)
def test_tied_models(task, tie, ratio, runs):
    outcomes = comparison_designs.tie_outcomes(task, tie, ratio, range(runs))
    answered, hits = np.count_nonzero(~np.isnan(outcomes[:, 0])), np.nansum(outcomes, axis=0)
    assert answered > 0.95 * runs
    assert_rate_at_most(hits[:2].max(), answered, 0.055)
    assert_rate_at_least(hits[2:4].min(), answered, 0.94)


@pytest.mark.parametrize(
    ("scorer", "frozen"),
    [(comparison_designs.average_precision, False), (comparison_designs.balanced_accuracy, True)],
)
def test_tied_models_on_a_rare_class(scorer, frozen):
    hits = comparison_designs.rare_class_outcomes(scorer, frozen, range(200)).sum(axis=0)
    assert_rate_at_most(hits[:2].max(), 200, 0.055)
    assert_rate_at_least(hits[2], 200, 0.94)


@pytest.mark.parametrize("ratio", ["known", "tenth"])
def test_a_reversed_ranking_is_found(ratio):
    found, plain, power, resampled = comparison_designs.reversal_outcomes(ratio, range(100)).mean(
        axis=0
    )
    assert found >= 0.9 and plain < 0.2
    assert power >= 2 * resampled > 0.3


@pytest.mark.parametrize("name", DIFFERENCES)
def test_a_difference_is_covered(name):
    runs = 1000 if "known" in name else 60
    assert_rate_at_least(np.nansum(difference_covered(name, range(runs))), runs, 0.945)


def test_a_gap_is_refused_and_trimming_covers_the_rest():
    outcomes = np.concatenate([gap_outcomes(gap, 0.1, range(15)) for gap in GAPS])
    for hits in outcomes[:, 1:3].sum(axis=0):
        assert_rate_at_least(hits, len(outcomes), 0.945)
    assert outcomes[:, 3].mean() == pytest.approx(0.1, abs=0.02)


def test_airfoil(data_file):
    models = comparison_designs.airfoil_models()
    errors = comparison_designs.airfoil_errors(data_file("airfoil.csv"), models, range(100))
    ours, _, known, plain = np.abs(errors).mean(axis=(0, 1))
    assert ours < 0.5 * plain and ours < 1.15 * known
