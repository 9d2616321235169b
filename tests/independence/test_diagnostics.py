import numpy as np
import pytest
from scipy import integrate, stats

import cptlearn as cpt
from cptlearn.datasets import make_confounded
from tests.checks import assert_rate_at_most


@pytest.mark.parametrize("family", ["gaussian", "binary", "count"])
def test_fit_checks_hold_their_level_under_the_true_law(family):
    rng, hits = np.random.default_rng(0), np.zeros(2, int)
    for _ in range(150):
        z = rng.normal(size=(200, 3))
        law = {
            "gaussian": cpt.Gaussian(z[:, 0], np.exp(z[:, 1])),
            "binary": cpt.Categorical(stats.norm.cdf(z[:, 0])),
            "count": cpt.NegativeBinomial(np.exp(z[:, 0]), 0.3),
        }[family]
        check = cpt.diagnose_fit(law.sample(1, rng)[0], z, conditional=law, random_state=rng)
        hits += np.array([check.calibration_pvalue, check.structure_pvalue]) <= 0.05
    assert_rate_at_most(hits.max(), 150, 0.05)
    assert check.calibration_distance == pytest.approx(stats.kstest(check.pit, "uniform").statistic)


@pytest.mark.parametrize(
    ("confounder", "worst"),
    [
        ("sine", "mean against 0"),
        ("product", "mean against 0 times 1"),
        ("heteroskedastic", "spread against 1"),
    ],
)
def test_fit_checks_name_what_a_linear_model_misses(confounder, worst):
    x, _, z = make_confounded(confounder=confounder, random_state=0)
    linear = cpt.diagnose_fit(x, z, conditional=cpt.GaussianLinear(), random_state=0)
    assert linear.worst == worst and linear.structure_pvalue < 1e-6 and worst in repr(linear)
    assert cpt.diagnose_fit(x, z, random_state=0).structure_pvalue > 1e-3
    linear.plot().figure_.canvas.draw()


def test_trace_decays_as_in_closed_form_when_all_rows_are_alike():
    x = np.random.default_rng(0).normal(size=4000)
    trace = cpt.diagnose_mixing(x, conditional=cpt.Gaussian(0, 1), n_sweeps=8, random_state=0)
    # The chains share their pairs, whose own correlation leaves a standard error of 0.011.
    np.testing.assert_allclose(trace.correlation.mean(axis=1), 0.5 ** np.arange(9), atol=0.04)
    np.testing.assert_allclose(trace.log_density, stats.norm.logpdf(x).sum())
    trace.plot().figure_.canvas.draw()


def test_movement_shows_uniform_pairs_stuck_under_strong_confounding():
    law = cpt.Gaussian(300 * np.random.default_rng(0).normal(size=2000), 1)
    x = law.sample(1, 0)[0]
    alike, uniform = (
        cpt.diagnose_movement(x, conditional=law, pairing=pairing, random_state=0)
        for pairing in ("auto", "uniform")
    )
    assert alike.residual_correlation < uniform.residual_correlation / 2
    assert alike.detectable_correlation < uniform.detectable_correlation and "power" in repr(alike)
    alike.plot().figure_.canvas.draw()


def test_bound_lies_above_the_exact_distance_and_near_it():
    shift = np.full(50, 0.03)
    exact = 2 * stats.norm.cdf(np.linalg.norm(shift) / 2) - 1
    assert exact < cpt.excess_error_bound(cpt.Gaussian(0, 1), cpt.Gaussian(shift, 1)) < 1.3 * exact
    divergence = integrate.quad(
        lambda x: stats.norm.pdf(x) * (stats.norm.logpdf(x) - stats.norm.logpdf(x, 0, 1.1)), -9, 9
    )[0]
    assert cpt.excess_error_bound(cpt.Gaussian(0, 1), cpt.Gaussian(0, 1.1)) == pytest.approx(
        np.sqrt(divergence / 2)
    )


def test_bound_for_discrete_laws():
    bound = cpt.excess_error_bound(cpt.Categorical([0.5] * 4), cpt.Categorical([0.55] * 4))
    assert bound == pytest.approx(np.sqrt(2 * stats.entropy([0.5, 0.5], [0.55, 0.45])))
    bound = cpt.excess_error_bound(cpt.NegativeBinomial([3] * 10), cpt.NegativeBinomial(3.1))
    assert bound == pytest.approx(np.sqrt(5 * (3 * np.log(3 / 3.1) + 0.1)), rel=0.03)
    assert cpt.excess_error_bound(cpt.Gaussian(0, 1), cpt.NegativeBinomial(1)) == 1
