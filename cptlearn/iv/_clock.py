"""Where each row stands in time, so that lags never span a gap or two series."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import ArrayLike

from .._tables import check_aligned, check_memory, read_groupings, read_numbers
from ._projection import chunks

_ISO_DATE = re.compile(r"\d{4}-\d\d(-\d\d|$)")
# How far, in steps, a time may lie off the grid. Months differ from their mean by up to 0.08.
_SLACK = 0.15
# Gaps up to this multiple of the shortest are single steps, as months of 28 to 31 days are.
_ONE_STEP = 1.25
# A regular series has few times off the grid, and enough single steps for lags to exist.
_MAX_OFF_GRID, _MIN_SINGLE_STEPS = 0.1, 0.25
_BETWEEN_SERIES = 2**40  # a gap longer than any lag or bandwidth


@dataclass(frozen=True)
class Clock:
    """Rows sorted by series, then time.

    Attributes
    ----------
    rows : ndarray
        Each row's position in the user's table.
    ticks : ndarray
        Its time, in steps since its series began.
    series : ndarray
        Its series' code.
    """

    rows: np.ndarray
    ticks: np.ndarray
    series: np.ndarray

    def take(self, kept: np.ndarray) -> "Clock":
        """Select rows by position or mask."""
        return Clock(self.rows[kept], self.ticks[kept], self.series[kept])

    @cached_property
    def steps(self) -> np.ndarray:
        """The time from each row to the next, which is vast between series."""
        return np.where(np.diff(self.series) == 0, np.diff(self.ticks), _BETWEEN_SERIES)

    @cached_property
    def history(self) -> np.ndarray:
        """How many rows precede each one without a break."""
        positions = np.arange(len(self.ticks))
        return positions - np.maximum.accumulate(positions * np.append(True, self.steps != 1))

    @cached_property
    def slices(self) -> list[slice]:
        """The rows of each series."""
        edges = [0, *np.flatnonzero(np.diff(self.series)) + 1, len(self.series)]
        return list(map(slice, edges[:-1], edges[1:]))

    def lags(self, values: np.ndarray, lags: range, rows: np.ndarray) -> np.ndarray:
        """Stack variables at each of `lags` before `rows`, which must have that much history."""
        stacked = np.empty((len(lags), len(values), len(rows)))
        unbroken = len(rows) and rows[-1] - rows[0] == len(rows) - 1
        for out, lag in zip(stacked, lags, strict=True):
            out[:] = values[:, slice(rows[0] - lag, rows[-1] + 1 - lag) if unbroken else rows - lag]
        return stacked.reshape(len(lags) * len(values), len(rows))

    def gram(self, terms: list[tuple[np.ndarray, range]]) -> tuple[np.ndarray, int]:
        """Give the Gram matrix of an intercept and lagged variables, and the number of rows."""
        terms = [(values, lags) for values, lags in terms if len(values) and lags]
        rows = np.flatnonzero(self.history >= max(max(lags) for _, lags in terms))
        width = 1 + sum(len(values) * len(lags) for values, lags in terms)
        check_memory(32 * width**2, f"Comparing {width:,} lagged columns", "Use fewer columns.")
        gram = np.zeros((width, width))
        for run in chunks(len(rows)):
            chunk = rows[run]
            lagged = [self.lags(values, lags, chunk) for values, lags in terms]
            stacked = np.vstack([np.ones(len(chunk)), *lagged])
            gram += stacked @ stacked.T
        return gram, len(rows)


def read_clock(
    n_rows: int, times: ArrayLike | None, groups: ArrayLike | None, **tables: ArrayLike | None
) -> Clock:
    """Place rows by `times`, or else by a pandas index of the tables, or else by position."""
    check_aligned(**tables, times=times, groups=groups)
    series = np.zeros(n_rows, np.intp) if groups is None else _read_series_labels(groups)
    rows = np.argsort(series, kind="stable")
    series = series[rows]
    within = np.diff(series) == 0
    steps = np.ones(n_rows - 1, np.int64)
    if times is None:
        times = _index_times(tables, rows, within, groups is not None)
    if times is not None:
        readings = [np.diff(_as_numbers(clock)[rows])[within] for clock in _clocks(times)]
        steps[within] = _count_steps(min(readings, key=_count_off_grid))
    ticks = np.append(0, steps.cumsum())
    return Clock(rows, ticks - np.maximum.accumulate(ticks * np.append(True, ~within)), series)


def _read_series_labels(groups: ArrayLike) -> np.ndarray:
    groupings = read_groupings(groups)
    if len(groupings) != 1:
        raise ValueError(
            f"groups has {len(groupings)} columns, but here it labels independent series, so it "
            "must be one. If the columns together name a series, join them into one. For two-way "
            "clusters, use IVRegression."
        )
    return groupings[0]


def _index_times(
    tables: dict, rows: np.ndarray, within: np.ndarray, grouped: bool
) -> ArrayLike | None:
    is_pandas = nw.dependencies.is_pandas_dataframe, nw.dependencies.is_pandas_series
    indexes = [data.index for data in tables.values() if any(test(data) for test in is_pandas)]
    if not indexes:
        return None
    index = indexes[0]
    if index.nlevels > 1:
        if not grouped:
            raise ValueError(
                "The index has several levels, so it may hold several series. Pass the series' "
                "labels as groups, or pass times."
            )
        dated = [
            level for level in map(index.get_level_values, range(index.nlevels)) if _dated(level)
        ]
        index = dated[0] if dated else index.get_level_values(-1)
    if len(index) and _ISO_DATE.match(str(index[0])) and index.inferred_type == "string":
        return nw.dependencies.get_pandas().to_datetime(index, format="ISO8601", utc=True)
    if _dated(index):
        return index
    if index.dtype.kind not in "iu":
        return None
    # Integers that mostly count up evenly are times, as after dropna(); others are mere labels.
    gaps = np.diff(np.asarray(index, np.int64)[rows])[within]
    counting = len(gaps) and gaps.min() > 0 and np.mean(gaps == gaps.min()) > 0.5
    return index if counting and not (gaps % gaps.min()).any() else None


def _dated(index: Any) -> bool:
    return index.dtype.kind in "Mm" or index.inferred_type in ("period", "date", "datetime")


def _clocks(times: Any) -> list[ArrayLike]:
    """Give the times; those with a zone both as elapsed time and as the wall clock shows them.

    Across a change to summer time, hourly rows stay regular in the first and shifts in the second.
    """
    if nw.dependencies.is_pandas_series(times) and str(times.dtype).startswith("period"):
        times = times.dt.start_time
    if nw.dependencies.is_pandas_index(times):
        freq = getattr(times, "freq", None)
        if times.inferred_type == "period":
            times = times.to_timestamp()
        elif freq is not None and freq.n > 0:
            # A declared frequency, such as business days, says that no row is missing.
            return [np.arange(len(times))]
        times = times.to_series()
    if np.ndim(times) == 2 and np.shape(times)[1] != 1:
        raise ValueError(f"times must be one column, but has shape {np.shape(times)}.")
    column = nw.from_native(times, eager_only=True, allow_series=True, pass_through=True)
    if isinstance(column, nw.DataFrame):
        column = column[:, 0]
    if isinstance(column, nw.Series) and getattr(column.dtype, "time_zone", None):
        zoned = column.dt.convert_time_zone("UTC"), column
        return [clock.dt.replace_time_zone(None).to_native() for clock in zoned]
    stamps = np.ravel(column)
    if isinstance(stamps[0], datetime) and stamps[0].tzinfo:
        zones = UTC, stamps[0].tzinfo
        return [np.array([t.astimezone(z).replace(tzinfo=None) for t in stamps]) for z in zones]
    return [times]


def _as_numbers(times: ArrayLike) -> np.ndarray:
    return read_numbers(times, "times").values[:, 0]


def _count_off_grid(gaps: np.ndarray) -> int:
    """Count the gaps that are no positive multiple of the typical one."""
    if not (gaps > 0).any():
        return len(gaps)
    ratios = gaps / np.median(gaps[gaps > 0])
    return int(np.sum(np.abs(ratios - np.maximum(np.rint(ratios), 1)) > _SLACK))


def _count_steps(gaps: np.ndarray) -> np.ndarray:
    """Express the gaps between rows in whole steps, allowing for months and summer time."""
    if not len(gaps):
        return gaps
    if gaps.min() <= 0:
        fault = "go backwards" if gaps.min() < 0 else "repeat"
        count = np.count_nonzero(gaps < 0 if gaps.min() < 0 else gaps == 0)
        raise ValueError(
            f"The times must be sorted and distinct, but {fault} at {count} row(s). Sort the rows "
            "by time. If they hold several series, pass groups. If they are local times that "
            "cross a change of the clocks, give them their time zone."
        )
    ratios = gaps / gaps[gaps < _ONE_STEP * gaps.min()].mean()
    steps = np.rint(ratios)
    off_grid = np.mean(np.abs(ratios - steps) > _SLACK)
    if off_grid > _MAX_OFF_GRID or np.mean(steps == 1) < _MIN_SINGLE_STEPS:
        raise ValueError(
            "The times are not evenly spaced: too few rows lie one shortest step apart. Resample "
            "to a regular grid, or pass times=np.arange(n) to count every row as one step."
        )
    return steps
