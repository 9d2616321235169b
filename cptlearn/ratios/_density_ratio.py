"""The ratio of two densities, learned from a sample of each."""

from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse

from .._parallel import run_tasks, serial_blas
from .._random import RandomState, assign_folds, draw_seed, stream
from .._tables import (
    Encoder,
    Table,
    check_aligned,
    check_choice,
    check_count,
    check_table,
    read_one_grouping,
)
from ..conditional import dependent_rows
from ..learning import seeded_clone
from ._basis import Basis
from ._diagnostics import MIN_EFFECTIVE_SIZE, DegenerateWeightsError, diagnose, find_fault
from ._learners import Classifier, KernelLeastSquares, Logistic, calibrate
from ._overlap import Sample, best_cap, without_gaps
from ._ratio import EstimatedRatio
from ._rows import (
    RawReader,
    check_same_form,
    is_raw,
    is_text,
    row_axis,
    stack_rows,
    stack_tables,
    systematic_resample,
)
from ._weights import Weights, read_sampling, unpack

# Each fold's model learns from at most this many rows of each sample.
MAX_TRAINING_ROWS = 100_000
OVERLAPS = ("raise", "trim")


class DensityRatio(EstimatedRatio):
    """Estimate the target's density over the source's, from a sample of each.

    It is cross-fitted: a row seen in `fit` is weighed by a model that was not trained on it.

    Parameters
    ----------
    classifier : classifier, optional
        Tells target rows from source rows; its held-out scores are calibrated by Platt scaling.
        A Pipeline gets the rows as they are, so they may be texts; other classifiers get a table
        encoded as numbers, or a sparse matrix as it is. The default is a logistic regression that
        admits linear, quadratic and smooth terms as the data call for them.
    method : {"classifier", "kernel"}, default="classifier"
        ``"kernel"`` is kernel least squares (uLSIF) instead.
    features : list, optional
        The columns of X on which the ratio depends; by default all. `X_target` needs only these.
    categorical_features : list, optional
        Columns of numbers that are labels.
    overlap : {"raise", "trim"}, default="raise"
        What happens if part of the target lies where the source has too few rows: tests refuse
        the weights, or the target becomes the part that the source covers.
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
    trimmed_ : ndarray of bool, of shape (n_target,)
        Which rows of `X_target` were left out.
    is_weighted_ : bool
        Whether `fit` got `sample_weight`.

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
        overlap: str = "raise",
        n_folds: int = 5,
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: RandomState = None,
    ) -> None:
        self.classifier = classifier
        self.method = method
        self.features = features
        self.categorical_features = categorical_features
        self.overlap = overlap
        self.n_folds = n_folds
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = self.classifier is not None
        return tags

    def fit(
        self,
        X: Any,
        y: Any = None,
        X_target: Any = None,
        groups: Any = None,
        groups_target: Any = None,
        sample_weight: Any = None,
        sample_weight_target: Any = None,
    ) -> Self:
        """Learn the ratio from source rows `X` and target rows `X_target`; `y` is ignored.

        `groups` and `groups_target` label rows that depend on each other in each sample.
        `sample_weight` and `sample_weight_target` are sampling weights, such as a survey's, on
        any scale. The ratio is then between the populations that the weighted samples stand for.
        """
        if X_target is None:
            raise ValueError("DensityRatio needs a sample of the target: fit(X, X_target=...).")
        check_choice(self.overlap, "overlap", OVERLAPS)
        n_folds, seed = check_count(self.n_folds, "n_folds", 2), draw_seed(self.random_state)
        pooled, n = self._pool(X, X_target, seed)
        check_aligned(X=row_axis(X), groups=groups, sample_weight=sample_weight)
        check_aligned(
            X_target=row_axis(X_target),
            groups_target=groups_target,
            sample_weight_target=sample_weight_target,
        )
        self.is_weighted_, is_target = sample_weight is not None, np.arange(len(pooled)) >= n
        self._sampling = read_sampling(sample_weight, n, "sample_weight")
        whole = read_sampling(sample_weight_target, len(pooled) - n, "sample_weight_target")
        design = Encoder(pooled).transform(pooled)
        groups, folds = _folds(pooled.take(~is_target), groups, n_folds, stream(seed, 0), "X")
        groups_target, target_folds = _folds(
            pooled.take(is_target), groups_target, n_folds, stream(seed, 1), "X_target"
        )
        source = Sample(design[:n], self._sampling, groups)
        target = Sample(design[n:], whole, groups_target)
        if self.overlap == "trim":  # Rows in the source's gaps would only distort the fit.
            target = _require_some(without_gaps(source, target))
        basis, source, target = self._learn(
            pooled, source, target, np.r_[folds, target_folds], seed
        )
        self._keep(X, pooled, basis, source, target, whole)
        if self.overlap == "trim" and find_fault(diagnose(*unpack(self.source_weights_)), groups):
            self._keep(X, pooled, basis, *self._capped(source, target), whole)
        return self

    def weights(self, X: Any, sample_weight: Any = None) -> Weights:
        """Give the weight of each row of X, as an array that also records its own error.

        If `fit` got `sample_weight`, a row's weight is the ratio times its sampling weight. Pass
        those here too, unless X is the table that `fit` saw.
        """
        ratios, error, same = self._weigh(X)
        if sample_weight is None and same:
            return Weights(ratios * self._sampling, error, X)
        if sample_weight is None and self.is_weighted_:
            raise ValueError(
                "The ratio was fitted with sample_weight, so it needs those of these rows too: "
                "weights(X, sample_weight=...)."
            )
        if sample_weight is not None and not self.is_weighted_:
            raise ValueError(
                "The ratio was fitted without sample_weight, so it already undoes how the rows "
                "were sampled, and weighing them again would be wrong. Pass sample_weight to fit."
            )
        check_aligned(X=row_axis(X), sample_weight=sample_weight)
        return Weights(
            ratios * read_sampling(sample_weight, len(ratios), "sample_weight"), error, X
        )

    def _pool(self, X: Any, X_target: Any, seed: int) -> tuple[Table, int]:
        """Stack the ratio's columns of both samples, and count the source's rows."""
        check_same_form(X, X_target)
        self._reader = None
        if is_raw(X, self.classifier):
            if self.features is not None or self.categorical_features is not None:
                raise ValueError(
                    "With texts or sparse rows, choose columns in the classifier's pipeline, not "
                    "with features or categorical_features."
                )
            rows, n = stack_rows(X, X_target), np.shape(row_axis(X))[0]
            is_target = np.arange(np.shape(row_axis(rows))[0]) >= n
            self._reader = RawReader(seeded_clone(self.classifier, seed), rows, is_target, seed)
            return self._reader.read(rows), n
        if sparse.issparse(X) or is_text(X):
            raise ValueError(
                "X is sparse or holds texts, so DensityRatio needs a classifier that reads it, as "
                "in DensityRatio(make_pipeline(TfidfVectorizer(), LogisticRegression())). "
                "compare_models takes that as its ratio."
            )
        table = check_table(
            self,
            X,
            reset=True,
            categorical_features=self.categorical_features,
            min_rows=self.n_folds,
        )
        self._features = table.locate(self.features, "features") or list(range(table.shape[1]))
        pooled = stack_tables(table, self._features, X_target, self.classifier is not None)
        self._categories = pooled.categories
        return pooled, len(table)

    def _read(self, X: Any) -> Table:
        if self._reader is not None:
            return self._reader.read(X)
        return check_table(self, X, reset=False).select(self._features).recode(self._categories)

    def _log_ratio(self, table: Table, design: np.ndarray) -> np.ndarray:
        scores = [self._learner.predict(model, table, design) for model in self._models]
        logs = self._slope * np.mean(scores, axis=0) + self._intercept
        return np.where(logs > self._cap, -np.inf, logs)

    def _learn(
        self, pooled: Table, source: Sample, target: Sample, folds: np.ndarray, seed: int
    ) -> tuple[Basis, Sample, Sample]:
        """Cross-fit the ratio; give the basis for its error, and both samples encoded for that."""
        n, weights = len(source.weights), np.r_[source.weights, target.weights]
        basis = Basis(pooled.take(weights > 0), stream(seed, 2))
        design, is_target = basis.encoder.transform(pooled), np.arange(len(pooled)) >= n
        self._learner, self._cap = self._make_learner(basis, seed), np.inf
        logs = self._cross_fit(pooled, design, is_target, weights, folds, seed)
        with serial_blas():
            basis = basis.screened(design[:n][source.weights > 0], design[n:][target.weights > 0])
        source = source._replace(scores=design[:n], logs=logs[:n])
        return basis, source, target._replace(scores=design[n:], logs=logs[n:])

    def _keep(
        self, X: Any, pooled: Table, basis: Basis, source: Sample, target: Sample, whole: np.ndarray
    ) -> None:
        """Record the fit; `whole` is the target's sampling weights before any trimming."""
        self.trimmed_ = target.weights < whole
        self._remember(
            X,
            pooled.values[: len(source.weights)],
            source,
            target,
            basis=basis,
            target=target.scores[None],
            paired=False,
            modelled=self._modelled(basis),
            names=pooled.names,
            summarised=self._reader is not None,
            overlap=self.overlap,
            trimmed=self.trimmed_,
            trimmed_share=float(whole[self.trimmed_].sum() / whole.sum()),
        )

    def _capped(self, source: Sample, target: Sample) -> tuple[Sample, Sample]:
        """Leave out the rows of both samples where the ratio is largest."""
        self._cap = best_cap(source, target)
        source = source._replace(logs=np.where(source.logs > self._cap, -np.inf, source.logs))
        target = target._replace(weights=target.weights * (target.logs <= self._cap))
        return source, _require_some(without_gaps(source, target))

    def _modelled(self, basis: Basis) -> np.ndarray:
        """Mark the terms that most folds' models use."""
        if not isinstance(self._learner, Logistic):
            return np.zeros(basis.n_terms, bool)
        used = (own.labels[coefficients[:-1] != 0] for own, coefficients in self._models)
        return np.mean([np.isin(basis.labels, labels) for labels in used], axis=0) > 0.5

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
        self,
        table: Table,
        design: np.ndarray,
        is_target: np.ndarray,
        weights: np.ndarray,
        folds: np.ndarray,
        seed: int,
    ) -> np.ndarray:
        """Fit a model for each fold, and give every row's held-out log ratio."""
        tasks = [
            (self._learner, table, design, is_target, weights, folds == fold, stream(seed, 3, fold))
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
            rows = _representative(weights, is_target, stream(seed, 4))
            self._slope, self._intercept = calibrate(scores[rows], is_target[rows])
        return self._slope * scores + self._intercept


def _fit_fold(
    learner: Any,
    table: Table,
    design: np.ndarray,
    is_target: np.ndarray,
    weights: np.ndarray,
    held_out: np.ndarray,
    rng: np.random.Generator,
) -> tuple[Any, np.ndarray]:
    train = _representative(weights * ~held_out, is_target, rng)
    model = learner.fit(table.take(train), design[train], is_target[train])
    return model, learner.predict(model, table.take(held_out), design[held_out])


def _representative(
    weights: np.ndarray, is_target: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Draw rows of each sample that stand for its population, as many as its effective size.

    Any classifier can learn from those, with no more confidence than the weights allow. With equal
    weights they are the rows themselves.
    """
    parts = []
    for side, name in ((False, "X"), (True, "X_target")):
        rows = rng.permutation(np.flatnonzero((weights > 0) & (is_target == side)))
        if not len(rows):
            raise ValueError(f"Too few rows of {name} have any weight to be split into folds.")
        own = weights[rows]
        size = min(round(own.sum() ** 2 / (own @ own)), MAX_TRAINING_ROWS)
        parts.append(rows[systematic_resample(own, size)])
    return np.concatenate(parts)


def _require_some(target: Sample) -> Sample:
    kept = target.weights
    if np.count_nonzero(kept) < MIN_EFFECTIVE_SIZE and not kept.all():
        raise DegenerateWeightsError(
            f"The source covers only {np.count_nonzero(kept)} of the target's {len(kept):,} rows, "
            "so trimming leaves too few. If a column separates the samples but does not bear on "
            "the outcome, such as an ID or a date, drop it, or name the others in "
            "DensityRatio(features=...)."
        )
    return target


def _folds(
    table: Table, groups: Any, n_folds: int, rng: np.random.Generator, name: str
) -> tuple[np.ndarray | None, np.ndarray]:
    codes = read_one_grouping(groups)
    n_rows, codes = len(table), dependent_rows(table, None, codes)
    count, unit = (n_rows, "rows") if codes is None else (codes.max() + 1, "groups")
    if count < max(n_folds, 4):
        raise ValueError(f"{name} has {count} {unit}, which is too few for {n_folds} folds.")
    return codes, assign_folds(n_rows, n_folds, rng, codes)
