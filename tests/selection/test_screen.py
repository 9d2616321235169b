"""Screens: against least squares and the single test, on awkward input, and their level."""

import pickle
import tracemalloc

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse, stats

from benchmarks.screen_designs import MIXED, mixed_screen, screen
from cptlearn import conditional_associations, conditional_randomization_test
from cptlearn.selection.screen import _row_kernels, _run


def run(X, Y, Z=None, **options):
    return conditional_associations(X, Y, Z, random_state=0, **options)


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    site = rng.integers(2, size=(600, 1))
    X = rng.random((600, 4)) < 0.1 + 0.1 * site
    Y = rng.poisson(np.exp(site + X @ np.eye(4, 30) * [[0.6, -1, *[0] * 28]]))
    return X, Y, site


def test_kernels_match_their_naive_twins():
    rng = np.random.default_rng(0)
    u, w, r = rng.normal(size=(3, 3, 5000)).astype(np.float32)
    a, groups = rng.uniform(1, 2, 5000).astype(np.float32), rng.integers(9, size=5000)
    xs, ys = np.array([0, 2, 2]), np.array([1, 0, 2])
    U, W, R = u[xs].astype(float), w[xs], r[ys].astype(float)
    naive = np.sum([U * R, (a * U * R) ** 2, a**2 * U**3 * R, W * R**2, abs(W) * R**4], axis=2)
    np.testing.assert_allclose(_row_kernels.pair_sums(u, w, r, a, xs, ys), naive, 1e-3)
    s, t = (np.array([np.bincount(groups, a * row) for row in rows]) for rows in (R, U[:1]))
    found = _row_kernels.group_sums(a.astype(float), u[0], r, ys, groups)
    np.testing.assert_allclose(found, [(s * s).sum(axis=1), s @ t[0]], 1e-5)
    bins, sizes = _row_kernels.bin_values(r[0], 4)
    reach = np.where(r[0] > 0, r[0].max(), r[0].min())
    np.testing.assert_array_equal(bins, 4 * (r[0] > 0) + np.floor(3.99 * np.sqrt(r[0] / reach)))
    np.testing.assert_array_equal(sizes, np.bincount(bins))
    naive = [np.bincount(bins, row) for row in W]
    np.testing.assert_allclose(_row_kernels.bin_sums(w, xs, bins, 8), naive, 1e-6)


def test_effects_and_errors_are_those_of_least_squares():
    rng = np.random.default_rng(0)
    site, u, v = rng.integers(3, size=4000), *rng.normal(size=(2, 4000))
    X = np.column_stack([site + 5 * u, np.where(u < 1, 7, 3)])
    y = site + 0.3 * X[:, 0] + v * (1 + (u > 0))
    found = run(X, y, strata=site)
    for j in range(2):
        terms = np.column_stack([X[:, j], np.eye(3)[site]])
        inverse = np.linalg.pinv(terms)
        error = np.linalg.norm(inverse[0] * (y - terms @ (inverse @ y)))
        assert found.effects[j, 0] == pytest.approx(inverse[0] @ y, rel=1e-4)
        assert found.standard_errors[j, 0] == pytest.approx(error, rel=0.05)


@pytest.mark.parametrize("alternative", ["two-sided", "greater", "less"])
def test_a_pair_agrees_with_the_single_test(data, alternative):
    X, Y, site = data
    X = X ^ [False, True, False, False]  # The commoner class is the higher one.
    found = run(X, Y, site, alternative=alternative)
    for j, k in np.argwhere((found.pvalues > 1e-3) & (found.pvalues < 0.05))[:3].tolist():
        single = conditional_randomization_test(
            X[:, j], Y[:, k], site, alternative=alternative, random_state=0
        )
        error = 3 * single.monte_carlo_error + 0.15 * single.pvalue
        assert found.pvalues[j, k] == pytest.approx(single.pvalue, abs=error)
    assert found.discoveries[[0, 1], [0, 1]].tolist() == [alternative != "less"] * 2


def test_containers_and_listed_pairs_agree(data):
    X, Y, site = data
    whole = run(X, Y, site)
    named = pd.DataFrame(X, columns=list("abcd")), pd.DataFrame(Y).add_prefix("g")
    thin = named[1].astype(pd.SparseDtype(int, 0))
    for x, y in [(sparse.csr_matrix(X), sparse.coo_array(Y)), (pl.DataFrame(X), thin), named]:
        np.testing.assert_allclose(run(x, y, site).pvalues, whole.pvalues, 1e-3)
    pairs = [("d", "g7"), ("a", "g0"), (1, "g7")]
    for listed in (pairs, pd.DataFrame(pairs)):
        found = run(*named, site, pairs=listed)
        np.testing.assert_allclose(found.pvalues, whole.pvalues[[3, 0, 1], [7, 0, 7]], 1e-3)
        assert pd.DataFrame(found.table).exposure.tolist() == ["d", "a", "b"]
    expected = stats.false_discovery_control(whole.pvalues.ravel())
    np.testing.assert_allclose(whole.adjusted_pvalues.ravel(), expected)


def test_input_is_not_modified():
    arrays = [np.asfortranarray(a) for a in np.random.default_rng(0).standard_cauchy((3, 200, 2))]
    for array in arrays:
        array.flags.writeable = False
    assert np.isfinite(run(*arrays).pvalues).all()


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_units_change_nothing(scale):
    x, y, z = np.random.default_rng(0).normal(size=(3, 300))
    plain, scaled = run(x, x + y, z), run(scale * x, scale * (x + y), z)
    np.testing.assert_allclose(
        [scaled.pvalues, scaled.effects], [plain.pvalues, plain.effects], 0.01
    )


def test_a_categorical_exposure_is_judged_by_its_strongest_class(data):
    _, Y, site = data
    arm = np.random.default_rng(1).choice(list("pqr"), len(Y))
    y = Y[:, 5] + (arm == "q")
    found, each = run(pd.DataFrame({"arm": arm}), y, site), run(arm[:, None] == [*"pqr"], y, site)
    assert found.contrasts.item() == "q against the rest"
    assert found.pvalues.item() == pytest.approx(3 * each.pvalues[1, 0], rel=1e-3)
    assert found.confidence_interval()[0].item() < each.confidence_interval()[0][1, 0]


@pytest.mark.filterwarnings("error")
def test_columns_that_cannot_be_tested(data):
    X, Y, site = data
    odd = np.column_stack([np.full(600, 3), np.arange(600) < 2, 5 * site])
    found = run(np.hstack([X[:, :1], odd]), np.hstack([Y[:, :1], odd]), site)
    why = ["constant", "nearly empty", "a function of Z"]
    assert found.reasons[1:, 0].tolist() == [f"the exposure is {reason}" for reason in why]
    assert found.reasons[0, 1:].tolist() == [f"the outcome is {reason}" for reason in why]
    assert (found.pvalues.ravel()[1:] == 1).all() and np.isnan(found.effects.ravel()[1:]).all()
    assert found.adjusted_pvalues[0, 0] == found.pvalues[0, 0] < 1e-3
    nothing = run(odd[:, :2], odd, site)
    assert "0 of 6 pairs" in str(nothing) and nothing.plot().ax_


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"Y": np.full((600, 2), [1, np.nan])}, "Column 1 of Y has NaN"),
        ({"X": sparse.csr_array(np.full((600, 2), [0, np.inf]))}, "Column 1 of X has NaN or inf"),
        ({"Z": np.full(600, np.nan)}, "of Z has NaN"),
        ({"Z": np.eye(600)[:, :400]}, "400 columns once encoded"),
        ({"Y": np.ones((599, 1))}, "inconsistent"),
        ({"Y": np.resize(list("abc"), 600)}, "more than two classes"),
        ({"X": np.resize(list("abc"), 600), "alternative": "less"}, "has no sign"),
        ({"pairs": [(0, 30)]}, "30, which is not a column of Y"),
        ({"pairs": [(0, 1), (0, 1)]}, "more than once"),
        ({"pairs": [0, 1]}, "pairs must list"),
        ({"groups": np.arange(600) % 4}, "number of groups"),
        ({"X": sparse.csc_array((600, 10**6))}, "List fewer pairs"),
        ({"alpha": 5}, "alpha"),
    ],
)
def test_bad_input(data, change, message):
    with pytest.raises(ValueError, match=message):
        run(**dict(zip("XYZ", data, strict=True)) | change)


def test_result_prints_plots_and_pickles(data):
    X, Y, site = data
    found = pickle.loads(pickle.dumps(run(pd.DataFrame(X).add_prefix("<b>"), Y, site)))
    assert "<b>0" in str(found) and "<b>" not in found._repr_html_()
    assert found.plot().ax_.lines[-1].get_ydata()[0] == -np.log10(found.pvalues.min())
    marked = found.plot(kind="volcano").ax_.lines[-1].get_xdata()
    np.testing.assert_array_equal(marked, found.effects[found.discoveries])


def test_threads_and_passes_change_nothing(monkeypatch, capsys):
    X, Y, z, _ = screen(0, "additive", 200, 15, 600, 2, share=0.2)
    alone = run(X, Y, z).pvalues
    np.testing.assert_array_equal(run(X, Y, z, n_jobs=2, verbose=1).pvalues, alone)
    assert "outcomes" in capsys.readouterr().err
    monkeypatch.setattr(_run, "_PASS_VALUES", 200 * 7)
    np.testing.assert_allclose(run(X, Y, z).pvalues, alone, 1e-3)


@pytest.mark.slow
def test_dask_changes_nothing():
    distributed = pytest.importorskip("distributed")
    X, Y, z, _ = screen(0, "additive", 200, 15, 600, 2, share=0.2)
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with distributed.Client(**options), joblib.parallel_config("dask"):
        found = run(X, sparse.csc_array(Y), z, n_jobs=-1)
    np.testing.assert_array_equal(found.pvalues, run(X, Y, z).pvalues)


def test_sparse_outcomes_are_never_dense():
    Y = sparse.random_array((10_000, 3000), density=0.005, format="csc", rng=0)
    tracemalloc.start()
    run(np.arange(10_000) % 20 == 0, Y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * np.prod(Y.shape) / 4


def assert_level(found, least=0.02):
    pvalues = found.pvalues[found.reasons == ""]
    for level in (0.01, 0.001):
        expected = 1.3 * level * len(pvalues)
        assert np.count_nonzero(pvalues < level) < expected + 3 * np.sqrt(expected)
    assert np.mean(pvalues < 0.05) > least


def test_level_and_power_when_the_shared_function_jumps():
    X, Y, z, changes = screen(0, "trees", 3000, 30, 300, share=0.05, signals=0.02, largest=1.5)
    found = run(X, Y, z)
    assert found.discoveries[changes != 0].mean() > 0.6
    assert np.mean(changes[found.discoveries] == 0) < 0.17


@pytest.mark.slow
@pytest.mark.parametrize("family", ["product", "trees"])
def test_level_for_rare_exposures_and_sparse_counts(family):
    assert_level(run(*screen(0, family, 2500, 50, 500, share=0.01, mean=0.1)[:3]))


@pytest.mark.slow
@pytest.mark.parametrize("name", MIXED)
def test_level_for_other_kinds(name):
    found = run(**mixed_screen(0, **{"n": 600} | MIXED[name], n_x=40, n_y=300))
    # With few groups a screen is conservative, as the manual's table shows.
    assert_level(found, 0.003 if name.startswith("40 groups") else 0.02)
