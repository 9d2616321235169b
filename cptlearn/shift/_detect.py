"""Whether a population has changed, by how much, and in which columns."""

from typing import Any

import numpy as np

from .._parallel import serial_blas
from .._random import RandomState, draw_seed, stream
from .._tables import check_aligned, check_count, check_fraction
from ..ratios import Pooled, outcome_pvalue, pool
from ..results import rejects
from ._drivers import column_distances, driver_pvalues, locate_groups, total_distance
from ._report import ShiftReport
from ._two_sample import N_PERMUTATIONS, two_sample_test

_MIN_UNITS = 10


def detect_shift(
    X: Any,
    X_target: Any,
    y: Any = None,
    y_target: Any = None,
    *,
    alpha: float = 0.05,
    find_drivers: bool = True,
    groups: Any = None,
    groups_target: Any = None,
    feature_groups: Any = None,
    categorical_features: Any = None,
    random_state: RandomState = None,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> ShiftReport:
    """Test whether two samples come from one population, and find the columns that changed it.

    A column is a driver if it tells the samples apart given all the others. Columns that differ
    only because they go with a driver are not.

    Parameters
    ----------
    X, X_target : array-like or data frame
        Rows from the source and from the target, with the same columns. They may hold text,
        categories, dates and gaps.
    y, y_target : array-like, optional
        The outcome in each sample, to test whether y given X has changed too. `y_target` is NaN or
        None in rows without a label; which rows have one may depend on X, but not on y.
    alpha : float, default=0.05
        The level of the test for any shift, and the false discovery rate among the drivers.
    find_drivers : bool, default=True
        Whether to seek the drivers and the size of a shift that is found, which takes most of the
        time.
    groups, groups_target : array-like, optional
        Labels of rows that depend on each other, in each sample.
    feature_groups : list of lists, dict of lists, or one label for each column, optional
        Columns that are tested as one driver, as in `ConditionalSelector`.
    categorical_features : column labels or positions, optional
        Numeric columns that hold categories.
    random_state : int, RandomState or Generator, optional
        The seed.
    n_jobs, verbose : int, optional
        The number of columns to test at once, and whether to show progress.

    Returns
    -------
    ShiftReport

    Examples
    --------
    >>> import numpy as np
    >>> from cptlearn import detect_shift
    >>> rng = np.random.default_rng(0)
    >>> X, X_target = rng.normal(size=(500, 3)), rng.normal([0.7, 0, 0], size=(500, 3))
    >>> for rows in (X, X_target):
    ...     rows[:, 1] += rows[:, 0]  # The second column only follows the first.
    >>> report = detect_shift(X, X_target, random_state=0)
    >>> report.pvalue, report.table["role"]
    (0.001, ['driver', 'differs', ''])
    """
    seed, alpha = draw_seed(random_state), check_fraction(alpha, "alpha")
    if alpha * (N_PERMUTATIONS + 1) < 1:
        raise ValueError(f"alpha must be at least {1 / (N_PERMUTATIONS + 1)}, not {alpha}.")
    pooled = pool(X, X_target, groups, groups_target, categorical_features)
    _check_samples(pooled)
    check_aligned(X=X, y=y)
    check_aligned(X_target=X_target, y_target=y_target)
    joined = locate_groups(pooled.table, feature_groups)
    changed = None if y is None and y_target is None else outcome_pvalue(pooled, y, y_target, seed)
    with serial_blas():
        found = two_sample_test(pooled, stream(seed, 32))
    distances, distance = column_distances(pooled), None
    conditional = np.full(len(distances), np.nan)
    if find_drivers and rejects(np.array(found.pvalue), alpha):
        separating = (distances == 1) & rejects(found.column_pvalues, alpha)
        if separating.any():
            # Given such a column, the samples share no rows on which to compare any other.
            conditional[separating], distance = found.column_pvalues[separating], 1.0
        else:
            parallel = {"n_jobs": n_jobs, "verbose": verbose}
            distance = total_distance(pooled, seed, **parallel)
            conditional = driver_pvalues(pooled, joined, alpha, seed, **parallel)
    sizes = np.count_nonzero(~pooled.is_target), np.count_nonzero(pooled.is_target)
    return ShiftReport(
        found.pvalue,
        distance,
        changed,
        alpha,
        (int(sizes[0]), int(sizes[1])),
        pooled.table.names,
        distances,
        found.column_pvalues,
        conditional,
    )


def _check_samples(pooled: Pooled) -> None:
    check_count(pooled.table.shape[1], "The number of columns of X")
    for name, rows in (("X", ~pooled.is_target), ("X_target", pooled.is_target)):
        if pooled.groups is None:
            check_count(int(rows.sum()), f"The number of rows of {name}", _MIN_UNITS)
        else:
            n_groups = len(np.unique(pooled.groups[rows]))
            check_count(n_groups, f"The number of groups of {name}", _MIN_UNITS)
    infinite = np.isinf(pooled.table.values).any(axis=0)
    if infinite.any():
        raise ValueError(
            f"Column {pooled.table.names[infinite.argmax()]!r} holds inf. Replace that with a "
            "finite number, or with NaN if it is unknown."
        )
