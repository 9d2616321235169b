"""Z, encoded once, with the factorisations that every regression on it shares."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import csc_array

from .._tables import Encoder, Table
from ._codes import find_codes, without_codes
from ._curves import bin_scores
from ._scores import Scores
from ._spectrum import Spectrum

# A factor with more levels is removed by subtracting level means, not by one-hot columns.
_MOST_ONE_HOT_LEVELS = 60


def indicator_matrix(codes: np.ndarray) -> csc_array:
    """Give the matrix that sums rows by their code."""
    n = len(codes)
    return csc_array((np.ones(n), codes, np.arange(n + 1)), shape=(codes.max() + 1, n))


class Design:
    """The columns that a regression may use, out of a table that several regressions share.

    With `strata`, each stratum has its own intercept. `sparse` is the user's word that few of the
    columns matter, so that a regression need not protect against slight effects of all of them.
    """

    def __init__(self, table: Table, strata: np.ndarray | None = None, sparse: bool = False):
        self.whole, self.sparse = table, sparse
        self.strata = None if strata is None else np.unique(strata, return_inverse=True)[1]
        self.columns = np.arange(table.shape[1])
        self.omitted: list[int] = []
        self._usable: np.ndarray | None = None
        self._cache: dict[Any, Any] = {}
        self.absorbed = self._largest_factor()

    def __len__(self) -> int:
        return len(self.whole)

    def shared(self, key: Any, compute: Callable[[], Any]) -> Any:
        """Compute a property of the whole table once, for all of its views."""
        if key not in self._cache:
            self._cache[key] = compute()
        return self._cache[key]

    def without(self, columns: Sequence[int]) -> "Design":
        """Give a view that leaves out some columns of the table."""
        kept = np.ones(self.whole.shape[1], bool)
        kept[list(columns)] = False
        remaining = self.columns[kept[self.columns]]
        if self.absorbed in columns:
            return Design(self.whole.select(remaining), self.strata, self.sparse)
        return self._view(remaining, [*self.omitted, *columns])

    def hiding(self, hidden: np.ndarray) -> "Design":
        """Give a view that leaves out some columns of `matrix`, marked by a mask."""
        view = copy.copy(self)
        view._usable = self.usable & ~hidden
        return view

    def with_all_columns(self) -> "Design":
        """Give the view of the whole table."""
        return self._view(np.arange(self.whole.shape[1]), [])

    def _view(self, columns: np.ndarray, omitted: list[int]) -> "Design":
        view = copy.copy(self)
        view.columns, view.omitted, view._usable = columns, omitted, None
        return view

    @property
    def table(self) -> Table:
        """The columns in view, as the user gave them."""
        whole = len(self.columns) == self.whole.shape[1]
        return self.whole if whole else self.whole.select(self.columns)

    def _largest_factor(self) -> int | None:
        sizes = {}
        for j, categories in enumerate(self.whole.categories):
            if categories is None or len(categories) <= 20:
                continue
            values = self.whole.values[:, j]
            sizes[j] = len(np.unique(values))
            if sizes[j] > max(20, 0.9 * np.count_nonzero(~np.isnan(values))):
                raise ValueError(
                    f"Column {self.whole.names[j]!r} has a different category in nearly every "
                    "row, like an ID, so nothing can be learned from it. Drop the column."
                )
        if self.strata is not None or not sizes:
            return None
        largest = max(sizes, key=lambda j: sizes[j])
        return largest if sizes[largest] > min(_MOST_ONE_HOT_LEVELS, len(self) / 4) else None

    @property
    def coder(self) -> "Coder":
        return self.shared("coder", lambda: Coder(self.whole, self.absorbed, self.strata))

    @property
    def source(self) -> np.ndarray:
        """The table's column behind each column of `matrix`."""
        return self.coder.source

    @property
    def matrix(self) -> np.ndarray:
        """Every encoded column of the whole table, standardised."""
        return self.shared("matrix", lambda: self.coder.matrix(self.whole))

    @property
    def usable(self) -> np.ndarray:
        """Which columns of `matrix` are in view; in the whole table, those that are not spare."""
        if self._usable is None:
            in_view = np.zeros(self.whole.shape[1], bool)
            in_view[self.columns] = True
            self._usable = in_view[self.source]
            if in_view.all():
                self._usable &= ~self.shared("redundant", self._redundant)
        return self._usable

    @property
    def fingerprints(self) -> np.ndarray:
        """A number for each column of `matrix`, which its copies share whatever their sign."""
        return np.abs(np.sin(np.arange(len(self))) @ self.matrix)

    def _redundant(self) -> np.ndarray:
        """Mark the columns of `matrix` that earlier ones fix, so that they change no search."""
        matrix = self.matrix
        n, p = matrix.shape
        if p > n / 2:  # Then all are nearly related, and only a copy is told from the others.
            keys = self.fingerprints.round(7)
            return ~np.isin(np.arange(p), np.unique(keys, return_index=True)[1])
        if self.spectrum.rank == p:
            return np.zeros(p, bool)
        return np.diagonal(np.linalg.qr(matrix, "r")) ** 2 < 1e-11 * n

    @property
    def gaps(self) -> np.ndarray:
        """Which cells of the whole table are unknown."""
        table, codes = self.whole, self.coder.codes
        return self.shared("gaps", lambda: np.isnan(without_codes(table, codes).values))

    @property
    def levels(self) -> np.ndarray | None:
        """Each row's level of the factor that has its own intercepts, if there is one."""
        if self.absorbed is None:
            return self.strata
        return self.shared("levels", lambda: self.coder.levels(self.whole))

    def level_means(self, values: np.ndarray) -> np.ndarray:
        """Give the column means of `values` in each level; an empty level gets zeros."""
        levels = self.levels
        if levels is None:
            return values.sum(axis=0, keepdims=True) / len(values)
        sums = self.shared("sums", lambda: indicator_matrix(levels))
        return (sums @ values) / np.maximum(np.bincount(levels), 1)[:, None]

    def centre(self, values: np.ndarray) -> np.ndarray:
        """Subtract the intercepts from the columns of `values`."""
        means = self.level_means(values)
        return values - (means if self.levels is None else means[self.levels])

    @property
    def centred(self) -> np.ndarray:
        """`matrix` less the intercepts."""
        if self.levels is None:
            return self.matrix
        return self.shared("centred", lambda: np.asfortranarray(self.centre(self.matrix)))

    @property
    def spectrum(self) -> Spectrum:
        return self.shared("spectrum", lambda: Spectrum(self.centred))

    @property
    def scorer(self) -> Scores:
        return self.shared("scorer", lambda: Scores(self.matrix))

    @property
    def scores(self) -> np.ndarray:
        """`matrix` as the nonlinear parts see it."""
        return self.shared("scores", lambda: self.scorer(self.matrix))

    @property
    def bins(self) -> np.ndarray:
        return self.shared("bins", lambda: bin_scores(self.scores))

    def covariances(self, column: int) -> np.ndarray:
        """Give one column of the Gram matrix of `centred`."""
        if self.omitted and self.centred.shape[1] <= 5000:
            return self.shared("gram", lambda: self.centred.T @ self.centred)[column]
        return self.centred[:, column] @ self.centred

    def is_trivial(self) -> bool:
        """Whether nothing in view varies, within the strata if there are any."""
        if self.absorbed is not None:
            return False
        return not (self.usable & (self.norms > 1e-20 * len(self))).any()

    @property
    def norms(self) -> np.ndarray:
        """The squared length of each column of `centred`."""
        return self.shared("norms", lambda: np.einsum("ij,ij->j", self.centred, self.centred))


class Coder:
    """What is needed to encode new rows the way a `Design` encoded its own."""

    def __init__(self, table: Table, absorbed: int | None, strata: np.ndarray | None) -> None:
        self._absorbed = absorbed
        self._columns = np.array([j for j in range(table.shape[1]) if j != absorbed], np.intp)
        if strata is not None:
            # The strata's own intercepts cover any factor that is constant within them.
            first = np.unique(strata, return_index=True)[1][strata]
            varies = (table.values != table.values[first]).any(axis=0)
            self._columns = self._columns[varies]
        self.codes = find_codes(table)
        part, origins = self._part(table).with_calendar()
        self._dates, self._encoder = table.dates, Encoder(part)
        self.source = self._columns[origins[self._encoder.source]]
        self.marks_gap = self._encoder.marks_gap

    def _part(self, table: Table) -> Table:
        table = without_codes(table, self.codes)
        return table if len(self._columns) == table.shape[1] else table.select(self._columns)

    def matrix(self, table: Table) -> np.ndarray:
        return self._encoder.transform(
            replace(self._part(table), dates=self._dates).with_calendar()[0]
        )

    def levels(self, table: Table) -> np.ndarray | None:
        if self._absorbed is None:
            return None
        return np.nan_to_num(table.values[:, self._absorbed] + 1).astype(np.intp)
