"""Inputs on which a test would be meaningless."""

import numpy as np

from .._tables import Table
from ..learning import Design, Regression

# In a few rows, discrete columns agree by chance.
_FEWEST_ROWS = 25


def is_constant(table: Table) -> bool:
    """Whether every column is constant, up to rounding."""
    low, high = table.values.min(axis=0), table.values.max(axis=0)
    return bool((high - low <= 4e-16 * np.maximum(np.abs(low), np.abs(high))).all())


def duplicated_column(column: Table, z: Table, among: np.ndarray) -> int | None:
    """Find which of z's columns `among` holds the same as one column, in any units or labels."""
    own = column.values[:, 0]
    # Nearly every column already fails on a few rows, which include two that differ.
    rows = np.r_[own.argmin(), own.argmax(), np.arange(min(len(own), 30))]
    if own[rows[0]] == own[rows[1]]:
        return None
    head, other = own[rows], z.values[rows][:, among]
    if column.categories[0] is None:
        suspects = _proportional(head, other)
    else:
        first = np.unique(head, return_index=True, return_inverse=True)
        suspects = (other == other[first[1][first[2]]]).all(axis=0) & (other[0] != other[1])
    for j in among[suspects]:
        if column.categories[0] is None:
            rows = np.r_[rows[:2], np.arange(len(own))]
            if _proportional(own[rows], z.values[rows, j][:, None])[0]:
                return int(j)
            continue
        pairs = len(np.unique(own + 1j * z.values[:, j]))
        if pairs == len(np.unique(own)) == len(np.unique(z.values[:, j])):
            return int(j)
    return None


def _proportional(column: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Compare columns after scaling each so that its first two rows are 0 and 1."""
    with np.errstate(all="ignore"):
        unit = (column - column[0]) / (column[1] - column[0])
        scaled = (others - others[0]) / (others[1] - others[0])
        return np.abs(scaled - unit[:, None]).max(axis=0) < 1e-6


def is_linear_function(x: Table, design: Design) -> bool:
    """Whether Z gives numeric x exactly, which a user's own model could only approximate."""
    if any(categories is not None for categories in x.categories):
        return False
    rng = np.random.default_rng(0)
    return Regression(design, x.values, None, rng, complexity="linear").fit.is_exact


def check_outcome_left_out(y: Table, design: Design) -> None:
    """Refuse a y that is also a column of Z: nothing could matter given it."""
    for k in range(y.shape[1] if len(y) >= _FEWEST_ROWS else 0):
        j = duplicated_column(y.select([k]), design.whole, design.columns)
        if j is not None:
            raise ValueError(
                f"Column {design.whole.names[j]!r} holds the same values as y, so nothing can "
                "matter for y once it is accounted for. Drop it from the table."
            )


def why_nothing_to_test(x: Table, y: Table, design: Design) -> str:
    """Give the reason that no model is needed to see that p is 1, or an empty string."""
    for name, table in (("x", x), ("y", y)):
        if is_constant(table):
            return f"{name} is constant"
    # A selector has already joined the columns that duplicate each other.
    if len(x) < _FEWEST_ROWS or design.omitted:
        return ""
    twins = []
    for k in range(x.shape[1]):
        twins.append(duplicated_column(x.select([k]), design.whole, design.columns))
        if twins[-1] is None:
            return ""
    return f"x duplicates column {design.whole.names[twins[0] or 0]!r} of Z"
