"""Whether the instruments of a given VAR(1) identify the effect."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .._tables import check_count, read_numbers
from ..results import Report, format_fields

# In natural units, a response smaller than this is rounding.
_TOLERANCE = 1e-9
# Rounding scatters an eigenvalue that is repeated m times by the m-th root of the precision.
# The mean of its copies is closer, but still less exact than the matrix.
_SCATTER, _EIGENVALUE_TOLERANCE = 1e-4, 1e-7


@dataclass(frozen=True, repr=False)
class Identifiability(Report):
    """What `var_identifiability` found.

    Attributes
    ----------
    niv, civ : bool
        Whether nuisance IV, with enough lags, and conditional IV identify the effect.
    rank, required_rank : int
        The rank of [M_I, M_XY M_I, ..., M_XY^d M_I], and the d + 1 that nuisance IV needs.
    repeated_eigenvalues : tuple
        Eigenvalues of M_XY that have more Jordan blocks than there are instruments.
    unreached_eigenvalues : tuple
        Other eigenvalues of M_XY with a Jordan block whose last coordinate no instrument moves.

    Examples
    --------
    >>> transition = [[0.5, 0, 0, 0], [0, 0.5, 0, 0], [1, 1, 0.3, 0], [0, 1, 2, 0.4]]
    >>> found = var_identifiability(transition)
    >>> found.niv, found.civ, found.rank
    (True, True, 2)
    """

    niv: bool
    civ: bool
    rank: int
    required_rank: int
    repeated_eigenvalues: tuple[complex, ...]
    unreached_eigenvalues: tuple[complex, ...]

    def _text(self) -> str:
        verdicts = {True: "identified", False: "not identified"}
        fields = [
            ("conditional IV", verdicts[self.civ]),
            ("nuisance IV", f"{verdicts[self.niv]}: rank {self.rank} of {self.required_rank}"),
            *(
                ("fails", f"Jordan blocks share the eigenvalue {v:.4g}")
                for v in self.repeated_eigenvalues
            ),
            *(
                ("fails", f"no instrument reaches the eigenvalue {v:.4g}")
                for v in self.unreached_eigenvalues
            ),
        ]
        return format_fields("Identifiability of the effect", fields)


def var_identifiability(
    transition: ArrayLike, *, n_instruments: int = 1, n_hidden: int = 1
) -> Identifiability:
    """Check whether a VAR(1)'s instruments identify the effect of X[t-1] on y[t].

    Let M_XY be the block of `transition` within (X, y), and M_I the block from the instruments to
    (X, y). Nuisance IV needs [M_I, M_XY M_I, ..., M_XY^d M_I] to have full row rank. With one
    instrument, that holds exactly when M_XY's Jordan blocks have different eigenvalues and the
    instrument moves the last coordinate of each.

    Parameters
    ----------
    transition : array-like of shape (n_series, n_series)
        A in S[t] = A S[t-1] + noise, with S ordered as instruments, hidden series, X, y.
    n_instruments, n_hidden : int, default=1

    Returns
    -------
    Identifiability

    Examples
    --------
    One instrument cannot tell apart two regressors with the same dynamics:

    >>> transition = [
    ...     [0.5, 0, 0, 0], [1, -0.6, 0, 0], [0.5, 0, -0.6, 0], [0, 1, 1, 0.3]
    ... ]
    >>> var_identifiability(transition, n_hidden=0)
    Identifiability of the effect
      conditional IV  not identified
      nuisance IV     not identified: rank 2 of 3
      fails           Jordan blocks share the eigenvalue -0.6
    """
    k = check_count(n_instruments, "n_instruments")
    first = k + check_count(n_hidden, "n_hidden", 0)
    matrix = read_numbers(transition, "transition").values
    _require_instrumental(matrix, k, first)
    drive, dynamics = matrix[first:, :k], matrix[first:, first:]
    size = len(dynamics)
    drive = drive / np.maximum(np.linalg.norm(drive, axis=0), np.finfo(float).tiny)
    scale = _natural_units(drive, dynamics)
    drive, dynamics = drive / scale[:, None], dynamics * scale / scale[:, None]

    # Kalman's controllability matrix has the rank of the subspace that the instruments reach.
    # Growing an orthonormal basis is stable where the matrix of powers is not.
    reached = drive
    for _ in range(size):
        axes, spread, _ = np.linalg.svd(reached)
        rank = int(np.count_nonzero(spread > _TOLERANCE))
        reached = np.hstack([axes[:, :rank], dynamics @ axes[:, :rank]])
        if not rank:
            break
    missed = _distinct(np.linalg.eigvals(axes[:, rank:].T @ dynamics @ axes[:, rank:]))
    shared = [
        size - np.linalg.matrix_rank(dynamics - v * np.eye(size), tol=_EIGENVALUE_TOLERANCE) > k
        for v in missed
    ]
    return Identifiability(
        niv=rank == size,
        civ=bool(np.linalg.matrix_rank(drive[:-1], tol=_TOLERANCE) == size - 1),
        rank=rank,
        required_rank=size,
        repeated_eigenvalues=tuple(v for v, s in zip(missed, shared, strict=True) if s),
        unreached_eigenvalues=tuple(v for v, s in zip(missed, shared, strict=True) if not s),
    )


def _natural_units(drive: np.ndarray, dynamics: np.ndarray) -> np.ndarray:
    """Size each series by its response, or else by its influence, so units cannot sway ranks."""
    links = np.abs(dynamics)
    responses = [np.linalg.matrix_power(links, j) @ np.abs(drive) for j in range(len(links))]
    scale = np.linalg.norm(np.hstack(responses), axis=1)
    while not scale.all():
        sized = scale > 0
        influence = (links[sized] / scale[sized, None]).max(axis=0, initial=0) * ~sized
        if influence.any():
            scale[influence.argmax()] = 1 / influence.max()
        else:
            scale[np.flatnonzero(~sized)[-1]] = 1
    return scale


def _distinct(eigenvalues: np.ndarray) -> list[complex]:
    """Merge the copies of a repeated eigenvalue, which rounding scatters about it."""
    close = np.abs(eigenvalues[:, None] - eigenvalues) < _SCATTER
    means = np.unique((close @ eigenvalues / close.sum(axis=1)).round(10))
    return [value.real if value.imag == 0 else value for value in means.tolist()]


def _require_instrumental(matrix: np.ndarray, k: int, first: int) -> None:
    if matrix.shape[0] != matrix.shape[1] or len(matrix) < first + 2:
        raise ValueError(
            f"transition must be square, with a row for each of {k} instrument(s), {first - k} "
            f"hidden series, at least one regressor and y, but has shape {matrix.shape}."
        )
    faults = {
        "other series drive the instruments": matrix[:k, k:],
        "the instruments drive a hidden series": matrix[k:first, :k],
        "X or y drives a hidden series": matrix[k:first, first:],
        "the instruments drive y directly": matrix[-1, :k],
    }
    for fault, entries in faults.items():
        if entries.any():
            raise ValueError(
                f"transition is not an instrumental VAR: {fault}. Its order must be instruments, "
                "hidden series, X, y."
            )
    if (radius := np.abs(np.linalg.eigvals(matrix)).max()) >= 1:
        raise ValueError(f"transition is not stable: its spectral radius is {radius:.4g}.")
