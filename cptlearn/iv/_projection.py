"""Take the controls out of an equation, and check its rank conditions.

Throughout this package a block of variables has shape (n_variables, n_rows), so that each
variable is contiguous.
"""

from dataclasses import dataclass

import numpy as np

from .._tables import check_memory

# A variable with less than this share of its spread left is taken to have none.
NEGLIGIBLE = 1e-6
# The relative error that a long sum of floats may gather.
ROUNDING = 1e-14


@dataclass
class Block:
    """Variables, with the names by which errors refer to them."""

    values: np.ndarray
    names: list[str]


@dataclass
class Equation:
    """y = X coef + nuisance + controls + error, with every variable centred and weighted."""

    y: np.ndarray
    X: Block
    nuisance: Block
    instruments: Block
    controls: Block
    n_absorbed: int = 1  # the degrees of freedom that centring and fixed effects took
    n_tied: int = 0  # those, here and among the controls, that clusters account for


def norms(values: np.ndarray) -> np.ndarray:
    """Give the length of each variable."""
    return np.sqrt(np.einsum("in,in->i", values, values))


def centre(values: np.ndarray, weights: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Give centred copies, times the roots of any weights (whose mean is 1), and the means."""
    centred = np.array(values, order="C")
    means = centred.mean(axis=1)
    centred -= means[:, None]
    # A variable that only rounding moves is constant.
    centred[norms(centred) <= ROUNDING * np.abs(means) * np.sqrt(values.shape[1])] = 0
    if weights is not None:
        shifts = centred @ weights / len(weights)
        means += shifts
        centred -= shifts[:, None]
        centred *= np.sqrt(weights)
    return centred, means


def orthonormalize(values: np.ndarray, tolerance: float = 1e-10) -> tuple[np.ndarray, np.ndarray]:
    """Give an orthonormal basis of the variables' span, and the matrix that maps them to it."""
    if not len(values):
        return values, np.empty((0, 0))
    gram = values @ values.T
    scale = np.sqrt(gram.diagonal())
    scale[scale == 0] = 1
    spread, axes = np.linalg.eigh(gram / np.outer(scale, scale))
    floor = 1e-13
    transform = (axes / np.sqrt(np.maximum(spread, floor))).T / scale
    basis = transform @ values
    if spread.min() > 1e-4:
        return basis, transform
    # The Gram matrix squares the condition number; a second pass wins the lost digits back.
    spread, axes = np.linalg.eigh(basis @ basis.T)
    kept = spread > min(tolerance**2 / floor, 0.5)
    again = (axes[:, kept] / np.sqrt(spread[kept])).T
    return again @ basis, again @ transform


def partial_out(values: np.ndarray, basis: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give residuals on an orthonormal basis, zero where negligible, and the loadings."""
    loadings = values @ basis.T
    if not loadings.size:
        return values, loadings
    residuals = loadings @ basis
    np.subtract(values, residuals, out=residuals)
    residuals[norms(residuals) <= NEGLIGIBLE * norms(loadings)] = 0
    return residuals, loadings


def scaled_cholesky(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the Cholesky factor for the variables scaled to length 1, and their lengths."""
    scale = np.sqrt(gram.diagonal())
    scale[scale == 0] = 1
    # The ridge lets collinear variables through, as ones that explain nothing.
    return np.linalg.cholesky(gram / np.outer(scale, scale) + 1e-10 * np.eye(len(gram))), scale


def nested_residuals(gram: np.ndarray, n_targets: int) -> np.ndarray:
    """Give the share of each last variable left by none, one, ... of the variables before them."""
    factor, _ = scaled_cholesky(gram)
    left = np.cumsum(factor[-n_targets:, ::-1] ** 2, axis=1)[:, ::-1]
    return left[:, : len(gram) - n_targets + 1]


def require_room(n_rows: int, n_columns: int) -> None:
    """Refuse an equation whose working copies and Gram matrices would not fit in memory."""
    check_memory(
        8 * n_columns * (3 * n_rows + 4 * n_columns),
        f"An equation with {n_columns:,} columns and {n_rows:,} rows",
        "Use fewer columns, categories or lags.",
    )


def require_full_rank(values: np.ndarray, names: list[str], role: str) -> None:
    """Name the first variable that adds nothing to the controls and to those before it."""
    gram = values @ values.T
    scale = np.sqrt(gram.diagonal())
    if not scale.all():
        raise ValueError(
            f"The rank condition fails: {role} {names[scale.argmin()]} is constant, or collinear "
            "with the controls (which in time series include lags, trend and cycles), so it has no "
            "variation of its own. Drop it, or the controls that determine it."
        )
    spread, axes = np.linalg.eigh(gram / np.outer(scale, scale))
    if spread[0] <= NEGLIGIBLE**2:
        involved = [name for name, part in zip(names, axes[:, 0], strict=True) if abs(part) > 1e-3]
        raise ValueError(
            f"The rank condition fails: the {role}s {', '.join(involved)} are collinear, given "
            "the controls. Drop one of them."
        )


def find_copies(variable: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Mark the variables that are multiples of this one."""
    return np.abs(values @ variable) > (1 - 1e-12) * np.linalg.norm(variable) * norms(values)


def require_outcome_absent(y: np.ndarray, block: Block, argument: str) -> None:
    """Refuse a block that holds the outcome itself."""
    copies = find_copies(y, block.values)
    if copies.any():
        raise ValueError(
            f"Column {block.names[copies.argmax()]} of {argument} duplicates y. Drop that column."
        )
