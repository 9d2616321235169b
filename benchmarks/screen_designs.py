"""Simulated screens: rare exposures and counts that share functions of Z."""

import numpy as np
from scipy import sparse
from scipy.special import expit

from .random_nulls import FAMILIES

CONFOUNDING = ("log-linear", *FAMILIES)


def shared_functions(rng, family, z, count=3):
    """Draw a few standardised functions of Z, as columns."""
    if family == "log-linear":
        functions = z @ rng.normal(size=(z.shape[1], count))
    else:
        reads = (
            z if family == "dense" else z[:, rng.permutation(z.shape[1])[:3]] for _ in range(count)
        )
        functions = np.column_stack([FAMILIES[family](rng, columns) for columns in reads])
    return ((functions - functions.mean(axis=0)) / (functions.std(axis=0) + 1e-9)).clip(-4, 4)


def _loadings(rng, count, width, strength):
    """Every column leans on the first function the same way, as on a cell's sequencing depth."""
    return strength * (rng.normal(size=(count, width)) / 2 + np.eye(count)[:, :1])


def screen(
    seed, family, n=20_000, n_x=50, n_y=500, p=4, *, share=0.02, mean=1.0, signals=0.0, largest=0.6
):
    """Give X, Y, Z, and the log fold changes, which are zero for the null pairs.

    Exposures are 1 in about `share` of the rows. Outcomes are negative binomial, with means spread
    a factor of e about `mean`. A share `signals` of the pairs has an effect, of at most `largest`.
    """
    rng = np.random.default_rng([seed, *family.encode()])
    z = rng.normal(size=(n, p))
    functions = shared_functions(rng, family, z)
    odds = np.exp(functions @ _loadings(rng, 3, n_x, 0.5))
    X = rng.random((n, n_x)) < expit(np.log(odds / odds.mean(axis=0) * share / (1 - share)))
    changes = np.where(rng.random((n_x, n_y)) < signals, rng.uniform(0.1, largest, (n_x, n_y)), 0.0)
    changes *= rng.choice([-1, 1], changes.shape, p=[0.7, 0.3])
    means = np.exp(functions @ _loadings(rng, 3, n_y, 0.4))
    means *= mean * rng.lognormal(size=n_y) / means.mean(axis=0)
    if signals:
        means *= np.exp(X @ changes)
    sizes = rng.uniform(1, 10, n_y)
    return X, rng.negative_binomial(sizes, sizes / (sizes + means)).astype(np.int32), z, changes


def large_screen(seed, n, n_x, n_y, n_pairs, density=0.05):
    """Give sparse X and Y, Z, and distinct pairs at random, without ever holding a dense table."""
    rng = np.random.default_rng(seed)
    z = rng.normal(size=(n, 4))
    rate = np.exp(shared_functions(rng, "process", z, 1)[:, 0] / 2)
    rate = (rate / rate.mean()).astype(np.float32)

    def table(width, share, values):
        rows, used = np.empty(int(1.05 * n * width * share), np.int32), [0]
        for _ in range(width):
            found = np.flatnonzero(rng.random(n, np.float32) < share * rate)
            rows[used[-1] : used[-1] + len(found)] = found
            used.append(used[-1] + len(found))
        parts = values(used[-1]), rows[: used[-1]], np.array(used, np.int32)
        return sparse.csc_array(parts, shape=(n, width))

    X = table(n_x, 0.02, lambda size: np.ones(size, bool))
    Y = table(n_y, density, lambda size: 1 + rng.standard_exponential(size, np.float32).round())
    return X, Y, z, np.column_stack(np.divmod(rng.choice(n_x * n_y, n_pairs, replace=False), n_y))


def _draw(rng, kind, mean):
    if kind == "normal":
        return mean + rng.normal(size=mean.shape) * np.exp(mean / 2)
    if kind == "skewed":
        return np.exp(mean / 2 + rng.normal(size=mean.shape))
    if kind == "count":
        return rng.poisson(np.exp(mean - 3) * rng.gamma(2, 0.5, mean.shape))
    if kind == "dosage":
        return rng.binomial(2, expit(mean - 3))
    return rng.random(mean.shape) < expit(mean - {"rare": 4, "binary": 0}[kind])


def mixed_screen(seed, x, y, n=2000, n_x=100, n_y=1000, *, size=0, by_group=False, strata=False):
    """Give the arguments of a screen of nulls, whose columns are of the kinds `x` and `y`.

    With `size`, rows come in groups of about so many, each with an effect of its own on every
    column and a column of Z that is its own. The labels are `groups`; or they are `strata`, and the
    effects are shared. An exposure may be constant `by_group`.
    """
    rng = np.random.default_rng([seed, n, size, *(x + y).encode()])
    z, labels = rng.normal(size=(n, 4)), np.arange(n)
    if size:
        labels = np.unique(rng.integers(n // size, size=n), return_inverse=True)[1]
        own = slice(None) if by_group else slice(1)
        z[:, own] = z[labels, own]
    functions = shared_functions(rng, "network", z)
    means = [functions @ _loadings(rng, 3, width, 0.5) for width in (n_x, n_y)]
    if size:
        shared = rng.normal(size=(n, 1))
        means = [m + (shared if strata else rng.normal(size=m.shape))[labels] * 0.7 for m in means]
    X, Y = _draw(rng, x, means[0]), _draw(rng, y, means[1])
    if by_group:
        X = X[np.unique(labels, return_index=True)[1][labels]]
    named = {"strata" if strata else "groups": labels} if size else {}
    return {"X": X, "Y": Y, "Z": z, **named}


MIXED = {
    "normal x, normal y, uneven noise": {"x": "normal", "y": "normal"},
    "skewed x, skewed y": {"x": "skewed", "y": "skewed"},
    "sparse counts in both": {"x": "count", "y": "count"},
    "rare dosage, rare binary y": {"x": "dosage", "y": "rare"},
    "rare binary x, skewed y": {"x": "rare", "y": "skewed"},
    "rare binary in both": {"x": "rare", "y": "rare"},
    "100 rows": {"x": "binary", "y": "normal", "n": 100},
    "groups of 5": {"x": "rare", "y": "count", "size": 5},
    "40 groups of 50": {"x": "normal", "y": "skewed", "size": 50},
    "40 groups of 50, rare x": {"x": "rare", "y": "normal", "size": 50},
    "x constant in 200 groups": {"x": "binary", "y": "count", "size": 10, "by_group": True},
    "strata of 3": {"x": "binary", "y": "skewed", "size": 3, "strata": True},
    "strata of 100": {"x": "rare", "y": "count", "size": 100, "strata": True},
}
