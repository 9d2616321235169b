"""Logistic, multinomial and Poisson regression, with held-out predictions in closed form."""

import numpy as np
from scipy.special import expit, log_softmax, softmax

from .._random import assign_folds

# Each Newton step inverts a matrix of this size.
_MOST_COEFFICIENTS = 2500
_MOST_PER_ROW = 5
_LEAST_SIGNAL = 0.1  # Over the noise, in a direction that is worth a coefficient.


def _linear_mixes(columns: np.ndarray) -> np.ndarray:
    """Give the factor that standardises each column, or a matrix that also rotates them."""
    spread = columns.std(axis=0)
    factors = 1 / np.where(spread > 1e-12, spread, np.inf)
    if columns.shape[1] <= len(columns):
        return factors
    # The penalised solution lies in the row space, which is the smaller one here.
    standard = (columns - columns.mean(axis=0)) * factors
    return factors[:, None] * np.linalg.svd(standard, full_matrices=False)[2].T


def _leading_mixes(features: np.ndarray) -> np.ndarray:
    """Give the directions that a least-squares fit with unit prior variance would use at all."""
    centred = features - features.mean(axis=0)
    values, axes = np.linalg.eigh(centred.T @ centred)
    kept = values >= min(_LEAST_SIGNAL, values[-1])
    return axes[:, kept] * np.sqrt(len(features) / (values[-1] + 1e-300))


class TooManyCoefficientsError(ValueError):
    """Newton's method would take too long."""


class GeneralisedLinear:
    """A ridge-penalised model with its canonical link, fitted by Newton's method.

    `features` are linear columns, which it standardises, and then any blocks of further features.
    `targets` has one column (a binary outcome or, with `counts`, a non-negative one) or one
    indicator for each class. With no `penalty`, MacKay's evidence rule sets each block's. Held-out
    predictions take one Newton step from the full fit (Rad and Maleki, 2020).
    """

    def __init__(
        self,
        features: list[np.ndarray],
        targets: np.ndarray,
        *,
        counts: bool = False,
        penalty: float | None = None,
        most: int = _MOST_COEFFICIENTS,
    ) -> None:
        self._counts, self._width = counts, targets.shape[1]
        self._centres = [block.mean(axis=0) for block in features]
        self._mixes = [_linear_mixes(features[0]), *map(_leading_mixes, features[1:])]
        rows = self._rows(features)
        size = rows.shape[1] * self._width
        limit = min(most, _MOST_PER_ROW * max(len(rows), 200))
        if size > limit:
            raise TooManyCoefficientsError(
                f"The model would have {size:,} coefficients ({self._width} for each of "
                f"{rows.shape[1]} columns), and the limit for {len(rows):,} rows is {limit:,}. "
                "Merge rare classes, drop columns, or use AutoConditional."
            )
        self._solve(rows, targets, penalty)

    def _rows(self, features: list[np.ndarray]) -> np.ndarray:
        blocks = zip(features, self._centres, self._mixes, strict=True)
        parts = [m.T @ (f - c).T if m.ndim == 2 else ((f - c) * m).T for f, c, m in blocks]
        return np.vstack([np.ones(len(features[0])), *parts]).T

    def _mean(self, eta: np.ndarray) -> np.ndarray:
        if self._counts:
            return np.exp(eta.clip(-30, 30))
        return expit(eta) if self._width == 1 else softmax(eta, axis=1)

    def _loss(self, eta: np.ndarray, targets: np.ndarray) -> float:
        if self._width > 1:
            return -float((targets * log_softmax(eta, axis=1)).sum())
        partition = np.exp(np.minimum(eta, 200)) if self._counts else np.logaddexp(0, eta)
        return float((partition - targets * eta).sum())

    def _weight(self, mean: np.ndarray, a: int, b: int) -> np.ndarray:
        return mean[:, a] if self._counts else mean[:, a] * ((a == b) - mean[:, b])

    def _information(self, rows: np.ndarray, mean: np.ndarray) -> np.ndarray:
        d, k = rows.shape[1], self._width
        blocks = np.empty((k, d, k, d))
        for a in range(k):
            for b in range(a + 1):
                blocks[a, :, b] = blocks[b, :, a] = (rows.T * self._weight(mean, a, b)) @ rows
        return blocks.reshape(k * d, k * d)

    def _solve(self, rows: np.ndarray, targets: np.ndarray, penalty: float | None) -> None:
        d, k = rows.shape[1], self._width
        beta, share = np.zeros((k, d)), targets.mean(axis=0) + 1e-10
        beta[:, 0] = np.log(share if self._counts or k > 1 else share / (1 + 2e-10 - share))
        sizes = np.array([1, *(mixes.shape[-1] for mixes in self._mixes)])
        block = np.tile(np.repeat(np.arange(len(sizes)), sizes), k)
        strength = np.full(len(sizes), 1.0 if penalty is None else penalty)
        eta = rows @ beta.T
        loss = self._loss(eta, targets)
        for _ in range(50):
            mean, ridge = self._mean(eta), np.where(block > 0, strength[block], 0.0) + 1e-8
            information = self._information(rows, mean)
            self._hessian = information + np.diag(ridge)
            inverse = np.linalg.inv(self._hessian)
            gradient = ((targets - mean).T @ rows).ravel() - ridge * beta.ravel()
            step = (inverse @ gradient).reshape(k, d)
            gain, objective = gradient @ step.ravel(), loss + ridge @ beta.ravel() ** 2 / 2
            for _ in range(30):
                eta = rows @ (beta + step).T
                loss = self._loss(eta, targets)
                if loss + ridge @ (beta + step).ravel() ** 2 / 2 <= objective + 1e-9:
                    break
                step /= 2
            beta += step
            if gain < (1e-2 if penalty is None else 1e-10):
                break
            if penalty is None and d > 1:
                freedom = np.bincount(block, 1 - ridge * inverse.diagonal())
                strength = (freedom / (np.bincount(block, beta.ravel() ** 2) + 1e-9)).clip(
                    1e-3, 1e4
                )
        self._beta = beta

    def predict(self, features: list[np.ndarray]) -> np.ndarray:
        """Give the fitted means."""
        return self._mean(self.link(features))

    def link(self, features: list[np.ndarray]) -> np.ndarray:
        """Give the fitted log odds, or log means."""
        return self._rows(features) @ self._beta.T

    def held_out(
        self,
        features: list[np.ndarray],
        targets: np.ndarray,
        groups: np.ndarray | None,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """Give each training row's mean from the fit without it, or without its group's fold."""
        rows, k = self._rows(features), self._width
        eta = rows @ self._beta.T
        mean = self._mean(eta)
        errors = targets - mean
        if groups is not None:
            folds = assign_folds(len(rows), 20, rng, groups)
            for fold in range(folds.max() + 1):
                held = folds == fold
                rest = self._hessian - self._information(rows[held], mean[held])
                rest += 1e-3 * np.eye(len(rest))
                step = np.linalg.solve(rest, (errors[held].T @ rows[held]).ravel())
                eta[held] -= (rows[held] @ step.reshape(k, -1).T).clip(-8, 8)
            return self._mean(eta)
        inverse = np.linalg.inv(self._hessian + 1e-3 * np.eye(len(self._hessian)))
        inverse = inverse.reshape(k, -1, k, rows.shape[1])
        reach, weights = np.empty((2, len(rows), k, k))
        for a in range(k):
            for b in range(k):
                reach[:, a, b] = np.einsum("ij,ij->i", rows @ inverse[a, :, b], rows)
                weights[:, a, b] = self._weight(mean, a, b)
        if k == 1:
            shift = reach[:, 0] * errors / np.maximum(1 - weights[:, 0] * reach[:, 0], 1e-3)
        else:
            shift = (reach @ np.linalg.solve(np.eye(k) - weights @ reach, errors[..., None]))[
                ..., 0
            ]
        return self._mean(eta - shift.clip(-8, 8))
