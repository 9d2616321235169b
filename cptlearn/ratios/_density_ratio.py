"""The ratio of two densities, learned from a sample of each."""

from typing import Any, ClassVar, Self

import narwhals.stable.v2 as nw
import numpy as np

from .._parallel import run_tasks, serial_blas
from .._random import RandomState, assign_folds, draw_seed, stream
from .._tables import (
    Table,
    check_aligned,
    check_choice,
    check_count,
    check_table,
    read_labels,
    read_table,
)
from ..conditional import dependent_rows
from ..learning import seeded_clone
from ._basis import Basis
from ._learners import Classifier, KernelLeastSquares, Logistic, calibrate
from ._ratio import EstimatedRatio

# Each fold's model learns from at most this many rows of each sample.
MAX_TRAINING_ROWS = 100_000


class DensityRatio(EstimatedRatio):
    """Estimate the target's density over the source's, from a sample of each.

    It is cross-fitted: a row seen in `fit` is weighed by a model that was not trained on it.

    Parameters
    ----------
    classifier : classifier, optional
        Tells target rows from source rows; its held-out scores are calibrated by Platt scaling.
        A Pipeline gets the table as it is, and other classifiers get it encoded as numbers. The
        default is a logistic regression that admits linear, quadratic and smooth terms as the
        data call for them.
    method : {"classifier", "kernel"}, default="classifier"
        ``"kernel"`` is kernel least squares (uLSIF) instead.
    features : list, optional
        The columns of X on which the ratio depends; by default all. `X_target` needs only these.
    categorical_features : list, optional
        Columns of numbers that are labels.
    n_folds : int, default=5
        The number of folds for cross-fitting.
    n_jobs, verbose : int, optional
        The number of folds to fit at once, and whether to show progress.
    random_state : int, RandomState or Generator, optional
        The source of randomness.

    Attributes
    ----------
    source_weights_ : Weights
        The weights of the rows that `fit` saw.

    Examples
    --------
    >>> import numpy as np
    >>> from cptlearn import DensityRatio
    >>> rng = np.random.default_rng(0)
    >>> X, X_target = rng.normal(size=(2000, 2)), rng.normal(0.5, size=(2000, 2))
    >>> weights = DensityRatio(random_state=0).fit(X, X_target=X_target).weights(X)
    >>> np.average(X, axis=0, weights=weights).round(1)
    array([0.5, 0.5])
    """

    __metadata_request__fit: ClassVar = {"X_target": True, "groups": True, "groups_target": True}

    def __init__(
        self,
        classifier: Any = None,
        *,
        method: str = "classifier",
        features: Any = None,
        categorical_features: Any = None,
        n_folds: int = 5,
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: RandomState = None,
    ) -> None:
        self.classifier = classifier
        self.method = method
        self.features = features
        self.categorical_features = categorical_features
        self.n_folds = n_folds
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def fit(
        self,
        X: Any,
        y: Any = None,
        X_target: Any = None,
        groups: Any = None,
        groups_target: Any = None,
    ) -> Self:
        """Learn the ratio from source rows `X` and target rows `X_target`; `y` is ignored.

        `groups` and `groups_target` label rows that depend on each other in each sample.
        """
        if X_target is None:
            raise ValueError("DensityRatio needs a sample of the target: fit(X, X_target=...).")
        n_folds, seed = check_count(self.n_folds, "n_folds", 2), draw_seed(self.random_state)
        table = check_table(
            self, X, reset=True, categorical_features=self.categorical_features, min_rows=n_folds
        )
        check_aligned(X=X, groups=groups)
        check_aligned(X_target=X_target, groups_target=groups_target)
        self._features = table.locate(self.features, "features") or list(range(table.shape[1]))
        pooled = _pool(table, self._features, X_target, self.classifier is not None)
        n, basis = len(table), Basis(pooled, stream(seed, 2))
        is_target = np.arange(len(pooled)) >= n
        source_groups, source_folds = _folds(
            pooled.take(~is_target), groups, n_folds, stream(seed, 0), "X"
        )
        target_groups, target_folds = _folds(
            pooled.take(is_target), groups_target, n_folds, stream(seed, 1), "X_target"
        )
        self._categories = pooled.categories
        design = basis.encoder.transform(pooled)
        self._learner = self._make_learner(basis, seed)
        logs = self._cross_fit(pooled, design, is_target, np.r_[source_folds, target_folds], seed)
        with serial_blas():
            basis = basis.screened(design[:n], design[n:])
        modelled = np.zeros(basis.n_terms, bool)
        if isinstance(self._learner, Logistic):
            used = (own.labels[coefficients[:-1] != 0] for own, coefficients in self._models)
            modelled = np.mean([np.isin(basis.labels, labels) for labels in used], axis=0) > 0.5
        self._remember(
            pooled.values[:n],
            logs[:n],
            logs[n:],
            basis=basis,
            source=design[:n],
            target=design[None, n:],
            paired=False,
            modelled=modelled,
            names=pooled.names,
            groups=source_groups,
            target_groups=target_groups,
        )
        return self

    def _read(self, X: Any) -> Table:
        return check_table(self, X, reset=False).select(self._features).recode(self._categories)

    def _log_ratio(self, table: Table, design: np.ndarray) -> np.ndarray:
        scores = [self._learner.predict(model, table, design) for model in self._models]
        return self._slope * np.mean(scores, axis=0) + self._intercept

    def _make_learner(self, basis: Basis, seed: int) -> Any:
        check_choice(self.method, "method", ("classifier", "kernel"))
        if self.classifier is None:
            return Logistic(basis) if self.method == "classifier" else KernelLeastSquares(seed)
        if self.method == "kernel":
            raise ValueError('method="kernel" uses no classifier. Give one or the other.')
        if not any(hasattr(self.classifier, m) for m in ("predict_proba", "decision_function")):
            raise ValueError("classifier must have predict_proba or decision_function.")
        return Classifier(seeded_clone(self.classifier, seed))

    def _cross_fit(
        self, table: Table, design: np.ndarray, is_target: np.ndarray, folds: np.ndarray, seed: int
    ) -> np.ndarray:
        """Fit a model for each fold, and give every row's held-out log ratio."""
        tasks = [
            (self._learner, table, design, is_target, folds == fold, stream(seed, 3, fold))
            for fold in range(self.n_folds)
        ]
        with serial_blas():
            fits = run_tasks(
                _fit_fold, tasks, n_jobs=self.n_jobs, verbose=self.verbose, prefer="threads"
            )
        self._models, scores = [model for model, _ in fits], np.empty(len(table))
        for fold, (_, held_out) in enumerate(fits):
            scores[folds == fold] = held_out
        self._slope, self._intercept = 1.0, 0.0
        if isinstance(self._learner, Classifier):
            self._slope, self._intercept = calibrate(scores, is_target)
        return self._slope * scores + self._intercept


def _fit_fold(
    learner: Any,
    table: Table,
    design: np.ndarray,
    is_target: np.ndarray,
    held_out: np.ndarray,
    rng: np.random.Generator,
) -> tuple[Any, np.ndarray]:
    samples = (np.flatnonzero(~held_out & (is_target == side)) for side in (False, True))
    train = np.concatenate([rng.permutation(rows)[:MAX_TRAINING_ROWS] for rows in samples])
    model = learner.fit(table.take(train), design[train], is_target[train])
    return model, learner.predict(model, table.take(held_out), design[held_out])


def _folds(
    table: Table, groups: Any, n_folds: int, rng: np.random.Generator, name: str
) -> tuple[np.ndarray | None, np.ndarray]:
    codes = None if groups is None else read_labels(groups, f"the groups of {name}")
    n_rows, codes = len(table), dependent_rows(table, None, codes)
    count, unit = (n_rows, "rows") if codes is None else (codes.max() + 1, "groups")
    if count < max(n_folds, 4):
        raise ValueError(f"{name} has {count} {unit}, which is too few for {n_folds} folds.")
    return codes, assign_folds(n_rows, n_folds, rng, codes)


def _pool(table: Table, features: list[int], X_target: Any, keep_frame: bool) -> Table:
    """Stack the ratio's columns of both samples, with categories coded alike."""
    source, target = table.select(features), read_table(X_target, "X_target")
    if table.frame is not None and target.frame is not None:
        missing = [name for name in source.names if name not in target.names]
        if missing:
            raise ValueError(
                f"X_target lacks the columns {missing} of X. If the shift does not depend on "
                "them, name the others in DensityRatio(features=...)."
            )
        target = target.select([target.names.index(name) for name in source.names])
    elif target.shape[1] == table.shape[1]:
        target = target.select(features)
    elif target.shape[1] != len(features):
        raise ValueError(f"X has {table.shape[1]} columns, but X_target has {target.shape[1]}.")
    target, frame = target.recode(source.categories), None
    if keep_frame and source.frame is not None and target.frame is not None:
        frames = [nw.from_native(part.to_native(), eager_only=True) for part in (source, target)]
        frame = nw.concat(frames).to_native()
    return Table(np.vstack([source.values, target.values]), source.names, target.categories, frame)
