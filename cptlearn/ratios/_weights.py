"""Weights that say whether they are known, and remember how they were estimated if not."""

from typing import Any, NamedTuple

import numpy as np

from .._tables import indexed_input, read_column, read_weights
from ._ratio_error import RatioError


class _Record(NamedTuple):
    """How some weights were estimated, and their values when that was last true of them."""

    error: RatioError
    values: np.ndarray


class Weights(np.ndarray):
    """An array of weights that tells tests whether to allow for their error.

    A ratio's ``weights`` method returns it, and `Weights.known` makes it from weights that were
    not estimated. Tests refuse plain arrays, since estimated weights that have lost their record
    would give intervals that are too narrow. Indexing, arithmetic and pickling keep the record.
    Storing the weights in a data frame, or sorting or overwriting them, loses it.

    Examples
    --------
    >>> import numpy as np
    >>> from cptlearn import DensityRatio, Weights
    >>> X = np.random.default_rng(0).normal(size=(400, 1))
    >>> weights = DensityRatio().fit(X[:200], X_target=X[200:] + 0.5).weights(X[:200])
    >>> (2 * weights[:50]).is_estimated
    True
    >>> Weights.known(np.exp(X[:, 0] / 2)).is_estimated
    False
    """

    _record: _Record | None
    _index: Any  # A pandas series with the index of the weighed rows, if they had one.

    def __new__(cls, values: Any, error: RatioError | None = None, rows: Any = None) -> "Weights":
        weights, indexed = np.asarray(values, dtype=float).view(cls), indexed_input(rows=rows)
        weights._record = None if error is None else _Record(error, np.array(values, float).ravel())
        weights._index = None if indexed is None else indexed.index.to_series()
        return weights

    @classmethod
    def known(cls, values: Any) -> "Weights":
        """Declare that weights were not estimated: they come from a formula, a design or a log.

        Parameters
        ----------
        values : array-like of shape (n,)
            Non-negative weights, on any scale.

        Returns
        -------
        Weights
        """
        return cls(read_column(values, "weights").copy(), rows=values)

    @property
    def is_estimated(self) -> bool:
        """Whether tests will widen for the ratio's own error."""
        return self._record is not None

    def take(self, indices: Any, axis: Any = None, out: Any = None, mode: Any = "raise") -> Any:
        """Select weights by position, as `numpy.take` does."""
        if self.ndim != 1 or out is not None:
            return np.asarray(self).take(indices, axis, out, mode)
        return self[np.arange(self.size).take(indices, axis, mode=mode)]

    def _matches_record(self) -> bool:
        """Whether each weight is still the one that was recorded for its row."""
        return self._record is None or np.array_equal(
            np.asarray(self).ravel(), self._record.values, equal_nan=True
        )

    def __array_finalize__(self, parent: Any) -> None:
        self._record = getattr(parent, "_record", None)
        self._index = getattr(parent, "_index", None)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        operands = [array for array in inputs if isinstance(array, Weights)]
        errors = {w._record.error for w in operands if w._record is not None}
        # No record describes the product of two estimates, so that is a plain array.
        described = len(errors) <= 1 and all(w._matches_record() for w in operands)
        if "out" in options:
            options["out"] = tuple(map(_plain, options["out"]))
        result = getattr(ufunc, method)(*map(_plain, inputs), **options)
        elementwise = method == "__call__" and ufunc.signature is None and ufunc.nout == 1
        like_self = np.shape(result) == self.shape and np.asarray(result).dtype.kind == "f"
        if described and elementwise and like_self:
            return Weights(result, next(iter(errors), None), self._index)
        return result

    def __getitem__(self, key: Any) -> Any:
        part = super().__getitem__(key)
        if isinstance(part, Weights):
            rows = np.arange(self.size).reshape(self.shape)[key].ravel()
            if self._record is not None and len(self._record.values) == self.size:
                part._record = _Record(self._record.error.take(rows), self._record.values[rows])
            if self._index is not None and len(self._index) == self.size:
                part._index = self._index.iloc[rows]
        return part

    def __setitem__(self, key: Any, values: Any) -> None:
        super().__setitem__(key, values)
        # Rolling or shuffling equal weights changes no value, but moves their rows.
        if self._record is not None:
            self._record = self._record._replace(values=np.empty(0))

    def __reduce__(self) -> tuple:
        return Weights, (np.asarray(self),), self.__dict__

    def __setstate__(self, state: Any) -> None:
        self.__dict__.update(state)


def _plain(array: Any) -> Any:
    return np.asarray(array) if isinstance(array, Weights) else array


def declared(weights: Any, name: str) -> Any:
    """Refuse weights of unknown origin; give what `check_aligned` should match with their rows."""
    if not isinstance(weights, Weights):
        raise ValueError(
            f"{name} is a plain {type(weights).__name__}, which does not say whether the weights "
            "were estimated. If they were, pass what the ratio's weights method returns, not a "
            "copy from a data frame, so that its error is counted. If they come from a formula, a "
            "survey design or logged propensities, pass cptlearn.Weights.known(weights)."
        )
    indexed = weights._index is not None and len(weights._index) == weights.size
    return weights._index if indexed else weights


def read_sampling(sample_weight: Any, n_rows: int, name: str) -> np.ndarray:
    """Read sampling weights, scaled so that the largest is 1; None means equal weights."""
    if sample_weight is None:
        return np.ones(n_rows)
    weights = read_weights(_plain(sample_weight), name)
    return weights / weights.max()


def unpack(weights: Any, name: str = "weights") -> tuple[np.ndarray, RatioError | None]:
    """Check weights; give them as shares that sum to 1, with the record of their error."""
    shares = read_weights(_plain(weights), name)
    shares /= shares.max()
    shares /= shares.sum()
    if not isinstance(weights, Weights) or weights._record is None:
        return shares, None
    if not weights._matches_record():
        raise ValueError(
            f"{name} were reordered, resized or overwritten after they were estimated, so their "
            "error is unknown. Select or order rows by indexing, as in weights[order], change "
            "weights by arithmetic, or call the ratio's weights method on the rows you need."
        )
    return shares, weights._record.error
