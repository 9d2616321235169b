"""The estimators' arguments as named blocks of complete rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils.validation import column_or_1d

from .._tables import (
    Encoder,
    Table,
    check_aligned,
    check_table,
    complete_rows,
    read_numbers,
    read_table,
)
from ._projection import Block, centre, norms


@dataclass
class Inputs:
    """The tables of one call, cut to the rows that `kept` marks."""

    tables: dict[str, Table]
    kept: np.ndarray

    def block(self, argument: str) -> Block:
        """Give a numeric argument."""
        table = self.tables[argument]
        return Block(table.values.T, column_names(table, argument))

    def encode(self, argument: str) -> tuple[Block, "Encoder | Centring"]:
        """Give an argument that may hold categories as centred numbers, and the map to them."""
        table = self.tables[argument]
        names = column_names(table, argument)
        encoder: Encoder | Centring
        if all(categories is None for categories in table.categories):
            values, means = centre(table.values.T)
            encoder = Centring(means, np.arange(len(names)))
        else:
            encoder = Encoder(table)
            values = encoder.transform(table).T
        if argument == "instruments":
            for j in set(range(len(names))) - set(encoder.source[norms(values) > 0]):
                raise ValueError(
                    f"The rank condition fails: instrument {names[j]} is constant. Drop it; an "
                    "intercept is always fitted."
                )
        return Block(values, [names[j] for j in encoder.source]), encoder


@dataclass
class Centring:
    """All that plain numbers need of `Encoder`, in a fifth of the passes over the rows."""

    means: np.ndarray
    source: np.ndarray

    def transform(self, table: Table) -> np.ndarray:
        return table.values - self.means


def read_inputs(estimator: Any, X: Any, y: Any, instruments: Any, **others: Any) -> Inputs:
    """Read `fit`'s tables; one that was not passed has no columns."""
    name = type(estimator).__name__
    if y is None:
        raise ValueError(f"{name} requires y to be passed, but the target y is None.")
    tables = {"X": as_numbers(check_table(estimator, X, reset=True, min_rows=3), "X")}
    if instruments is None:
        raise ValueError(
            f"{name} needs instruments: fit(X, y, instruments=...). In a Pipeline or search, pass "
            "them to its fit."
        )
    tables["y"] = read_outcome(y)
    tables["instruments"] = read_table(instruments, "instruments")
    for argument, data in others.items():
        absent = Table(np.empty((len(tables["X"]), 0)), (), ())
        tables[argument] = absent if data is None else read_table(data, argument)
    check_aligned(X=X, y=y, instruments=instruments, **others)
    if not tables["instruments"].shape[1]:
        raise ValueError("The rank condition fails: instruments has no columns.")
    kept = finite_rows(tables, estimator.nan_policy)
    if np.count_nonzero(kept) < 3:
        raise ValueError(f"Only {np.count_nonzero(kept)} of {len(kept)} rows are complete.")
    if not kept.all():
        tables = {argument: table.take(kept) for argument, table in tables.items()}
    return Inputs(tables, kept)


def read_outcome(y: Any) -> Table:
    """Read one numeric column, gaps allowed."""
    table = as_numbers(read_table(y, "y"), "y")
    if table.shape[1] != 1:
        raise ValueError(f"y must be one column, but has shape {table.shape}.")
    if table.frame is None and table.names != ("y",):
        column_or_1d(table.values, warn=True)  # scikit-learn's warning about shape (n, 1)
    return table


def as_numbers(table: Table, argument: str) -> Table:
    """Turn booleans and numeric categories into their values, keeping gaps; refuse text."""
    if any(categories is not None for categories in table.categories):
        read_numbers(table.take(np.arange(0)), argument)  # no rows, so that gaps pass
    return table.recode([None] * table.shape[1])


def finite_rows(tables: dict[str, Table], nan_policy: str | None = None) -> np.ndarray:
    """Mark the complete rows; an error names the column."""
    arrays = {"X": np.empty((len(next(iter(tables.values()))), 0))}
    for argument, table in tables.items():
        finite = np.isfinite(table.values)
        if not finite.all():
            column = table.names[finite.all(axis=0).argmin()]
            where = argument if column == argument else f"{argument} (column {column!r})"
            arrays[where] = table.values
    return complete_rows(arrays, nan_policy)


def column_names(table: Table, argument: str) -> list[str]:
    """Give a frame's own labels, and otherwise x0, x1, ... or the like."""
    stem = {"X": "x", "instruments": "instrument"}.get(argument, argument)
    if table.frame is not None:
        return [str(name) for name in table.names]
    return [stem] if argument == "y" else [f"{stem}{j}" for j in range(table.shape[1])]
