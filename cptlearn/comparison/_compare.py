"""Cross-validated comparison of models for a shifted population."""

from collections.abc import Mapping
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.utils import get_tags, indexable

from .._parallel import run_tasks
from .._random import RandomState, draw_seed, stream
from .._tables import check_aligned, check_count, check_fraction, read_labels, read_one_grouping
from ..learning import seeded_clone
from ..ratios import (
    MIN_EFFECTIVE_SIZE,
    read_sampling,
    require_usable,
    row_axis,
    unpack,
)
from ._evaluation import CrossValidation
from ._folds import FoldWork, weight_parameter
from ._metrics import default_scoring, find_score, read_outcome, score_range
from ._result import ModelComparison
from ._scorer import get_scorer
from ._target import check_labels, target_weights


def compare_models(
    models: Any,
    X: Any,
    y: Any = None,
    *,
    X_target: Any = None,
    y_target: Any = None,
    ratio: Any = None,
    cv: Any = 5,
    scoring: Any = None,
    groups: Any = None,
    groups_target: Any = None,
    sample_weight: Any = None,
    sample_weight_target: Any = None,
    overlap: str = "raise",
    weighted_fit: bool = False,
    doubly_robust: bool = True,
    alpha: float = 0.05,
    n_resamples: int = 200,
    min_effective_size: float = MIN_EFFECTIVE_SIZE,
    n_jobs: int | None = None,
    verbose: int = 0,
    random_state: RandomState = None,
) -> ModelComparison:
    """Find which model is best in a target population, from labelled source rows.

    The populations may differ in X, but not in y given X. What is estimated is each model's
    score in the target as it was fitted here, averaged over the folds.

    Parameters
    ----------
    models : dict or list of estimators
        Each is cloned and fitted once per fold. To score a model as it stands, which must have
        been fitted on other rows, wrap it in `sklearn.frozen.FrozenEstimator`.
    X, y : array-like or data frame
        The labelled source rows.
    X_target : array-like or data frame, optional
        Unlabelled rows from the target, from which the ratio is learned.
    y_target : array-like, optional
        Labels for `X_target`, with NaN or None in rows that have none. They only check that y
        given X is the same in both populations; if it clearly is not, the comparison is refused.
    ratio : callable, estimator or Weights, optional
        The target's density over the source's: a function of X, `Weights` for the rows, or a ratio
        estimator, by default `DensityRatio`. A known ratio does not use `X_target`, and a fitted
        `DensityRatio` does not need it. Texts and sparse rows need a known ratio, or a
        `DensityRatio` with a classifier that reads them.
    cv : int, splitter or iterable, default=5
        A number means shuffled folds, stratified for classifiers, that keep `groups` together.
    scoring : str or callable, optional
        Any scikit-learn scorer; by default accuracy for classifiers and R^2 for regressors.
    groups, groups_target : array-like, optional
        Labels of rows that depend on each other, in X and in `X_target`.
    sample_weight, sample_weight_target : array-like, optional
        Sampling weights, such as a survey's, for X and for `X_target`, on any scale. With neither
        `X_target` nor `ratio`, the target is the population that `sample_weight` stands for.
    overlap : {"raise", "trim"}, default="raise"
        If part of the target lies where the source has too few rows, whether to raise
        `DegenerateWeightsError` or to compare the models on the rest. The result says what was
        left out.
    weighted_fit : bool, default=False
        Whether to train with the weights too. Otherwise no weights are used in training.
    doubly_robust : bool, default=True
        Whether to correct an estimated ratio with a model of each row's loss.
    alpha : float, default=0.05
        The level of the table's intervals, and of the set of best models.
    n_resamples : int, default=200
        The number of bootstrap replicates, for a score that has no per-row form.
    min_effective_size : float, default=20
        Weights with a smaller effective sample size raise `DegenerateWeightsError`.
    n_jobs, verbose : int, optional
        The number of models to fit at once, and whether to show progress.
    random_state : int, RandomState or Generator, optional
        Seeds the folds, the ratio, and any model or splitter that has no seed of its own.

    Returns
    -------
    ModelComparison

    References
    ----------
    Sugiyama, Krauledat and Mueller (2007), Covariate shift adaptation by importance weighted
    cross validation.

    Examples
    --------
    >>> from sklearn.dummy import DummyRegressor
    >>> from sklearn.linear_model import Ridge
    >>> from cptlearn.datasets import make_covariate_shift
    >>> from cptlearn import compare_models
    >>> data = make_covariate_shift(1000, random_state=0)
    >>> models = {"ridge": Ridge(), "mean": DummyRegressor()}
    >>> comparison = compare_models(models, data.X, data.y, X_target=data.X_target, random_state=0)
    >>> comparison.best, comparison.pvalue("ridge", "mean") < 0.01
    ('ridge', True)
    """
    seed, alpha = draw_seed(random_state), check_fraction(alpha, "alpha")
    named = _name_models(models, weighted_fit)
    estimators = [seeded_clone(model, seed) for model in named.values()]
    scoring = default_scoring(estimators) if scoring is None else scoring
    score = find_score(scoring, read_outcome(y), estimators)
    scorer = None if score else get_scorer(scoring)
    X, y = indexable(X, y)
    rows = row_axis(X)
    check_aligned(X=rows, y=y, groups=groups, sample_weight=sample_weight)
    codes = read_one_grouping(groups)
    sampling = read_sampling(sample_weight, np.shape(rows)[0], "sample_weight")

    side_data = {
        "X_target": X_target,
        "groups": groups,
        "groups_target": groups_target,
        "sample_weight": sample_weight,
        "sample_weight_target": sample_weight_target,
    }
    weights = target_weights(ratio, X, overlap, seed, **side_data)
    shares, error = unpack(weights, "ratio")
    splits = _split(cv, estimators, X, y, groups, codes, seed)
    times_tested = np.bincount(np.concatenate([test for _, test in splits]), minlength=len(shares))
    work = FoldWork(X, y, shares if weighted_fit else None, sampling)
    if not times_tested.all():
        tested = np.flatnonzero(times_tested)
        shares, error = unpack(shares[tested], "ratio")[0], error and error.take(tested)
        codes = None if codes is None else read_labels(codes[tested], "groups")
    if len(shares) < 4 or (codes is not None and codes.max() < 3):
        raise ValueError("The folds must test at least 4 rows, in at least 4 groups.")
    diagnostics = require_usable(shares, error, min_effective_size, codes, X)
    trimmed = None if error is None else error.reference.trimmed
    checked = None if y_target is None else check_labels(X, y, y_target, trimmed, seed, **side_data)

    run = partial(run_tasks, n_jobs=n_jobs, verbose=verbose, label="Fitting")
    validation = CrossValidation(
        work, estimators, splits, times_tested, diagnostics, error, codes, doubly_robust, run
    )
    if score:
        evaluation = validation.by_rows(score, stream(seed, 20))
    else:
        refitted = np.array([not isinstance(model, FrozenEstimator) for model in estimators])
        n_resamples = check_count(n_resamples, "n_resamples", 20)
        evaluation = validation.by_bootstrap(scorer, n_resamples, refitted, stream(seed, 20))
    label = scoring if isinstance(scoring, str) else getattr(scoring, "__name__", "score")
    return ModelComparison(
        list(named), label, alpha, diagnostics, evaluation, score_range(scoring), trimmed, checked
    )


def _name_models(models: Any, weighted_fit: bool) -> dict:
    if isinstance(models, list | tuple):
        kinds = [type(model).__name__ for model in models]
        names = [k if kinds.count(k) == 1 else f"{k} {i}" for i, k in enumerate(kinds, 1)]
        models = dict(zip(names, models, strict=True))
    if not isinstance(models, Mapping) or not models:
        raise ValueError(f"models must be a dict or a list of estimators, not {models!r}.")
    for name, model in models.items():
        if not hasattr(model, "fit") or isinstance(model, type):
            raise ValueError(f"Model {name!r} must be an estimator, not {model!r}.")
        if get_tags(model).input_tags.pairwise:
            raise ValueError(f"Model {name!r} takes a precomputed kernel, but X must be features.")
        if weighted_fit and not isinstance(model, FrozenEstimator):
            weight_parameter(model)
    return dict(models)


def _split(
    cv: Any, models: list, X: Any, y: Any, groups: Any, codes: np.ndarray | None, seed: int
) -> list[tuple[np.ndarray, np.ndarray]]:
    from sklearn import model_selection as selection

    if cv is None or isinstance(cv, Integral):
        kind = type(selection.check_cv(2, y, classifier=all(map(is_classifier, models))))
        if codes is not None:
            stratified = kind is selection.StratifiedKFold
            kind = selection.StratifiedGroupKFold if stratified else selection.GroupKFold
        cv = kind(5 if cv is None else cv, shuffle=True, random_state=seed % 2**32)
        groups = codes
    elif hasattr(cv, "get_n_splits"):
        cv = seeded_clone(cv, seed)
    positions = np.arange(np.shape(row_axis(X))[0])
    pairs = selection.check_cv(cv).split(X, y, groups)
    splits = [(positions[train], positions[test]) for train, test in pairs]
    if not splits:
        raise ValueError("cv gave no splits. If it is a generator, it has been used up.")
    if all(isinstance(model, FrozenEstimator) for model in models):
        # Nothing is trained, and small folds would only bias scores that are not means.
        return [(positions[:0], np.unique(np.concatenate([test for _, test in splits])))]
    units = positions if codes is None else codes
    for train, test in splits:
        tested = np.zeros(len(units), bool)
        tested[units[test]] = True
        if tested[units[train]].any():
            raise ValueError(
                "cv puts a row or a group in both the training and the test part of a split, "
                "which flatters flexible models. Pass a number, or a splitter such as GroupKFold."
            )
    return splits
