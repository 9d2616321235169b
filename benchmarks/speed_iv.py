"""Instrumental variables beside linearmodels, ivmodels and statsmodels."""

import numpy as np
from ivmodels import KClass
from ivmodels.tests import anderson_rubin_test, inverse_anderson_rubin_test
from linearmodels.iv import IV2SLS, IVGMM
from statsmodels.tsa.api import VAR
from statsmodels.tsa.vector_ar.util import varsim

from benchmarks.harness import Case, main
from benchmarks.validity_iv import transition
from cptlearn.datasets import make_instrumental_var
from cptlearn.iv import IVRegression, TimeSeriesIV, civ_conditions, var_identifiability


def table(n):
    """X, y, instruments and controls: 2 regressors, 3 instruments, 7 controls."""
    rng = np.random.default_rng(n)
    instruments, given, hidden = (rng.normal(size=(n, width)) for width in (3, 7, 1))
    X = instruments @ [[1, 0], [0, 1], [0.5, 0.5]] + given[:, :2] + hidden + rng.normal(size=(n, 2))
    return (
        X,
        X @ [1, -1] + given.sum(axis=1) + hidden[:, 0] + rng.normal(size=n),
        instruments,
        given,
    )


def ours(finish=IVRegression.conf_int, **options):
    return lambda X, y, instruments, given: finish(
        IVRegression(**options).fit(X, y, instruments=instruments, given=given)
    )


def with_constant(given):
    return np.column_stack([np.ones(len(given)), given])


def two_stage(**options):
    return lambda X, y, Z, given: IV2SLS(y, with_constant(given), X, Z).fit(**options).conf_int()


def two_step(X, y, instruments, given):
    model = IVGMM(y, with_constant(given), X, instruments, weight_type="kernel", bandwidth=20)
    return model.fit(cov_type="kernel", bandwidth=20).conf_int()


def estimate_and_invert(X, y, instruments, given):
    KClass(kappa="tsls").fit(X, y, Z=instruments, C=given)
    return inverse_anderson_rubin_test(instruments, X[:, :1], y, W=X[:, 1:], C=given)


def lags_by_hand(method):
    """What a user of the peers would do, short of trends, cycles and weak instruments."""

    def fit(X, y, instruments):
        states = np.column_stack([instruments, X, y])
        order = max(VAR(states).select_order(10).hqic, 1)

        def lags(values, first, count):
            start = order + 3
            return np.column_stack(
                [values[start - j : len(y) - j] for j in range(first, first + count)]
            )

        outcome, effect = lags(y, 0, 1), lags(X, 1, 1)
        if method == "civ":
            past = np.hstack([lags(instruments, 3, order), lags(X, 2, order), lags(y, 1, order)])
            return two_stage(cov_type="kernel")(effect, outcome, lags(instruments, 2, 1), past)
        regressors = np.hstack([effect, lags(y, 1, order)])
        return two_step(regressors, outcome, lags(instruments, 2, order + 2), effect[:, :0])

    return fit


def regression_cases(n):
    data, size = table(n), f"{n:,} rows; 2 regressors, 3 instruments, 7 controls"
    name, peer = "IVRegression, fit and conf_int", "linearmodels"
    yield Case(
        f"{name}, HAC", size, data, ours(covariance="hac"), peer, two_stage(cov_type="kernel")
    )
    if n > 100_000:
        return
    yield Case(f"{name}, robust", size, data, ours(), peer, two_stage(cov_type="robust"))
    efficient = ours(covariance="hac", weights="efficient", bandwidth=20)
    yield Case(f"{name}, two-step", size, data, efficient, peer, two_step)
    yield Case(
        "IVRegression, fit and confidence_set",
        size,
        data,
        ours(IVRegression.confidence_set, covariance="classical"),
        "ivmodels",
        estimate_and_invert,
    )
    fitted = ours(lambda model: model, covariance="classical")(*data)
    yield Case(
        "anderson_rubin_test, once fitted",
        size,
        data,
        lambda *_: fitted.anderson_rubin_test(),
        "ivmodels",
        lambda X, y, Z, given: anderson_rubin_test(Z, X, y, np.zeros(2), C=given),
        containers=False,
    )


def series_cases(n):
    series = make_instrumental_var(n, transition=transition(), random_state=n)
    data, size = (series.X, series.y, series.instruments), f"{n:,} rows"
    for method in ("niv", "civ"):
        yield Case(
            f"TimeSeriesIV({method!r}), fit and conf_int",
            size,
            data,
            lambda X, y, Z, method=method: TimeSeriesIV(method).fit(X, y, instruments=Z).conf_int(),
            "statsmodels and linearmodels",
            lags_by_hand(method),
        )
    fitted = TimeSeriesIV().fit(series.X, series.y, instruments=series.instruments)
    yield Case(
        "TimeSeriesIV.predict_intervention",
        size,
        data[:2],
        lambda X, y: fitted.predict_intervention(X, y, do=1),
        containers=False,
    )
    yield Case(
        "make_instrumental_var",
        size,
        (),
        lambda: make_instrumental_var(n, transition=transition(), random_state=0),
        "statsmodels",
        lambda: varsim(transition()[None], None, np.eye(4), steps=n),
        containers=False,
    )


def cases():
    for n in (1000, 100_000, 1_000_000):
        yield from regression_cases(n)
    for n in (1000, 100_000):
        yield from series_cases(n)
    for size in (2, 30):
        matrix = make_instrumental_var(1, n_features=size, random_state=0).transition
        yield Case(
            "var_identifiability",
            f"{size} regressors",
            (matrix,),
            var_identifiability,
            containers=False,
        )
    for size in (6, 200):
        links = list(zip(*np.nonzero(transition()), strict=True))
        edges = [((j, t - 1), (i, t)) for i, j in links for t in range(1 - size, 1)]
        yield Case(
            "civ_conditions",
            f"{4 * (size + 1)} nodes",
            (edges,),
            lambda edges: civ_conditions(
                edges, (2, -1), (3, 0), instruments=(0, -2), given=(0, -3)
            ),
            containers=False,
        )


if __name__ == "__main__":
    main(cases())
