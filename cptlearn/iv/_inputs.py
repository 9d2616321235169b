"""The estimators' arguments as named blocks of complete rows."""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, replace

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import column_or_1d

from .._tables import (
    Table,
    check_aligned,
    check_table,
    complete_rows,
    read_column,
    read_numbers,
    read_table,
    read_weights,
)
from ._covariance import effective_count
from ._projection import Block, require_room

Columns = Hashable | Sequence[Hashable]  # labels or positions
MIN_ROWS = 3  # one each for the intercept, an effect and the error


@dataclass
class Inputs:
    """The tables of one call, cut to the rows that `kept` marks; every category occurs.

    Attributes
    ----------
    weights : ndarray or None
        Positive, with mean 1.
    omitted : dict
        For each reason to leave rows out, how many were.
    """

    tables: dict[str, Table]
    kept: np.ndarray
    weights: np.ndarray | None
    omitted: dict[str, int]

    def names(self, argument: str) -> list[str]:
        """Give a frame's own labels, and otherwise x0, x1, ... or the like."""
        table = self.tables[argument]
        stem = {"X": "x", "instruments": "instrument"}.get(argument, argument)
        if table.frame is not None:
            return [str(name) for name in table.names]
        return [stem] if argument == "y" else [f"{stem}{j}" for j in range(table.shape[1])]

    def block(self, argument: str) -> Block:
        """Give a numeric argument, as a view that must not be written to."""
        return Block(self.tables[argument].values.T, self.names(argument))

    def expand(self, argument: str, skip: Collection[int] = ()) -> tuple[Block, np.ndarray]:
        """Give numbers as they are and a dummy for each level but the first; also their columns."""
        table, names = self.tables[argument], self.names(argument)
        if all(levels is None for levels in table.categories):
            return self.block(argument), np.arange(len(names))
        widths = [
            0 if j in skip else 1 if levels is None else len(levels) - 1
            for j, levels in enumerate(table.categories)
        ]
        require_room(len(table), sum(widths))
        source = np.repeat(np.arange(len(names)), widths)
        block = Block(np.empty((len(source), len(table))), [names[j] for j in source])
        for j in np.unique(source):
            column, levels, rows = table.values[:, j], table.categories[j], source == j
            block.values[rows] = (
                column if levels is None else column == np.arange(1, len(levels))[:, None]
            )
            if levels is not None and argument == "instruments":  # The first stage lists them.
                start = int(rows.argmax())
                block.names[start : start + widths[j]] = [f"{names[j]}={v}" for v in levels[1:]]
        return block, source


def read_inputs(
    estimator: BaseEstimator,
    X: ArrayLike,
    y: ArrayLike,
    instruments: ArrayLike | None,
    *,
    sample_weight: ArrayLike | None = None,
    categorical_features: Columns = None,
    **others: ArrayLike | None,
) -> Inputs:
    """Read `fit`'s tables; one that was not passed has no columns."""
    name = type(estimator).__name__
    if y is None:
        raise ValueError(f"{name} requires y to be passed, but the target y is None.")
    tables = {"X": read_regressors(estimator, X, reset=True)}
    if instruments is None:
        raise ValueError(
            f"{name} needs instruments: fit(X, y, instruments=...). In a Pipeline or search, pass "
            "them to its fit."
        )
    tables["y"] = read_outcome(y)
    tables["instruments"] = read_table(instruments, "instruments")
    for argument, data in others.items():
        absent = Table(np.empty((len(tables["X"]), 0)), (), ())
        codes = categorical_features if argument == "given" else None
        tables[argument] = read_table(absent if data is None else data, argument, codes)
    check_aligned(X=X, y=y, instruments=instruments, sample_weight=sample_weight, **others)
    inputs = _keep_usable_rows(tables, sample_weight, estimator.nan_policy)
    _require_varying_instruments(inputs)
    return inputs


def _keep_usable_rows(
    tables: dict[str, Table], sample_weight: ArrayLike | None, nan_policy: str
) -> Inputs:
    kept, weights, n_weightless = finite_rows(tables, nan_policy), None, 0
    if sample_weight is not None:
        weights = read_column(sample_weight, "sample_weight")
        kept &= complete_rows({"sample_weight": weights}, nan_policy)
    n_incomplete = int(np.sum(~kept))
    if weights is not None and kept.any():
        weights = read_weights(weights[kept], "sample_weight")
        weights /= weights.max()
        kept[kept] = positive = weights > 0
        weights, n_weightless = weights[positive] / weights[positive].mean(), int(np.sum(~positive))
    if np.count_nonzero(kept) < MIN_ROWS:
        usable = "are complete" + " and have a positive sample_weight" * (weights is not None)
        raise ValueError(f"Only {np.count_nonzero(kept)} of {len(kept)} rows {usable}.")
    if weights is not None and (size := effective_count(weights)) < MIN_ROWS:
        raise ValueError(
            f"A few rows hold nearly all of sample_weight: it has an effective sample size of "
            f"{size:.3g}, among {len(weights):,} rows. Check the largest weights, or cap them."
        )
    if not kept.all():
        tables = {argument: table.take(kept) for argument, table in tables.items()}
    tables = {argument: _drop_unused_levels(table) for argument, table in tables.items()}
    omitted = {"incomplete rows": n_incomplete, "rows of zero weight": n_weightless}
    return Inputs(tables, kept, weights, omitted)


def _drop_unused_levels(table: Table) -> Table:
    values, categories = table.values, list(table.categories)
    for j, levels in enumerate(table.categories):
        if levels is not None:
            codes = values[:, j].astype(np.intp)
            occurs = np.bincount(codes, minlength=len(levels)) > 0
            if not occurs.all():
                values = values.copy() if values is table.values else values
                values[:, j], categories[j] = renumber(codes), levels[occurs]
    return replace(table, values=values, categories=tuple(categories))


def renumber(codes: np.ndarray) -> np.ndarray:
    """Close the gaps among non-negative codes, keeping their order."""
    return (np.cumsum(np.bincount(codes) > 0) - 1)[codes]


def _require_varying_instruments(inputs: Inputs) -> None:
    block = inputs.block("instruments")
    if not block.names:
        raise ValueError("The rank condition fails: instruments has no columns.")
    for name, column in zip(block.names, block.values, strict=True):
        if (column == column[0]).all():
            raise ValueError(
                f"The rank condition fails: instrument {name} is constant. Drop it; an intercept "
                "is always fitted."
            )


def read_regressors(estimator: BaseEstimator, X: ArrayLike, *, reset: bool) -> Table:
    """Read X as numbers, gaps allowed. A series is one regressor."""
    series = nw.from_native(X, allow_series=True, pass_through=True)  # type: ignore[call-overload]
    if isinstance(series, nw.Series):
        X = series.alias("x0" if series.name in (None, "") else series.name).to_frame().to_native()
    return as_numbers(
        check_table(estimator, X, reset=reset, min_rows=MIN_ROWS if reset else 1), "X"
    )


def read_outcome(y: ArrayLike) -> Table:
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
