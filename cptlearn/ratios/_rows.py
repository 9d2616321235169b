"""Two samples' rows in any form: tables, or texts and sparse matrices for the user's estimators."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.decomposition import TruncatedSVD

from .._tables import Table, read_table, take_rows

# The number of leading directions of the user's features that stand in for a table's columns.
_N_COMPONENTS = 30
# Text with more values than this, and than a tenth of the rows, is not a set of categories.
_MAX_CATEGORIES = 100


def select_rows(data: Any, rows: np.ndarray) -> Any:
    """Take rows of anything that scikit-learn accepts."""
    if type(data) is np.ndarray and data.flags.c_contiguous:
        return data.take(rows, axis=0)  # Several times faster than indexing, for narrow rows.
    if isinstance(data, list | tuple):
        return [data[row] for row in np.arange(len(data))[rows]]
    if sparse.issparse(data):
        return data.tocsr()[rows]
    return None if data is None else take_rows(data, rows)


def row_axis(X: Any) -> Any:
    """Give what `check_aligned` needs of X, without copying a list of texts to an array."""
    return range(len(X)) if isinstance(X, list | tuple) else X


def systematic_resample(weights: np.ndarray, size: int) -> np.ndarray:
    """Give positions among which each row appears its due number of times, to within one."""
    totals = weights.cumsum()
    return np.searchsorted(totals, (np.arange(size) + 0.5) * (totals[-1] / size))


def pipeline_in(classifier: Any) -> Any:
    """Give the pipeline that a classifier is, or that it searches over; else None."""
    inner = getattr(classifier, "estimator", classifier)
    return inner if hasattr(inner, "steps") else None


def is_raw(X: Any, classifier: Any) -> bool:
    """Whether X is not a table of numbers and categories, and is left to the classifier."""
    if sparse.issparse(X):
        return classifier is not None
    if pipeline_in(classifier) is None:
        return False
    if is_text(X):
        return True
    table = read_table(X, check_text=False)
    most = np.clip(len(table) / 10, _MAX_CATEGORIES, 10 * _MAX_CATEGORIES)
    return any(labels is not None and len(labels) > most for labels in table.categories)


def is_text(X: Any) -> bool:
    """Whether each row of X is one string."""
    flat = isinstance(X, list | tuple) or len(getattr(X, "shape", ())) == 1
    return flat and isinstance(next(iter(X), None), str)


def check_same_form(X: Any, X_target: Any) -> None:
    """Refuse samples in different containers, the sign that only one has been transformed."""
    forms = [_form(rows) for rows in (X, X_target)]
    if forms[0] != forms[1]:
        raise ValueError(
            f"X is {forms[0]} but X_target is {forms[1]}, so they may not have been through the "
            "same steps: scikit-learn's Pipeline transforms X but not X_target. Use "
            "cptlearn.make_pipeline, which transforms both, or pass both in one form."
        )


def _form(rows: Any) -> str:
    if sparse.issparse(rows):
        return "sparse"
    if is_text(rows):
        return "text"
    return (
        "a data frame"
        if nw.dependencies.is_into_dataframe(rows) or nw.dependencies.is_into_series(rows)
        else "an array"
    )


def require_columns(wanted: Sequence[Hashable], present: Sequence[Hashable]) -> None:
    """Refuse a target sample that lacks some of the ratio's columns."""
    if missing := [name for name in wanted if name not in present]:
        raise ValueError(
            f"X_target lacks the columns {missing} of X. If the shift does not depend on them, "
            "drop them, or name the others in DensityRatio(features=...)."
        )


def stack_tables(table: Table, features: list[int], X_target: Any, keep_frame: bool) -> Table:
    """Stack the ratio's columns of both samples, with categories coded alike."""
    source, target = table.select(features), read_table(X_target, "X_target")
    if table.frame is not None:
        require_columns(source.names, target.names)
        target = target.select([target.names.index(name) for name in source.names])
    elif target.shape[1] == table.shape[1]:
        target = target.select(features)
    elif target.shape[1] != len(features):
        raise ValueError(f"X has {table.shape[1]} columns, but X_target has {target.shape[1]}.")
    target, frame = target.recode(source.categories), None
    if keep_frame and source.frame is not None:
        frames = [nw.from_native(part.to_native(), eager_only=True) for part in (source, target)]
        frame = nw.concat(frames).to_native()
    return Table(np.vstack([source.values, target.values]), source.names, target.categories, frame)


def stack_rows(first: Any, second: Any) -> Any:
    """Put two sets of raw rows of one form one after the other."""
    if is_text(first):
        return [*first, *second]
    if sparse.issparse(first):
        return sparse.vstack([first, second], format="csr")
    if isinstance(first, np.ndarray | list | tuple):
        return np.concatenate([np.asarray(rows, object) for rows in (first, second)])
    frames = [nw.from_native(rows, eager_only=True) for rows in (first, second)]
    require_columns(frames[0].columns, frames[1].columns)
    return nw.concat([frames[0], frames[1][:, frames[0].columns]]).to_native()


@dataclass(frozen=True, eq=False)
class RawTable(Table):
    """A numeric summary of raw rows, which gives the rows themselves to the user's estimators."""

    raw: Any = None

    def to_native(self) -> Any:
        return self.raw if self.frame_rows is None else select_rows(self.raw, self.frame_rows)


class RawReader:
    """Summarise raw rows by the leading singular vectors of the features a classifier sees.

    The weights come from the classifier alone. The summary is what rows are recognised by, what
    overlap is checked on, and what the doubly robust correction regresses on.
    """

    def __init__(self, classifier: Any, rows: Any, is_target: np.ndarray, seed: int) -> None:
        pipeline = pipeline_in(classifier)
        self._steps = None
        if pipeline is not None and len(pipeline) > 1:
            self._steps = clone(pipeline[:-1]).fit(rows, is_target.astype(int))
        features = self._features(rows)
        size = min(_N_COMPONENTS, *features.shape)
        self._svd = TruncatedSVD(size, random_state=seed % 2**32).fit(features)

    def read(self, rows: Any) -> RawTable:
        """Give the summary of some rows."""
        # Rounding keeps a row's summary the same whichever rows it is read with.
        values = self._svd.transform(self._features(rows)) / self._svd.singular_values_[0]
        names = tuple(f"component {j + 1} of the features" for j in range(values.shape[1]))
        return RawTable(
            np.round(np.asarray(values, float), 10), names, (None,) * len(names), raw=rows
        )

    def _features(self, rows: Any) -> Any:
        return rows if self._steps is None else self._steps.transform(rows)
