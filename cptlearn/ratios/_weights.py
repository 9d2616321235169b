"""Weights that remember how they were estimated."""

from typing import Any

import numpy as np

from .._tables import read_weights
from ._ratio_error import RatioError


class Weights(np.ndarray):
    """An array of estimated weights that carries what tests need to allow for their error.

    Ratios return it from ``weights``. Indexing, arithmetic and pickling keep the record;
    ``numpy.asarray``, or storing the weights in a data frame, declares them known.

    Examples
    --------
    >>> import numpy as np
    >>> from cptlearn import DensityRatio
    >>> X = np.random.default_rng(0).normal(size=(400, 1))
    >>> weights = DensityRatio().fit(X[:200], X_target=X[200:] + 0.5).weights(X[:200])
    >>> (2 * weights[:50]).is_estimated
    True
    """

    error: RatioError | None

    def __new__(cls, values: Any, error: RatioError | None = None) -> "Weights":
        weights = np.asarray(values, dtype=float).view(cls)
        weights.error = error
        return weights

    @property
    def is_estimated(self) -> bool:
        """Whether tests will widen for the ratio's own error."""
        return self.error is not None

    def __array_finalize__(self, parent: Any) -> None:
        self.error = getattr(parent, "error", None)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        if array.shape != self.shape or array.dtype.kind != "f":
            return np.asarray(array)[()]
        return Weights(array, self.error)

    def __getitem__(self, key: Any) -> Any:
        part = super().__getitem__(key)
        if isinstance(part, Weights) and self.error is not None and len(self.error) == self.size:
            part.error = self.error.take(np.arange(self.size).reshape(self.shape)[key].ravel())
        return part

    def take(self, indices: Any, axis: Any = None, out: Any = None, mode: Any = "raise") -> Any:
        """Select weights by position, as `numpy.take` does."""
        if self.ndim != 1 or out is not None:
            return np.asarray(self).take(indices, axis, out, mode)
        return self[np.arange(self.size).take(indices, axis, mode=mode)]

    def __reduce__(self) -> tuple:
        return Weights, (np.asarray(self), self.error)


def unpack(weights: Any, name: str = "weights") -> tuple[np.ndarray, RatioError | None]:
    """Check weights; give them as shares that sum to 1, with the record of their error."""
    error = weights.error if isinstance(weights, Weights) else None
    values = read_weights(np.asarray(weights) if isinstance(weights, Weights) else weights, name)
    if error is not None and len(error) != len(values):
        raise ValueError(
            f"{name} were resized after they were estimated, so their error is unknown. Select "
            "rows by indexing, or call the ratio's weights method on the rows you need."
        )
    shares = values / values.max()
    return shares / shares.sum(), error
