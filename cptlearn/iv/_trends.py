"""The evidence for a trend, or for a jump in level, in one series."""

import numpy as np

from ._clock import Clock
from ._projection import nested_residuals, scaled_cholesky
from ._seasons import polynomials

# In fewer rows a jump cannot be told from persistence.
MIN_ROWS_FOR_JUMP = 60
# A level needs rows to be estimated from: this many at either end, and between two jumps.
_MARGIN, _SPACING = 10, 8
_MAX_STARTS = 5000  # bounds the search in a long series
# Score statistics of four and five standard errors, which the best of many starts seldom reaches.
_PLAIN_BESIDE_TREND, _PLAIN_ALONE = 4**2, 5**2
# A step that other terms explain to within half a row offers nothing new.
_LEAST_UNEXPLAINED = 0.5


class Piece:
    """One series' variables, each regressed on its own lags, on jumps, and on a trend.

    A long series is summed over short blocks, at whose starts alone a jump is sought.
    """

    def __init__(
        self, values: np.ndarray, clock: Clock, rows: np.ndarray, degree: int, n_lags: int
    ) -> None:
        self._ticks, self._series = clock.ticks[rows], int(clock.series[rows[0]])
        trends = polynomials(self._ticks, degree)
        stacked = np.vstack(
            [np.ones(len(rows)), trends, clock.lags(values, range(n_lags + 1), rows)]
        )
        self._gram = stacked @ stacked.T
        self._starts = np.arange(0, len(rows), len(rows) // _MAX_STARTS + 1)
        # A variable's sum from each start onwards is its product with a step there.
        self._sums = np.add.reduceat(stacked, self._starts, axis=1)[:, ::-1].cumsum(axis=1)[:, ::-1]
        self._trend = list(range(1, degree + 1))
        self._lags = degree + 1 + np.arange((n_lags + 1) * len(values)).reshape(-1, len(values)).T
        self._levels = [0]
        self._open = (self._starts >= _MARGIN) & (self._starts <= len(rows) - _MARGIN)

    def __len__(self) -> int:
        return len(self._ticks)

    def trend_gains(self) -> np.ndarray:
        """Give twice the log-likelihood that each degree adds, for each variable."""
        gains = []
        for now, *past in self._lags:
            order = [*self._levels, *past, *self._trend, now]
            left = nested_residuals(self._gram[np.ix_(order, order)], 1)[0, -len(self._trend) - 1 :]
            gains.append(len(self._ticks) * np.log(left[0] / left))
        return np.array(gains)

    def best_jump(self, degree: int) -> tuple[float, int]:
        """Give the evidence for the likeliest jump beside a trend of this degree, and its place."""
        if len(self._ticks) < MIN_ROWS_FOR_JUMP:
            return 0.0, 0
        beside = self._jump_gains(degree)
        alone = self._jump_gains(0) if degree else beside
        # A trend can mimic most of a jump, so a jump that is plain without it needs less.
        gains = beside * ((beside > _PLAIN_BESIDE_TREND) | (alone > _PLAIN_ALONE))
        return float(gains.max()), int(gains.max(axis=0).argmax())

    def _jump_gains(self, degree: int) -> np.ndarray:
        """Give the score statistic for a step at each start: n times its squared partial r."""
        n_rows, gains = len(self._ticks), []
        for now, *past in self._lags:
            order = [*self._levels, *past, *self._trend[:degree], now]
            factor, scale = scaled_cholesky(self._gram[np.ix_(order, order)])
            parts = (np.linalg.inv(factor) / scale @ self._sums[order]) ** 2
            unexplained = self._sums[0] - parts[:-1].sum(axis=0)
            gains.append(
                self._open * n_rows * parts[-1] / np.maximum(unexplained, _LEAST_UNEXPLAINED)
            )
        return np.array(gains)

    def add_jump(self, place: int) -> tuple[int, int]:
        """Fit a new level from this start onwards; give its series and time."""
        products = np.append(self._sums[:, place], self._sums[0, place])
        self._open &= np.abs(self._starts - self._starts[place]) > _SPACING
        self._levels.append(len(self._gram))
        self._gram = np.block([[self._gram, products[:-1, None]], [products]])
        self._sums = np.vstack([self._sums, np.minimum(self._sums[0], products[-1])])
        return self._series, int(self._ticks[self._starts[place]])
