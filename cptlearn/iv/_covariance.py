"""The covariance of a sum of scores, for each way in which rows may depend on each other."""

import numpy as np

COVARIANCES = ("classical", "robust", "hac")


class Independent:
    """Rows are independent, each with a variance of its own."""

    name = "robust"
    bandwidth: int | None = None

    def tune(self, scores: np.ndarray) -> None:
        """Settle whatever depends on the data."""

    def pool(self, scores: np.ndarray) -> np.ndarray:
        """Give sums of scores whose outer products add up to the covariance."""
        return scores

    def degrees_of_freedom(self, n_free_rows: int) -> float:
        """Give the degrees of freedom of the Wishart law that approximates the estimate."""
        return n_free_rows

    def shrinkage(self, n_rows: int) -> float:
        """Give the share of the variance that is left in scores made to sum to zero."""
        return 1.0

    def covariance(self, scores: np.ndarray) -> np.ndarray:
        pooled = self.pool(scores)
        return pooled @ pooled.T


class Classical(Independent):
    """Rows are independent and share one variance, so that covariances factorise."""

    name = "classical"


class Clustered(Independent):
    """Rows of one group may depend on each other in any way."""

    def __init__(self, groups: np.ndarray) -> None:
        self._groups = np.unique(groups, return_inverse=True)[1]
        sizes = np.bincount(self._groups)
        if len(sizes) < 2:
            raise ValueError("groups must hold at least two groups, but all rows share one.")
        self.name = f"robust, clustered in {len(sizes):,} groups"
        # Unequal groups count as fewer.
        self._n_effective = len(groups) ** 2 / float(sizes @ sizes)

    def pool(self, scores: np.ndarray) -> np.ndarray:
        return np.array([np.bincount(self._groups, score) for score in scores])

    def degrees_of_freedom(self, n_free_rows: int) -> float:
        return min(self._n_effective - 1, n_free_rows)

    def shrinkage(self, n_rows: int) -> float:
        return 1 - 1 / self._n_effective


class Bartlett(Independent):
    """Rows near in time may depend on each other (Newey and West, 1987).

    `steps` holds the time from each row to the next. An automatic bandwidth is at least `reach`,
    if the rows allow.
    """

    def __init__(self, bandwidth: int | None, steps: np.ndarray | None, reach: int = 0) -> None:
        self.bandwidth, self._steps, self._reach = bandwidth, steps, reach

    def tune(self, scores: np.ndarray) -> None:
        n_moments, n_rows = scores.shape
        if self.bandwidth is None:
            wanted = max(automatic_bandwidth(scores), self._reach)
            self.bandwidth = min(wanted, n_rows // (5 * n_moments + 5))
        elif self.bandwidth >= n_rows - 1:
            raise ValueError(f"bandwidth={self.bandwidth} needs more than the {n_rows} rows here.")
        self._width = self.bandwidth + 1
        self.name = f"HAC, Bartlett kernel over {self.bandwidth} lags"

    def pool(self, scores: np.ndarray) -> np.ndarray:
        # Two rows share as many windows as the kernel's weight, so the cost is free of the width.
        width = self._width
        if self._steps is not None:
            places = np.append(0, np.minimum(self._steps, width).cumsum())
            spaced = np.zeros((len(scores), places[-1] + 1))
            spaced[:, places] = scores
            scores = spaced
        length = scores.shape[1]
        totals = np.empty((len(scores), length + 2 * width - 1))
        totals[:, :width] = 0
        np.cumsum(scores, axis=1, out=totals[:, width : width + length])
        totals[:, width + length :] = totals[:, width + length - 1, None]
        windows = totals[:, width:] - totals[:, :-width]
        windows /= np.sqrt(width)
        return windows

    def degrees_of_freedom(self, n_free_rows: int) -> float:
        return n_free_rows * 3 * self._width / (2 * self._width**2 + 1)

    def shrinkage(self, n_rows: int) -> float:
        return 1 - self._width / n_rows + 1 / n_rows


def automatic_bandwidth(scores: np.ndarray) -> int:
    """Balance the kernel's bias, of order 1/b, against the tests' loss of power, of order b/n.

    This is wider than the rules that minimise the squared error of the covariance, whose
    intervals are too short. The bias is gauged twice, by an AR(1) fit (Andrews, 1991) and by the
    first autocorrelations (Newey and West, 1994), since each misses what the other sees.
    """
    n_moments, n_rows = scores.shape
    lags = np.arange(1, min(int(4 * (n_rows / 100) ** (2 / 9)) + 2, n_rows))
    variances = np.maximum(np.vecdot(scores, scores), np.finfo(float).tiny)
    correlations = np.array([np.vecdot(scores[:, j:], scores[:, :-j]) for j in lags]) / variances
    first = np.clip(correlations[0], -0.99, 0.99)
    parametric = 2 * first / (1 - first**2)
    direct = 2 * lags @ correlations / np.maximum(1 + 2 * correlations.sum(axis=0), 1)
    bias = np.sqrt(max(np.mean(parametric**2), np.mean(direct**2)))
    return int(np.ceil(np.sqrt(bias * n_rows / n_moments)))
