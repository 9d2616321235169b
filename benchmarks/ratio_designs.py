"""Shifts with a known ratio, and the peers that estimate it."""

from typing import ClassVar

import numpy as np
from scipy.stats import norm
from sklearn import config_context
from sklearn.base import BaseEstimator

from cptlearn import DensityRatio

SHIFTS = ("mean", "scale", "nonlinear")


def simulate(shift, rng, n=5000, d=5):
    """Give source rows, target rows, and the true ratio at the source rows."""
    X, target = rng.standard_normal((2, n, d))
    if shift == "mean":
        return X, target + 0.3, np.exp(0.3 * X.sum(axis=1) - 0.045 * d)
    if shift == "scale":
        return X, 0.8 * target, np.exp((1 - 1 / 0.64) * (X**2).sum(axis=1) / 2) / 0.8**d
    # The second column bends with the first, and the third splits into two humps.
    target[:, 1] = 0.7 * np.sin(2 * target[:, 0]) + 0.7 * target[:, 1]
    target[:, 2] = rng.choice([-0.8, 0.8], n) + 0.6 * target[:, 2]
    bend = norm.pdf(X[:, 1], 0.7 * np.sin(2 * X[:, 0]), 0.7)
    humps = (norm.pdf(X[:, 2], -0.8, 0.6) + norm.pdf(X[:, 2], 0.8, 0.6)) / 2
    return X, target, bend * humps / norm.pdf(X[:, 1:3]).prod(axis=1)


def error(weights, truth):
    """The root mean squared error, once both are scaled to mean 1."""
    weights = np.asarray(weights)
    return np.sqrt(np.mean((weights / weights.mean() - truth / truth.mean()) ** 2))


def ours(X, target, **options):
    return DensityRatio(random_state=0, **options).fit(X, X_target=target).weights(X)


def densratio_weights(X, target):
    from densratio import densratio

    return densratio(target, X, verbose=False).compute_density_ratio(X)


def import_skada():
    with config_context():  # Importing skada turns metadata routing on for the whole process.
        import skada
        import skada.metrics
    return skada


def skada_weights(name, X, target):
    skada = import_skada()

    options = {"KLIEP": {"gamma": [0.01, 0.1, 1]}}.get(name, {})
    adapter = getattr(skada, f"{name}ReweightAdapter")(**options)
    pooled, domain = np.vstack([X, target]), np.repeat([1, -2], [len(X), len(target)])
    adapter.fit(pooled, sample_domain=domain)
    return adapter.compute_weights(pooled, sample_domain=domain)[: len(X)]


class _SquaredError(BaseEstimator):
    """A fitted regressor, with the signature that skada's scorers call."""

    __metadata_request__score: ClassVar = {"sample_weight": True}

    def __init__(self, model=None):
        self.model = model

    def fit(self, X, y):
        return self

    def score(self, X, y, sample_weight=None, sample_domain=None, allow_source=True):
        return -np.average((self.model.predict(X) - y) ** 2, weights=sample_weight)


def skada_score(model, X, y, X_target):
    """The score that skada's ImportanceWeightedScorer gives a fitted model."""
    labels = np.r_[y, np.full(len(X_target), np.nan)]
    domain = np.repeat([1, -2], [len(X), len(X_target)])
    with config_context(enable_metadata_routing=True):
        scorer = import_skada().metrics.ImportanceWeightedScorer()
        return scorer(_SquaredError(model), np.vstack([X, X_target]), labels, sample_domain=domain)
