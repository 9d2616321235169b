"""Each statistic against a direct formula or a peer, and the p-value against enumeration."""

import itertools

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats
from scipy.spatial.distance import pdist, squareform
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC

import cptlearn as cpt
from cptlearn import conditional_permutation_test as permutation_test
from cptlearn.results import monte_carlo_pvalue


def usual_rows(data):
    """Leave out the one row whose x and y are so far out that the statistic pulls them in."""
    x, y, _, z = data
    rows = x < x.max()
    return x[rows], y[rows], z[rows]


def naive_gcm(r, y, z, groups=None):
    terms = r * (y - LinearRegression().fit(z, y).predict(z))
    terms = terms if groups is None else np.bincount(groups, terms)
    return terms.sum() / np.sqrt((terms**2).sum())


@pytest.mark.parametrize("test", [permutation_test, cpt.conditional_randomization_test])
@pytest.mark.parametrize("name", ["correlation", "residual_correlation", "gcm"])
def test_blocks_match_a_naive_function_on_every_copy(data, test, name):
    x, y, z = usual_rows(data)
    law = cpt.Gaussian(z.a + z.b**2, 1)
    twins = {
        "correlation": lambda x, y, z: np.corrcoef(x, y)[0, 1],
        "residual_correlation": lambda x, y, z: np.corrcoef(x - law.mean, y)[0, 1],
        "gcm": lambda x, y, z: naive_gcm(x - law.mean, y, z),
    }
    options = {"conditional": law, "n_resamples": 50, "alternative": "less", "random_state": 0}
    fast = test(x, y, z, statistic=cpt.GCM("linear") if name == "gcm" else name, **options)
    naive = test(x, y, z, statistic=twins[name], **options)
    assert fast.statistic == pytest.approx(naive.statistic)
    np.testing.assert_allclose(fast.null_distribution, naive.null_distribution, atol=1e-10)
    assert fast.pvalue == (1 + (naive.null_distribution <= naive.statistic).sum()) / 51


def test_gcm_counts_groups(data):
    x, y, z = usual_rows(data)
    groups, law = np.arange(199) // 5, cpt.Gaussian(z.a, 2)
    result = permutation_test(
        x, y, z, conditional=law, statistic=cpt.GCM("linear"), groups=groups, n_resamples=9
    )
    assert result.statistic == pytest.approx(abs(naive_gcm(x - law.mean, y, z, groups)))
    assert result.n_groups == 40 and not result.exact


def test_classes_and_columns_of_y_are_maximised_over(data):
    x, y, null, _ = data
    labels = np.array(list("abc"))[np.digitize(y, [0, 2])]
    for outcome, columns in [(labels, [labels == c for c in "abc"]), (np.c_[y, -null], [y, null])]:
        result = permutation_test(x, outcome, statistic="correlation", n_resamples=9)
        assert result.statistic == pytest.approx(max(abs(np.corrcoef(x, c)[0, 1]) for c in columns))
        assert result.estimate is None


def test_pvalue_matches_enumeration():
    rng = np.random.default_rng(0)
    mean, y = rng.normal(size=(2, 6))
    x = mean + y + rng.normal(size=6)
    copies = x[list(itertools.permutations(range(6)))]
    weights = np.exp(stats.norm.logpdf(copies, mean).sum(axis=1))
    sizes = np.abs(stats.pearsonr(copies, y, axis=1).statistic)
    exact = weights[sizes >= sizes[0] - 1e-12].sum() / weights.sum()
    options = {"statistic": "correlation", "n_resamples": 50000, "random_state": 0}
    result = permutation_test(x, y, conditional=cpt.Gaussian(mean, 1), **options)
    assert abs(result.pvalue - exact) < 4 * result.monte_carlo_error


def test_strata_match_the_exact_stratified_test():
    rng = np.random.default_rng(0)
    site, x, y = np.repeat([0, 1], 15), *(rng.random((2, 30)) < 0.5)
    tails = [
        stats.hypergeom(15, x[site == s].sum(), y[site == s].sum()).pmf(range(16)) for s in (0, 1)
    ]
    exact = np.convolve(*tails)[(x & y).sum() :].sum()
    options = {"strata": site, "alternative": "greater", "n_resamples": 20000, "random_state": 0}
    result = permutation_test(x, y, site, statistic="correlation", **options)
    assert result.exact and abs(result.pvalue - exact) < 4 * result.monte_carlo_error


def double_centre(matrix):
    return matrix - matrix.mean(0) - matrix.mean(1)[:, None] + matrix.mean()


def alignment(K, L):
    return np.sqrt((K * L).sum() / np.sqrt((K * K).sum() * (L * L).sum()))


def test_dcor_matches_its_naive_twin(data):
    x, y, _, z = data
    for a, b in [(x, y), (x, z.c.to_numpy()), (z.b.to_numpy(), z.b.to_numpy() ** 2)]:
        result = permutation_test(
            a, b, statistic=cpt.DistanceCorrelation(n_features=32), n_resamples=9
        )
        exact = alignment(*(double_centre(np.abs(v - v[:, None])) for v in (a, b)))
        assert result.statistic == pytest.approx(exact, abs=0.02)


@pytest.mark.parametrize("zeros", [0.0, 0.85])
def test_hsic_matches_its_naive_twin_even_with_mostly_zero_distances(zeros):
    rng = np.random.default_rng(0)
    x = rng.normal(size=600) * (rng.random(600) > zeros)
    y = x**2 + rng.normal(size=600) / 3

    def gram(values):
        distances = pdist(values[:, None])
        kernel = np.exp(-0.5 * (squareform(distances) / np.median(distances[distances > 0])) ** 2)
        return double_centre(kernel)

    exact = alignment(gram(x), gram(y))
    result = permutation_test(
        x, y, statistic=cpt.HSIC(n_features=32), n_resamples=99, random_state=0
    )
    assert result.statistic == pytest.approx(exact, abs=0.03) and result.pvalue == 0.01


def test_holdout_loss_is_the_loss_of_a_frozen_model(data):
    x, y, _, z = data
    table = z.assign(x=x)[["a", "x", "b", "c"]]
    model = Ridge().fit(table[:100], y[:100])
    tester = cpt.ConditionalPermutationTest(
        feature="x", statistic=cpt.HoldoutLoss(FrozenEstimator(model)), n_resamples=99
    )
    result = tester.fit(table[100:], y[100:]).result_
    assert result.statistic == pytest.approx(-np.mean((model.predict(table[100:]) - y[100:]) ** 2))
    assert result.pvalue <= 0.02


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("final", [LogisticRegression(), LinearSVC()])
def test_holdout_loss_takes_a_pipeline_on_mixed_columns(library, final):
    rng = np.random.default_rng(0)
    arm, age = rng.choice(["a", "b", "c"], 300), rng.normal(size=300)
    y = np.where(age + 3 * (arm == "a") + rng.normal(size=300) > 1, "ill", "well")
    encoder = make_column_transformer((OneHotEncoder(), ["arm"]), remainder="passthrough")
    statistic, table = (
        cpt.HoldoutLoss(make_pipeline(encoder, final)),
        library.DataFrame({"age": age, "arm": arm}),
    )
    options = {"statistic": statistic, "n_resamples": 99, "random_state": 0}
    assert permutation_test(table["arm"], y, table[["age"]], **options).pvalue == 0.01
    assert (
        cpt.ConditionalRandomizationTest(feature="arm", **options).fit(table, y).result_.pvalue
        == 0.01
    )


def test_outcome_models_of_both_kinds(data):
    x, y, _, z = data
    for outcome, model in [(y, Ridge()), (y > 1, LogisticRegression())]:
        assert (
            permutation_test(
                x, outcome, z, statistic=cpt.GCM(model), n_resamples=99, random_state=0
            ).pvalue
            <= 0.02
        )


def test_early_stop_is_besag_and_clifford(data):
    x, y, null, z = data
    options = {"max_exceedances": 10, "n_resamples": 999, "random_state": 0}
    stopped = permutation_test(x, null, z, **options)
    assert stopped.n_resamples < 999 and stopped.null_distribution[-1] >= stopped.statistic
    assert stopped.pvalue == 10 / stopped.n_resamples
    assert permutation_test(x, null, z, **options, n_jobs=2).pvalue == stopped.pvalue
    assert permutation_test(x, y, z, **options).pvalue == 0.001


@pytest.mark.parametrize("open_ended", [False, True])
def test_sequential_pvalues_are_valid_by_enumeration(open_ended):
    """Over all ranks of the data among 7 copies; an open-ended run may stop whenever it likes."""
    pvalues = []
    for data, *copies in itertools.permutations(range(8)):
        extreme = np.cumsum(np.array(copies) > data)
        stop = int(np.argmax(extreme >= 2)) + 1 if extreme[-1] >= 2 else 7
        stops = range(1, stop + 1) if open_ended else [stop]
        pvalues.append(min(monte_carlo_pvalue(extreme[t - 1], t, 2, open_ended) for t in stops))
    assert all(np.mean(np.array(pvalues) <= level) <= level + 1e-12 for level in set(pvalues))
