"""Categorical controls, taken out of variables without building their dummies.

A factor is a column of codes 0, 1, ..., each of which occurs.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from ._projection import NEGLIGIBLE, norms

# The residual at which conjugate gradients stop, as a share of the variable's length. It is far
# enough above rounding that they never wander along the directions in which factors overlap.
_TOLERANCE = 1e-11


class FixedEffects:
    """Least squares on the dummies of several factors, the one with most levels first.

    That factor is eliminated exactly, by its means. Conjugate gradients solve what is left of the
    normal equations (the Schur complement), on tables of counts and not on the rows.
    """

    def __init__(self, factors: Sequence[np.ndarray], weights: np.ndarray | None) -> None:
        dummies, self._lengths = zip(*(_unit_dummies(f, weights) for f in factors), strict=True)
        self._first = dummies[0]
        self._rest = sparse.hstack(dummies[1:], format="csr") if len(factors) > 1 else None
        if self._rest is not None:
            transposed = self._rest.T.tocsr()
            self._gram, self._cross = transposed @ self._rest, transposed @ self._first

    def remove(self, values: np.ndarray) -> np.ndarray:
        """Subtract the fit in place; give each variable's effect at every level of every factor."""
        before, lengths = norms(values), np.concatenate(self._lengths)
        effects = np.empty((len(values), len(lengths)))
        for variable, length, out in zip(values, before, effects, strict=True):
            first, rest = self._first.T @ variable, np.empty(0)
            if self._rest is not None:
                rest = self._solve(self._rest.T @ variable - self._cross @ first, length)
                first -= self._cross.T @ rest
                variable -= self._rest @ rest
            variable -= self._first @ first
            out[:] = np.append(first, rest) / lengths
        values[norms(values) <= NEGLIGIBLE * before] = 0
        return effects

    def _solve(self, target: np.ndarray, length: float) -> np.ndarray:
        from scipy.sparse.linalg import LinearOperator, cg

        gram, cross, transposed = self._gram, self._cross, self._cross.T
        schur = LinearOperator(
            gram.shape, lambda v: gram @ v - cross @ (transposed @ v), dtype=float
        )
        # Exact arithmetic needs at most a step for each level; the rest is room for rounding.
        n_steps = 10 * len(target) + 1000
        solution, failed = cg(schur, target, rtol=0, atol=_TOLERANCE * length, maxiter=n_steps)
        if failed:
            raise ValueError(
                "The categories in given overlap in too few rows for their effects to be told "
                "apart. Drop one of those columns, or merge its rare levels."
            )
        return solution


def _unit_dummies(
    factor: np.ndarray, weights: np.ndarray | None
) -> tuple[sparse.csr_array, np.ndarray]:
    """Give the dummies times the weights' roots, scaled to length 1, and their lengths."""
    lengths = np.sqrt(np.bincount(factor, weights))
    entries = (1 if weights is None else np.sqrt(weights)) / lengths[factor]
    shape = len(factor), len(lengths)
    return sparse.csr_array((entries, factor, np.arange(len(factor) + 1)), shape), lengths


def mark_singletons(factors: Sequence[np.ndarray], n_rows: int) -> np.ndarray:
    """Mark the rows that are alone in a level, or become so once others go.

    Their own dummies fit them exactly, so they carry no information, and would only overstate
    the numbers of rows and clusters (Correia, 2015).
    """
    alone, rows = np.zeros(n_rows, bool), np.arange(n_rows)
    # Once a level has one row left, the sum of its rows' positions is that row.
    tallies = [(factor, np.bincount(factor), np.bincount(factor, rows)) for factor in factors]
    found = [sums[counts == 1] for _, counts, sums in tallies]
    while any(map(len, found)):
        rows = np.unique(np.concatenate(found)).astype(np.intp)
        alone[rows], found = True, []
        for factor, counts, sums in tallies:
            levels = factor[rows]
            np.subtract.at(counts, levels, 1)
            np.subtract.at(sums, levels, rows)
            found.append(sums[levels[counts[levels] == 1]])
    return alone


def count_effects(factors: Sequence[np.ndarray]) -> int:
    """Give the rank of the factors' dummies beside an intercept; for three or more, a bound.

    Two factors share one redundant dummy for each connected component of the graph that links
    their levels (Abowd, Creecy and Kramarz, 2002).
    """
    return sum(
        int(factor.max()) + 1 - max((_n_components(factor, f) for f in factors[:j]), default=1)
        for j, factor in enumerate(factors)
    )


def _n_components(first: np.ndarray, second: np.ndarray) -> int:
    from scipy.sparse.csgraph import connected_components

    # Linking each row's level to one that shares its level of `second` connects the same levels.
    partner = np.empty(second.max() + 1, np.intp)
    partner[second] = first
    size = int(first.max()) + 1
    links = sparse.csr_array((np.ones(len(first), bool), (first, partner[second])), (size, size))
    return connected_components(links, directed=False, return_labels=False)
