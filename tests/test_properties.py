"""Generated tables give a p-value or a clear error, and their form never matters."""

import copy
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest

import cptlearn as cpt

COLUMNS = [
    lambda rng, n: rng.normal(size=n),
    lambda rng, n: rng.normal(size=n) * 10.0 ** rng.integers(-12, 12) + 10.0 ** rng.integers(-3, 3),
    lambda rng, n: rng.standard_cauchy(n),
    lambda rng, n: rng.lognormal(size=n) * (rng.random(n) < 0.3),
    lambda rng, n: rng.poisson(rng.choice([0.1, 3, 500]), n),
    lambda rng, n: rng.integers(-2, 3, n),
    lambda rng, n: rng.random(n) < rng.choice([0.03, 0.5]),
    lambda rng, n: rng.choice(list("abcde"), n, p=[0.6, 0.3, 0.06, 0.03, 0.01]),
    lambda rng, n: pd.Categorical(rng.integers(1 + n // 4, size=n), categories=range(n + 1)),
    lambda rng, n: np.where(rng.random(n) < 0.3, np.nan, rng.normal(size=n)),
    lambda rng, n: rng.choice(np.array(["u", "v", None]), n),
    lambda rng, n: np.datetime64("2020") + rng.integers(900, size=n).astype("m8[D]"),
    lambda rng, n: np.full(n, 0.1),
    lambda rng, n: np.arange(n),
]
MODELS = [
    None,
    None,
    None,
    cpt.GaussianLinear(),
    cpt.Logistic(),
    cpt.CountRegression(),
    cpt.KernelGaussian(),
]


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def generate(rng, width):
    n = pick(rng, [2, 3, 5, 12, 30, 60, 150])
    table = pd.DataFrame({f"c{j}": pick(rng, COLUMNS)(rng, n) for j in range(width)})
    return (
        table.iloc[rng.integers(n, size=n)].reset_index(drop=True) if rng.random() < 0.15 else table
    )


def outcome_of(call):
    """Give the call's result, or None for an error that we raised with a sentence of our own."""
    try:
        with warnings.catch_warnings(action="error", category=RuntimeWarning):
            return call()
    except ValueError as error:
        trace = error.__traceback__
        while trace.tb_next:
            trace = trace.tb_next
        if "cptlearn" not in trace.tb_frame.f_globals["__name__"] or not str(error).endswith("."):
            raise
        return None


@pytest.mark.parametrize("seed", range(250))
def test_any_table_gives_a_pvalue_or_a_clear_error(seed):
    rng = np.random.default_rng(seed)
    table = generate(rng, rng.integers(3, 9))
    before, n = copy.deepcopy(table), len(table)
    labels = {
        name: rng.integers(1 + n // pick(rng, [2, 6]), size=n)
        for name in ("groups", "strata")
        if rng.random() < 0.2
    }
    options = {
        "statistic": pick(rng, ["gcm", "gcm", "correlation", "hsic", "dcor"]),
        "conditional": pick(rng, MODELS),
        "nan_policy": "omit",
        "n_resamples": 19,
        "random_state": seed,
    }
    tester = cpt.ConditionalPermutationTest
    if "strata" not in labels and rng.random() < 0.5:
        tester = cpt.ConditionalRandomizationTest
    tester = tester(feature=pick(rng, [0, 0, [0, 1]]), **options)
    X, y = table.iloc[:, 1:], table.c0
    fitted = pick(rng, [X, X[: n // 2 + 2]])
    result = outcome_of(lambda: tester.fit(fitted).test(X, y, **labels))
    assert result is None or (0 < result.pvalue <= 1 and np.isfinite(result.statistic))
    pd.testing.assert_frame_equal(table, before)


@pytest.mark.parametrize("seed", range(50))
def test_any_table_gives_a_selection_or_a_clear_error(seed):
    rng = np.random.default_rng(seed)
    table = generate(rng, rng.integers(2, 9))
    before = copy.deepcopy(table)
    selector = pick(rng, [cpt.ConditionalSelector, cpt.ConditionalEliminator])(
        nan_policy="omit", random_state=0
    )
    extra = pick(
        rng, [{}, {}, {"X_unlabelled": table.iloc[::2, 1:]}, {"groups": np.arange(len(table)) // 2}]
    )
    if outcome_of(lambda: selector.fit(table.iloc[:, 1:], table.c0, **extra)):
        assert ((selector.pvalues_ > 0) & (selector.pvalues_ <= selector.adjusted_pvalues_)).all()
    pd.testing.assert_frame_equal(table, before)


@pytest.mark.parametrize("seed", range(12))
def test_row_order_units_and_container_do_not_change_the_conclusion(seed):
    rng = np.random.default_rng(seed)
    z = pd.DataFrame({f"c{j}": pick(rng, COLUMNS[4:12])(rng, 300) for j in range(3)})
    z = z.assign(a=rng.normal(size=300))
    x = z.a.to_numpy() ** 2 + rng.normal(size=300)
    y = (seed % 2) * x + z.a.to_numpy() ** 2 + rng.normal(size=300)
    order, options = rng.permutation(300), {"n_resamples": 199, "random_state": 0}
    text = z.astype(dict.fromkeys(z.select_dtypes("category"), str))
    forms = [
        (x[order], y[order], z.iloc[order]),
        (1e-9 * x, 1e9 - y, z.assign(a=1e6 * z.a + 1e9)),
        (
            pl.Series(x),
            list(y),
            pl.from_pandas(text).cast(dict.fromkeys(z.select_dtypes("category"), pl.Categorical)),
        ),
    ]
    clean = cpt.conditional_permutation_test(x, y, z, **options)
    for form in forms:
        other = cpt.conditional_permutation_test(*form, **options)
        assert other.statistic == pytest.approx(clean.statistic, abs=0.4, rel=0.15)
        assert (other.pvalue <= 0.005) == (clean.pvalue <= 0.005) == seed % 2
