"""`conditional_importance` beside its closed form, and beside hidimstat's CFI.

Usage: python -m benchmarks.importance {validity,speed} ...
"""

import numpy as np
from scipy.linalg import toeplitz
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, Ridge

from cptlearn import GaussianLinear, conditional_importance

from .harness import seconds, show
from .random_nulls import draw
from .tables import publish_parts

EFFECTS = np.array([2.0, 0, 0.5, 0, 0])


def gaussian(seed, n, effects=EFFECTS):
    """Give a shrunk linear fit, which leans on null columns too, new rows, and the importances.

    With v the variance of a column given the others, b the fit's slope and c the true one, a copy
    adds 2 b c v to the mean squared error.
    """
    rng, covariance = np.random.default_rng(seed), toeplitz(0.7 ** np.arange(len(effects)))
    X = rng.multivariate_normal(np.zeros(len(effects)), covariance, 2 * n)
    y = X @ effects + rng.normal(size=2 * n)
    model = Ridge(n / 5).fit(X[:n], y[:n])
    return model, X[n:], y[n:], 2 * model.coef_ * effects / np.linalg.inv(covariance).diagonal()


def closed_form(n, runs, **options):
    """Give the causes' mean ratio to the truth and coverage, and how often a null is flagged."""
    ratios, covered, flagged = [], [], []
    for seed in range(runs):
        model, X, y, truth = gaussian(seed, n)
        found = conditional_importance(
            model, X, y, scoring="neg_mean_squared_error", random_state=seed, **options
        )
        (low, high), causes = found.confidence_interval(), EFFECTS != 0
        ratios.append(found.importances[causes] / truth[causes])
        covered.append(((low <= truth) & (truth <= high))[causes])
        flagged.append(found.pvalues[~causes] <= 0.05)
    return np.mean(ratios), np.mean(covered), np.mean(flagged)


def _proxy_flagged(seed, model, scoring):
    """The first column shares a function of the others with y, and does not affect it."""
    x, y, z, mean = draw(("additive", "network", "process", "trees")[seed % 4], seed, 1000, 3)
    if scoring == "roc_auc":
        y = np.random.default_rng(seed).random(len(y)) < expit(1.5 * mean)
    X = np.column_stack([x, z])
    model.fit(X[:500], y[:500])
    groups = [[0], [1, 2, 3]]
    found = conditional_importance(
        model,
        X[500:],
        y[500:],
        scoring=scoring,
        feature_groups=groups,
        n_repeats=5,
        random_state=seed,
    )
    return found.pvalues[0] <= 0.05


def validity():
    yield ["design", "runs", "estimate over truth", "coverage", "nulls flagged at 5%"]
    ratio, coverage, flagged = closed_form(500, 200)
    yield ["Gaussian, 500 rows", 200, f"{ratio:.3f}", f"{coverage:.1%}", f"{flagged:.1%}"]
    models = {
        "boosted trees": (HistGradientBoostingRegressor(max_iter=20), None),
        "a linear model": (Ridge(), None),
        "a logistic model's AUC": (LogisticRegression(), "roc_auc"),
    }
    for name, (model, scoring) in models.items():
        flagged = np.mean([_proxy_flagged(seed, model, scoring) for seed in range(200)])
        yield [f"a nonlinear proxy; {name}", 200, "", "", f"{flagged:.1%}"]


def speed():
    """One core, a ridge fit and 50 copies. hidimstat's law is linear, as `GaussianLinear` is."""
    from hidimstat import CFI

    yield ["rows", "columns", "law", "cptlearn", "hidimstat", "ratio"]
    for n, p in [(1000, 20), (10_000, 50)]:
        model, X, y, _ = gaussian(0, n, np.resize(EFFECTS, p))
        peer = seconds(lambda m=model, d=(X, y): CFI(m, n_permutations=50).fit(*d).importance(*d))
        for name, law in {"linear": GaussianLinear(), "automatic": None}.items():
            options = {"conditional": law, "outcome_model": law, "n_repeats": 50}
            ours = seconds(lambda d=(model, X, y), o=options: conditional_importance(*d, **o))
            yield [f"{n:,}", p, name, show(ours), show(peer), f"{peer / ours:.1f}x"]


if __name__ == "__main__":
    publish_parts("importance", [validity, speed], __doc__)
