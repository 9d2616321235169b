"""A statistic as the terms that each row adds to its sum and to its variance."""

from typing import Any, NamedTuple

import numpy as np

from ._sums import Centred


class RowSums(NamedTuple):
    """For each feature f of x and each target of y: ``sum(first f) / sqrt(variance)``.

    The variance is ``trust * sum((second f) ** 2) + floor``, with each of any `groups` summed
    before it is squared.
    """

    features: Centred
    first: np.ndarray  # (n_targets, n), or one such array for each feature.
    second: np.ndarray  # (n_targets, n)
    trust: np.ndarray | float = 1.0  # A number or (n_features, n_targets), as is `floor`.
    floor: np.ndarray | float = 0.0
    groups: np.ndarray | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.features.centre), len(self.second)

    def terms(self, features: np.ndarray, units: Any) -> np.ndarray:
        """Give both terms for features of shape (n_features, n, size), summed by a `units` matrix.

        The result has shape (2, n_features * n_targets, size, n_units).
        """

        def summed(values: np.ndarray) -> np.ndarray:
            flat = values.reshape(-1, values.shape[-1])
            flat = flat if units is None else flat @ units.T
            return flat.reshape(*self.shape, features.shape[2], -1)

        block = np.ascontiguousarray(features.transpose(0, 2, 1), dtype=float)[:, None]
        spread = self.second[:, None] * block
        squares = summed(spread**2) if self.groups is None else summed(spread) ** 2
        squares *= np.asarray(self.trust)[..., None, None]
        terms = np.stack([summed(self.first[..., None, :] * block), squares])
        return terms.reshape(2, -1, *terms.shape[3:])
