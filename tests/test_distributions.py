import numpy as np
import pytest
from scipy import stats

from cptlearn import Categorical, Gaussian, Joint, LocationScale, NegativeBinomial
from cptlearn.distributions._gaussian import standard_normal


def test_gaussian_matches_scipy():
    law, x = Gaussian([0, 1e9], [1, 3]), np.array([0.5, 1e9 - 2])
    np.testing.assert_allclose(law.log_density(x), stats.norm.logpdf(x, law.mean, law.std))
    np.testing.assert_allclose(law.cdf(x), stats.norm.cdf(x, law.mean, law.std))
    assert stats.kstest(law.cdf(law.sample(50000, 0)).ravel(), "uniform").pvalue > 1e-3


def test_fast_normals_have_normal_tails_and_independent_halves():
    first, second = standard_normal(np.random.default_rng(0), (2, 2_000_000))
    assert (
        stats.binomtest(int((np.abs(first) > 4).sum()), len(first), 2 * stats.norm.sf(4)).pvalue
        > 1e-3
    )
    assert abs(np.corrcoef(first**2, second**2)[0, 1]) < 4 / np.sqrt(len(first))


@pytest.mark.parametrize(
    ("dispersion", "peer"), [(0, stats.poisson(3)), (0.5, stats.nbinom(2, 0.4))]
)
def test_counts_match_scipy(dispersion, peer):
    law, k = NegativeBinomial(3, dispersion), np.arange(-1.0, 9)
    np.testing.assert_allclose(law.log_density(k), peer.logpmf(k))
    np.testing.assert_allclose(law.cdf(k), peer.cdf(k))
    counts = np.bincount(np.minimum(law.sample(20000, 0), 8).astype(int).ravel())
    assert stats.chisquare(counts, 20000 * np.r_[peer.pmf(range(8)), peer.sf(7)]).pvalue > 1e-3


def test_categorical_draws_its_labels():
    law = Categorical([[0.2, 0, 0.8], [0, 1, 0]], ["a", "b", "c"])
    drawn = law.sample(5000, 0)
    assert set(drawn[:, 0]) == {"a", "c"} and set(drawn[:, 1]) == {"b"}
    assert stats.binomtest(int((drawn[:, 0] == "a").sum()), 5000, 0.2).pvalue > 1e-3
    np.testing.assert_allclose(law.log_density(["c", "z"]), [np.log(0.8), -np.inf])


@pytest.mark.parametrize("peer", [stats.t(5), stats.gamma(2), stats.lognorm(0.7)])
def test_location_scale_learns_a_shape(peer):
    law = LocationScale(peer.mean(), peer.std(), peer.rvs(50000, random_state=0))
    grid = np.linspace(-30, 60, 200001)
    density = np.exp(law.log_density(grid))
    assert density.sum() * (grid[1] - grid[0]) == pytest.approx(1, abs=2e-3)
    assert np.abs(law.cdf(grid) - peer.cdf(grid)).max() < 0.02
    assert stats.kstest(law.sample(20000, 0).ravel(), law.cdf).pvalue > 1e-3


def test_joint_matches_scipy():
    covariance, location = [[1, 0.6], [0.6, 2]], np.array([[1.0, -1.0]] * 3)
    law, peer = Joint(location, covariance), stats.multivariate_normal(location[0], covariance)
    drawn = law.sample(20000, 0)
    np.testing.assert_allclose(law.log_density(drawn[0]), peer.logpdf(drawn[0]))
    np.testing.assert_allclose(np.cov(drawn.reshape(-1, 2).T), covariance, atol=0.04)


@pytest.mark.parametrize(
    ("build", "match"),
    [
        (lambda: Gaussian([0, np.nan, 1], [1, 1, 0]), "2 of 3 rows have no conditional law"),
        (lambda: Gaussian([0, 1], [1, 1, 1]), "differ in length"),
        (lambda: Gaussian([0, 1], 1).log_density([1, 2, 3]), "law has 2 rows"),
        (lambda: Categorical([[0.5, 0.6]]), "sum to 1"),
        (lambda: Categorical([[0.5, 0.5]], ["a", "a"]), "distinct"),
        (lambda: NegativeBinomial(-1), "positive"),
        (lambda: Gaussian(np.zeros(10**4), 1).sample(10**7), "limit"),
    ],
)
def test_bad_parameters(build, match):
    with pytest.raises(ValueError, match=match):
        build()
