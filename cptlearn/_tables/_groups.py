"""What says how rows depend on each other: `groups`, and a time index."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import ArrayLike

from ._reading import read_labels, read_table
from ._table import Table


def read_groupings(groups: ArrayLike) -> list[np.ndarray]:
    """Read each column of `groups` on its own, as codes."""
    table = nw.from_native(groups, eager_only=True, pass_through=True)  # type: ignore[call-overload]
    if isinstance(table, nw.DataFrame):
        columns = [column.to_native() for column in table.iter_columns()]
    elif nw.dependencies.is_pandas_index(table):
        columns = [table.get_level_values(j).to_series() for j in range(table.nlevels)]
    elif np.ndim(table) == 2:
        columns = list(np.asarray(table, object if isinstance(table, list) else None).T)
    else:
        columns = [table]
    if len(columns) not in (1, 2):
        raise ValueError(
            f"groups has {len(columns)} columns, but rows can be clustered in one way or two. "
            "Leave out a column whose groups lie within another's, or join columns that together "
            "name one group into one."
        )
    return [read_labels(column, "groups") for column in columns]


def read_groups(groups: Any) -> tuple[np.ndarray | None, np.ndarray | None]:
    """Give the codes of the column with fewer groups, and of any other column that crosses it."""
    if groups is None:
        return None, None
    first, *others = sorted(read_groupings(groups), key=np.max)
    crossed = [c for c in others if len(np.unique(c + 1j * first)) > c.max() + 1]
    return first, crossed[0] if crossed else None


def read_one_grouping(groups: Any) -> Any:
    """Give the codes of any `groups`, for a method that cannot cluster in two ways."""
    codes, crossed = read_groups(groups)
    if crossed is not None:
        raise ValueError(
            "groups has two columns that cross, but here rows can be clustered in only one way. "
            "Pass one of them or, if together they name a group, join them into one column."
        )
    return codes


def time_columns(table: Table) -> list[np.ndarray]:
    """Give a table's dates, as numbers: those in its index, then those in its columns."""
    times = [table.values[:, j] for j, name in enumerate(table.names) if name in table.dates]
    index = None if table.frame is None else nw.maybe_get_index(nw.from_native(table.frame))
    for level in [] if index is None else map(index.get_level_values, range(index.nlevels)):
        if level.dtype.kind in "Mm" or level.dtype.name.startswith("period"):
            values = read_table(level).values[:, 0]
            times.insert(0, values if table.frame_rows is None else values[table.frame_rows])
    return times
