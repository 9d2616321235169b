"""Test many features, drawing copies only where a decision still needs them."""

import math
from typing import Any

import numpy as np
from joblib import effective_n_jobs

from .._parallel import run_tasks, serial_blas
from ..independence import Experiment
from ..results import IndependenceResult, adjust, rejects, threshold
from ._study import Study

# A test ends at this many exceedances, which leaves a relative error near 30% in its p-value.
EXCEEDANCES = 10
_FIRST_COPIES = 512
_NEARLY_FIXED = 0.05  # The share of a column's variance that the others leave.
# Values drawn, over all features, to refine the p-values of those already selected.
_REFINING_VALUES = 10**7


def _start(study: Study, batch: list[list[int]], n_resamples: int) -> list[Experiment]:
    with serial_blas():
        return [_advance(_drafted(study, columns, n_resamples), n_resamples) for columns in batch]


def _drafted(study: Study, columns: list[int], n_resamples: int) -> Experiment:
    """Keep a feature's draft test if it is clearly null, and otherwise prepare the full one.

    A small p-value therefore always comes from the full test.
    """
    if study.has_drafts:
        draft = study.experiment(columns, draft=True)
        draft.run(min(n_resamples, math.ceil(EXCEEDANCES / study.clearly_null)))
        # What a linear law leaves of a column that it nearly fixes may be a formula's curve.
        if draft.pvalue() > study.clearly_null and draft.unexplained > _NEARLY_FIXED:
            return draft
    return study.experiment(columns)


def _advance(experiment: Experiment, n_resamples: int) -> Experiment:
    with serial_blas():
        experiment.run(n_resamples)
    return experiment


def run_fixed(
    study: Study, features: list[list[int]], n_resamples: int, **parallel: Any
) -> list[Experiment]:
    """Run every feature's test until it ends, or has `n_resamples` copies."""
    # The first test fills the shared factorisations, so that no worker has to repeat them.
    first = _start(study, features[:1], n_resamples)
    workers = effective_n_jobs(parallel.get("n_jobs"))
    size = 1 if workers == 1 else min(max(len(features) // (8 * workers), 1), 16)
    tasks = [(study, features[k : k + size], n_resamples) for k in range(1, len(features), size)]
    batches = run_tasks(_start, tasks, label="features", **parallel)
    return first + [experiment for batch in batches for experiment in batch]


def run_until_decided(
    study: Study, features: list[list[int]], alpha: float, correction: str | None, **parallel: Any
) -> list[IndependenceResult]:
    """Add copies to each test until it ends or the correction rejects it.

    An unfinished test's p-value can only fall, so the selection is the one that running every
    test to its end would give (Fischer, Barry and Ramdas, 2024).
    """
    experiments = run_fixed(study, features, _FIRST_COPIES, **parallel)

    def advance(which: list[int], n_resamples: int) -> None:
        tasks = [(experiments[k], n_resamples) for k in which]
        for k, done in zip(
            which, run_tasks(_advance, tasks, label="more copies", **parallel), strict=True
        ):
            experiments[k] = done

    n_resamples = _FIRST_COPIES
    while True:
        pvalues = np.array([experiment.pvalue(open_ended=True) for experiment in experiments])
        rejected = rejects(adjust(pvalues, correction), alpha)
        running = [k for k, experiment in enumerate(experiments) if not experiment.ended]
        undecided = [k for k in running if not rejected[k]]
        if not undecided:
            break
        # No fewer copies could reject them, even if every running test saw no more exceedances.
        level = threshold(alpha, len(features), correction, len(running))
        needed = (study.options.max_exceedances or EXCEEDANCES) / level
        n_resamples = 16 * math.ceil(max(needed, 1.25 * n_resamples) / 16)
        advance(undecided, n_resamples)
    affordable = min(_REFINING_VALUES // (len(study.design) * max(len(running), 1)), 9999)
    if running := [k for k in running if len(experiments[k].null) < affordable]:
        advance(running, affordable)
    return [experiment.result(open_ended=True) for experiment in experiments]
