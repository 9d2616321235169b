"""The covariance of a sum of scores, for each way in which rows may depend on each other."""

import numpy as np

from ._projection import chunks

COVARIANCES = ("classical", "robust", "hac")
# The series must span this many kernel widths for each moment, or the covariance is near singular.
_WINDOWS_PER_MOMENT = 5
# Andrews' AR(1) gauge of the bias is infinite at a unit root.
_MAX_MEMORY = 0.99


class Independent:
    """Rows are independent, each with a variance of its own (White, 1980).

    `weights` are the rows' sampling weights, which the scores already carry.
    """

    name = "robust"
    bandwidth: int | None = None

    def __init__(self, weights: np.ndarray | None = None) -> None:
        self.weights = weights
        self._effective_share = 1 if weights is None else effective_count(weights**2) / len(weights)

    def tune(self, instruments: np.ndarray, errors: np.ndarray, n_free_rows: int) -> None:
        """Settle whatever depends on the data."""

    def centre(self, scores: np.ndarray) -> None:
        """Make scores sum to zero, in place. A row's expected score is in step with its weight."""
        if self.weights is None:
            scores -= scores.mean(axis=1, keepdims=True)
        else:
            scores -= np.outer(scores.sum(axis=1), self.weights / self.weights.sum())

    def pool(self, scores: np.ndarray) -> np.ndarray:
        """Give the sums of scores from which their covariance is made. This is linear."""
        return scores

    def cross_covariance(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Give the usual estimate of the covariance between two sets of pooled scores."""
        return left @ right.T

    def covariance(self, pooled: np.ndarray) -> np.ndarray:
        """Give the covariance that tests use, which is never negative."""
        return pooled @ pooled.T

    def degrees_of_freedom(self, n_free_rows: int) -> float:
        """Give the degrees of freedom of the Wishart law that approximates the estimate."""
        return n_free_rows * self._effective_share

    def shrinkage(self, n_rows: int) -> float:
        """Give the share of the variance that is left in scores made to sum to zero."""
        return 1.0

    def small_sample_factor(self, n_rows: int, n_free_rows: int) -> float:
        """Give the factor on a reported variance that allows for the fitted coefficients."""
        return n_rows / n_free_rows


def effective_count(variances: np.ndarray) -> float:
    """Give how many equal terms are as informative as these unequal ones (Satterthwaite, 1946)."""
    return float(variances.sum() ** 2 / (variances @ variances))


class Classical(Independent):
    """Rows are independent and share one variance, so that covariances factorise."""

    name = "classical"


class Bartlett(Independent):
    """Rows near in time may depend on each other (Newey and West, 1987).

    `steps` holds the time from each row to the next. An automatic bandwidth is at least `reach`,
    if the rows allow.
    """

    def __init__(
        self,
        bandwidth: int | None,
        steps: np.ndarray | None,
        reach: int = 0,
        weights: np.ndarray | None = None,
    ) -> None:
        super().__init__(weights)
        self.bandwidth, self._steps, self._reach = bandwidth, steps, reach

    def tune(self, instruments: np.ndarray, errors: np.ndarray, n_free_rows: int) -> None:
        n_moments, n_rows = instruments.shape
        if self.bandwidth is None:
            wanted = max(automatic_bandwidth(instruments * errors), self._reach)
            self.bandwidth = min(wanted, n_rows // (_WINDOWS_PER_MOMENT * (n_moments + 1)))
        elif self.bandwidth >= n_rows - 1:
            raise ValueError(f"bandwidth={self.bandwidth} needs more than the {n_rows} rows here.")
        self._width = self.bandwidth + 1
        self.name = f"robust to autocorrelation (HAC, Bartlett kernel over {self.bandwidth} lags)"

    def pool(self, scores: np.ndarray) -> np.ndarray:
        # Two rows share as many windows as the kernel's weight, so the cost is free of the width.
        width = self._width
        if self._steps is not None:
            places = np.append(0, np.minimum(self._steps, width).cumsum())
            spaced = np.zeros((len(scores), places[-1] + 1))
            spaced[:, places] = scores
            scores = spaced
        length = scores.shape[1]
        totals, windows = (
            np.zeros(length + 2 * width - 1),
            np.empty((len(scores), length + width - 1)),
        )
        for score, out in zip(scores, windows, strict=True):
            np.cumsum(score, out=totals[width : width + length])
            totals[width + length :] = totals[width + length - 1]
            np.subtract(totals[width:], totals[:-width], out=out)
            out /= np.sqrt(width)
        return windows

    def degrees_of_freedom(self, n_free_rows: int) -> float:
        # The rows over the sum of the kernel's squared weights, as for a spectral estimate.
        squared_weights = (2 * self._width**2 + 1) / (3 * self._width)
        return super().degrees_of_freedom(n_free_rows) / squared_weights

    def shrinkage(self, n_rows: int) -> float:
        return 1 - self._width / n_rows + 1 / n_rows


def automatic_bandwidth(scores: np.ndarray) -> int:
    """Balance the kernel's bias, of order 1/b, against the tests' loss of power, of order b/n.

    This is wider than the rules that minimise the squared error of the covariance, whose
    intervals are too short. The bias is gauged twice, by an AR(1) fit (Andrews, 1991) and by the
    first autocorrelations (Newey and West, 1994), since each misses what the other sees.
    """
    n_moments, n_rows = scores.shape
    # Newey and West's (1994) number of lags for the Bartlett kernel.
    lags = np.arange(1, min(int(4 * (n_rows / 100) ** (2 / 9)) + 2, n_rows))
    variances = np.maximum(np.vecdot(scores, scores), np.finfo(float).tiny)
    correlations = np.zeros((len(lags), n_moments))
    for rows in chunks(n_rows):
        for lag in lags:
            later = scores[:, lag:][:, rows]
            correlations[lag - 1] += np.vecdot(later, scores[:, :-lag][:, rows])
    correlations /= variances
    first = np.clip(correlations[0], -_MAX_MEMORY, _MAX_MEMORY)
    parametric = 2 * first / (1 - first**2)
    direct = 2 * lags @ correlations / np.maximum(1 + 2 * correlations.sum(axis=0), 1)
    bias = np.sqrt(max(np.mean(parametric**2), np.mean(direct**2)))
    return int(np.ceil(np.sqrt(bias * n_rows / n_moments)))
