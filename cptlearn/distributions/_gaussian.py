"""The normal law."""

import math
from typing import Any

import numpy as np
from scipy.special import ndtr

from .._tables import indexed_input
from ._base import Distribution, SwapFamily, SwapTerms, per_row_numbers, require_law


class Gaussian(Distribution):
    """A normal law for each row.

    Parameters
    ----------
    mean, std : float or array-like of shape (n,)
        The mean and the positive standard deviation in each row.

    Examples
    --------
    >>> from cptlearn import Gaussian
    >>> law = Gaussian(mean=[0.0, 10.0], std=1.0)
    >>> law.log_density([0.0, 10.0]).round(3)
    array([-0.919, -0.919])
    >>> law.sample(5, random_state=0).shape
    (5, 2)
    """

    per_row = ("mean", "std")

    def __init__(self, mean: Any, std: Any) -> None:
        self.mean, self.std = per_row_numbers(mean=mean, std=std)
        self.labelled = indexed_input(mean=mean, std=std)
        require_law(
            np.isfinite(self.mean) & np.isfinite(self.std) & (self.std > 0),
            "mean must be finite, and std finite and positive",
        )

    def log_density(self, x: Any) -> np.ndarray:
        """Give the log density of ``x[..., i]`` under the law of row i."""
        standard = (self._values(x) - self.mean) / self.std
        return -0.5 * standard**2 - np.log(self.std * np.sqrt(2 * np.pi))

    def cdf(self, x: Any) -> np.ndarray:
        """Give the probability of a value at most ``x[..., i]`` under the law of row i."""
        return ndtr((self._values(x) - self.mean) / self.std)

    def natural_parameters(self, origin: float = 0.0) -> np.ndarray:
        """Give the coefficients of x - origin and its square in the log density, shape (n, 2)."""
        precision = self.std**-2.0
        return np.column_stack([(self.mean - origin) * precision, -0.5 * precision])

    def draw(self, rng: np.random.Generator, size: int) -> np.ndarray:
        """Draw copies, of shape (1, n, size)."""
        # One number scales several times faster than one for each short row.
        std = self.std[:1] if self.std.min() == self.std.max() else self.std[:, None]
        copies = standard_normal(rng, (1, len(self), size)) * std
        copies += self.mean[:, None]
        return copies

    def swap_terms(self, values: np.ndarray) -> SwapTerms:
        """Give the natural parameters about a central origin, which keeps a huge x accurate."""
        origin = float(self.mean.mean())
        return SwapTerms(SwapFamily.QUADRATIC, self.natural_parameters(origin), origin=origin)


def standard_normal(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Draw float32 normals by the Box-Muller method, whose steps are all vector instructions."""
    size = math.prod(shape)
    half = (size + 1) // 2
    bits = rng.bit_generator.random_raw(half).view(np.int32).reshape(2, half)
    bits[0] |= 1  # Keeps the logarithm finite.
    radius, angle = bits.astype(np.float32)
    np.abs(radius, out=radius)
    radius *= np.float32(2.0**-31)
    np.log(radius, out=radius)
    radius *= np.float32(-2)
    np.sqrt(radius, out=radius)
    angle *= np.float32(np.pi * 2.0**-31)
    normals = bits.view(np.float32)
    np.cos(angle, out=normals[0])
    np.sin(angle, out=normals[1])
    normals *= radius
    return normals.reshape(-1)[:size].reshape(shape)
