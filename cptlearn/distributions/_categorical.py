"""Laws on a finite set of classes."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from .._tables import Table, indexed_input
from ._base import Distribution, SwapFamily, SwapTerms, require_law
from ._keys import unit_interval

# Stands in for log(0): no swap that needs it is accepted, and sums of it stay finite.
_IMPOSSIBLE = -1e30


class Categorical(Distribution):
    """Probabilities of a fixed set of classes, for each row.

    Parameters
    ----------
    probabilities : array-like of shape (n, n_classes), (n,) or ()
        Rows that sum to 1, or the probability of the second of two classes. Zeros are allowed.
    classes : array-like of shape (n_classes,), optional
        The label of each column; by default 0, 1, ...
    ordered : bool, default=False
        Whether the classes are numbers on a scale. Statistics then use x's value rather than
        one indicator for each class.

    Examples
    --------
    >>> from cptlearn import Categorical
    >>> law = Categorical([[1.0, 0.0], [0.0, 1.0]], classes=["control", "treated"])
    >>> law.sample(1).tolist()
    [['control', 'treated']]
    """

    per_row = ("probabilities",)
    is_discrete = True

    def __init__(self, probabilities: Any, classes: Any = None, *, ordered: bool = False) -> None:
        table = np.array(probabilities, dtype=float, ndmin=1)
        self.labelled = indexed_input(probabilities=probabilities)
        if table.ndim == 1:
            table = np.column_stack([1 - table, table])
        if table.ndim != 2:
            raise ValueError(f"probabilities must be a table, not of shape {table.shape}.")
        self.classes = np.arange(table.shape[1]) if classes is None else np.array(classes)
        if self.classes.shape != table.shape[1:] or len(set(self.classes)) < len(self.classes):
            raise ValueError(
                f"classes must be {table.shape[1]} distinct labels, one for each column of "
                f"probabilities, not {self.classes.tolist()}."
            )
        totals = table.sum(axis=1)
        require_law(
            (table >= 0).all(axis=1) & (np.abs(totals - 1) < 1e-4),
            "probabilities must be non-negative and sum to 1",
        )
        self.probabilities = table / totals[:, None]
        self.ordered = ordered

    @property
    def _scores(self) -> np.ndarray:
        numeric = self.ordered or self.classes.dtype.kind in "fiu"
        return self.classes.astype(float) if numeric else np.arange(float(len(self.classes)))

    @property
    def mean(self) -> np.ndarray:  # type: ignore[override]
        """The mean of the class, or of its position if the classes are not numbers."""
        return self.probabilities @ self._scores

    @property
    def std(self) -> np.ndarray:  # type: ignore[override]
        """The standard deviation that goes with `mean`."""
        return np.sqrt((self.probabilities * (self._scores - self.mean[:, None]) ** 2).sum(axis=1))

    def _codes(self, labels: np.ndarray) -> np.ndarray:
        """Give each label's position among the classes, or -1."""
        codes = np.full(labels.shape, -1)
        for code, label in enumerate(self.classes.tolist()):
            # A bare tuple would be compared item by item.
            codes[labels == (self.classes[code : code + 1] if type(label) is tuple else label)] = (
                code
            )
        return codes

    def _look_up(self, table: np.ndarray, x: Any, unknown: float) -> np.ndarray:
        codes = self._codes(self._values(x, dtype=None))
        return np.where(codes < 0, unknown, table[np.arange(len(self)), codes])

    def log_density(self, x: Any) -> np.ndarray:
        """Give the log probability of the label ``x[..., i]`` in row i."""
        with np.errstate(divide="ignore"):
            return np.log(self._look_up(self.probabilities, x, 0.0))

    def cdf(self, x: Any) -> np.ndarray:
        """Give the probability of the class ``x[..., i]`` or one listed before it."""
        return self._look_up(self.probabilities.cumsum(axis=1), x, np.nan)

    def natural_parameters(self) -> np.ndarray:
        """Give the log probabilities, of shape (n, n_classes), with -1e30 for log(0)."""
        possible = self.probabilities > 0
        return np.log(self.probabilities, out=np.full(possible.shape, _IMPOSSIBLE), where=possible)

    def encode(self, x: Table) -> np.ndarray:
        """Give x as positions among the classes, of shape (1, n)."""
        if x.shape[1] != 1:
            raise ValueError(f"Categorical is a law for one column, but x has {x.shape[1]}.")
        codes = self._codes(x.labels(0))
        require_law(codes >= 0, f"x is none of the law's classes {self.classes[:20].tolist()}")
        return codes[None].astype(float)

    def decode(self, values: np.ndarray) -> np.ndarray:
        """Turn positions back into labels."""
        return self.classes[values[0].astype(np.intp)]

    def draw(self, rng: np.random.Generator, size: int) -> np.ndarray:
        """Draw positions among the classes, of shape (1, n, size)."""
        uniform = rng.random((1, len(self), size))
        edges = self.probabilities.cumsum(axis=1)
        codes = np.zeros(uniform.shape, np.min_scalar_type(len(self.classes)))
        for edge in (edges / edges[:, -1:]).T[:-1]:
            codes += uniform >= edge[:, None]
        return codes.astype(float)

    def features(self, copies: np.ndarray) -> np.ndarray:
        """Give the value if ordered, else class indicators; two classes need only the second."""
        if self.ordered:
            return self._scores[copies.astype(np.intp)]
        if len(self.classes) == 2:
            return copies
        return copies == np.arange(len(self.classes))[:, None, None]

    def expected_features(self) -> np.ndarray:
        """Give the mean of `features` in each row."""
        return self.mean[None] if self.ordered else self.probabilities.T[len(self.classes) == 2 :]

    def swap_terms(self, values: np.ndarray) -> SwapTerms:
        """Give the log probabilities; for two classes, the log odds."""
        logs = self.natural_parameters()
        if len(self.classes) > 2:
            padded = np.pad(logs.astype(np.float32), ((0, 0), (0, -len(self.classes) % 8)))
            return SwapTerms(SwapFamily.LOOKUP, padded)
        log_odds = logs[:, -1] - logs[:, 0]
        return SwapTerms(SwapFamily.QUADRATIC, np.column_stack([log_odds, np.zeros(len(self))]))

    def pairing_keys(self, rng: np.random.Generator, n_sweeps: int) -> np.ndarray:
        """Sort by two classes drawn from the row's law, then by the odds between the two."""
        n, n_classes = self.probabilities.shape
        if self.ordered:
            return Distribution.pairing_keys(self._smoothed(), rng, n_sweeps)
        logs = np.maximum(self.natural_parameters(), -50.0)
        noise = 3 * rng.random((n_sweeps, n))
        if n_classes <= 2:
            return unit_interval(logs[:, -1] - logs[:, 0] + noise)
        rows, keys, bands = np.arange(n), noise, np.empty((n_sweeps, n))
        for key, band in zip(keys, bands, strict=True):
            jittered = logs + 2 * rng.random(logs.shape)
            first = jittered.argmax(axis=1)
            jittered[rows, first] = -np.inf
            second = jittered.argmax(axis=1)
            low, high = np.minimum(first, second), np.maximum(first, second)
            key += logs[rows, high] - logs[rows, low]
            band[:] = low * n_classes + high
        return unit_interval(keys) + bands

    def _smoothed(self) -> Distribution:
        """Give the moments alone, with a spread that is never zero."""
        moments = Distribution()
        moments.mean = self.mean
        moments.std = np.hypot(self.std, (np.ptp(self._scores) or 1.0) / (4 * len(self.classes)))
        return moments

    @property
    def n_sweeps(self) -> int:
        """The sweeps after which a copy has all but forgotten where it started."""
        return 12 if len(self.classes) <= 2 else 16

    def _merge(self, others: Sequence[Any]) -> Self:
        """Stack rows; a class that one fold never saw keeps a small probability there."""
        laws = [self, *others]
        classes = np.array(list(dict.fromkeys(c for law in laws for c in law.classes.tolist())))
        floor = 1 / sum(map(len, laws))
        parts = []
        for law in laws:
            part = np.full((len(law), len(classes)), floor)
            part[:, [classes.tolist().index(c) for c in law.classes.tolist()]] = law.probabilities
            parts.append(part / part.sum(axis=1, keepdims=True))
        return type(self)(np.concatenate(parts), classes, ordered=self.ordered)
