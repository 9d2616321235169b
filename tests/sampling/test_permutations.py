"""The swap sampler against enumeration, and against a naive twin."""

import itertools

import numpy as np
import pytest
from scipy import stats
from scipy.special import softmax

from cptlearn import (
    Categorical,
    CustomLaw,
    Gaussian,
    Joint,
    LocationScale,
    NegativeBinomial,
    sample_permutations,
)
from cptlearn._tables import read_table
from cptlearn.sampling import StarSampler, make_schedule
from cptlearn.sampling._swap import fill_thresholds

FAMILIES = (
    "gaussian unequal binary multiclass eleven ordinal poisson dispersions noise joint custom"
)
NUMERIC = ["gaussian", "unequal", "noise", "custom"]


def make(family, n, shift=0.0, seed=0):
    """Give x, its law, and each value's log density in each row, as [row, value]."""
    rng = np.random.default_rng([seed, n])
    mean, std = rng.normal(size=n) + shift, np.exp(rng.normal(size=n) / 3)
    if family in ("binary", "multiclass", "eleven", "ordinal"):
        k = {"binary": 2, "eleven": 11}.get(family, 3)
        table = rng.dirichlet([2] * k, n)
        x = np.arange(n) * (k // 3 or 1) % k
        return x, Categorical(table, ordered=family == "ordinal"), np.log(table[:, x])
    if family in ("poisson", "dispersions"):
        mean, x = 1 + 3 * rng.random(n), rng.poisson(3, n)
        if family == "poisson":
            return x, NegativeBinomial(mean), stats.poisson.logpmf(x, mean[:, None])
        size = np.resize([1.0, 8.0], n)
        logs = stats.nbinom.logpmf(x, size[:, None], (size / (size + mean))[:, None])
        return x, NegativeBinomial(mean, 1 / size), logs
    if family == "joint":
        location, covariance = rng.normal(size=(n, 2)) / 2, [[1, 0.5], [0.5, 2]]
        table, shifts = rng.dirichlet([3, 3], n), np.array([[0, 0], [0.5, -1]])
        codes, numbers = np.arange(n) % 2, rng.normal(size=(n, 2))
        parts = {"probabilities": table, "combinations": [[0], [1]], "shifts": shifts}
        noise = numbers - shifts[codes] - location[:, None]
        logs = np.log(table[:, codes]) + stats.multivariate_normal.logpdf(noise, cov=covariance)
        return np.c_[codes, numbers], Joint(location, covariance, categorical=[0], **parts), logs
    x = mean + rng.normal(size=n)
    if family == "noise":
        law = LocationScale(mean, std, rng.gumbel(size=2000))
        x = mean + 0.5 * (x - mean)
        return x, law, law.log_density(np.repeat(x[:, None], n, axis=1)).T
    if family == "custom":  # A Laplace law times arbitrary factors h(x) and c(z).
        law = CustomLaw(lambda x, z: -abs(x - z) + 9 * np.sin(x - shift) + 4 * (z - shift), mean)
        return x, law, -abs(x - mean[:, None])
    std = std if family == "unequal" else np.ones(n)
    return x, Gaussian(mean, std), stats.norm.logpdf(x, mean[:, None], std[:, None])


def exact_law(logs):
    n = len(logs)
    permutations = np.array(list(itertools.permutations(range(n))))
    return permutations, softmax(logs[np.arange(n), permutations].sum(axis=1))


def assert_follows(drawn, permutations, probabilities):
    digits = len(permutations[0]) ** np.arange(len(permutations[0]))[::-1]
    counts = np.bincount(
        np.searchsorted(permutations @ digits, drawn @ digits), minlength=len(permutations)
    )
    assert not counts[probabilities == 0].any()
    expected = probabilities * len(drawn)
    rare = expected < 10
    observed, expected = (np.r_[a[~rare], a[rare].sum()] for a in (counts, expected))
    statistic = ((observed - expected) ** 2 / np.maximum(expected, 1)).sum()
    assert stats.chi2.sf(statistic, len(expected) - 1) > 1e-5


@pytest.mark.parametrize("pairing", ["auto", "uniform"])
@pytest.mark.parametrize("n", [2, 3, 5, 6])
@pytest.mark.parametrize("family", FAMILIES.split())
def test_law_matches_enumeration(family, n, pairing):
    x, law, logs = make(family, n)
    size = 3000 if family == "custom" else 20000
    drawn = sample_permutations(x, law, size, n_sweeps=150, pairing=pairing, random_state=0)
    assert_follows(drawn, *exact_law(logs))


@pytest.mark.parametrize("pairing", ["auto", "uniform"])
@pytest.mark.parametrize("family", NUMERIC)
def test_law_survives_a_huge_shift(family, pairing):
    x, law, logs = make(family, 5, shift=1e9)
    drawn = sample_permutations(x, law, 5000, n_sweeps=150, pairing=pairing, random_state=0)
    assert_follows(drawn, *exact_law(logs))


def test_law_survives_means_that_dwarf_the_spread():
    mean, std = np.array([0, 0.5, 1, 1e8, 1e8 + 1]), np.array([1, 2, 1, 1, 1.5])
    x = mean + np.array([0.3, -1, 1, 0.8, -1])
    drawn = sample_permutations(x, Gaussian(mean, std), 20000, n_sweeps=200, random_state=0)
    assert_follows(drawn, *exact_law(stats.norm.logpdf(x, mean[:, None], std[:, None])))


@pytest.mark.parametrize("pairing", ["auto", "uniform"])
@pytest.mark.parametrize("kind", ["cycle", "binary", "custom"])
def test_law_is_stationary_with_zero_densities(kind, pairing):
    """In the cycle, no single swap joins the two possible arrangements of the first three rows."""
    table = np.array([[3, 1, 0], [0, 2, 2], [1, 0, 3], [1, 1, 2], [2, 0, 2]]) / 4
    values = np.array([0, 1, 2, 1, 0])
    if kind == "binary":
        table, values = np.array([[4, 0], [0, 4], [1, 3], [2, 2], [3, 1]]) / 4, values % 2
    with np.errstate(divide="ignore"):
        logs = np.log(table)
    law = Categorical(table)
    if kind == "custom":
        law = CustomLaw(lambda x, z: z[np.arange(len(x)), x.astype(int)], logs)
    permutations, probabilities = exact_law(logs[:, values])
    rng = np.random.default_rng(0)
    starts = permutations[rng.choice(len(permutations), 1200, p=probabilities)]
    options = {"n_sweeps": 2, "pairing": pairing, "random_state": rng}
    ends = [start[sample_permutations(values[start], law, 1, **options)[0]] for start in starts]
    assert_follows(np.array(ends), permutations, probabilities)


def naive_sweeps(logs, schedule):
    """Algorithm 1 as an exact map from each arrangement to the law of the next."""
    law = {tuple(range(len(logs))): 1.0}
    for i, j in np.concatenate(schedule):
        following = {}
        for state, mass in law.items():
            swapped = list(state)
            swapped[i], swapped[j] = state[j], state[i]
            odds = np.exp(
                logs[i, state[j]] + logs[j, state[i]] - logs[i, state[i]] - logs[j, state[j]]
            )
            for target, chance in ((tuple(swapped), odds / (1 + odds)), (state, 1 / (1 + odds))):
                following[target] = following.get(target, 0.0) + mass * chance
        law = following
    return law


@pytest.mark.parametrize("family", FAMILIES.split())
def test_kernel_matches_its_naive_twin_before_mixing(family):
    x, law, logs = make(family, 5)
    rng, values = np.random.default_rng(0), law.encode(read_table(x))
    schedule = make_schedule(None, np.zeros(5, int), 2, rng)
    sampler = StarSampler(values, law, None, n_sweeps=1, strata=None, rng=rng)
    start = np.repeat(np.arange(5, dtype=np.uint32)[:, None], 20000, axis=1)
    twin, permutations = naive_sweeps(logs, schedule), exact_law(logs)[0]
    probabilities = np.array([twin.get(tuple(p), 0.0) for p in permutations])
    assert_follows(sampler.advance(start, rng, schedule).T, permutations, probabilities)


@pytest.mark.parametrize("family", ["unequal", "multiclass", "noise"])
def test_values_and_indices_are_the_same_draws(family):
    x, law, _ = make(family, 40)
    values = law.encode(read_table(x))
    sampler = StarSampler(values, law, law, n_sweeps=5, strata=None, rng=np.random.default_rng(0))
    indices = sampler.indices(np.random.default_rng(1), 32)
    np.testing.assert_array_equal(sampler.draw(np.random.default_rng(1), 32), values[:, indices])


def test_thresholds_are_independent_logistic_draws():
    draws = np.empty((500, 2048), np.float32)
    for k, row in enumerate(draws):
        fill_thresholds(row, np.uint64(k * 0x9E3779B97F4A7C15 % 2**64))
    uniform = stats.logistic.cdf(draws * np.log(2))
    assert stats.kstest(uniform.ravel(), "uniform").pvalue > 1e-4
    cells = (uniform * 16).astype(int)
    for a, b in [(cells[:, :-k], cells[:, k:]) for k in (1, 2, 16, 64, 1024)] + [
        (cells[:-1], cells[1:])
    ]:
        assert stats.chisquare(np.bincount((16 * a + b).ravel())).pvalue > 1e-4


def test_data_and_copies_are_exchangeable_after_one_sweep():
    """The data's rank among its copies is uniform, for a statistic that sees the arrangement."""
    rng, ranks = np.random.default_rng(0), []
    law, weights = Gaussian(np.linspace(0, 2, 12), np.linspace(1, 2, 12)), rng.normal(size=12)
    for x in law.sample(1500, rng):
        scores = np.r_[
            x @ weights, x[sample_permutations(x, law, 4, n_sweeps=1, random_state=rng)] @ weights
        ]
        ranks.append(np.argsort(scores + 1e-9 * rng.random(5)).argmin())
    assert stats.chisquare(np.bincount(ranks)).pvalue > 1e-3


@pytest.mark.parametrize("n", [31, 9000])
@pytest.mark.parametrize("pairing", ["auto", "uniform"])
def test_strata_hold_and_rows_move(n, pairing):
    rng = np.random.default_rng(0)
    strata, law = rng.integers(n // 5, size=n), Gaussian(rng.normal(size=n) / 5, 1)
    drawn = sample_permutations(
        law.sample(1, 0)[0], law, 40, strata=strata, pairing=pairing, random_state=0
    )
    assert (np.sort(drawn, axis=1) == np.arange(n)).all()
    assert (strata[drawn] == strata).all()
    assert 0.7 < (drawn != np.arange(n)).mean() < 0.9


def test_tiles_keep_the_law_of_a_long_table():
    rng = np.random.default_rng(0)
    law = Gaussian(3 * rng.normal(size=20000), np.exp(rng.normal(size=20000) / 2))
    x = law.sample(1, 0)[0]
    standard = (x[sample_permutations(x, law, 2, random_state=0)] - law.mean) / law.std
    assert stats.kstest(standard[0], "norm").pvalue > 1e-3
    assert abs(np.corrcoef(standard[0], (x - law.mean) / law.std)[0, 1]) < 0.06


def test_threads_do_not_change_the_draws():
    x, law, _ = make("unequal", 300)
    one, two = (sample_permutations(x, law, 700, random_state=3, n_jobs=k) for k in (1, 2))
    np.testing.assert_array_equal(one, two)


@pytest.mark.parametrize(
    ("x", "law", "options", "match"),
    [
        ([0, np.nan], Gaussian(0, 1), {}, "NaN or inf in 1 of 2"),
        ([0, 1], Gaussian([0, 1, 2], 1), {}, "describes 3 rows"),
        ([0, 1], Categorical([[0, 1], [0, 1]]), {}, "In 1 of 2 rows"),
        ([0, 1], Gaussian(0, 1), {"pairing": "near"}, "'auto', 'uniform'"),
        ([0, 1], Gaussian(0, 1), {"n_sweeps": 0}, "n_sweeps"),
        ([0, 1], Gaussian(0, 1), {"n_resamples": 10**12}, "limit is 4 GiB"),
        ([0, 1], CustomLaw(lambda x, z: np.where(x == z, 0, np.nan), [0, 1]), {}, "NaN"),
    ],
)
def test_bad_input(x, law, options, match):
    with pytest.raises(ValueError, match=match):
        sample_permutations(x, law, **options)
