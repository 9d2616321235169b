"""Every exposure against every outcome, in one call."""

from itertools import chain
from typing import Any

import numpy as np

from ..._parallel import serial_blas
from ..._random import RandomState, draw_seed, stream
from ..._tables import (
    Table,
    check_aligned,
    check_choice,
    check_count,
    check_fraction,
    check_memory,
    read_labels,
    read_one_grouping,
    read_table,
)
from ...conditional import AutoConditional
from ...independence import find_units
from ...learning import Design, SharedBasis
from ...results import ALTERNATIVES, CORRECTIONS, adjust
from ._columns import FEWEST_DIFFERING, Columns, in_blocks, read_columns, read_pairs
from ._exposures import Contrast, Exposures, find_contrasts
from ._result import AssociationResult
from ._run import Workers, run_screen

_BYTES_PER_PAIR = 200


def conditional_associations(
    X: Any,
    Y: Any,
    Z: Any = None,
    *,
    pairs: Any = None,
    alpha: float = 0.1,
    correction: str | None = "bh",
    alternative: str = "two-sided",
    groups: Any = None,
    strata: Any = None,
    categorical_features: Any = None,
    random_state: RandomState = None,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> AssociationResult:
    """Test each column of X against each column of Y, given the same Z.

    Each pair gets the statistic of `conditional_randomization_test`, with a saddlepoint
    approximation [1]_ in place of copies. All columns are regressed on one basis of functions of Z,
    which is learned from the columns together. An exposure is not adjusted for the others.

    Parameters
    ----------
    X : array-like, data frame or sparse matrix of shape (n, n_exposures)
        The exposures: binary, categorical or numeric.
    Y : array-like, data frame or sparse matrix of shape (n, n_outcomes)
        The outcomes: binary, counts or other numbers.
    Z : array-like or data frame of shape (n, n_confounders), optional
        What is accounted for. It may hold text, categories and dates.
    pairs : list of tuples, or table of shape (n_pairs, 2), optional
        The only pairs to test: a column of X and a column of Y, by label or position.
    alpha : float, default=0.1
        The level that `correction` controls.
    correction : {"bh", "by", "holm", "none"}, default="bh"
        Benjamini-Hochberg or Benjamini-Yekutieli for the false discovery rate, or Holm for the
        familywise error. Pairs that cannot be tested are not counted.
    alternative : {"two-sided", "greater", "less"}, default="two-sided"
        The sign of the effects to look for.
    groups : array-like of shape (n,), optional
        Labels of rows that depend on each other, such as one donor's cells. An exposure that is
        constant within each group is tested on the groups' means.
    strata : array-like of shape (n,), optional
        Labels that each get an intercept, so that rows are compared only within them.
    categorical_features : column labels or positions, optional
        Numeric columns of Z that hold categories.
    random_state : int, RandomState or Generator, optional
        The seed for the rows and columns that the basis is learned from.
    n_jobs : int, optional
        The number of threads, or of a joblib backend's workers. It never changes the result.
    verbose : int, default=0
        Show progress bars.

    Returns
    -------
    AssociationResult

    References
    ----------
    .. [1] Niu, Ray Choudhury and Katsevich (2024). Computationally efficient and statistically
       accurate conditional independence testing with spaCRT. arXiv:2407.08911.

    Examples
    --------
    >>> import numpy as np
    >>> from cptlearn import conditional_associations
    >>> rng = np.random.default_rng(0)
    >>> Z = rng.normal(size=(1000, 1))
    >>> X, Y = Z**2 + rng.normal(size=(1000, 3)), Z**2 + rng.normal(size=(1000, 20))
    >>> Y[:, 7] += 0.5 * X[:, 2]
    >>> found = conditional_associations(X, Y, Z, alpha=0.01, random_state=0)
    >>> np.argwhere(found.discoveries).tolist()
    [[2, 7]]
    """
    alpha, seed = check_fraction(alpha, "alpha"), draw_seed(random_state)
    check_choice(correction, "correction", CORRECTIONS)
    check_choice(alternative, "alternative", ALTERNATIVES)
    check_aligned(X=X, Y=Y, Z=Z, groups=groups, strata=strata)
    x, y = read_columns(X, "X"), read_columns(Y, "Y")
    n = check_count(x.values.shape[0], "The number of rows", 2 * FEWEST_DIFFERING)
    groups = read_one_grouping(groups)
    if groups is not None:
        check_count(int(groups.max()) + 1, "The number of groups", 2 * FEWEST_DIFFERING)
    if pairs is None:
        shape: tuple[int, ...] = len(x.names), len(y.names)
        check_memory(_BYTES_PER_PAIR * shape[0] * shape[1], "The result", "List fewer pairs.")
        first, second = np.indices(shape).reshape(2, -1)
    else:
        first, second = read_pairs(pairs, x, y)
        shape = first.shape
    _check_outcomes(y, np.unique(second))
    strata = None if strata is None else read_labels(strata, "strata")
    design, workers = Design(_read_z(Z, n, categorical_features), strata), Workers(n_jobs, verbose)
    _check_known(design)

    tasks = [(x, block, groups) for block in in_blocks(np.unique(first), n)]
    contrasts = list(chain(*chain(*workers.map(find_contrasts, tasks))))
    if alternative != "two-sided":
        _check_signed(contrasts, x)
    pair, xs = _contrasts_of(first, contrasts)
    with serial_blas():
        scores, reasons, n_terms = _score(
            x, y, design, groups, contrasts, (xs, second[pair]), alternative, seed, workers
        )
    # A pair with several classes is judged by its strongest, after Bonferroni's correction.
    n_tested = np.bincount(pair, ~np.isnan(scores[1]))
    order = np.lexsort((scores[1], pair))
    best = order[np.searchsorted(pair[order], np.arange(len(first)))]
    statistics, pvalues, effects, errors, freedom = scores[:, best]
    tested = n_tested > 0
    pvalues, adjusted = (
        np.where(tested, np.minimum(pvalues * n_tested, 1), 1.0),
        np.ones(len(first)),
    )
    adjusted[tested] = adjust(pvalues[tested], correction)
    labels = np.array([contrast.label for contrast in contrasts], dtype=object)[xs[best]]
    arrays = {
        "exposures": _labels(x)[first],
        "outcomes": _labels(y)[second],
        "statistics": np.nan_to_num(statistics),
        "pvalues": pvalues,
        "adjusted_pvalues": adjusted,
        "effects": effects,
        "standard_errors": errors,
        "contrasts": labels,
        "reasons": reasons[best],
        "_freedom": freedom,
        "_n_classes": n_tested,
    }
    return AssociationResult(
        **{name: array.reshape(shape) for name, array in arrays.items()},
        alpha=alpha,
        correction=correction or "none",
        n_rows=n,
        n_terms=n_terms,
    )


def _labels(columns: Columns) -> np.ndarray:
    if isinstance(columns.names, range):
        return np.arange(len(columns.names))
    return np.fromiter(columns.names, object)


def _read_z(data: Any, n_rows: int, categorical_features: Any) -> Table:
    if data is None:
        return Table(np.empty((n_rows, 0)), (), ())
    return read_table(data, "Z", categorical_features)


def _check_known(design: Design) -> None:
    z = design.whole
    unknown = np.flatnonzero((design.gaps | np.isinf(z.values)).any(axis=0))
    if len(unknown):
        raise ValueError(
            f"Column {z.names[unknown[0]]!r} of Z has NaN, inf or a far-off code for a missing "
            "value, and those rows cannot be adjusted for it. Drop the rows, or the column."
        )


def _check_outcomes(y: Columns, columns: np.ndarray) -> None:
    for k in columns.tolist():
        if y.categories[k] is not None and len(np.unique(y.values[:, k])) > 2:
            raise ValueError(
                f"Column {y.names[k]!r} of Y has more than two classes. Give a column for each "
                "class, or numbers."
            )


def _check_signed(contrasts: list[Contrast], x: Columns) -> None:
    counts = np.bincount([contrast.column for contrast in contrasts])
    if counts.max() > 1:
        raise ValueError(
            f"Column {x.names[int(counts.argmax())]!r} of X has more than two classes, so its "
            "effect has no sign, and alternative must be 'two-sided'."
        )


def _contrasts_of(first: np.ndarray, contrasts: list[Contrast]) -> tuple[np.ndarray, np.ndarray]:
    """Repeat each pair for each contrast of its exposure; give the pairs and the contrasts."""
    counts = np.bincount([contrast.column for contrast in contrasts])
    repeats = counts[first]
    check_memory(_BYTES_PER_PAIR * repeats.sum(), "The scores of all classes", "List fewer pairs.")
    pair = np.repeat(np.arange(len(first)), repeats)
    return pair, np.arange(len(pair)) + (counts.cumsum()[first] - repeats.cumsum())[pair]


def _score(
    x: Columns,
    y: Columns,
    design: Design,
    groups: np.ndarray | None,
    contrasts: list[Contrast],
    pairs: tuple[np.ndarray, np.ndarray],
    alternative: str,
    seed: int,
    workers: Workers,
) -> tuple[np.ndarray, np.ndarray, int]:
    """Screen the rows, and for contrasts that are constant within groups, the groups' means."""
    (xs, ys), by_group = pairs, np.array([contrast.by_group for contrast in contrasts])
    settings = {}
    if not by_group.all():
        settings[False] = Exposures(x, design), y, SharedBasis(design, groups), groups
    if groups is not None and by_group.any():
        labels = Table(groups[:, None].astype(float), ("groups",), (None,))
        units = find_units(labels, design, groups, AutoConditional())
        exposures = Exposures(x, units.design, units.from_rows(np.arange(len(design))))
        settings[True] = exposures, y.averaged(groups), SharedBasis(units.design, None), None
    scores, reasons, n_terms = np.empty((5, len(xs))), np.empty(len(xs), object), 0
    for key, (exposures, outcomes, linear, codes) in settings.items():
        chosen, own = np.flatnonzero(by_group == key), by_group[xs] == key
        part = np.searchsorted(chosen, xs[own]), ys[own]
        found = run_screen(
            exposures,
            [contrasts[k] for k in chosen],
            outcomes,
            linear,
            codes,
            part,
            alternative,
            stream(seed, key),
            workers,
        )
        x_reasons, y_reasons = (
            np.where(why == "", "", f"the {name} is " + why)
            for name, why in (("exposure", found.x_reasons), ("outcome", found.y_reasons))
        )
        reasons[own] = np.where((x_reasons == "")[part[0]], y_reasons[part[1]], x_reasons[part[0]])
        scores[:, own], n_terms = found.values, max(n_terms, found.n_terms)
    return scores, reasons, n_terms
