"""A source and a target sample as one table, with each row's sample as a label."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from .._tables import Table, check_aligned, read_labels, read_one_grouping, read_table
from ._rows import check_same_form, is_text, stack_tables


@dataclass(frozen=True, eq=False)
class Pooled:
    """The source's rows, then the target's. No group has rows in both."""

    table: Table
    is_target: np.ndarray
    groups: np.ndarray | None

    @property
    def categorical(self) -> list[int]:
        """The positions of the columns that hold class codes."""
        return [j for j, labels in enumerate(self.table.categories) if labels is not None]

    def take(self, rows: np.ndarray) -> "Pooled":
        """Select rows by position or mask."""
        groups = None if self.groups is None else read_labels(self.groups[rows], "groups")
        return Pooled(self.table.take(rows), self.is_target[rows], groups)


def pool(
    X: Any, X_target: Any, groups: Any, groups_target: Any, categorical_features: Any = None
) -> Pooled:
    """Read and stack two samples that have the same columns."""
    if sparse.issparse(X) or is_text(X):
        raise ValueError(
            "X is sparse or holds texts, but testing two samples against each other needs a table "
            "of numbers and categories. Turn both into a few dense columns first."
        )
    check_same_form(X, X_target)
    check_aligned(X=X, groups=groups)
    check_aligned(X_target=X_target, groups_target=groups_target)
    source = read_table(X, "X", categorical_features)
    table = stack_tables(source, list(range(source.shape[1])), X_target, keep_frame=False)
    is_target, codes = np.arange(len(table)) >= len(source), None
    if groups is not None or groups_target is not None:
        codes = np.arange(len(table))
        if groups is not None:
            codes[~is_target] = read_one_grouping(groups)
        if groups_target is not None:
            codes[is_target] = len(source) + read_one_grouping(groups_target)
        codes = read_labels(codes, "groups")
    return Pooled(table, is_target, codes)
