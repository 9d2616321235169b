"""Laws for counts."""

from typing import Any

import numpy as np
from scipy.special import betainc, betaln, gammaincc, gammaln, xlogy

from .._tables import indexed_input
from ._base import Distribution, SwapFamily, SwapTerms, per_row_numbers, require_law


class NegativeBinomial(Distribution):
    """A negative binomial or Poisson law for each row.

    Parameters
    ----------
    mean : float or array-like of shape (n,)
        The positive mean in each row.
    dispersion : float or array-like of shape (n,), default=0
        The variance is ``mean + dispersion * mean**2``, so 0 gives the Poisson law.

    Examples
    --------
    >>> from cptlearn import NegativeBinomial
    >>> NegativeBinomial(mean=[1.0, 4.0], dispersion=0.5).std.round(2)
    array([1.22, 3.46])
    """

    per_row = ("mean", "dispersion")
    is_discrete = True

    def __init__(self, mean: Any, dispersion: Any = 0.0) -> None:
        self.mean, self.dispersion = per_row_numbers(mean=mean, dispersion=dispersion)
        self.labelled = indexed_input(mean=mean, dispersion=dispersion)
        require_law(
            np.isfinite(self.mean + self.dispersion) & (self.mean > 0) & (self.dispersion >= 0),
            "mean must be finite and positive, and dispersion finite and non-negative",
        )

    @property
    def std(self) -> np.ndarray:  # type: ignore[override]
        """The standard deviation in each row."""
        return np.sqrt(self.mean * (1 + self.dispersion * self.mean))

    @property
    def _size(self) -> np.ndarray:
        return 1 / np.where(self.dispersion > 0, self.dispersion, 1.0)

    def log_density(self, x: Any) -> np.ndarray:
        """Give the log probability of the count ``x[..., i]`` in row i."""
        x = self._values(x)
        possible = (x >= 0) & (x == np.round(x))
        k, size = np.where(possible, x, 0), self._size
        poisson = xlogy(k, self.mean) - self.mean - gammaln(k + 1)
        mixed = xlogy(k, self.mean / (self.mean + size)) - size * np.log1p(self.mean / size)
        mixed -= betaln(k + 1, size) + np.log(k + size)
        return np.where(possible, np.where(self.dispersion > 0, mixed, poisson), -np.inf)

    def cdf(self, x: Any) -> np.ndarray:
        """Give the probability of a count at most ``x[..., i]`` in row i."""
        k, size = np.floor(np.maximum(self._values(x), -1)) + 1, self._size
        mixed = betainc(size, k, size / (size + self.mean))
        return np.where(k > 0, np.where(self.dispersion > 0, mixed, gammaincc(k, self.mean)), 0.0)

    def natural_parameters(self) -> np.ndarray:
        """Give the coefficient of x in the log probability at fixed dispersion, shape (n, 1)."""
        return np.log(self.mean / (1 + self.dispersion * self.mean))[:, None]

    def draw(self, rng: np.random.Generator, size: int) -> np.ndarray:
        """Draw copies, of shape (1, n, size)."""
        shape, rate = (1, len(self), size), self.mean[:, None]
        if self.dispersion.any():
            gamma = rng.standard_gamma(self._size[:, None], shape) * self.dispersion[:, None]
            rate = rate * np.where(self.dispersion[:, None] > 0, gamma, 1.0)
        return rng.poisson(rate, shape).astype(float)

    def swap_terms(self, values: np.ndarray) -> SwapTerms | None:
        """Give the natural parameter, and one more for each dispersion if these differ."""
        eta = self.natural_parameters()
        levels, which = np.unique(self.dispersion, return_inverse=True)
        if len(levels) == 1:
            return SwapTerms(SwapFamily.QUADRATIC, np.column_stack([eta, np.zeros(len(self))]))
        if len(levels) > 20:
            return None
        x = values[0][:, None]
        size = 1 / np.where(levels > 0, levels, 1.0)
        base = np.where(levels > 0, gammaln(x + size) - x * np.log(size), 0.0)
        rows = np.column_stack([eta, np.eye(len(levels))[which]])
        return SwapTerms(SwapFamily.LINEAR, rows, np.column_stack([x, base]))
