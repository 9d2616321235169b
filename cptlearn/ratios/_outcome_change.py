"""A test of what every ratio assumes: that y given X is the same in both populations."""

from typing import Any

import numpy as np

from .._parallel import serial_blas
from .._random import stream
from .._tables import Encoder, Table, check_aligned, complete_rows, read_table
from ..conditional import AutoConditional, law_from_own_rows
from ..independence import conditional_permutation_test
from ..learning import Design
from ..results import adjust
from ..statistics import GCM
from ._pooled import Pooled

_MIN_LABELS = 10
# Further source rows would cost time, and lower the test's variance by under a tenth.
_SOURCE_PER_TARGET, _FEWEST_SOURCE_ROWS = 10, 2000
# The most columns along which a change of slope is sought.
_MAX_SLOPES = 10
_N_RESAMPLES, _MAX_EXCEEDANCES = 1999, 20


def outcome_pvalue(
    pooled: Pooled, y: Any, y_target: Any, seed: int, usable: np.ndarray | None = None
) -> float:
    """Test that a row's sample is independent of y given X, on the `usable` rows with a label.

    One conditional test looks at y's level and its noise. A second looks at its slopes, whose
    changes may leave the level alone. Holm's rule joins them.
    """
    from scipy.stats import rankdata

    outcome, rng = _stack_outcomes(pooled, y, y_target), stream(seed, 30)
    labelled = np.isfinite(outcome.values).all(axis=1) & (True if usable is None else usable)
    source, target = (np.flatnonzero(labelled & (pooled.is_target == side)) for side in (0, 1))
    if min(len(source), len(target)) < _MIN_LABELS:
        raise ValueError(
            f"Testing whether y given X has changed needs {_MIN_LABELS} labelled rows in each "
            f"sample, but y has {len(source)} and y_target {len(target)} that can be used."
        )
    size = max(_SOURCE_PER_TARGET * len(target), _FEWEST_SOURCE_ROWS)
    rows = np.r_[np.sort(rng.permutation(source)[:size]), target]
    pooled, outcome = pooled.take(rows), outcome.take(rows)
    if not np.ptp(outcome.values, axis=0).any():
        return 1.0
    residuals, fitted = _fit(pooled, outcome, seed)
    modifiers = rankdata(_modifiers(pooled.table, fitted), axis=0) / (len(rows) + 1) - 0.5
    level = np.column_stack([Encoder(outcome).transform(outcome), np.abs(residuals)])
    # Products with residuals have a mean near zero at every X, so they need no flexible fit.
    tests = (level, GCM()), (residuals[:, None] * modifiers, GCM("linear"))
    pvalues = [
        conditional_permutation_test(
            pooled.is_target,
            tested,
            pooled.table.values,
            statistic=statistic,
            n_resamples=_N_RESAMPLES,
            groups=pooled.groups,
            max_exceedances=_MAX_EXCEEDANCES,
            categorical_features=pooled.categorical,
            random_state=seed,
        ).pvalue
        for tested, statistic in tests
    ]
    return float(adjust(np.array(pvalues), "holm").min())


def _stack_outcomes(pooled: Pooled, y: Any, y_target: Any) -> Table:
    if y is None or y_target is None:
        raise ValueError("Testing whether y given X has changed needs both y and y_target.")
    own, other = read_table(y, "y"), read_table(y_target, "y_target")
    check_aligned(X=pooled.is_target[~pooled.is_target], y=y)
    check_aligned(X_target=pooled.is_target[pooled.is_target], y_target=y_target)
    complete_rows({"y": own.values})
    if own.shape[1] != other.shape[1]:
        raise ValueError(f"y has {own.shape[1]} columns, but y_target has {other.shape[1]}.")
    other = other.recode(own.categories)
    return Table(np.vstack([own.values, other.values]), own.names, other.categories)


def _fit(pooled: Pooled, outcome: Table, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Give y's held-out residuals and fit in both samples together, where the fit varies most.

    They do not depend on which sample a row is from, so any function of them may be tested.
    """
    with serial_blas():
        design = Design(pooled.table)
        law = law_from_own_rows(AutoConditional(), design, outcome, pooled.groups, seed % 2**31).law
    values = law.encode(outcome)
    law = law.with_moments(values)
    residuals, fitted = law.residuals(values[..., None])[..., 0], law.expected_features()
    axis = np.linalg.eigh(np.atleast_2d(np.cov(fitted)))[1][:, -1]
    return axis @ residuals, axis @ fitted


def _modifiers(table: Table, fitted: np.ndarray) -> np.ndarray:
    """Give the fit itself, and the encoded columns that go with it most."""
    columns = Encoder(table).transform(table)
    strongest = np.argsort(-np.abs((fitted - fitted.mean()) @ columns), kind="stable")
    return np.column_stack([fitted, columns[:, strongest[:_MAX_SLOPES]]])
