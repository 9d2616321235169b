"""Samples drawn with unequal chances, shared by the slow tests and the benchmarks."""

from contextlib import suppress

import numpy as np
from scipy.special import expit
from sklearn.frozen import FrozenEstimator

from cptlearn import DegenerateWeightsError, compare_models

from .comparison_designs import SCORINGS, Regressor


def survey(rng, n, centre):
    """Give X, y and sampling weights; a row's chance to be drawn depends on y as well as on X."""
    X = rng.normal([centre, 0], size=(4 * n, 2))
    y = X[:, 0] + rng.standard_normal(4 * n)
    chances = 0.15 + 0.8 * expit(2 * X[:, 1] - 2 * y)
    rows = np.flatnonzero(rng.random(4 * n) < chances)[:n]
    return X[rows], y[rows], 1 / chances[rows]


def survey_covered(runs, weighted=True, n=1000):
    """For each run, whether the interval covers a fixed rule's score; NaN is a refusal."""
    models = {0: FrozenEstimator(Regressor((0,), np.array([-0.5, 0.5])).fit(None, None))}
    truth, covered = -(1 + 0.25 + 0.75**2), np.full(len(runs), np.nan)
    for i, run in enumerate(runs):
        rng = np.random.default_rng([14, run])
        (X, y, own), (X_target, _, other) = survey(rng, n, 0), survey(rng, n // 2, 0.5)
        options = {"sample_weight": own, "sample_weight_target": other} if weighted else {}
        with suppress(DegenerateWeightsError):
            low, high = compare_models(
                models,
                X,
                y,
                X_target=X_target,
                scoring=SCORINGS["regression"],
                random_state=run,
                **options,
            ).confidence_interval(0)
            covered[i] = low <= truth <= high
    return covered
