"""The law of several columns that move together."""

import copy
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from .._tables import Table, is_number, read_table
from ._base import Distribution, SwapFamily, SwapTerms, require_law
from ._categorical import Categorical
from ._gaussian import standard_normal
from ._keys import PAIRING_NOISE, unit_interval


class Joint(Distribution):
    """A law for several columns: a class for the categorical ones, normal numbers given it.

    This is the conditional Gaussian family of Lauritzen and Wermuth (1989). `AutoConditional`
    builds it for an x with several columns; give only the first two arguments for a known
    multivariate normal law.

    Parameters
    ----------
    location : array-like of shape (n, n_numeric)
        The mean of the numeric columns in each row, before `shifts`.
    covariance : array-like of shape (n_numeric, n_numeric)
        Their positive definite covariance.
    probabilities : array-like of shape (n, n_classes), optional
        The probability of each combination of the categorical columns.
    combinations : array-like of shape (n_classes, n_categorical), optional
        The labels that make up each combination.
    shifts : array-like of shape (n_classes, n_numeric), optional
        What each combination adds to `location`.
    categorical : sequence of int, default=()
        The positions of the categorical columns in x.
    supports : sequence of (array or None), optional
        For each numeric column, the only values it can take; draws move to the nearest one.
        Only the randomization test takes a known law that has any.

    Examples
    --------
    >>> import numpy as np
    >>> from cptlearn import Joint
    >>> Joint(np.zeros((4, 2)), [[1.0, 0.5], [0.5, 1.0]]).sample(3, random_state=0).shape
    (3, 4, 2)
    """

    per_row = ("location", "probabilities")

    def __init__(
        self,
        location: Any,
        covariance: Any,
        *,
        probabilities: Any = None,
        combinations: Any = None,
        shifts: Any = None,
        categorical: Sequence[int] = (),
        supports: Sequence[np.ndarray | None] | None = None,
    ) -> None:
        self.location = np.array(location, dtype=float, ndmin=2)
        n, width = self.location.shape
        require_law(np.isfinite(self.location).all(axis=1), "location must be finite")
        self.covariance = np.array(covariance, dtype=float).reshape(width, width)
        self.probabilities = np.ones((n, 1)) if probabilities is None else np.array(probabilities)
        n_classes = self.probabilities.shape[1]
        self.combinations = np.array([[]] if combinations is None else combinations, dtype=object)
        self.shifts = np.zeros((n_classes, width)) if shifts is None else np.array(shifts)
        self.categorical = list(categorical)
        self.numeric = [j for j in range(width + len(categorical)) if j not in self.categorical]
        self.supports = [None] * width if supports is None else list(supports)
        self._root = np.linalg.cholesky(self.covariance)

    @property
    def _classes(self) -> Categorical:
        return Categorical(self.probabilities)

    def _whiten(self, numbers: np.ndarray) -> np.ndarray:
        return numbers @ np.linalg.inv(self._root).T

    def encode(self, x: Table) -> np.ndarray:
        """Give the combination's position, then the numeric columns."""
        if x.shape[1] != len(self.categorical) + len(self.numeric):
            raise ValueError(f"x has {x.shape[1]} columns, which is not what the law describes.")
        codes = np.zeros(len(x))
        if self.categorical:
            index = {tuple(labels): code for code, labels in enumerate(self.combinations.tolist())}
            rows = zip(*(x.labels(j).tolist() for j in self.categorical), strict=True)
            codes[:] = [index.get(labels, -1) for labels in rows]
            require_law(codes >= 0, "x holds a combination of categories that fit never saw")
        return np.array([codes, *(x.labels(j).astype(float) for j in self.numeric)])

    def decode(self, values: np.ndarray) -> np.ndarray:
        """Give the columns in x's order, on the last axis."""
        labels = self.combinations[values[0].astype(np.intp)]
        text = not all(map(is_number, self.combinations.ravel()))
        width = len(self.categorical) + len(self.numeric)
        columns = np.empty((*values.shape[1:], width), dtype=object if text else float)
        columns[..., self.categorical] = labels
        columns[..., self.numeric] = np.moveaxis(values[1:], 0, -1)
        return columns

    def log_density(self, x: Any) -> np.ndarray:
        """Give the log density of each row of the table `x`, of shape (n,)."""
        values = self.encode(read_table(x, "x"))
        codes = values[0].astype(np.intp)
        white = self._whiten(values[1:].T - self.location - self.shifts[codes])
        constant = np.log(np.diag(self._root) * np.sqrt(2 * np.pi)).sum()
        return self._classes.log_density(codes) - 0.5 * (white**2).sum(axis=1) - constant

    def count_impossible(self, values: np.ndarray) -> int:
        """Count the rows whose combination has probability zero."""
        return self._classes.count_impossible(values[:1])

    def draw(self, rng: np.random.Generator, size: int) -> np.ndarray:
        """Draw encoded copies, of shape (1 + n_numeric, n, size)."""
        codes = self._classes.draw(rng, size)
        noise = standard_normal(rng, (len(self.numeric), len(self), size))
        numbers = np.tensordot(self._root, noise, 1) + self.location.T[:, :, None]
        numbers += self.shifts.T[:, codes[0].astype(np.intp)]
        for column, support in zip(numbers, self.supports, strict=True):
            if support is not None:
                column[:] = support[np.searchsorted((support[1:] + support[:-1]) / 2, column)]
        return np.concatenate([codes, numbers])

    def _indicators(self) -> np.ndarray:
        """Give each categorical column's class indicators, for each combination."""
        indicators = [np.empty((0, len(self.combinations)))]
        for column in self.combinations.T:
            levels = list(dict.fromkeys(column))
            indicators += [(column == level)[None] for level in levels[len(levels) == 2 :]]
        return np.concatenate(indicators, dtype=float)

    def features(self, copies: np.ndarray) -> np.ndarray:
        """Give the class indicators of each categorical column, then the numeric columns."""
        return np.concatenate([self._indicators()[:, copies[0].astype(np.intp)], copies[1:]])

    def expected_features(self) -> np.ndarray:
        """Give the mean of `features` in each row."""
        numbers = self.location + self.probabilities @ self.shifts
        return np.concatenate([self._indicators() @ self.probabilities.T, numbers.T])

    def swap_terms(self, values: np.ndarray) -> SwapTerms:
        """Give the natural parameters, and the sufficient statistics of each observed row."""
        if any(support is not None for support in self.supports):
            raise ValueError(
                "The odds of a swap are unknown once a Joint law is rounded to its supports. Use "
                "the randomization test, or pass the model rather than the law that it predicts."
            )
        origin = self.location.mean(axis=0)
        location = self._whiten(self.location - origin)
        logits = self._classes.natural_parameters() - location @ self._whiten(self.shifts).T
        classes = np.eye(len(self.shifts))[values[0].astype(np.intp)]
        statistics = np.column_stack([classes, self._whiten(values[1:].T - origin)])
        return SwapTerms(SwapFamily.LINEAR, np.column_stack([logits, location]), statistics)

    def unrounded(self) -> Self:
        """Give the law without its supports."""
        law = copy.copy(self)
        law.supports = [None] * len(self.supports)
        return law

    def pairing_keys(self, rng: np.random.Generator, n_sweeps: int) -> np.ndarray:
        """Sort into cells along the leading directions in which the rows' laws differ."""
        # In these coordinates, a unit step changes a swap's log odds by about one.
        points = np.column_stack([self._whiten(self.location), 2 * np.sqrt(self.probabilities)])
        points -= points.mean(axis=0)
        points = (points @ np.linalg.eigh(points.T @ points)[1][:, ::-1]).T[:4]
        noise = PAIRING_NOISE * rng.standard_normal((n_sweeps, len(self)))
        keys = unit_interval(points[0] + noise)
        # Cells are as fine as a few rows each allow, but no finer than the laws' own spread.
        spans = 4 * points[1:].std(axis=1)
        width = max(1.0, np.prod(np.maximum(spans, 1)) / len(self) * 16) ** (1 / max(len(spans), 1))
        stride = 1.0
        for coordinate in points[1:]:
            cells = np.floor((coordinate - coordinate.min()) / width + rng.random((n_sweeps, 1)))
            keys += stride * cells
            stride *= cells.max() + 1
        return keys

    @property
    def n_sweeps(self) -> int:
        """The sweeps after which a copy has all but forgotten where it started."""
        return 25

    def with_moments(self, values: np.ndarray) -> Distribution:
        """Give this law, which finds its own residuals and pairs."""
        return self

    def _merge(self, others: Sequence[Any]) -> Self:
        if any(not np.array_equal(law.combinations, self.combinations) for law in others):
            raise ValueError(
                "Some folds never saw a combination of x's categories. Merge the rare categories, "
                "or pass AutoConditional itself rather than a pipeline or search that ends in it."
            )
        return super()._merge(others)
