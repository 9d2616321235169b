"""A law whose noise has any shape: skewed, heavy-tailed or lumpy."""

import copy
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from .._tables import indexed_input
from ._base import Distribution, SwapFamily, SwapTerms, per_row_numbers, require_law
from ._keys import location_keys

# The density is constant on cells that are even in t / (1 + |t|): fine in the middle, wide in
# the tails, and found without a logarithm.
_CELLS = 1024
_SQUASHED = np.linspace(-1, 1, _CELLS + 1).clip(-1 + 1 / _CELLS, 1 - 1 / _CELLS)
_EDGES = _SQUASHED / (1 - np.abs(_SQUASHED))
_QUANTILE_BITS = 14
_LEAST_MASS = 1e-18  # Below what a difference of two probabilities can resolve.
_MOST_LOOKED_UP = 2**24  # Rows times distinct values; a larger table takes too much memory.


class LocationScale(Distribution):
    """The law of ``mean + std * noise``, with the noise's shape learned from a sample.

    The shape is a kernel density estimate on an inverse hyperbolic sine scale, so its bandwidth
    grows in the tails. It is standardised, and positive everywhere.

    Parameters
    ----------
    mean, std : float or array-like of shape (n,)
        The mean and the positive standard deviation in each row.
    noise : array-like of shape (m,)
        A sample of the noise, in any units.
    support : array-like, optional
        The only values x can take, such as whole years. Draws move to the nearest one.
        A value's density is then its probability over the spacing of the values around it.

    Examples
    --------
    >>> import numpy as np
    >>> from cptlearn import LocationScale
    >>> noise = np.random.default_rng(0).lognormal(size=1000)
    >>> law = LocationScale(mean=np.zeros(3), std=1.0, noise=noise)
    >>> bool(np.median(law.sample(1000, random_state=0)) < -0.2)
    True
    """

    per_row = ("mean", "std")

    def __init__(self, mean: Any, std: Any, noise: Any, *, support: Any = None) -> None:
        self.mean, self.std = per_row_numbers(mean=mean, std=std)
        self.labelled = indexed_input(mean=mean, std=std)
        require_law(
            np.isfinite(self.mean) & np.isfinite(self.std) & (self.std > 0),
            "mean must be finite, and std finite and positive",
        )
        sample = np.asarray(noise, dtype=float).ravel()
        if len(sample) < 2 or not np.isfinite(sample).all() or not np.ptp(sample):
            raise ValueError("noise must be a finite sample with at least two distinct values.")
        self.support = None if support is None else np.unique(np.asarray(support, dtype=float))
        self._set_shape(_smooth_cdf((sample - sample.mean()) / sample.std()))

    def _set_shape(self, cumulative: np.ndarray) -> None:
        self._cumulative = cumulative
        self._log_heights = np.log(np.diff(cumulative) / np.diff(_EDGES))
        levels = np.linspace(0, 1, 2**_QUANTILE_BITS + 1).clip(2.0**-17, 1 - 2.0**-17)
        self._quantiles = np.interp(levels, cumulative, _EDGES).astype(np.float32)

    def log_density(self, x: Any) -> np.ndarray:
        """Give the log density of ``x[..., i]`` under the law of row i."""
        if self.support is not None and len(self.support) > 1:
            return self._rounded_log_density(self._values(x), self.support)
        standard = (self._values(x) - self.mean) / self.std
        cells = np.searchsorted(_EDGES[1:-1], standard, side="right")
        return np.where(np.isnan(standard), np.nan, self._log_heights[cells] - np.log(self.std))

    def _rounded_log_density(self, x: np.ndarray, support: np.ndarray) -> np.ndarray:
        nearest = np.searchsorted(self._boundaries()[1:-1], x)
        mass = self._cdf(support[nearest], "right") - self._cdf(support[nearest], "left")
        density = np.maximum(mass, _LEAST_MASS) / np.gradient(support)[nearest]
        return np.where(np.isnan(x), np.nan, np.log(density))

    def cdf(self, x: Any) -> np.ndarray:
        """Give the probability of a value at most ``x[..., i]`` under the law of row i."""
        return self._cdf(self._values(x), "right")

    def cdf_below(self, x: Any) -> np.ndarray:
        """Give the probability of a value strictly below ``x[..., i]`` under the law of row i."""
        return self._cdf(self._values(x), "left")

    def _cdf(self, x: np.ndarray, side: Any) -> np.ndarray:
        if self.support is not None:
            x = self._boundaries()[np.searchsorted(self.support, x, side)]
        return np.interp((x - self.mean) / self.std, _EDGES, self._cumulative)

    def _boundaries(self) -> np.ndarray:
        assert self.support is not None
        return np.r_[-np.inf, (self.support[1:] + self.support[:-1]) / 2, np.inf]

    def draw(self, rng: np.random.Generator, size: int) -> np.ndarray:
        """Draw copies, of shape (1, n, size), by interpolating a table of quantiles."""
        position = rng.random((1, len(self), size), dtype=np.float32)
        position *= np.float32(2**_QUANTILE_BITS)
        node = position.astype(np.intp)
        position -= np.floor(position)
        position *= np.diff(self._quantiles).take(node)
        position += self._quantiles.take(node)
        copies = position * self.std[:, None] + self.mean[:, None]
        if self.support is None:
            return copies
        return self.support[np.searchsorted(self._boundaries()[1:-1], copies)]

    def swap_terms(self, values: np.ndarray) -> SwapTerms | None:
        """Give the table of the noise's log density or, with a support, that of each value."""
        if self.support is not None:
            levels = np.unique(values)
            if len(levels) * len(self) > _MOST_LOOKED_UP:
                return None
            logs = np.zeros((len(self), -(-len(levels) // 8) * 8), np.float32)
            for k, level in enumerate(levels):
                logs[:, k] = self.log_density(level)
            return SwapTerms(SwapFamily.LOOKUP, logs, levels=levels)
        rows = np.column_stack([self.mean, 1 / self.std])
        return SwapTerms(SwapFamily.TABULATED, rows, self._log_heights[None])

    def unrounded(self) -> Self:
        """Give the law without its support."""
        law = copy.copy(self)
        law.support = None
        return law

    def pairing_keys(self, rng: np.random.Generator, n_sweeps: int) -> np.ndarray:
        """Jitter by the width of the noise's bulk, which its tails do not inflate."""
        low, high = np.interp([0.25, 0.75], self._cumulative, _EDGES)
        return location_keys(self.mean, self.std * (high - low) / 1.35, rng, n_sweeps)

    @property
    def n_sweeps(self) -> int:
        """The sweeps after which a copy has all but forgotten where it started."""
        return max(14, super().n_sweeps)

    def _merge(self, others: Sequence[Any]) -> Self:
        merged, laws = super()._merge(others), [self, *others]
        merged._set_shape(np.mean([law._cumulative for law in laws], axis=0))
        if self.support is not None:
            merged.support = np.unique(np.concatenate([law.support for law in laws]))
        return merged


def _smooth_cdf(sample: np.ndarray) -> np.ndarray:
    """Give the distribution function, at the cell edges, of a smoothed standardised sample."""
    from scipy.ndimage import gaussian_filter1d

    low, centre, high = np.quantile(sample, [0.25, 0.5, 0.75])
    unit = max(high - low, 0.05)
    stretched = np.arcsinh((sample - centre) / unit)
    bandwidth = 0.8 * stretched.std() * len(sample) ** -0.2
    span = stretched.min() - 4 * bandwidth, stretched.max() + 4 * bandwidth
    counts, edges = np.histogram(stretched, 512, span)
    mass = gaussian_filter1d(counts / len(sample), bandwidth / (edges[1] - edges[0]))
    edges = np.sinh(edges)
    middles = (edges[1:] + edges[:-1]) / 2
    mean = mass @ middles
    edges = (edges - mean) / np.sqrt(mass @ (middles - mean) ** 2)
    cumulative = np.interp(_EDGES, edges, np.r_[0, mass.cumsum() / mass.sum()])
    # A trace of mass in every cell leaves no observation impossible.
    return (1 - 1e-6) * cumulative + 1e-6 * np.linspace(0, 1, _CELLS + 1)
