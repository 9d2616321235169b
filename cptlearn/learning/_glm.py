"""Logistic, multinomial and Poisson regression, with held-out predictions in closed form."""

import numpy as np
from scipy.special import expit, log_softmax, softmax

from .._random import assign_folds

# Each Newton step inverts a matrix of this size.
_MOST_COEFFICIENTS = 2500
_MOST_PER_ROW = 5


class GeneralisedLinear:
    """A ridge-penalised model with its canonical link, fitted by Newton's method.

    `targets` has one column (a binary outcome or, with `counts`, a non-negative one) or one
    indicator for each class. With no `penalty`, it is set by MacKay's evidence rule. Held-out
    predictions take one Newton step from the full fit (Rad and Maleki, 2020).
    """

    def __init__(
        self,
        features: np.ndarray,
        targets: np.ndarray,
        *,
        counts: bool = False,
        penalty: float | None = None,
    ) -> None:
        self._counts, self._width = counts, targets.shape[1]
        self._centre, spread = features.mean(axis=0), features.std(axis=0)
        self._scale = np.where(spread > 1e-12, spread, np.inf)
        self._rotation = None
        if features.shape[1] > len(features):
            # The penalised solution lies in the row space, which is the smaller one here.
            standard = (features - self._centre) / self._scale
            self._rotation = np.linalg.svd(standard, full_matrices=False)[2].T
        rows = self._rows(features)
        size = rows.shape[1] * self._width
        limit = min(_MOST_COEFFICIENTS, _MOST_PER_ROW * max(len(rows), 200))
        if size > limit:
            raise ValueError(
                f"The model would have {size:,} coefficients ({self._width} for each of "
                f"{rows.shape[1]} columns), and the limit for {len(rows):,} rows is {limit:,}. "
                "Merge rare classes, drop columns, or use AutoConditional."
            )
        self._solve(rows, targets, penalty)

    def _rows(self, features: np.ndarray) -> np.ndarray:
        standard = (features - self._centre) / self._scale
        if self._rotation is not None:
            standard = standard @ self._rotation
        return np.vstack([np.ones(len(standard)), standard.T]).T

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
        slopes, strength = np.tile(np.arange(d) > 0, k), 1.0 if penalty is None else penalty
        eta = rows @ beta.T
        loss = self._loss(eta, targets)
        for _ in range(50):
            mean, ridge = self._mean(eta), np.where(slopes, strength, 0.0) + 1e-8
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
                freedom = slopes.sum() - strength * inverse.diagonal()[slopes].sum()
                strength = float(np.clip(freedom / ((beta[:, 1:] ** 2).sum() + 1e-9), 1e-3, 1e4))
        self._beta = beta

    def predict(self, features: np.ndarray) -> np.ndarray:
        """Give the fitted means."""
        return self._mean(self._rows(features) @ self._beta.T)

    def held_out(
        self,
        features: np.ndarray,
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
