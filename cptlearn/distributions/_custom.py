"""A user's own law, known only up to factors."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._tables import indexed_input, take_rows
from ._base import Distribution


class CustomLaw(Distribution):
    """A law given by a function, which need only be right up to factors h(x) c(z).

    Such factors cancel in the permutation test (Berrett et al., 2020), so the base measure and
    the normalising constant may be left out. The randomization test cannot use this law.

    Parameters
    ----------
    log_density : callable
        ``log_density(x, z)`` takes m numbers and m rows of `z`, and returns m log densities;
        ``-inf`` marks a value that is impossible in that row.
    z : array-like or data frame with n rows
        Whatever describes each row's law.

    Examples
    --------
    >>> import numpy as np
    >>> from cptlearn import CustomLaw, conditional_permutation_test
    >>> rng = np.random.default_rng(0)
    >>> rate = rng.uniform(1, 5, size=200)
    >>> x = rng.gamma(3, 1 / rate)  # The law below leaves the unknown shape out.
    >>> law = CustomLaw(lambda x, rate: -rate * x, rate)
    >>> y = x + rng.normal(size=200)
    >>> conditional_permutation_test(
    ...     x, y, rate, conditional=law, n_resamples=99, random_state=0
    ... ).pvalue
    0.01
    """

    per_row = ("z",)

    def __init__(self, log_density: Callable[[np.ndarray, Any], Any], z: Any) -> None:
        self.function = log_density
        self.z = z
        self.labelled = indexed_input(z=z)

    def log_density(self, x: Any) -> np.ndarray:
        """Give the log density of ``x[..., i]`` under the law of row i."""
        x = self._values(x)
        x = np.broadcast_to(x, (*x.shape[:-1], len(self)))
        z = take_rows(self.z, np.tile(np.arange(len(self)), x.size // len(self)))
        values = np.asarray(self.function(x.flatten(), z), dtype=float)
        if values.shape != (x.size,):
            raise ValueError(
                f"log_density must return one number for each of the {x.size} rows it is given, "
                f"but returned shape {values.shape}."
            )
        return values.reshape(x.shape)
