"""Projection pursuit (Friedman and Stuetzle, 1981): directions along which the target curves."""

import numpy as np

from ._projection import Projection
from ._terms import Atoms, Index

_MOST_INPUTS = 200
_WAVES = np.arange(1, 9) * np.pi


def _centred(
    fit: Projection, atoms: Atoms, inputs: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    columns = atoms.stack(inputs)
    columns = columns if fit.design.levels is None else fit.design.centre(columns)
    return columns, columns.T @ columns + 1e-8 * len(columns) * np.eye(len(inputs))


def fitted_direction(fit: Projection, atoms: Atoms, inputs: tuple[int, ...]) -> Index | None:
    """Give the least-squares mix of `inputs`, for the target that they explain best."""
    if not 2 <= len(inputs) <= min(_MOST_INPUTS, len(fit) / 2):
        return None
    columns, gram = _centred(fit, atoms, inputs)
    return Index(
        inputs, np.linalg.solve(gram, columns.T @ fit.targets[:, fit.unexplained.argmin()])
    )


def curved_direction(fit: Projection, atoms: Atoms, inputs: tuple[int, ...]) -> Index | None:
    """Give the principal Hessian direction (Li, 1992), which sees curves with no slope."""
    if not 2 <= len(inputs) <= min(_MOST_INPUTS, len(fit) / 5):
        return None
    columns, gram = _centred(fit, atoms, inputs)
    whitener = np.linalg.inv(np.linalg.cholesky(gram))
    hessian = (columns.T * fit.residuals[:, fit.unexplained.argmin()]) @ columns
    values, vectors = np.linalg.eigh(whitener @ hessian @ whitener.T)
    return Index(inputs, whitener.T @ vectors[:, np.abs(values).argmax()])


def refine(fit: Projection, atoms: Atoms, index: Index) -> Index:
    """Turn the direction so that a smooth curve along it fits better, and drop idle columns."""
    if np.abs(index.weights).max() > 0.95 * np.linalg.norm(index.weights):
        return Index(index.inputs[:1], index.weights[:1])
    index, error = _gauss_newton(fit, atoms, index, 5)
    needed = np.abs(index.weights) > 2.5 * error
    # Many small weights together are a direction, though no single one is significant.
    if needed.all() or (index.weights[~needed] ** 2).sum() > 3 * (~needed).sum() * error**2:
        return index
    index = Index(tuple(np.array(index.inputs)[needed].tolist()), index.weights[needed])
    return _gauss_newton(fit, atoms, index, 3)[0] if needed.sum() > 1 else index


def _gauss_newton(fit: Projection, atoms: Atoms, index: Index, steps: int) -> tuple[Index, float]:
    """Give the improved index, and a rough standard error of its weights."""
    columns, weights = atoms.stack(index.inputs), index.weights
    residuals = fit.residuals[:, fit.unexplained.argmin()]
    best, least, error = weights, np.inf, 0.0
    for _ in range(steps):
        weights = weights / ((columns @ weights).std() or 1.0)
        values = columns @ weights
        squashed = np.tanh(values / 3)
        phases = np.outer(_WAVES, (squashed + 1) / 2).T.astype(np.float32)  # For quick cosines.
        curves = fit.project(np.vstack([values**2, np.cos(phases.T)]).T)
        coefficients = _solve(curves, residuals)
        left = residuals - curves @ coefficients
        if left @ left > least * (1 - 1 / len(left)):
            break
        slope = -np.sin(phases) @ (coefficients[1:] * _WAVES) * (1 - squashed**2) / 6
        slope += 2 * coefficients[0] * values
        turns = fit.project(columns * slope[:, None])
        best, least = weights, left @ left
        error = np.sqrt(least / len(left) / (np.median((turns**2).sum(axis=0)) + 1e-300))
        weights = weights + _solve(np.hstack([turns, curves]), left)[: len(weights)]
    return Index(index.inputs, best), float(error)


def _solve(columns: np.ndarray, target: np.ndarray) -> np.ndarray:
    gram = columns.T @ columns
    # The damping also settles the direction's length, which the curve cannot tell.
    gram += np.diag(1e-4 * gram.diagonal() + 1e-9 * len(target))
    return np.linalg.solve(gram, columns.T @ target)
