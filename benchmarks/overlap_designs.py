"""Targets that reach beyond the source, shared by the slow tests and the benchmarks."""

from contextlib import suppress

import numpy as np
from sklearn.frozen import FrozenEstimator

from cptlearn import DegenerateWeightsError, DensityRatio, compare_models

from .comparison_designs import SCORINGS, Regressor

# The source lacks the target rows that are highest on one of these.
GAPS = {
    "an end of one column": lambda X: X[:, 0],
    "an oblique edge": lambda X: X[:, 0] + X[:, 1],
    "a band in the middle": lambda X: -np.abs(X[:, 0] - 0.3),
    "the tail of a subgroup": lambda X: np.where(X[:, 3] > 0, X[:, 1], -np.inf),
}


def _population(rng, n, centre):
    return np.c_[rng.normal(centre, size=(n, 3)), rng.random(n) < 0.5]


def gap_outcomes(gap, share, runs, n=2000, n_target=1000):
    """A frozen model is far worse in the part of the target that the source lacks.

    For each run: whether the default refuses, whether it refuses or covers the whole target's
    score, whether the trimmed interval covers the trimmed target's, and the share trimmed.
    """
    everyone = _population(np.random.default_rng(0), 200_000, 0.3)
    edge = np.quantile(GAPS[gap](everyone), 1 - share)
    depth = np.mean((GAPS[gap](everyone) - edge).clip(0)) / share

    def error(X):
        return 0.5 * X[:, 2] + 2 * (GAPS[gap](X) - edge).clip(0) / depth

    losses, outcomes = 1 + error(everyone) ** 2, np.zeros((len(runs), 4))
    model = Regressor((0,), np.array([0.0, 1.0])).fit(None, None)
    for row, run in zip(outcomes, runs, strict=True):
        rng = np.random.default_rng([12, list(GAPS).index(gap), round(100 * share), run])
        X, X_target = _population(rng, 2 * n, 0), _population(rng, n_target, 0.3)
        X = X[GAPS[gap](X) <= edge][:n]
        y = X[:, 0] + error(X) + rng.standard_normal(n)

        def interval(ratio, X=X, y=y):
            found = compare_models(
                {0: FrozenEstimator(model)}, X, y, ratio=ratio, scoring=SCORINGS["regression"]
            )
            return found.confidence_interval(0)

        row[:2] = 1
        with suppress(DegenerateWeightsError):
            low, high = interval(DensityRatio(random_state=run).fit(X, X_target=X_target))
            row[:2] = 0, low <= -losses.mean() <= high
        ratio = DensityRatio(overlap="trim", random_state=run).fit(X, X_target=X_target)
        # The trimmed target's loss is that of the rows kept, less the chance error in the covered.
        own, covered = 1 + error(X_target) ** 2, GAPS[gap](X_target) <= edge
        chance = own[covered].mean() - losses[GAPS[gap](everyone) <= edge].mean()
        truth = own[~ratio.trimmed_].mean() - chance
        with suppress(DegenerateWeightsError):
            low, high = interval(ratio)
            row[2:] = low <= -truth <= high, ratio.trimmed_.mean()
    return outcomes
