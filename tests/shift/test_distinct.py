from collections import Counter
from itertools import permutations

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats
from scipy.special import logsumexp

from cptlearn import level_bound, sample_distinct
from cptlearn.shift._draws import merge_pvalues, proportional_odds
from cptlearn.shift._level_bound import largest_size, overlap_variance


def exact_inclusion(weights, size):
    """Each row's chance to be drawn, by the recursion on symmetric polynomials, in logs."""
    logs, n = np.log(weights), len(weights)

    def polynomials(logs):
        table = np.full((n + 1, size + 1), -np.inf)
        table[:, 0] = 0
        for i, value in enumerate(logs):
            table[i + 1, 1:] = np.logaddexp(table[i, 1:], table[i, :-1] + value)
        return table

    before, after = polynomials(logs), polynomials(logs[::-1])[::-1]
    others = logsumexp(before[:-1, :size] + after[1:, :size][:, ::-1], axis=1)
    return np.exp(logs + others - before[n, size])


@pytest.mark.parametrize(
    ("weights", "size"),
    [
        ([1, 2, 3, 10, 0.5], 3),
        ([1, 2, 3, 4], 4),
        ([5, 0, 1, 2], 1),
        # Positive weights in several leaves of the tree.
        (np.kron([3, 1, 0.3, 2, 6], np.eye(15)[4]), 3),
    ],
)
def test_ordered_law_matches_enumeration(weights, size):
    weights = np.array(weights, float)
    tuples = list(permutations(np.flatnonzero(weights).tolist(), size))
    expected = np.array([weights[list(t)].prod() for t in tuples])
    counts = Counter(map(tuple, sample_distinct(weights, size, 40_000, random_state=0).tolist()))
    assert set(counts) <= set(tuples)
    observed = [counts[t] for t in tuples]
    assert stats.chisquare(observed, expected / expected.sum() * 40_000).pvalue > 1e-3


@pytest.mark.parametrize(("spread", "size"), [(0, 300), (1, 40), (2, 550), (8, 150), (100, 200)])
def test_inclusion_matches_the_recursion(spread, size):
    weights = np.exp(spread * np.random.default_rng(0).normal(size=600))
    drawn = sample_distinct(weights, size, 3000, random_state=1)
    assert (np.diff(np.sort(drawn, axis=1), axis=1) > 0).all()
    counts, chances = np.bincount(drawn.ravel(), minlength=600), exact_inclusion(weights, size)
    law = stats.binom(3000, chances.clip(0, 1))
    assert np.minimum(law.cdf(counts), law.sf(counts - 1)).min() > 1e-3 / 1200


def test_the_count_in_half_of_a_long_table_is_hypergeometric():
    counts = (sample_distinct(np.ones(20_001), 10_000, 400, random_state=0) < 7000).sum(axis=1)
    law = stats.hypergeom(20_001, 7000, 10_000)
    assert stats.kstest(counts, stats.norm(law.mean(), law.std()).cdf).pvalue > 1e-3


def test_generated_weights_give_distinct_positive_rows():
    rng = np.random.default_rng(0)
    for _ in range(300):
        n = rng.integers(1, 300)
        weights = 10.0 ** (rng.choice([0, 1, 20, 300]) * rng.uniform(-1, 1, n))
        weights[1:] *= rng.random(n - 1) < rng.random()
        size = rng.integers(1, np.count_nonzero(weights) + 1)
        for row in sample_distinct(weights, size, 2, random_state=rng):
            assert len(set(row)) == size and weights[row].min() > 0


def test_scale_and_container_do_not_matter():
    weights = np.arange(50.0)
    weights.flags.writeable = False
    expected = sample_distinct(weights, 9, 3, random_state=0)
    scaled = [weights * 2.0**-1000, weights * 2.0**1015, weights.astype("f4"), weights[:, None]]
    for other in [*scaled, list(weights), pd.Series(weights), pl.Series(weights)]:
        np.testing.assert_array_equal(sample_distinct(other, 9, 3, random_state=0), expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, -1, 2], 1), "negative in 1 of 3"),
        (([1, np.nan, np.inf], 1), "NaN or inf in 2 of 3"),
        (([1, 0, 0], 2), "only 1 of 3 weights"),
        (([0, 0], 1), "zero in every row"),
        (([], 1), "one column with rows"),
        (([1, 2], 0), "size must be"),
        (([1, 2], 2, 10**10), "limit is 4 GiB"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        sample_distinct(*arguments)


def test_proportional_odds_give_proportional_chances():
    weights = np.random.default_rng(0).uniform(0.1, 3, 400)
    shares = weights / weights.sum()
    chances = exact_inclusion(proportional_odds(shares, 150), 150)
    np.testing.assert_allclose(chances, 150 * shares, rtol=0.01)
    assert np.abs(exact_inclusion(shares, 150) / (150 * shares) - 1).max() > 0.3


def test_level_bound_matches_the_published_values():
    assert overlap_variance(1000, 10, 2) == pytest.approx(0.104142, abs=1e-6)
    assert level_bound(1000, 10, 2) == pytest.approx(0.3398, abs=5e-5)
    assert level_bound(1000, 1000, 1) == 0.05
    assert level_bound(10**6, 10**5, 50) == 1


@pytest.mark.parametrize(("n", "size", "moment"), [(20, 15, 1.1), (500, 30, 3), (10**4, 3, 1.5)])
def test_level_bound_matches_its_definition(n, size, moment):
    overlap = np.arange(size + 1)
    variance = stats.hypergeom(n, size, size).pmf(overlap) @ float(moment) ** overlap - 1
    d = np.linspace(1e-6, 1 - 1e-6, 100_000)
    expected = min(1, (0.01 / (1 - d) + variance / (variance + d**2)).min())
    assert level_bound(n, size, moment, 0.01) == pytest.approx(expected, rel=1e-6)


def test_largest_size_is_the_largest():
    size = largest_size(100_000, 2.0, 0.05, 0.1)
    assert level_bound(100_000, size, 2) <= 0.1 < level_bound(100_000, size + 1, 2)


@pytest.mark.parametrize("count", [1, 2, 7, 40])
def test_merging_is_valid_under_the_worst_dependence(count):
    # Uniform p-values of which k at a time are small together attain the bound.
    uniform = (np.arange(2000) + 0.5) / 2000
    for k in {1, int(np.ceil(0.15 * count)), count}:
        share = k / count
        rows = [np.r_[[u * share] * k, [share + u * (1 - share)] * (count - k)] for u in uniform]
        assert np.mean([merge_pvalues(row) <= 0.05 for row in rows]) <= 0.05
