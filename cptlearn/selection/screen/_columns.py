"""Tables too wide to hold as dense floats, read a few columns at a time."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from ..._tables import read_table
from ...learning import indicator_matrix

# A column must differ from its commonest value in this many rows.
FEWEST_DIFFERING = 5
_BLOCK_VALUES, _NARROWEST, _WIDEST = 2**20, 32, 512


@dataclass(frozen=True, eq=False)
class Columns:
    """Numbers or class codes, in the user's own array where it can be."""

    values: np.ndarray | sparse.csc_array
    names: Sequence[Hashable]
    categories: Sequence[np.ndarray | None]
    averaging: sparse.csr_array | None = None  # If set, a block has one row for each group.

    def block(self, columns: np.ndarray) -> np.ndarray:
        """Give some columns as floats, in Fortran order and in an array of their own."""
        part = self.values[:, columns]
        if sparse.issparse(part):
            part = part.astype(float).toarray("F")  # type: ignore[union-attr]
        part = np.asfortranarray(part, dtype=float)
        return part if self.averaging is None else np.asfortranarray(self.averaging @ part)

    def averaged(self, groups: np.ndarray) -> "Columns":
        """Give the means in each group."""
        sums = indicator_matrix(groups).multiply(1 / np.bincount(groups)[:, None])
        return replace(self, averaging=sparse.csr_array(sums))

    def locate(self, labels: np.ndarray, name: str) -> np.ndarray:
        """Find the column of each label; a label wins over a position."""
        wanted, index = labels.tolist(), {label: j for j, label in enumerate(self.names)}
        if len(index) < len(self.names):
            raise ValueError(
                f"Two columns of {name} share a name, so pairs cannot tell them apart."
            )
        for label in set(wanted) - set(index):
            if not isinstance(label, Integral) or not 0 <= int(label) < len(self.names):
                raise ValueError(f"pairs names {label!r}, which is not a column of {name}.")
            index[int(label)] = int(label)
        return np.fromiter(map(index.__getitem__, wanted), np.intp, len(wanted))


def in_blocks(items: np.ndarray, n_rows: int) -> list[np.ndarray]:
    """Cut columns into blocks that suit a matrix product, whatever the number of workers."""
    width = int(np.clip(_BLOCK_VALUES // n_rows, _NARROWEST, _WIDEST))
    return [items[start : start + width] for start in range(0, len(items), width)]


def read_columns(data: Any, name: str) -> Columns:
    """Read a table, or a sparse matrix, and refuse one that has gaps."""
    frame = nw.dependencies.is_pandas_dataframe(data) and data.shape[1]
    if frame and all(getattr(dtype, "fill_value", None) == 0 for dtype in data.dtypes):
        return _checked(sparse.csc_array(data.sparse.to_coo()), name, tuple(data.columns))
    numbers = sparse.issparse(data) or (isinstance(data, np.ndarray) and not np.ma.isMA(data))
    if numbers and data.ndim == 2 and data.dtype.kind in "biuf":
        values = sparse.csc_array(data) if sparse.issparse(data) else np.asarray(data)
        return _checked(values, name, range(data.shape[1]))
    table = read_table(data, name)
    return replace(_checked(table.values, name, table.names), categories=table.categories)


def _checked(values: Any, name: str, names: Sequence[Hashable]) -> Columns:
    if not len(names):
        raise ValueError(f"{name} must have at least one column.")
    stored = values.data if sparse.issparse(values) else values
    # The extremes show a gap without a mask the size of the table.
    if stored.size and not np.isfinite([stored.min(), stored.max()]).all():
        with np.errstate(invalid="ignore"):
            totals = np.ravel((values * 0).sum(axis=0))
        raise ValueError(
            f"Column {names[np.flatnonzero(totals != 0)[0]]!r} of {name} has NaN or inf. A screen "
            "uses the same rows for every pair, so drop or fill them."
        )
    return Columns(values, names, (None,) * len(names))


def read_pairs(pairs: Any, x: Columns, y: Columns) -> tuple[np.ndarray, np.ndarray]:
    """Give the positions of the exposure and of the outcome in each listed pair."""
    listed = np.array(pairs if hasattr(pairs, "shape") else list(pairs), dtype=object)
    if listed.ndim != 2 or listed.shape[1] != 2 or not len(listed):
        raise ValueError(
            "pairs must list at least one (column of X, column of Y), as tuples or as a table of "
            f"two columns, but has shape {listed.shape}."
        )
    first, second = x.locate(listed[:, 0], "X"), y.locate(listed[:, 1], "Y")
    _, where, counts = np.unique(first * len(y.names) + second, True, return_counts=True)
    if counts.max() > 1:
        raise ValueError(f"pairs lists {tuple(listed[where[counts.argmax()]])} more than once.")
    return first, second


def why_empty(block: np.ndarray) -> np.ndarray:
    """Say for each column whether it is "constant" or "nearly empty", or else give ""."""
    # If few rows differ from one value, it is the median of any twice as many.
    head = np.sort(block[: 2 * FEWEST_DIFFERING + 1], axis=0)
    differing = np.count_nonzero(block != head[len(head) // 2], axis=0)
    kinds = np.array(["constant", "nearly empty", ""], dtype=object)
    return kinds[(differing > 0).astype(int) + (differing >= FEWEST_DIFFERING)]
