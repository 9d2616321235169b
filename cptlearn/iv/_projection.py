"""Take the controls out of an equation, and check its rank conditions.

Throughout this package a block of variables has shape (n_variables, n_rows), so that each
variable is contiguous.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np

from .._tables import check_memory

# A variable with less than this share of its spread left is taken to have none.
NEGLIGIBLE = 1e-6
# The relative error that a long sum of floats may gather.
ROUNDING = 1e-14
# So many rows of a few dozen variables stay in a core's cache between passes.
_CHUNK_ROWS = 8192
# The least eigenvalue that a correlation matrix resolves, and one that costs just four digits.
_GRAM_FLOOR, _WELL_CONDITIONED = 1e-13, 1e-4
# Far above rounding, and far below any share of variance that matters.
_RIDGE = 1e-10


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


def chunks(n_rows: int) -> list[slice]:
    """Cut the rows into runs, so that long tables need no temporary copy and no second trip."""
    return [slice(start, start + _CHUNK_ROWS) for start in range(0, n_rows, _CHUNK_ROWS)]


def norms(values: np.ndarray) -> np.ndarray:
    """Give the length of each variable."""
    return np.sqrt(np.vecdot(values, values))


def centre(values: np.ndarray, weights: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Give centred copies, times the roots of any weights (whose mean is 1), and the means."""
    centred = np.empty(values.shape)
    for rows in chunks(values.shape[1]):
        centred[:, rows] = values[:, rows]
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


def orthonormalize(
    values: np.ndarray, tolerance: float = 1e-10, *, overwrite: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Give an orthonormal basis of the variables' span, and the matrix that maps them to it.

    Directions shorter than `tolerance`, among variables of length 1, are dropped.
    """
    if not len(values):
        return values, np.empty((0, 0))
    gram = values @ values.T
    scale = np.sqrt(gram.diagonal())
    scale[scale == 0] = 1
    spread, axes = np.linalg.eigh(gram / np.outer(scale, scale))
    transform = (axes / np.sqrt(np.maximum(spread, _GRAM_FLOOR))).T / scale
    basis = values if overwrite else np.empty(values.shape)
    for rows in chunks(values.shape[1]):
        basis[:, rows] = transform @ values[:, rows]
    if spread.min() > _WELL_CONDITIONED:
        return basis, transform
    # The Gram matrix squares the condition number; a second pass wins the lost digits back.
    spread, axes = np.linalg.eigh(basis @ basis.T)
    kept = spread > min(tolerance**2 / _GRAM_FLOOR, 0.5)
    again = (axes[:, kept] / np.sqrt(spread[kept])).T
    return again @ basis, again @ transform


def partial_out(blocks: list[np.ndarray], basis: np.ndarray) -> list[np.ndarray]:
    """Leave residuals on an orthonormal basis in place, zero if negligible; give the loadings."""
    loadings = [np.zeros((len(values), len(basis))) for values in blocks]
    pairs = [pair for pair in zip(blocks, loadings, strict=True) if pair[1].size]
    for rows, (values, loading) in product(chunks(basis.shape[1]), pairs):
        loading += values[:, rows] @ basis[:, rows].T
    for rows, (values, loading) in product(chunks(basis.shape[1]), pairs):
        values[:, rows] -= loading @ basis[:, rows]
    for values, loading in pairs:
        values[norms(values) <= NEGLIGIBLE * norms(loading)] = 0
    return loadings


def scaled_cholesky(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the Cholesky factor for the variables scaled to length 1, and their lengths."""
    scale = np.sqrt(gram.diagonal())
    scale[scale == 0] = 1
    # The ridge lets collinear variables through, as ones that explain nothing.
    return np.linalg.cholesky(gram / np.outer(scale, scale) + _RIDGE * np.eye(len(gram))), scale


def nested_residuals(gram: np.ndarray, n_targets: int) -> np.ndarray:
    """Give the share of each last variable left by none, one, ... of the variables before them."""
    factor, _ = scaled_cholesky(gram)
    left = np.cumsum(factor[-n_targets:, ::-1] ** 2, axis=1)[:, ::-1]
    return left[:, : len(gram) - n_targets + 1]


def require_room(n_rows: int, n_columns: int) -> None:
    """Refuse an equation whose working copies and Gram matrices would not fit in memory."""
    # Three copies of the rows, and four square matrices for an eigendecomposition.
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
        parts = zip(names, axes[:, 0] ** 2, strict=True)
        involved = [name for name, share in parts if share > NEGLIGIBLE]
        raise ValueError(
            f"The rank condition fails: the {role}s {', '.join(involved)} are collinear, given "
            "the controls. Drop one of them."
        )


def find_copies(variable: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Mark the variables that are multiples of this one."""
    return np.abs(values @ variable) > (1 - NEGLIGIBLE**2) * np.linalg.norm(variable) * norms(
        values
    )


def require_outcome_absent(y: np.ndarray, block: Block, argument: str) -> None:
    """Refuse a block that holds the outcome itself."""
    copies = find_copies(y, block.values)
    if copies.any():
        raise ValueError(
            f"Column {block.names[copies.argmax()]} of {argument} duplicates y. Drop that column."
        )
