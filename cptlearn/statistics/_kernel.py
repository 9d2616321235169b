"""Kernel statistics, for dependence that a covariance misses."""

from functools import partial

import numpy as np

from .._random import stream
from .._tables import check_count
from ..learning import Adjustment
from ._base import Problem, Scorer, Statistic
from ._covariances import Covariances
from ._outcome import OutcomeModel
from ._sums import Centred, ratio

_LANDMARKS_PER_FEATURE = 2
# Features are float32, so their ties need a wider tolerance than the usual 1e-9.
_TIE_SCALE = 1e4


class _Nystrom:
    """The leading principal components of a kernel, through its values at a few landmarks."""

    def __init__(
        self, points: np.ndarray, gaussian: bool, n_features: int, rng: np.random.Generator
    ) -> None:
        """`points` has shape (n_columns, n)."""
        self._gaussian = gaussian
        spread = points.std(axis=1)
        self._scale = 1 / np.where(spread > 0, spread, np.inf)[:, None, None]
        sample = points[:, rng.permutation(points.shape[1])[:4000], None]
        landmarks = _landmarks((sample * self._scale)[..., 0], _LANDMARKS_PER_FEATURE * n_features)
        distances = np.linalg.norm(landmarks[:, :, None] - landmarks[:, None], axis=0)
        if gaussian and distances.any():
            # The median leaves out ties, which can be most of the pairs.
            gaps = np.linalg.norm(np.diff((sample * self._scale)[..., 0]), axis=0)
            width = np.sqrt(2) * np.median(gaps[gaps > 0]) if gaps.any() else 1.0
            self._scale, landmarks = self._scale / width, landmarks / width
        self._landmarks = landmarks.astype(np.float32)[:, :, None, None]
        kernel = self._kernel(landmarks[:, :, None])[..., 0].astype(float)
        # Contrasts between landmarks span the centred kernel, also for a distance.
        centring = np.eye(len(kernel)) - 1 / len(kernel)
        values, vectors = np.linalg.eigh(centring @ kernel @ centring)
        kept = values > 1e-4 * max(values[-1], 1e-6)
        whitener = vectors[:, kept] / np.sqrt(values[kept])
        features = whitener.T @ self._kernel(sample * self._scale)[..., 0]
        centre = features.mean(axis=1, keepdims=True)
        variances, axes = np.linalg.eigh((features - centre) @ (features - centre).T)
        axes = axes[:, variances > 1e-3 * variances.max(initial=0)][:, -n_features:]
        self._weights = (whitener @ axes).T.astype(np.float32)
        self._centre = (axes.T @ centre).astype(np.float32)

    def _kernel(self, scaled: np.ndarray) -> np.ndarray:
        squares = np.zeros((), np.float32)
        for column, landmarks in zip(scaled.astype(np.float32), self._landmarks, strict=True):
            gaps = column - landmarks
            gaps *= gaps
            squares = gaps + squares if squares.ndim else gaps
        if self._gaussian:
            np.minimum(squares, 60, out=squares)  # Subnormal results are slow.
            return np.exp(np.negative(squares, out=squares), out=squares)
        return np.negative(np.sqrt(squares, out=squares), out=squares)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """Map (n_columns, n, size) to (n_features, n, size)."""
        kernel = self._kernel(points * self._scale)
        features = self._weights @ kernel.reshape(len(kernel), -1)
        features -= self._centre
        return features.reshape(len(features), *points.shape[1:])


def _landmarks(points: np.ndarray, count: int) -> np.ndarray:
    """Choose distinct points: quantiles of one column, or the first few of several."""
    if len(points) == 1:
        distinct = np.unique(points)
        return distinct[np.unique(np.linspace(0, len(distinct) - 1, count).round().astype(int))][
            None
        ]
    first = np.sort(np.unique(points, axis=1, return_index=True)[1])
    return points[:, first[: count * min(len(points), 3)]]


class _KernelStatistic(Statistic):
    counts_groups = True
    _gaussian: bool

    def __init__(self, outcome_model: OutcomeModel = None, *, n_features: int = 8) -> None:
        self.outcome_model = outcome_model
        self.n_features = n_features

    def prepare(self, problem: Problem) -> Scorer:
        """Build both feature maps, and give the function that scores copies."""
        n_features, rng = check_count(self.n_features, "n_features"), stream(problem.seed, 3)
        outcome, design, groups = problem.outcome, problem.design, problem.groups
        found = problem.residualise(self.outcome_model)
        plain = found.residuals
        y_features = _Nystrom(plain.T, self._gaussian, n_features, rng)(plain.T[:, :, None])
        residual = Centred(problem.moments, problem.moments.expected_features())
        reference = residual(problem.reference, slice(None))
        x_map = _Nystrom(reference[..., 0], self._gaussian, n_features, rng)
        x_features = x_map(reference)[..., 0].astype(float)
        if not len(y_features) or not len(x_features):
            return Scorer(_nothing, False)
        # The shape of y's noise may change with Z, so its features are residualised in turn.
        complexity = "linear" if self.outcome_model == "linear" else "smooth"
        regression = outcome.regress(design, y_features[..., 0].T.astype(float), groups, complexity)
        guards = [part.guard for part in found.parts if part.guard is not None]
        fit = regression.fit.with_columns(np.hstack(guards)) if guards else regression.fit
        parts = [Adjustment(fit, np.zeros_like(fit.residuals))]
        features = partial(_features, residual, x_map)
        covariances = Covariances(features, parts, regression.scale, np.float32)
        covariances.discount(problem, parts)
        grams = [f @ f.T for f in (x_features, covariances.residuals.astype(float))]
        expected = np.trace(grams[0]) * np.trace(grams[1]) / len(plain)
        unit = float(ratio(expected, np.sum(grams[0] ** 2) * np.sum(grams[1] ** 2)))
        score = partial(_score, covariances, expected if problem.exact else None, unit)
        return Scorer(score, False, _TIE_SCALE / np.sqrt(len(plain)), None, found.note, found.model)


def _features(residual: Centred, x_map: _Nystrom, copies: np.ndarray, rows: slice) -> np.ndarray:
    return x_map(residual(copies, rows))


def _score(
    covariances: Covariances, variance: float | None, unit: float, copies: np.ndarray
) -> np.ndarray:
    """Studentise, unless the law is exact and the `variance` that is expected can stand."""
    sums, variances = covariances(copies)
    total = variances.sum(axis=(0, 1)) if variance is None else np.asarray(variance)
    return ratio(np.sqrt(unit * (sums**2).sum(axis=(0, 1))), total)


def _nothing(copies: np.ndarray) -> np.ndarray:
    return np.zeros(copies.shape[2])


class HSIC(_KernelStatistic):
    """The Hilbert-Schmidt independence criterion of x's and y's residuals (Gretton et al., 2005).

    It sees dependence through a square or through the spread. The kernels are Gaussian, with
    the median distance as bandwidth, and a few Nystrom features make the time linear in n. The
    value is normalised like a correlation, and studentised unless the law is known.

    Parameters
    ----------
    outcome_model : estimator or {"trees", "smooth", "linear"}, optional
        The model of y given Z, as in `GCM`.
    n_features : int, default=8
        The most features for each of x and y.

    Examples
    --------
    >>> import numpy as np
    >>> from cptlearn import HSIC, conditional_permutation_test
    >>> z, u, v = np.random.default_rng(0).normal(size=(3, 300))
    >>> conditional_permutation_test(
    ...     z + u, z + u**2 + v, z, statistic=HSIC(), n_resamples=99, random_state=0
    ... ).pvalue
    0.01
    """

    name = "hsic"
    _gaussian = True


class DistanceCorrelation(_KernelStatistic):
    """The distance correlation of x's and y's residuals (Szekely, Rizzo and Bakirov, 2007).

    Columns are standardised, and a few Nystrom features make the time linear in n. The value is
    studentised unless the law is known.

    Parameters
    ----------
    outcome_model : estimator or {"trees", "smooth", "linear"}, optional
        The model of y given Z, as in `GCM`.
    n_features : int, default=8
        The most features for each of x and y; more come nearer to the exact value.

    Examples
    --------
    >>> import numpy as np
    >>> from cptlearn import DistanceCorrelation, conditional_permutation_test
    >>> x = np.linspace(-1, 1, 200)
    >>> result = conditional_permutation_test(x, x**2, statistic=DistanceCorrelation())
    >>> round(result.statistic, 1)
    0.5
    """

    name = "dcor"
    _gaussian = False
