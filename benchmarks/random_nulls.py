"""Nulls in which x and y share a function of Z that is drawn at random, so that nobody chose it.

A family says how to draw the function. Each seed gives a new one, with a new table.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import expit, softmax


def _additive(rng, a):
    k = a.shape[1]
    return np.sin(a * rng.uniform(0.5, 3, k) + rng.uniform(0, 2 * np.pi, k)).sum(axis=1)


def _product(rng, a):
    return np.tanh(a[:, :3]).prod(axis=1)


def _network(rng, a, width=8):
    hidden = a @ rng.normal(size=(a.shape[1], width)) + rng.normal(size=width)
    return hidden.clip(0) @ rng.normal(size=width)


def _process(rng, a, waves=100):
    """A Gaussian process, through random Fourier features."""
    frequencies = rng.normal(0, 1.5 / np.sqrt(a.shape[1]), (a.shape[1], waves))
    return np.cos(a @ frequencies + rng.uniform(0, 2 * np.pi, waves)) @ rng.normal(size=waves)


def _trees(rng, a, leaves=5):
    total = np.zeros(len(a))
    for height in rng.normal(size=leaves):
        pair = rng.permutation(a.shape[1])[:2]
        total += height * (a[:, pair] * rng.choice([-1, 1], 2) > rng.uniform(-0.7, 0.7, 2)).all(1)
    return total


def _dense(rng, z, width=4):
    directions = rng.normal(0, 1.5 / np.sqrt(z.shape[1]), (z.shape[1], width))
    return np.tanh(z @ directions + rng.normal(size=width)) @ rng.normal(size=width)


def _bumps(rng, a, count=4):
    centres, widths = rng.normal(size=(count, a.shape[1])), rng.uniform(0.7, 1.5, count)
    return np.exp(-((a[:, None] - centres) ** 2).sum(axis=2) / (2 * widths**2)) @ rng.normal(
        size=count
    )


def _formula(rng, a):
    """Join the columns, two at a time, by operations that a scientist might write."""
    operations = [
        lambda u, v: u * v,
        lambda u, v: u / (1 + v**2),
        lambda u, v: np.abs(u - v),
        lambda u, v: np.log1p(u**2 + v**2),
        lambda u, v: u + np.sin(2 * v),
        np.minimum,
    ]
    total = a[:, 0]
    for column in a.T[1:]:
        total = _standard(operations[rng.integers(len(operations))](total, column))
    return total


def _polynomial(rng, a, terms=5):
    factors = (rng.integers(a.shape[1], size=rng.integers(1, 5)) for _ in range(terms))
    return sum(rng.normal() * _standard(a[:, chosen].prod(axis=1)) for chosen in factors)


def _regimes(rng, a, count=3):
    """The first column's bands each have a linear model of their own."""
    band = np.digitize(a[:, 0], np.sort(rng.uniform(-1, 1, count - 1)))
    slopes = rng.normal(size=(count, a.shape[1]))
    return rng.normal(size=count)[band] + (a * slopes[band]).sum(axis=1)


def _districts(rng, a, count=5):
    """A constant for each cell of a Voronoi diagram, whose borders lie along no column."""
    centres = a[rng.choice(len(a), count, replace=False)]
    return rng.normal(size=count)[((a[:, None] - centres) ** 2).sum(axis=2).argmin(axis=1)]


# The families that the learner was tuned on. All but "dense" read two to four columns.
TUNED = {
    "additive": _additive,
    "product": _product,
    "network": _network,
    "process": _process,
    "trees": _trees,
}
# These were written once the learner was final. Whoever tunes on them should write five more.
FRESH = {
    "bumps": _bumps,
    "formula": _formula,
    "polynomial": _polynomial,
    "regimes": _regimes,
    "districts": _districts,
}
FAMILIES = TUNED | {"dense": _dense} | FRESH


class Null(NamedTuple):
    """A table, with the mean that x and y share."""

    x: np.ndarray
    y: np.ndarray
    z: np.ndarray | pd.DataFrame
    mean: np.ndarray

    @property
    def data(self):
        return {"x": self.x, "y": self.y, "z": self.z}


def _table(rng, n, p):
    """Give correlated columns as the function reads them, and as the user sees them."""
    rho, noise = rng.uniform(0, 0.6), rng.normal(size=(n, p))
    noise[:, 1:] *= np.sqrt(1 - rho**2)
    read = lfilter([1], [1, -rho], noise)[:, rng.permutation(p)]
    kinds = rng.choice(["skewed", "binary", "normal"], p, p=[0.2, 0.15, 0.65])
    above = read > rng.uniform(-0.7, 0.7, p)
    seen = np.select([kinds == "skewed", kinds == "binary"], [np.exp(read), above], read)
    return np.where(kinds == "binary", 2.0 * above - 1, read), seen


def _standard(values):
    return (values - values.mean()) / (values.std() or 1)


def _variable(rng, kind, mean):
    if kind == "binary":
        return rng.random(len(mean)) < expit(1.5 * mean)
    if kind == "count":
        return rng.poisson(np.logaddexp(0, 1 + 1.5 * mean) * rng.gamma(5, 0.2, len(mean)))
    chances = softmax(np.column_stack([mean, -mean, np.abs(mean) - 0.5]), axis=1)
    return np.array(list("abc"))[(chances.cumsum(axis=1) < rng.random((len(mean), 1))).sum(axis=1)]


def draw(family, seed, n=None, p=None, *, effect=0.0, x=None, y=None, strength=1, slopes=False):
    """Draw a table in which, with no `effect`, x is independent of y given Z.

    By default n is from 400 to 5,000 and p from 5 to 60, both evenly on a log scale. `x` and `y`
    may be "binary", "multiclass" or "count". `strength` is the shared mean's standard deviation,
    over the noise's. With `slopes`, a category of four levels also changes one column's slope.
    """
    rng = np.random.default_rng([seed, *family.encode()])
    sizes = np.exp(rng.uniform(np.log([400, 5]), np.log([5000, 60]))).round().astype(int)
    n, p = n or sizes[0], p or sizes[1]
    read, z = _table(rng, n, p)
    columns = read if family == "dense" else read[:, rng.permutation(p)[: rng.integers(2, 5)]]
    mean = _standard(FAMILIES[family](rng, columns))
    if slopes:
        level = rng.integers(4, size=n)
        mean = _standard(mean + rng.normal(size=4)[level] * read[:, rng.integers(p)])
        z = pd.DataFrame(z).assign(site=np.array(list("pqrs"))[level])
    mean, (u, v) = strength * mean, rng.normal(size=(2, n))
    return Null(
        _variable(rng, x, mean) if x else mean + u,
        _variable(rng, y, mean) if y else mean + v + effect * u,
        z,
        mean,
    )


VARIANTS = {
    "binary x": {"x": "binary"},
    "binary y": {"y": "binary"},
    "binary x and y": {"x": "binary", "y": "binary"},
    "multiclass x": {"x": "multiclass"},
    "multiclass y": {"y": "multiclass"},
    "count x and y": {"x": "count", "y": "count"},
    "a category changes a slope": {"slopes": True},
    "weak confounding": {"strength": 0.4},
    "strong confounding": {"strength": 2.5},
}
