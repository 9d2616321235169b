"""Backward elimination."""

from typing import Any

import numpy as np

from .._parallel import run_tasks, serial_blas
from .._random import RandomState
from ..results import IndependenceResult, rejects
from ._base import BaseSelector
from ._sequential import run_fixed
from ._study import Study


class ConditionalEliminator(BaseSelector):
    """Drop features one at a time, each tested given those that remain.

    Of two features that stand in for each other, `ConditionalSelector` may keep neither, whereas
    this keeps one. Features are visited from the weakest, and one stays only if its p-value is at
    most ``alpha / n_features``; passes repeat until none is dropped.

    Every survivor is significant given the other survivors. As long as no feature that matters
    is dropped, the chance of keeping any that does not is about `alpha` at most. But a survivor
    may be a stand-in for a dropped feature, so the false discovery rate is not controlled, and
    the p-values are not valid for publication on the same rows.

    Parameters
    ----------
    tester, feature_groups, given, min_features, nan_policy, assume_sparse, categorical_features
        As in `ConditionalSelector`.
    alpha : float, default=0.1
        The level, before division by the number of features.
    random_state, n_jobs, verbose
        As in `ConditionalSelector`. Only the first ranking runs in parallel.

    Attributes
    ----------
    pvalues_, adjusted_pvalues_, discoveries_, support_, results_
        As in `ConditionalSelector`, from each feature's last test.

    Examples
    --------
    >>> import numpy as np
    >>> from cptlearn import ConditionalEliminator
    >>> a, b, c, v = np.random.default_rng(0).normal(size=(4, 300))
    >>> X = np.column_stack([a, a + 0.01 * b, c])
    >>> int(ConditionalEliminator(random_state=0).fit(X, a + v).get_support().sum())
    1
    """

    def __init__(
        self,
        tester: Any = None,
        *,
        alpha: float = 0.1,
        feature_groups: Any = None,
        given: Any = None,
        min_features: int = 0,
        nan_policy: str | None = None,
        assume_sparse: bool = True,
        categorical_features: Any = None,
        random_state: RandomState = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.tester = tester
        self.alpha = alpha
        self.feature_groups = feature_groups
        self.given = given
        self.min_features = min_features
        self.nan_policy = nan_policy
        self.assume_sparse = assume_sparse
        self.categorical_features = categorical_features
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _test(self, study: Study, features: list[list[int]]) -> tuple[list, np.ndarray]:
        ranked = run_fixed(study, features, 199, n_jobs=self.n_jobs, verbose=self.verbose)
        results: list[IndependenceResult] = [experiment.result() for experiment in ranked]
        remaining = sorted(
            range(len(features)), key=lambda k: (-results[k].pvalue, abs(results[k].statistic))
        )
        level = self.alpha / max(len(features), 1)
        dropped: list[int] = []
        # How many columns had been dropped when each feature was last tested.
        tested_after = dict.fromkeys(remaining, -1)

        def visit(k: int) -> None:
            experiment = study.experiment(features[k], tuple(dropped))
            experiment.run(int(np.ceil((study.options.max_exceedances or 1) / level)) + 10)
            results[k], tested_after[k] = experiment.result(), len(dropped)
            if not rejects(np.array(results[k].pvalue), level):
                remaining.remove(k)
                dropped.extend(features[k])

        with serial_blas():
            while stale := [(k,) for k in remaining if tested_after[k] < len(dropped)]:
                run_tasks(visit, stale, n_jobs=1, verbose=self.verbose, label="eliminating")
        return results, np.minimum([result.pvalue * len(features) for result in results], 1.0)

    def _guarantee(self) -> str:
        return f"backward elimination at {self.alpha:g}; the p-values come after selection"
