"""Evidence of a curve, from the residuals' sums over quantile bins of a column."""

import math
from functools import cache

import numpy as np
from scipy import sparse

from ._binning import rank_bins
from ._projection import Projection, log_evidence, outside_mixes
from ._terms import Spline

# With more columns than this, joint functions are sought only where there is a sign of them.
FEW_COLUMNS = 12
_FINE = 256


@cache
def cosines(n_bins: int) -> np.ndarray:
    """Give the orthonormal cosines on `n_bins` bins, less the constant, from slow to fast."""
    phases = np.outer(np.arange(n_bins) + 0.5, np.arange(1, n_bins))
    return np.cos(np.pi * phases / n_bins) * np.sqrt(2 / n_bins)


class Bins:
    """Quantile bins of many columns, summed over by one sparse product."""

    def __init__(self, matrix: np.ndarray) -> None:
        n, p = matrix.shape
        self.n_bins = count_bins(n, p)
        bins = np.array([rank_bins(column, self.n_bins) for column in matrix.T], np.int32).T
        rows = (bins + self.n_bins * np.arange(p, dtype=np.int32)).ravel()
        self._sums = sparse.csc_array(
            (np.ones(n * p, np.float32), rows, np.arange(n + 1, dtype=np.int32) * p),
            shape=(p * self.n_bins, n),
        )
        counts = np.bincount(rows, minlength=p * self.n_bins)
        self._scale = 1 / np.sqrt(np.maximum(counts, 1))
        self.bins = bins if p <= FEW_COLUMNS else None

    def power(self, residuals: np.ndarray) -> np.ndarray:
        """Give the residuals' squared score on each wave of each column."""
        sums = (self._sums @ residuals).T * self._scale
        return wave_power(sums.reshape(len(sums), -1, self.n_bins))


class FineBins:
    """A long fit summed over narrow bins of one atom, on which splines are weighed quickly."""

    def __init__(self, fit: Projection, column: np.ndarray) -> None:
        # Half of the edges follow the ranks and half the values, so that no bin is wide.
        even = ((column - column.min()) * (_FINE / np.ptp(column))).astype(np.intp)
        bins = rank_bins(column, _FINE) + even
        counts = np.bincount(bins)
        used = counts > 0
        self._fit, self._roots = fit, np.sqrt(counts[used])[:, None]

        def sums(columns: np.ndarray) -> np.ndarray:
            totals = [np.bincount(bins, values)[used] for values in columns.T]
            return np.array(totals).reshape(-1, len(self._roots)).T / self._roots

        self._centres = (sums(column[:, None]) / self._roots)[:, 0]
        self._residuals = sums(fit.residuals)
        self._blocks = [(sums(basis), sign) for basis, sign in fit.blocks]

    def evidence(self, spline: Spline) -> float:
        """Give nearly what the fit's own trial would."""
        columns = spline.at(self._centres) * self._roots
        # Binning leaves a sliver outside the span even of a column that lies in it.
        mixes = outside_mixes(columns, self._roots / len(self._fit) ** 0.5, self._blocks, 1e-4)
        return self._fit.evidence(mixes.T @ (columns.T @ self._residuals))


def count_bins(n_rows: int, n_columns: int) -> int:
    return 2 ** min(max(round(math.log2(n_rows / 8)), 2), 6 if n_columns <= 60 else 4)


def wave_power(sums: np.ndarray) -> np.ndarray:
    """Turn standardised bin sums, of shape (n_targets, n_columns, n_bins), into squared scores."""
    return ((sums @ cosines(sums.shape[2])) ** 2).sum(axis=0)


def wave_evidence(power: np.ndarray, n_targets: int) -> tuple[np.ndarray, np.ndarray]:
    """Give each column's evidence of a curve, and the number of waves that shows it best."""
    n_bins = power.shape[1] + 1
    sizes = np.minimum(2 ** np.arange(1, n_bins.bit_length()), n_bins - 1)
    # The linear term has already taken up the slowest wave.
    evidence = log_evidence(power.cumsum(axis=1)[:, sizes - 1], (sizes - 1) * n_targets)
    return evidence.max(axis=1), sizes[evidence.argmax(axis=1)]
