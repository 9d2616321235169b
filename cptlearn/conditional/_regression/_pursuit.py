"""Projection pursuit (Friedman and Stuetzle, 1981): directions along which the target curves."""

import numpy as np

from ._projection import Projection
from ._terms import Atoms, Index

_MOST_INPUTS = 200
_WAVES = np.arange(1, 9) * np.pi


def _centred(
    fit: Projection, atoms: Atoms, inputs: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    columns = fit.design.centre(atoms.stack(inputs))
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
    """Turn the direction by Gauss-Newton steps, so that a smooth curve along it fits better."""
    columns, weights = atoms.stack(index.inputs), index.weights
    residuals = fit.residuals[:, fit.unexplained.argmin()]
    best, least = weights, np.inf
    for _ in range(6):
        weights = weights / ((columns @ weights).std() or 1.0)
        values = columns @ weights
        squashed = np.tanh(values / 3)
        phases = np.outer(_WAVES, (squashed + 1) / 2).T
        curves = fit.project(np.column_stack([values**2, np.cos(phases)]))
        coefficients = _solve(curves, residuals)
        left = residuals - curves @ coefficients
        if left @ left > least * (1 - 1 / len(left)):
            break
        best, least = weights, left @ left
        slope = -np.sin(phases) @ (coefficients[1:] * _WAVES) * (1 - squashed**2) / 6
        slope += 2 * coefficients[0] * values
        turns = fit.project(columns * slope[:, None])
        weights = weights + _solve(np.column_stack([turns, curves]), left)[: len(weights)]
    return Index(index.inputs, best)


def _solve(columns: np.ndarray, target: np.ndarray) -> np.ndarray:
    gram = columns.T @ columns
    # The damping also settles the direction's length, which the curve cannot tell.
    gram += np.diag(1e-4 * gram.diagonal() + 1e-9 * len(target))
    return np.linalg.solve(gram, columns.T @ target)
