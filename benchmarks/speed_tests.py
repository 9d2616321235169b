"""The laws, models, tests, diagnostics and selectors, each beside a peer."""

from functools import partial

import numpy as np
from scipy import stats
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import (
    GammaRegressor,
    LinearRegression,
    LogisticRegression,
    PoissonRegressor,
    Ridge,
)
from sklearn.model_selection import cross_val_predict

import cptlearn as cpt
from cptlearn.datasets import make_sparse_regression

from .harness import Case, main
from .targets_tests import LINEAR, d0crt, kci, mlconfound, numpy_crt

OPTIONS = {"n_resamples": 999, "random_state": 0}


def table(n):
    """Eight correlated, partly skewed confounders."""
    rng = np.random.default_rng(n)
    z = rng.normal(size=(n, 8)) + 0.5 * rng.normal(size=(n, 1))
    z[:, 5:] = np.exp(z[:, 5:] / 2)
    g = np.tanh(2 * z[:, 0]) + np.log(z[:, 5]) + 0.5 * z[:, 1]
    return g + rng.normal(size=n), g + rng.normal(size=n), z


def numpy_swaps(x, mean, n_resamples=99, n_sweeps=10):
    """Algorithm 1 for a normal law, vectorised over pairs and chains."""
    rng, state = np.random.default_rng(0), np.repeat(np.arange(len(x))[:, None], n_resamples, 1)
    for _ in range(n_sweeps):
        i, j = rng.permutation(len(x))[: len(x) // 2 * 2].reshape(2, -1)
        a, b = state[i], state[j]
        swap = rng.random(a.shape) < expit((x[b] - x[a]) * (mean[i] - mean[j])[:, None])
        state[i], state[j] = np.where(swap, b, a), np.where(swap, a, b)
    return state.T


def numpy_kernel(Z, x, bandwidth=0.3):
    weights = np.exp(-0.5 * ((Z[:500, :1] - Z[:, 0]) / bandwidth) ** 2)
    mean = weights @ x / weights.sum(axis=1)
    return mean, weights @ x**2 / weights.sum(axis=1) - mean**2


def scipy_permutations(x, y):
    def statistic(x, axis):
        return x @ (y - y.mean())

    return stats.permutation_test(
        (x,), statistic, permutation_type="pairings", n_resamples=999, batch=100
    )


def distance_test(x, y):
    from dcor import distance_covariance

    rng = np.random.default_rng(0)
    return [distance_covariance(rng.permutation(x), y, method="mergesort") for _ in range(999)]


def _tests(n):
    data, size, small = table(n), f"n = {n:,}", n <= 2000
    x, y, z = data
    for name in ("permutation", "randomization"):
        test = partial(getattr(cpt, f"conditional_{name}_test"), **OPTIONS)
        yield Case(f"conditional_{name}_test", size, data, test, "KCI", kci if small else None)
        tester = getattr(cpt, f"Conditional{name.title()}Test")(**OPTIONS)
        peer = (lambda X, y: kci(X[:, 0], y, X[:, 1:])) if n < 1000 else None
        yield Case(type(tester).__name__ + ".fit", size, (np.c_[x, z], y), tester.fit, "KCI", peer)
    test, one = partial(cpt.conditional_permutation_test, n_resamples=999), (x, y, z[:, 1])
    yield Case(
        "CPT, linear model",
        size,
        one,
        partial(test, **LINEAR),
        "mlconfound",
        mlconfound if small else None,
    )
    crt = partial(cpt.conditional_randomization_test, n_resamples=999, **LINEAR)
    yield Case("CRT, linear model", size, data, crt, "NumPy", numpy_crt)
    yield Case("CPT, no Z", size, (x, y), test, "scipy.stats.permutation_test", scipy_permutations)
    yield Case(
        'CPT, "hsic"',
        size,
        data,
        partial(test, statistic="hsic", random_state=0),
        "KCI",
        kci if small else None,
    )
    yield Case(
        'CPT, "dcor", no Z', size, (x, y), partial(test, statistic="dcor"), "dcor", distance_test
    )
    holdout = partial(test, **LINEAR | {"statistic": cpt.HoldoutLoss(Ridge())})
    yield Case(
        "CPT, linear model, HoldoutLoss(Ridge)",
        size,
        data,
        holdout,
        "NumPy, one predict a copy",
        numpy_holdout,
    )
    grouped = partial(test, groups=np.arange(n) // 5, random_state=0)
    yield Case("CPT, groups of 5", size, data, grouped)
    mean = z[:, 1].copy()
    sample = partial(
        cpt.sample_permutations, law=cpt.Gaussian(mean, 1), n_resamples=99, n_sweeps=10
    )
    yield Case("sample_permutations", size, (x,), sample, "NumPy", partial(numpy_swaps, mean=mean))
    for diagnose in (cpt.diagnose_fit, cpt.diagnose_mixing, cpt.diagnose_movement):
        yield Case(diagnose.__name__, size, (x, z), partial(diagnose, random_state=0))


def numpy_holdout(x, y, z):
    half, rng = len(x) // 2, np.random.default_rng(0)
    law, X = LinearRegression().fit(z, x).predict(z[half:]), np.c_[x, z]
    model, held, losses = Ridge().fit(X[:half], y[:half]), X[half:], []
    for _ in range(999):
        held[:, 0] = law + rng.normal(size=len(law))
        losses.append(np.mean((model.predict(held) - y[half:]) ** 2))
    return losses


def held_out(rival, Z, x):
    """Each of our fits gives held-out laws as well as a model, and so must the peer."""
    return cross_val_predict(rival.fit(Z, x), Z, x)


def mean_and_spread(Z, x):
    return held_out(GammaRegressor(alpha=0), Z, np.abs(x - held_out(Ridge(), Z, x)))


def _models(n):
    x, _, z = table(n)
    size, counts = f"n = {n:,}", np.random.default_rng(0).poisson(np.exp(x / 3))
    rivals = [
        (cpt.AutoConditional(random_state=0), x, HistGradientBoostingRegressor()),
        (cpt.GaussianLinear(), x, LinearRegression()),
        (cpt.Logistic(), x > 0, LogisticRegression()),
        (cpt.CountRegression(), counts, PoissonRegressor()),
        (cpt.CategoricalClassifier(LogisticRegression()), x > 0, LogisticRegression()),
    ]
    for model, target, rival in rivals:
        name, peer = f"{type(rival).__name__}, with 5 folds", partial(held_out, rival)
        yield Case(type(model).__name__ + ".fit", size, (z, target), model.fit, name, peer)

    for wrapper in (cpt.GaussianRegressor, cpt.LocationScaleRegressor):
        name = "Ridge, and GammaRegressor for the spread, with 5 folds"
        yield Case(
            wrapper.__name__ + ".fit", size, (z, x), wrapper(Ridge()).fit, name, mean_and_spread
        )

    def kernel(Z, x):
        return cpt.KernelGaussian(bandwidth=0.3).fit(Z, x).predict_distribution(Z[:500])

    yield Case("KernelGaussian, 500 queries", size, (z[:, :1], x), kernel, "NumPy", numpy_kernel)


def _selectors():
    for n, p in ((400, 25), (4000, 25), (2000, 80)):
        X, y, _ = make_sparse_regression(n, p, n_signals=5, correlation=0.3, random_state=n)
        peer, size = partial(d0crt, screening_threshold=None), f"{n:,} x {p}"
        for selector in (
            cpt.ConditionalSelector(random_state=0),
            cpt.ConditionalEliminator(random_state=0),
        ):
            yield Case(type(selector).__name__ + ".fit", size, (X, y), selector.fit, "D0CRT", peer)
        yield Case(
            "conditional_scores",
            size,
            (X, y),
            partial(cpt.conditional_scores, random_state=0),
            "D0CRT",
            peer,
        )


def cases():
    for n in (700, 7000, 70_000):
        yield from _models(n)
    for n in (700, 7000):
        yield from _tests(n)
    yield from _selectors()


if __name__ == "__main__":
    main(cases())
