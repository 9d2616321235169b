"""Numbers in Z that cannot be measurements: codes for "unknown", such as -999, and slips."""

import numpy as np

from .._tables import Table

# How many times the range of all other values a code lies beyond them, if it is repeated or not.
_REPEATED, _SINGLE = 3, 30
_MOST_CODES = 3  # At each end, as in -997, -998 and -999.
_FEWEST_VALUES = 5  # Beside fewer, as beside doses on a log scale, no repeat counts as a sign.


def find_codes(table: Table) -> dict[int, np.ndarray]:
    """Give, for each column that has any, the values that stand far apart from all the others.

    Taken as numbers, they would flatten the column's slope and leave its confounding in place.
    """
    numeric = [j for j, labels in enumerate(table.categories) if labels is None]
    found = {j: _codes(table.values[:, j]) for j in np.intersect1d(numeric, _gappy(table)).tolist()}
    return {j: codes for j, codes in found.items() if len(codes)}


def _gappy(table: Table) -> np.ndarray:
    """Rule out most columns without a sort: a code leaves some inner sixth of the range empty."""
    values = table.values
    low, high = np.fmin.reduce(values, axis=0), np.fmax.reduce(values, axis=0)
    with np.errstate(all="ignore"):
        places = (values[:: 1 + len(values) // 500] - low) / (high - low)
    sixths = [((places > k / 6) & (places < (k + 1) / 6)).any(axis=0) for k in range(1, 5)]
    return np.flatnonzero(~np.all(sixths, axis=0))


def _codes(column: np.ndarray) -> np.ndarray:
    distinct, counts = np.unique(column[np.isfinite(column)], return_counts=True)
    needed, size = np.where(counts > 1, _REPEATED, _SINGLE), len(distinct)
    cuts = [(a, size - b) for a in range(_MOST_CODES + 1) for b in range(_MOST_CODES + 1)]
    for start, stop in sorted(cuts, key=lambda cut: cut[1] - cut[0])[:-1]:
        if stop - start < 2:
            continue
        low, high, apart = distinct[start], distinct[stop - 1], np.r_[:start, stop:size]
        gaps = np.maximum(low - distinct[apart], distinct[apart] - high)
        # Zero is an amount, however far the others are from it.
        reach = needed[apart] if stop - start >= _FEWEST_VALUES else _SINGLE
        if (gaps > reach * (high - low)).all() and distinct[apart].all():
            return distinct[apart]
    return np.empty(0)


def without_codes(table: Table, codes: dict[int, np.ndarray]) -> Table:
    """Give the table with gaps in place of `codes`."""
    if not codes:
        return table
    values = table.values.copy()
    for j, found in codes.items():
        values[np.isin(values[:, j], found), j] = np.nan
    return Table(values, table.names, table.categories, dates=table.dates)
