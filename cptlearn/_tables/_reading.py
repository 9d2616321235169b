"""Read pandas, polars, Arrow, NumPy and plain lists alike."""

import datetime
import enum
import re
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import replace
from numbers import Number
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.utils.validation import validate_data

from ._checks import complete_rows
from ._table import Table, as_array, is_number, wrap

Column = tuple[np.ndarray, np.ndarray | None]

_LOOKS_MEASURED = re.compile(r"\s*[-+$€£<>]?\s*\d[\d.,:/\sTZeE+-]*%?\s*")
_MANY_LEVELS = 20
_EXACT_FLOATS = 2.0**53  # From here on, neighbouring integers share a float.
_DATES = np.empty(0)  # Stands in for the categories of a column of dates.


def read_table(
    data: Any, name: str = "X", categorical_features: Any = None, check_text: bool = True
) -> Table:
    """Read a table, or a single column, without changing it.

    Text, booleans, categoricals, other objects and `categorical_features` become class codes;
    dates, periods, times of day and durations become seconds. Text that is an ID or a mistyped
    measurement is refused.
    """
    table = _read(data, name)
    named = table.locate(categorical_features, "categorical_features")
    if check_text and not isinstance(data, Table):
        declared = _declared_categorical(table.frame)
        for j, categories in enumerate(table.categories):
            if categories is not None and j not in named and j not in declared:
                _check_text(table, j, name)
    table = _keep_integers_apart(table, data, named, name)
    numeric = [j for j in named if table.categories[j] is None]
    if not numeric:
        return table
    values, all_categories = table.values.copy(), list(table.categories)
    for j in numeric:
        values[:, j], all_categories[j] = _factorize(values[:, j], np.isnan(values[:, j]))
    return replace(table, values=values, categories=tuple(all_categories))


def _keep_integers_apart(table: Table, data: Any, labels: Sequence[int], name: str) -> Table:
    """Read again the columns that floats may have merged: exactly, if they are among `labels`."""
    columns = labels if isinstance(data, Table) else range(table.shape[1])
    huge = _huge_columns(table) if len(columns) else []
    if not (columns := [j for j in huge if j in columns]):
        return table
    exact = _read(data.to_native() if isinstance(data, Table) else data, name, exact_integers=True)
    values, categories = table.values.copy(), list(table.categories)
    for j in columns:
        found = exact.categories[j]
        if j in labels:
            _refuse_rounded_labels(exact.select([j]), name)
            values[:, j], categories[j] = exact.values[:, j], found
        elif found is not None and 2 * len(np.unique(found.astype(float))) <= len(found):
            raise ValueError(
                f"Column {table.names[j]!r} of {name} holds integers beyond 2**53, most of which "
                "are equal as floats. Give it a categorical type, or subtract an offset."
            )
    return replace(table, values=values, categories=tuple(categories))


def _huge_columns(table: Table) -> list[int]:
    high, low = (end.reduce(table.values, axis=0, initial=0) for end in (np.fmax, np.fmin))
    return np.flatnonzero(np.maximum(high, -low) >= _EXACT_FLOATS).tolist()


def _refuse_rounded_labels(table: Table, name: str) -> None:
    if huge := _huge_columns(table):
        raise ValueError(
            f"Column {table.names[huge[0]]!r} of {name} holds labels as floats beyond 2**53, where "
            "different IDs become equal. Load them as integers or as text."
        )


def column_names(data: Any, name: str) -> tuple[Hashable, ...]:
    """Give the names that `read_table` would."""
    return _read(data, name).names


def read_vector(data: Any, name: str) -> Table:
    """Read exactly one column, of shape (n,) or (n, 1)."""
    table = read_table(data, name)
    if table.shape[1] != 1:
        raise ValueError(f"{name} must be one column, but has shape {table.shape}.")
    return table


def read_numbers(data: Any, name: str, *, finite: bool = True) -> Table:
    """Read columns that must be numbers, by default finite; booleans count as 0 and 1."""
    table = _read(data, name)
    for label, categories in zip(table.names, table.categories, strict=True):
        text = [] if categories is None else [c for c in categories if not is_number(c)]
        if text:
            raise ValueError(
                f"{name} must hold numbers, but column {label!r} holds text such as "
                f"{str(text[0])!r}. Convert or encode it."
            )
    table = table.recode([None] * table.shape[1])
    if finite:
        complete_rows({name: table.values})
    return table


def read_labels(data: Any, name: str) -> np.ndarray:
    """Read row labels such as `groups`, as codes 0, 1, ...; several columns act jointly."""
    table = _read(data, name, exact_integers=True)
    values = table.values
    complete_rows({name: values})
    _refuse_rounded_labels(table, name)
    if values.shape[1] == 1:
        return np.unique(values[:, 0], return_inverse=True)[1]
    return np.unique(values, axis=0, return_inverse=True)[1].ravel()


def check_table(
    estimator: Any, X: Any, *, reset: bool, categorical_features: Any = None, min_rows: int = 1
) -> Table:
    """Read an estimator's X by scikit-learn's rules on shape and feature names.

    With `reset=False`, categories are coded as they were in `fit`.
    """
    table = _read(X, "X") if not reset else read_table(X, "X", categorical_features)
    if not isinstance(X, Table):
        if (table.frame is None or table.frame is not X) and as_array(X).ndim != 2:
            raise ValueError(
                "Expected 2D array, got 1D array instead. Reshape your data with "
                "array.reshape(-1, 1) if it is one column, or array.reshape(1, -1) if one row."
            )
        if table.shape[1] == 0:
            raise ValueError(
                f"Found array with 0 feature(s) (shape={table.shape}) while a minimum of 1 is "
                "required."
            )
        checked = X if table.frame is not None else table.values
        validate_data(estimator, checked, reset=reset, skip_check_array=True)
    if len(table) < min_rows:
        raise ValueError(
            f"Found {len(table)} sample(s) (shape={table.shape}) while a minimum of {min_rows} "
            f"is required by {type(estimator).__name__}."
        )
    if reset:
        estimator.n_features_in_ = table.shape[1]
        if table.frame is not None and all(isinstance(name, str) for name in table.names):
            estimator.feature_names_in_ = np.array(table.names, dtype=object)
        estimator._columns = table.names, table.categories, table.frame is not None
        return table
    names, categories, labelled = estimator._columns
    # scikit-learn compares only text labels.
    if labelled and table.frame is not None and names != table.names:
        raise ValueError(
            "The feature names should match those that were passed during fit: "
            f"{list(names)}, but these are {list(table.names)}."
        )
    labels = [j for j, known in enumerate(categories) if known is not None]
    return _keep_integers_apart(table, X, labels, "X").recode(categories)


def _read(data: Any, name: str, exact_integers: bool = False) -> Table:
    if isinstance(data, Table):
        return data
    if sparse.issparse(data):
        raise TypeError(f"{name} is sparse, but dense data is required. Use {name}.toarray().")
    if not isinstance(data, np.ndarray) and nw.dependencies.is_pandas_index(data):
        data = data.to_frame() if data.nlevels > 1 else data.to_series()
        data = data.reset_index(drop=True)
    frame = wrap(data)
    if isinstance(frame, nw.Series):
        label = name if frame.name in (None, "") else frame.name
        frame = frame.alias(label).to_frame()
        data = frame.to_native()
    if isinstance(frame, nw.DataFrame):
        columns = (_read_series(series, exact_integers) for series in frame.iter_columns())
        return _assemble(columns, tuple(frame.columns), len(frame), data)
    if np.ma.isMaskedArray(data):
        data = np.ma.filled(data.astype(object), np.nan)
    array = as_array(data)
    if array.ndim not in (1, 2):
        raise ValueError(
            f"{name} must be a column or a table, but is a {type(data).__name__} of shape "
            f"{array.shape}."
        )
    names: tuple[Hashable, ...] = (name,) if array.ndim == 1 else tuple(range(array.shape[1]))
    array = array[:, None] if array.ndim == 1 else array
    if array.dtype.kind in ("f" if exact_integers else "fiu"):
        return Table(array.astype(np.float64, copy=False), names, (None,) * len(names))
    columns = (_read_array(column, exact_integers) for column in array.T)
    return _assemble(columns, names, len(array), None)


def _assemble(columns: Iterator[Column], names: tuple, n_rows: int, frame: Any) -> Table:
    values, kinds = np.empty((len(names), n_rows)), []
    for row, name in zip(values, names, strict=True):
        try:
            row[:], kind = next(columns)
        except TypeError as error:
            raise TypeError(
                f"Column {name!r} must hold numbers, text, categories or dates, but: {error}."
            ) from error
        kinds.append(kind)
    dates = frozenset(name for name, kind in zip(names, kinds, strict=True) if kind is _DATES)
    categories = tuple(None if kind is _DATES else kind for kind in kinds)
    return Table(values.T, names, categories, frame, dates=dates)


def _read_series(series: Any, exact_integers: bool) -> Column:
    dtype = series.dtype
    if dtype == nw.Datetime or dtype == nw.Date:
        missing = series.is_null().to_numpy()
        series = series if dtype == nw.Date else series.dt.replace_time_zone(None)
        seconds = series.dt.timestamp("us").cast(nw.Float64).to_numpy() / 1e6
        return np.where(missing, np.nan, seconds), _DATES
    array = series.to_numpy()
    exact = dtype in (nw.Categorical, nw.Enum) or (exact_integers and dtype.is_integer())
    if exact and array.dtype.kind == "f":  # A gap has turned any integers into floats.
        native = series.to_native()
        pandas = nw.dependencies.is_pandas_series(native)
        array = np.array(native.astype(object) if pandas else series.to_list(), dtype=object)
    if dtype.is_numeric() and array.dtype.kind in "fiu":
        return _read_array(array, exact_integers)
    missing = series.is_null().to_numpy()
    if dtype in (nw.Categorical, nw.Enum, nw.Boolean):
        codes, labels = _factorize(array, missing)
        if dtype == nw.Boolean or not nw.is_ordered_categorical(series):
            return codes, labels
        declared = series.cat.get_categories().to_list()
        order = np.argsort([declared.index(label) for label in labels.tolist()])
        codes[~missing] = np.argsort(order)[codes[~missing].astype(np.intp)]
        return codes, labels[order]
    if array.dtype == object and missing.any():
        array = _with_none(array, missing)
    return _read_array(array, exact_integers)


def _read_array(array: np.ndarray, exact_integers: bool) -> Column:
    kind = array.dtype.kind
    if kind == "c":
        raise ValueError("Complex data not supported.")
    if kind in "Mm":
        origin = np.zeros(1, array.dtype)
        return (array - origin).astype("m8[us]") / np.timedelta64(
            1, "s"
        ), _DATES if kind == "M" else None
    if kind in ("f" if exact_integers else "fiu"):
        return array, None
    if kind != "O":
        return _factorize(array, np.zeros(len(array), bool))
    # pandas' NA cannot be compared, so it is known by its type.
    gaps = {t for t in set(map(type, array)) if t.__name__ in ("NoneType", "NAType", "NaTType")}
    if gaps:
        array = np.where([type(value) in gaps for value in array], np.nan, array)
    missing = array != array
    types = set(map(type, array[~missing]))
    if any(issubclass(t, str | bytes) for t in types) or (types and types <= {bool, np.bool_}):
        return _factorize(array, missing)
    for time_type, dtype in ((datetime.date, "M8[us]"), (datetime.timedelta, "m8[us]")):
        if types and all(issubclass(t, time_type) for t in types):
            return _read_array(_with_none(array, missing).astype(dtype), False)
    return _read_objects(array, missing, types, exact_integers)


def _read_objects(
    array: np.ndarray, missing: np.ndarray, types: set[type], exact_integers: bool
) -> Column:
    numbers = all(issubclass(t, Number | np.bool_) and not issubclass(t, enum.Enum) for t in types)
    if (numbers and not exact_integers) or not all(issubclass(t, Hashable) for t in types):
        return array.astype(np.float64), None
    codes, labels = _factorize(array, missing)
    if types == {datetime.time}:
        seconds = [3600 * t.hour + 60 * t.minute + t.second + t.microsecond / 1e6 for t in labels]
        kind = None
    elif types and all(hasattr(t, "start_time") for t in types):  # pandas' periods.
        seconds, kind = [period.start_time.timestamp() for period in labels], _DATES
    else:
        return codes, labels
    codes[~missing] = np.take(seconds, codes[~missing].astype(np.intp))
    return codes, kind


def _with_none(array: np.ndarray, missing: np.ndarray) -> np.ndarray:
    return np.where(missing, np.array(None), array)


def _factorize(array: np.ndarray, missing: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    codes, present = np.full(len(array), np.nan), array[~missing]
    if array.dtype != object:
        categories, codes[~missing] = np.unique(present, return_inverse=True)
        return codes, categories
    # Hashing beats sorting every row, and labels of mixed types cannot be compared.
    labels = _in_order(dict.fromkeys(present))
    index = {label: code for code, label in enumerate(labels)}
    codes[~missing] = np.fromiter(map(index.__getitem__, present), float, len(present))
    return codes, np.fromiter(labels, dtype=object, count=len(labels))


def _in_order(labels: Collection) -> list:
    """Sort labels, the same way in every process: enums as declared, and text after numbers."""
    kinds = set(map(type, labels))
    if len(kinds) == 1 and issubclass(kind := kinds.pop(), enum.Enum):
        places = {member: place for place, member in enumerate(kind)}
        return sorted(labels, key=lambda member: places.get(member, len(places)))
    try:
        return sorted(labels, key=lambda label: (isinstance(label, str), label))
    except TypeError:  # They have no order but that of their first rows.
        return list(labels)


def _declared_categorical(frame: Any) -> set[int]:
    if frame is None:
        return set()
    dtypes = nw.from_native(frame, eager_only=True).schema.dtypes()
    return {j for j, dtype in enumerate(dtypes) if dtype in (nw.Categorical, nw.Enum)}


def _is_measurement(label: object) -> bool:
    plain = isinstance(label, str | Number) and not isinstance(label, enum.Enum)
    return plain and bool(_LOOKS_MEASURED.fullmatch(str(label)))


def _check_text(table: Table, column: int, name: str) -> None:
    """Refuse text that, taken as categories, would silently hide what it measures."""
    categories = table.categories[column]
    if categories is None or len(categories) <= _MANY_LEVELS:
        return
    where = f"Column {table.names[column]!r} of {name}"
    sample = categories[:: max(1, len(categories) // 200)].tolist()
    measured = [label for label in sample if _is_measurement(label)]
    if len(measured) > 0.8 * len(sample):
        raise ValueError(
            f"{where} holds numbers or dates as text, such as {measured[0]!r}. Convert it to a "
            "numeric or date type, or to a categorical type if the values are labels."
        )
    if len(categories) > 0.9 * np.count_nonzero(~np.isnan(table.values[:, column])):
        raise ValueError(
            f"{where} has a different text in nearly every row, like an ID, so nothing can be "
            "learned from it. Drop the column."
        )
