"""The one in-memory form of a user's table."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Number
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np


def wrap(data: Any) -> Any:
    """Give a frame or a series as narwhals', and anything else as it is."""
    if isinstance(data, np.ndarray):  # The usual case, which narwhals is slow to rule out.
        return data
    return nw.from_native(data, eager_only=True, allow_series=True, pass_through=True)


def take_rows(data: Any, rows: np.ndarray) -> Any:
    """Select rows by position, keeping a frame or series in its own type."""
    frame = wrap(data)
    if not isinstance(frame, nw.DataFrame | nw.Series):
        return as_array(data)[rows]
    if frame.implementation.is_pandas_like():
        return data.iloc[rows]
    return frame[np.flatnonzero(rows) if rows.dtype == bool else rows].to_native()


def as_array(data: Any) -> np.ndarray:
    """Convert to an array, without turning the numbers of a mixed list into text."""
    array = np.asarray(data)
    if array.dtype.kind in "US" and not isinstance(data, np.ndarray):
        return np.asarray(data, dtype=object)
    return array


def listed(columns: Any, names: Sequence[Hashable]) -> list:
    """Give one label, or several, as a list; a tuple that is among `names` is one label."""
    if columns is None:
        return []
    several = isinstance(columns, Iterable) and not isinstance(columns, str | bytes)
    named = isinstance(columns, tuple) and any(columns == n for n in names if isinstance(n, tuple))
    return list(columns) if several and not named else [columns]


def is_number(label: object) -> bool:
    """Whether a category's label can stand as a number."""
    return isinstance(label, Number | np.bool_)


@dataclass(frozen=True, eq=False)
class Table:
    """Columns as floats: NaN marks a gap, and a categorical column holds class codes.

    `values` may be a view of the user's array, so it is never written to.
    """

    values: np.ndarray
    names: tuple[Hashable, ...]
    categories: tuple[np.ndarray | None, ...]
    # The user's frame and the part of it held here, cut out only if someone asks for it.
    frame: Any = None
    frame_rows: np.ndarray | None = None
    frame_columns: np.ndarray | None = None
    dates: frozenset = frozenset()  # The names of the columns that count seconds since 1970.

    def __len__(self) -> int:
        return len(self.values)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.values), len(self.names)

    def take(self, rows: np.ndarray) -> "Table":
        """Select rows by position or mask."""
        held = np.arange(len(self)) if self.frame_rows is None else self.frame_rows
        return replace(self, values=self.values[rows], frame_rows=held[rows])

    def repeat(self, times: int, keep_frame: bool) -> "Table":
        """Stack copies of the rows, with any frame cut once and for all, or else dropped."""
        rows = np.tile(np.arange(len(self)), times)
        frame = self.take(rows).to_native() if keep_frame and self.frame is not None else None
        return Table(self.values[rows], self.names, self.categories, frame, dates=self.dates)

    def select(self, columns: Sequence[int] | np.ndarray) -> "Table":
        """Select columns by position."""
        columns = np.asarray(columns, dtype=np.intp)
        return replace(
            self,
            values=self.values[:, columns],
            names=tuple(self.names[j] for j in columns),
            categories=tuple(self.categories[j] for j in columns),
            frame_columns=self._held_columns[columns],
        )

    def locate(self, columns: Any, argument: str) -> list[int]:
        """Find the positions of one or several columns; a label wins over a position."""
        wanted = listed(columns, self.names)
        if len(wanted) == self.shape[1] and all(isinstance(c, bool | np.bool_) for c in wanted):
            return np.flatnonzero(wanted).tolist()
        labels = {name: j for j, name in enumerate(self.names)}
        found = []
        for column in wanted:
            if column in labels:
                found.append(labels[column])
            elif isinstance(column, Integral) and -self.shape[1] <= int(column) < self.shape[1]:
                found.append(int(column) % self.shape[1])
            else:
                more = " ..." if self.shape[1] > 30 else ""
                raise ValueError(
                    f"{argument} names {column!r}, which is not a column. "
                    f"The columns are {list(self.names[:30])}{more}."
                )
        return list(dict.fromkeys(found))

    def recode(self, categories: Sequence[np.ndarray | None]) -> "Table":
        """Code the columns as another table did; categories it never saw get codes past its own."""
        if all(a is b for a, b in zip(self.categories, categories, strict=True)):
            return self
        values, merged = self.values.copy(), list(categories)
        for j, (own, known) in enumerate(zip(self.categories, categories, strict=True)):
            if own is known:
                continue
            present = ~np.isnan(values[:, j])
            if own is None:
                own, codes = np.unique(values[present, j], return_inverse=True)
            else:
                codes = values[present, j].astype(np.intp)
            if known is None:
                if not all(map(is_number, own)):
                    raise ValueError(
                        f"Column {self.names[j]!r} held numbers in fit, but holds text here."
                    )
                values[present, j] = own.astype(float)[codes]
                continue
            index = {label: code for code, label in enumerate(known.tolist())}
            mapping = np.array([index.setdefault(label, len(index)) for label in own.tolist()])
            values[present, j] = mapping[codes]
            if len(index) > len(known):
                merged[j] = np.array(list(index), dtype=object)
        return replace(self, values=values, categories=tuple(merged))

    def labels(self, column: int) -> np.ndarray:
        """Give one column with its class codes turned back into labels."""
        values, categories = self.values[:, column], self.categories[column]
        if categories is None:
            return values
        missing = np.isnan(values)
        if not missing.any():
            return categories[values.astype(np.intp)]
        padded = np.append(categories.astype(object), np.nan)
        return padded[np.where(missing, -1, values).astype(np.intp)]

    def with_calendar(self) -> tuple["Table", np.ndarray]:
        """Add each date's place in its day, week and year; also give each column's origin."""
        origins, parts = list(range(self.shape[1])), []
        for j in [j for j, name in enumerate(self.names) if name in self.dates]:
            days = self.values[:, j] / 86400
            parts += [days % 1, (np.floor(days) + 3) % 7, days % 365.2425]
            origins += [j] * 3
        if not parts:
            return self, np.array(origins, np.intp)
        names = tuple(self.names[j] for j in origins)
        categories = self.categories + (None,) * len(parts)
        return Table(np.column_stack([self.values, *parts]), names, categories), np.array(origins)

    def with_values(self, columns: Mapping[int, np.ndarray]) -> "Table":
        """Replace the values, or class codes, of some columns."""
        values = self.values.copy()
        for j, column in columns.items():
            values[:, j] = column
        table = Table(values, self.names, self.categories, dates=self.dates)
        if self.frame is None:
            return table
        frame = nw.from_native(self.to_native(), eager_only=True)
        backend = nw.get_native_namespace(frame)
        changed = []
        for j in columns:
            labels, dtype = table.labels(j), frame.schema[frame.columns[j]]
            if self.categories[j] is None:
                changed.append(nw.new_series(frame.columns[j], labels, backend=backend))
            else:
                labels = labels.tolist()
                changed.append(nw.new_series(frame.columns[j], labels, backend=backend).cast(dtype))
        return replace(table, frame=frame.with_columns(*changed).to_native())

    def stack(self, other: "Table") -> "Table":
        """Put the rows of another table, already recoded like this one, after these."""
        frame = None
        if self.frame is not None and type(self.frame) is type(other.frame):
            parts = [nw.from_native(table.to_native(), eager_only=True) for table in (self, other)]
            if parts[0].schema == parts[1].schema:
                frame = nw.concat(parts).to_native()
        return Table(
            np.vstack([self.values, other.values]),
            self.names,
            other.categories,
            frame,
            dates=self.dates,
        )

    def join(self, other: "Table") -> "Table":
        """Put another table's columns after these, in a frame if either is one."""
        names = self.names + other.names
        if self.frame is not None and self.frame is other.frame:
            held = np.concatenate([self._held_columns, other._held_columns])
            values = np.hstack([self.values, other.values])
            categories = self.categories + other.categories
            return replace(
                self, values=values, names=names, categories=categories, frame_columns=held
            )
        joined = Table(
            np.hstack([self.values, other.values]), names, self.categories + other.categories
        )
        if other.frame is None or len(set(names)) < len(names):
            return joined
        frame = nw.from_native(other.to_native(), eager_only=True)
        backend = nw.get_native_namespace(frame)
        frame = frame.with_columns(
            nw.new_series(name, self.labels(j).tolist(), backend=backend)  # type: ignore[arg-type]
            for j, name in enumerate(self.names)
        )
        order = np.roll(np.arange(len(names)), self.shape[1])
        return replace(joined, frame=frame.to_native(), frame_columns=order)

    @property
    def _held_columns(self) -> np.ndarray:
        return np.arange(self.shape[1]) if self.frame_columns is None else self.frame_columns

    def to_native(self) -> Any:
        """Give the table in the user's own type, for the user's own estimators and functions."""
        if self.frame is None:
            if all(categories is None for categories in self.categories):
                return self.values.copy()
            columns = [self.labels(j) for j in range(self.shape[1])]
            numeric = all(column.dtype.kind in "fiub" for column in columns)
            return np.array(columns, dtype=float if numeric else object).T
        frame = self.frame
        if self.frame_columns is not None:
            wrapped = nw.from_native(frame, eager_only=True)
            frame = wrapped[:, self.frame_columns.tolist()].to_native()
        return frame if self.frame_rows is None else take_rows(frame, self.frame_rows)
