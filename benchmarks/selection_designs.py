"""Tables in which a known set of columns matters. Each maps a generator to (X, y, support)."""

from functools import partial

import numpy as np
import pandas as pd

from cptlearn import ConditionalSelector
from cptlearn.datasets import make_sparse_regression


def autoregressive(rng, n=300, p=30, k=6, effect=0.25):
    return make_sparse_regression(n, p, n_signals=k, effect=effect, random_state=rng)


def _outcome(rng, X, k=6, effect=0.3, scores=None):
    scores = X if scores is None else scores
    support = rng.permutation(X.shape[1]) < k
    standard = (scores - scores.mean(axis=0)) / scores.std(axis=0)
    return X, effect * standard[:, support].sum(axis=1) + rng.normal(size=len(X)), support


def _blocks(rng, n=300, p=30, size=5):
    shared = np.repeat(rng.normal(size=(n, p // size)), size, axis=1)
    return np.sqrt(0.6) * shared + np.sqrt(0.4) * rng.normal(size=(n, p))


def blocks(rng):
    return _outcome(rng, _blocks(rng))


def one_factor(rng):
    """Every column carries a little of one factor, so each null has many weak confounders."""
    return _outcome(rng, 0.7 * rng.normal(size=(300, 1)) + 0.7 * rng.normal(size=(300, 40)))


def binary(rng):
    return _outcome(rng, 1.0 * (_blocks(rng, p=20) > rng.uniform(0, 1.2, 20)))


def mixed(rng):
    """Numbers, counts, booleans and text, with a class as the outcome."""
    latent = _blocks(rng, n=400, p=16, size=4)
    scores = latent.copy()
    scores[:, 1::4] = rng.poisson(np.exp(0.5 + 0.5 * latent[:, 1::4]))
    scores[:, 2::4] = latent[:, 2::4] > 0
    scores[:, 3::4] = np.digitize(latent[:, 3::4], [-0.5, 0.5])
    kinds = [float, int, bool, lambda code: "abc"[int(code)]]
    X = pd.DataFrame({f"c{j}": list(map(kinds[j % 4], scores[:, j])) for j in range(16)})
    _, y, support = _outcome(rng, X, k=5, effect=0.4, scores=scores)
    return X, np.where(y > 0, "yes", "no"), support


def nonlinear(rng, n=400):
    """Null columns are curves and products of the parents on which y depends in the same ways."""
    parents = rng.normal(size=(n, 4))
    a, b, c, d = parents.T
    shapes = np.column_stack([a**2, 2 * np.sin(2 * b), c * d, 2.0 * (d > 0)])
    children = np.tile(shapes, 2) + rng.normal(size=(n, 8))
    X = np.column_stack([parents, children, rng.normal(size=(n, 4))])
    y = 0.4 * (shapes.sum(axis=1) + parents.sum(axis=1) + X[:, -1]) + rng.normal(size=n)
    return X, y, np.isin(np.arange(16), [0, 1, 2, 3, 15])


DESIGNS = {
    "AR(1)": autoregressive,
    "blocks": blocks,
    "one factor": one_factor,
    "binary": binary,
    "mixed, y a class": mixed,
    "nonlinear": nonlinear,
    "n = 100, p = 150": partial(autoregressive, n=100, p=150, k=5, effect=0.7),
    "global null": partial(autoregressive, k=0),
}


def score(selected, support):
    """Give the false discovery proportion and the power of one selection."""
    false = (selected & ~support).sum() / max(selected.sum(), 1)
    return false, (selected & support).sum() / max(support.sum(), 1)


def simulate(design, runs, selector=ConditionalSelector, **options):
    """Give the false discovery proportion and the power in each run."""
    scores = []
    for k in range(runs):
        X, y, support = design(np.random.default_rng(k))
        scores.append(score(selector(random_state=k, **options).fit(X, y).get_support(), support))
    return np.transpose(scores)
