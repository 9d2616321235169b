"""A score function for scikit-learn's univariate selectors."""

import math
from typing import Any

import numpy as np

from .._random import RandomState
from .._tables import column_names
from ..results import threshold
from ._selector import ConditionalSelector


def conditional_scores(
    X: Any,
    y: Any,
    *,
    tester: Any = None,
    n_resamples: int | None = None,
    nan_policy: str | None = None,
    random_state: RandomState = None,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> tuple[np.ndarray, np.ndarray]:
    """Score each column given all others, for ``SelectKBest``, ``SelectFdr`` and ``SelectFwe``.

    Parameters
    ----------
    X : array-like or data frame of shape (n, n_columns)
        The table.
    y : array-like of shape (n,)
        The outcome.
    tester, nan_policy, random_state, n_jobs, verbose
        As in `ConditionalSelector`.
    n_resamples : int, optional
        The most copies for a column. The default is twice what the strictest correction,
        Benjamini-Yekutieli's, needs to select a lone column at a level of 0.01, and at least 1,999.

    Returns
    -------
    scores : ndarray of shape (n_columns,)
        -log10 of the p-value, with ties broken by the statistic.
    pvalues : ndarray of shape (n_columns,)
        Unadjusted p-values.

    Examples
    --------
    >>> from sklearn.feature_selection import SelectKBest
    >>> from cptlearn import conditional_scores
    >>> from cptlearn.datasets import make_sparse_regression
    >>> X, y, support = make_sparse_regression(400, 6, n_signals=2, effect=0.6, random_state=0)
    >>> bool((SelectKBest(conditional_scores, k=2).fit(X, y).get_support() == support).all())
    True
    """
    if n_resamples is None:
        n_columns = max(len(column_names(X, "X")), 1)
        n_resamples = max(1999, math.ceil(2 / threshold(0.01, n_columns, "by")))
    selector = ConditionalSelector(
        tester,
        correction="none",
        n_resamples=n_resamples,
        nan_policy=nan_policy,
        random_state=random_state,
        n_jobs=n_jobs,
        verbose=verbose,
    ).fit(X, y)
    size = np.abs(selector.statistics_)
    return -np.log10(selector.pvalues_) + 1e-6 * size / (1 + size), selector.pvalues_
