"""How much a fitted model's score rests on what only one feature knows."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtr
from sklearn.base import is_classifier

from .._parallel import run_tasks, serial_blas
from .._random import RandomState, draw_seed, stream
from .._tables import (
    Table,
    check_aligned,
    check_count,
    complete_rows,
    read_one_grouping,
    read_table,
)
from ..conditional import check_conditional, dependent_rows, law_from_own_rows
from ..independence import check_classes, model_seed
from ..learning import Design
from ..statistics import Outcome
from ._batch_scores import BatchScorer, assign_batches
from ._features import find_features
from ._importance_result import ImportanceResult

_STACKED_VALUES = 2**21  # In the table that the model gets at once.
_ROUNDING = 1e-12  # A loss of this share of the score is none.


def conditional_importance(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    scoring: Any = None,
    feature_groups: Any = None,
    conditional: Any = None,
    outcome_model: Any = None,
    n_repeats: int = 20,
    groups: Any = None,
    categorical_features: Any = None,
    random_state: RandomState = None,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> ImportanceResult:
    """Measure the score that a fitted model loses when a feature is redrawn given the others.

    This is the conditional counterpart of scikit-learn's ``permutation_importance`` [1]_. A feature
    that only correlates with a cause has an importance of zero, however much the model uses it.

    Parameters
    ----------
    estimator : fitted estimator or Pipeline
    X : array-like or data frame of shape (n, n_features)
        Rows that the estimator was not trained on, as it takes them.
    y : array-like of shape (n,) or (n, n_outputs)
    scoring : str or callable, optional
        A scikit-learn scorer, or its name; by default the estimator's ``score``.
    feature_groups : dict, list of lists, or one label for each column, optional
        Columns that are redrawn together. Columns in an exact linear relation, such as one-hot
        ones, are always joined.
    conditional, outcome_model : estimator, optional
        The conditional models of a feature, and of y, given the other features; by default
        `AutoConditional`. The second corrects for errors in the first.
    n_repeats : int, default=20
        The number of copies of each feature.
    groups : array-like of shape (n,), optional
        Labels of rows that depend on each other.
    categorical_features : column labels or positions, optional
        Numeric columns that hold categories.
    random_state : int, RandomState or Generator, optional
        The seed.
    n_jobs : int, optional
        The number of jobs, over features. It never changes the result.
    verbose : int, default=0
        Show a progress bar.

    Returns
    -------
    ImportanceResult

    References
    ----------
    .. [1] Watson and Wright (2021). Testing conditional independence in supervised learning
       algorithms. Machine Learning 110, 2107-2129.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import Ridge
    >>> from cptlearn import conditional_importance
    >>> cause, u, v = np.random.default_rng(0).normal(size=(3, 1000))
    >>> X, y = np.column_stack([cause, cause + u / 2]), cause + v
    >>> model = Ridge(500).fit(X[:500], y[:500])  # It leans on both columns alike.
    >>> found = conditional_importance(model, X[500:], y[500:], random_state=0)
    >>> (found.pvalues < 0.01).tolist()
    [True, False]
    """
    models = check_conditional(conditional), check_conditional(outcome_model)
    check_count(n_repeats, "n_repeats")
    check_aligned(X=X, y=y, groups=groups)
    if len(np.shape(X)) != 2:
        raise ValueError(f"X must be a table, but has shape {np.shape(X)}.")
    table, seed = read_table(X, "X", categorical_features), draw_seed(random_state)
    target = read_table(y, "y")
    if is_classifier(estimator):
        target = read_table(target, "y", list(target.names))
    columns = {f"Column {name!r}": c for name, c in zip(table.names, table.values.T, strict=True)}
    complete_rows({**columns, "y": target.values})
    if not np.ptp(target.values, axis=0).all():
        raise ValueError("y is constant, so no feature can matter for it.")
    check_classes(table)
    codes = dependent_rows(table, None, read_one_grouping(groups))
    batches = assign_batches(estimator, target, codes, stream(seed, 5))
    with serial_blas():
        scorer = BatchScorer(estimator, table.to_native(), y, scoring, batches)
        design = Design(table)
        features = find_features(design, feature_groups, [])
        responses = scorer.responses(table.to_native()) if outcome_model is None else None
    guard = None if responses is None else (Outcome(target, seed), responses)
    study = _Study(design, target, models, codes, scorer, n_repeats, guard)
    tasks = [(study, columns, (seed << 32) + columns[0]) for _, columns in features]
    found = run_tasks(_losses, tasks, n_jobs=n_jobs, verbose=verbose, label="features")
    losses, least = map(np.array, zip(*found, strict=True))
    losses[np.abs(losses) <= _ROUNDING * abs(scorer.score)] = 0
    # Batches of whole groups differ in size, and count for the whole in proportion.
    shares, parts = np.bincount(batches) / len(table), losses[:, 1:]
    deviations = (parts - (parts @ shares)[:, None]) * shares
    return ImportanceResult(
        features=np.array([name for name, _ in features], dtype=object),
        importances=losses[:, 0],
        standard_errors=np.sqrt(deviations**2 @ (1 / (1 - shares))),
        score=scorer.score,
        scoring=scorer.name,
        n_rows=len(table),
        _least_pvalues=least,
        _freedom=float(1 / (shares @ shares) - 1),
    )


class _Study(NamedTuple):
    design: Design
    y: Table
    models: tuple[Any, Any]  # Of a feature, and of y, given the other features.
    groups: np.ndarray | None
    scorer: BatchScorer
    n_repeats: int
    guard: tuple[Outcome, np.ndarray] | None  # y, and the model's responses to the data.


@serial_blas()
def _losses(study: _Study, columns: list[int], seed: int) -> tuple[np.ndarray, float]:
    """Give the loss on all rows and on each batch from copies of some columns, and its guard."""
    table, rng = study.design.whole, stream(seed, 1)
    x, rest = table.select(columns), study.design.without(columns)
    law, y_law = (
        law_from_own_rows(model, rest, target, study.groups, model_seed(seed)).law
        for model, target in zip(study.models, (x, study.y), strict=True)
    )
    sizes = np.bincount(np.arange(study.n_repeats) // max(_STACKED_VALUES // table.values.size, 1))
    stacks = {size: _Stack(table, size, columns) for size in set(sizes.tolist())}
    losses, responses, guarded = [], [], study.guard is not None
    for size in sizes.tolist():
        labels = law.decode(law.draw(rng, size).transpose(0, 2, 1)).reshape(size * len(x), -1)
        copies, stack = read_table(labels, check_text=False).recode(x.categories), stacks[size]
        changed = stack.holding(copies.values)
        losses.append(study.scorer.losses(stack.original, changed, y_law, rng))
        responses.append(study.scorer.responses(changed) if guarded else None)
    loss, least = np.average(losses, axis=0, weights=sizes), 0.0
    if study.guard is not None:
        outcome, own = study.guard
        change = own - np.average(np.array(responses), axis=0, weights=sizes)
        least = _guard(
            change, outcome.residualise(rest, study.groups, None).residuals, study.groups
        )
    return loss, least


def _guard(change: np.ndarray, residuals: np.ndarray, groups: np.ndarray | None) -> float:
    """Test the covariance of the feature's part in the predictions with y's residuals.

    A law is fitted to predict, which leaves too much bias for a p-value. These residuals are the
    conditional tests' own, from a fit that is less smooth.
    """
    if change.shape != residuals.shape:
        return 0.0
    terms = (change * residuals).sum(axis=1)
    terms = terms if groups is None else np.bincount(groups, terms)
    error = terms.std(ddof=1) * np.sqrt(len(terms))
    return float(2 * stdtr(len(terms) - 1, -abs(terms.sum()) / error)) if error else 1.0


class _Stack:
    """The table several times over, in the user's own type, with some columns to replace."""

    def __init__(self, table: Table, times: int, columns: list[int]) -> None:
        self._columns, self._table, self._times = columns, table, times
        plain = table.frame is None and all(categories is None for categories in table.categories)
        self._array = np.tile(table.values.T, times).T if plain else None

    @cached_property
    def _repeated(self) -> Table:
        return self._table.repeat(self._times, keep_frame=True)

    def original(self) -> Any:
        return self._repeated.to_native()

    def holding(self, values: np.ndarray) -> Any:
        if self._array is None:
            return self._repeated.with_values(
                dict(zip(self._columns, values.T, strict=True))
            ).to_native()
        # Copying the other columns would take longer than a linear model's prediction. The view is
        # read-only, so that a model which works in place makes its own copy.
        self._array[:, self._columns] = values
        return np.broadcast_to(self._array, self._array.shape)
