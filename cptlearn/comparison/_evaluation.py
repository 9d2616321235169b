"""From models and folds to estimates of their scores in the target."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier

from .._tables import check_memory
from ..ratios import (
    Estimates,
    RatioError,
    WeightDiagnostics,
    estimate_means,
    multipliers,
    ratio_dof,
    sum_by,
)
from ._folds import FoldWork
from ._linear import RowScore
from ._metrics import read_outcome
from ._pooling import MIN_PER_FOLD, rarest_class

# The variance of a cross-validated difference is at most about this multiple of the usual
# estimate, which ignores that each test row also trains the other folds' models.
MAX_INFLATION = 2.0
# A stray class of a row or two must not make every interval endless.
_MIN_CLASS_DOF = 4


class Evaluation(NamedTuple):
    """The models' scores, and for each pair the factor on the variance of their difference."""

    estimates: Estimates
    unweighted: np.ndarray
    inflation: np.ndarray


@dataclass(frozen=True)
class CrossValidation:
    """The folds and weights of a comparison. Weights cover the rows that some fold tests."""

    work: FoldWork
    models: Sequence[Any]
    splits: Sequence[tuple[np.ndarray, np.ndarray]]
    times_tested: np.ndarray
    diagnostics: WeightDiagnostics
    error: RatioError | None
    groups: np.ndarray | None
    doubly_robust: bool
    run: Callable

    def by_rows(self, score: RowScore, rng: np.random.Generator) -> Evaluation:
        """Evaluate a score whose per-row influence is known."""
        tested, n_folds = np.flatnonzero(self.times_tested), len(self.splits)
        # Every fold's model also predicts a few common rows, to show how much the models differ.
        n_probes = min(len(tested), int(np.clip(self.times_tested.sum() / n_folds / 12, 24, 200)))
        probes = rng.choice(tested, n_probes, replace=False)
        batches = [np.r_[test, probes] for _, test in self.splits]
        tasks = [
            (model, train, rows, score)
            for model in self.models
            for (train, _), rows in zip(self.splits, batches, strict=True)
        ]
        results = iter(self.run(self.work.terms, tasks))
        sizes = np.array([len(rows) for rows in batches])
        folds, rows = np.repeat(np.arange(n_folds), sizes), np.concatenate(batches)
        is_probe = np.arange(len(rows)) >= (sizes.cumsum() - n_probes)[folds]
        places = (np.cumsum(self.times_tested > 0) - 1)[rows]
        parts = np.where(is_probe, 0.0, 1 / self.times_tested[rows])
        shares = self.diagnostics.shares[places] * parts
        sampling = [self.work.sampling[test] for _, test in self.splits]
        scores, unweighted, values = [], [], np.empty((len(rows), len(self.models)), order="F")
        for j in range(len(self.models)):
            terms = list(islice(results, n_folds))
            weighted, values[:, j] = score.linearise(np.concatenate(terms), shares, folds)
            scores.append(weighted)
            unweighted.append(_source_score(score, [part[:-n_probes] for part in terms], sampling))
        if not np.isfinite(scores).all():
            raise ValueError(
                "The score is undefined under these weights: y is constant, or a class has no "
                "weight beside another in any fold. Use another score, or larger folds."
            )
        per_row = sum_by(values * parts[:, None], places)
        means = estimate_means(
            self.diagnostics, self.error, per_row, self.groups, self.doubly_robust
        )
        estimates = replace(means, values=scores + (means.values - shares @ values))
        probed = values[is_probe].reshape(n_folds, n_probes, -1)
        return Evaluation(estimates, np.array(unweighted), self._inflation(probed, per_row))

    def _inflation(self, probed: np.ndarray, per_row: np.ndarray) -> np.ndarray:
        """Compare the jackknife variance that training gives a row's value with that over rows."""
        share = np.mean([len(train) for train, _ in self.splits]) / len(self.times_tested)
        noise = (probed - probed.mean(axis=0)).reshape(-1, probed.shape[-1])
        training, rows = (_pair_variances(v) for v in (noise, per_row - per_row.mean(axis=0)))
        ratio = training * share / max(1 - share, 1e-9) / rows.clip(1e-300)
        return np.minimum(1 + ratio, MAX_INFLATION)

    def by_bootstrap(
        self, scorer: Any, n_resamples: int, refitted: np.ndarray, rng: np.random.Generator
    ) -> Evaluation:
        """Evaluate any scorer, by a Bayesian bootstrap of the rows and of the ratio's samples."""
        tested = self.times_tested > 0
        check_memory(
            16 * (n_resamples + 1) * self.times_tested.sum(), "The bootstrap", "Lower n_resamples."
        )
        weights = np.zeros((n_resamples + 1, len(tested)))
        weights[:, tested] = self._factors(n_resamples, rng)
        weights[:, tested] *= self.diagnostics.shares / self.times_tested[tested]
        rarest, n_folds = self._rarest_class(), len(self.splits)
        per_fold = rarest * self.times_tested[tested].mean() / n_folds
        pool = n_folds > 1 and per_fold < MIN_PER_FOLD
        scores = (self._pooled if pool else self._averaged)(scorer, weights)
        weighted = scores[:, 1:].T
        # A score may rest on the rarest class, and on m rows this bootstrap finds only
        # (m - 1) / (m + 1) of the variance.
        dof = max(rarest - 1, _MIN_CLASS_DOF)
        deviations = (weighted[1:] - weighted[1:].mean(axis=0)) * np.sqrt(1 + 2 / dof)
        deviations[:, np.ptp(weighted, axis=0) <= 1e-12 * np.abs(weighted[0])] = 0
        units = sum_by(self.diagnostics.shares[:, None], self.groups)
        k = len(self.models)
        estimates = Estimates(
            weighted[0],
            deviations / np.sqrt(n_resamples),
            unseen=self.diagnostics.unexplained**2
            * deviations.T
            @ deviations
            / n_resamples
            / (units**2).sum(),
            pull=np.zeros(k),
            # The replicates are twice as skewed as the estimate is.
            skewness_factor=np.sqrt(n_resamples) / 2,
            max_dof=min(max(2.0, 1 / (units**2).sum() - 1), ratio_dof(self.error), dof),
        )
        refitted = refitted & (len(self.splits) > 1)
        inflation = np.where(refitted[:, None] | refitted, MAX_INFLATION, 1.0)
        return Evaluation(estimates, scores[:, 0], inflation)

    def _rarest_class(self) -> float:
        labels = read_outcome(self.work.y)
        if labels is None or labels.ndim > 1 or not all(map(is_classifier, self.models)):
            return np.inf
        return rarest_class(labels[self.times_tested > 0], self.diagnostics.shares)

    def _averaged(self, scorer: Any, weights: np.ndarray) -> np.ndarray:
        """Give each model's unweighted score, then its mean over folds under each `weights`."""
        by_fold = [weights[:, test] for _, test in self.splits]
        tasks = [
            (model, train, test, scorer, part)
            for model in self.models
            for (train, test), part in zip(self.splits, by_fold, strict=True)
        ]
        scores = np.reshape(
            self.run(self.work.replicates, tasks), (len(self.models), len(by_fold), -1)
        )
        masses = np.array([np.r_[1, part.sum(axis=1)] for part in by_fold])
        return (scores * masses).sum(axis=1) / masses.sum(axis=0)

    def _pooled(self, scorer: Any, weights: np.ndarray) -> np.ndarray:
        """Give the same for one score of all the out-of-fold predictions."""
        tasks = [(model, *split, scorer) for model in self.models for split in self.splits]
        answers = iter(self.run(self.work.answers, tasks))
        rows = np.concatenate([test for _, test in self.splits])
        shared = rows, scorer, weights[:, rows]
        tasks = [(list(islice(answers, len(self.splits))), *shared) for _ in self.models]
        return np.array(self.run(self.work.pooled_replicates, tasks, label="Scoring"))

    def _factors(self, n_resamples: int, rng: np.random.Generator) -> np.ndarray:
        """Give factors on the weights: first for the estimate, then for each replicate."""
        n = len(self.diagnostics.shares)
        if self.error is None:
            return np.array(
                [np.ones(n), *(multipliers(n, self.groups, rng) for _ in range(n_resamples))]
            )
        pairs = islice(self.error.recalibrations(self.groups, rng), n_resamples + 1)
        factors = np.array([bootstrap * tilt for bootstrap, tilt in pairs])
        return factors if self.doubly_robust else factors / factors[0]


def _pair_variances(centred: np.ndarray) -> np.ndarray:
    """Give the mean square of the difference between each pair of columns."""
    products = centred.T @ centred / len(centred)
    return (products.diagonal()[:, None] + products.diagonal() - 2 * products).clip(0)


def _source_score(score: RowScore, terms: list[np.ndarray], sampling: list[np.ndarray]) -> float:
    """Give the mean over folds, as cross_validate does, or the pooled score if folds are tiny."""
    scores = [score.value(t, w / w.sum()) for t, w in zip(terms, sampling, strict=True) if w.any()]
    if np.isfinite(scores).all():
        return float(np.mean(scores))
    weights = np.concatenate(sampling)
    return score.value(np.concatenate(terms), weights / weights.sum())
