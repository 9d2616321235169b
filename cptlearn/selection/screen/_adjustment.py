"""Grow the shared basis until new terms no longer move the statistics.

Only a function of Z that an exposure and an outcome share can bias their statistic, and such
functions add a matrix of low rank to the table of all statistics. Its singular vectors pool many
columns into a few, which show the function far more clearly than any one of them does. The
automatic regression is run on those few.
"""

import numpy as np

from ...learning import SharedBasis

_ROUNDS, _DIRECTIONS = 3, 2
# Terms are first sought in some of the rows. A function that accounts for a share of the variance
# shows in about 30 / share rows, and shifts a statistic by sqrt(n) * share; so 100 sqrt(n) rows of
# one pair show a shift of 0.3. Pooled columns need fewer.
_ROWS_PER_ROOT, _FEWEST_ROWS, _MOST_ROWS = 100, 2000, 30_000
# New terms matter if, beyond chance, they move the usual statistic or any one by this much. What a
# round leaves is about a third of what it removes, and a shift of 0.05 adds 2% to the rate at 1e-4.
_USUAL_SHIFT, _ANY_SHIFT, _CHANCE_SPREADS = 0.15, 1.0, 4.0
_LARGEST_STATISTIC = 4.0  # Beyond this, a few true effects would choose the directions.


class _Pilot:
    """Standardised samples of the exposures and of the outcomes."""

    def __init__(
        self, x: np.ndarray, errors: np.ndarray, y: np.ndarray, basis: SharedBasis
    ) -> None:
        self._x, self._y = x, y
        # Single precision is ample for choosing directions.
        self._left = [basis.quick_residuals(part).T for part in (errors, y)]
        self._n_terms = len(basis.nonlinear)

    def follow(self, basis: SharedBasis) -> tuple[np.ndarray, bool]:
        """Give how far the basis' new terms move each statistic, and whether that matters."""
        terms, self._n_terms = basis.nonlinear[self._n_terms :].T, len(basis.nonlinear)
        scores = [terms.T @ part for part in self._left]
        for part, score in zip(self._left, scores, strict=True):
            part -= (score.T @ terms.T).T
        (u, r), squares = self._left, [part**2 for part in self._left]
        spreads = np.sqrt(squares[0].T @ squares[1] + 1e-6)
        self.statistics = (u.T @ r / spreads).clip(-_LARGEST_STATISTIC, _LARGEST_STATISTIC)
        shifts, noise = scores[0].T @ scores[1] / spreads, [(terms**2).T @ part for part in squares]
        chance = np.sqrt(noise[0].T @ noise[1]) / spreads
        widespread = np.mean(shifts**2 - chance**2) > _USUAL_SHIFT**2
        return shifts, widespread or (np.abs(shifts) - _CHANCE_SPREADS * chance).max() > _ANY_SHIFT

    def pooled(self, table: np.ndarray, count: int) -> np.ndarray:
        """Pool the exposures, and the outcomes, along the leading singular vectors of `table`."""
        left, _, right = np.linalg.svd(table, full_matrices=False)
        return np.hstack([self._x @ left[:, :count], self._y @ right[:count].T])


def adjusting_basis(
    linear: SharedBasis, x: np.ndarray, errors: np.ndarray, y: np.ndarray, rng: np.random.Generator
) -> SharedBasis:
    """Add general terms, then learned ones; `errors` is what `x`'s own models leave of it."""
    pilot, basis = _Pilot(x, errors, y, linear), linear.with_general_terms(rng)
    n_pairs = x.shape[1] * y.shape[1]
    few = int(np.clip(_ROWS_PER_ROOT * len(x) ** 0.5 / n_pairs**0.25, _FEWEST_ROWS, _MOST_ROWS))
    # Where general terms were needed, finer ones may be; a flaw that they miss shows in the table.
    smooth = pilot.follow(basis)[0]
    hints = [pilot.pooled(smooth, _DIRECTIONS)] if min(smooth.shape) > 1 and smooth.any() else []
    for _ in range(_ROUNDS):
        targets = np.hstack([*hints, pilot.pooled(pilot.statistics, 1 if hints else _DIRECTIONS)])
        basis, hints = basis.with_learned_terms(targets, few, rng), []
        shifts, harmful = pilot.follow(basis)
        if not harmful:
            break
        basis = basis.with_learned_terms(pilot.pooled(shifts, 1), _MOST_ROWS, rng)
        pilot.follow(basis)
    return basis
