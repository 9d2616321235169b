"""Recognise rows by value: those a model was trained on, and copies of one another."""

import numpy as np

from .._tables import Table

# In standard errors. Fresh rows pass it far less than 1% of the time, as chi-square is skewed.
_TOO_ALIKE = 2.5


def _hash(keys: np.ndarray) -> np.ndarray:
    """Give one 64-bit number for each row of floats."""
    hashes = np.zeros(len(keys), np.uint64)
    for column in keys.T:
        # Adding zero turns -0.0 into 0.0.
        hashes ^= np.where(np.isnan(column), np.inf, column + 0.0).view(np.uint64)
        hashes ^= hashes >> np.uint64(31)
        hashes *= np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(29)
    return hashes


def _stable_order(hashes: np.ndarray) -> np.ndarray:
    """Sort, keeping equal rows in order of position; that is slower, and seldom needed."""
    order = np.argsort(hashes)
    return order if np.diff(hashes[order]).all() else np.argsort(hashes, kind="stable")


class RowIndex:
    """Finds which of a model's training rows some other rows are."""

    def __init__(self, z: Table, x: Table) -> None:
        self._categories = z.categories + x.categories
        rows = slice(None, None, 1 + len(x) // 1000)
        values = np.hstack([z.values[rows], x.values[rows]])
        known = np.isfinite(values)
        self._centre = np.sum(values, axis=0, where=known) / np.maximum(known.sum(axis=0), 1)
        spread = np.where(known, np.abs(values - self._centre), 0).mean(axis=0)
        # Coarse enough to see through float32 and a transformer's rounding.
        self._unit = np.where(spread > 0, spread, 1.0) * 2.0**-14
        hashes = self._hashes(z, x)
        self._order = _stable_order(hashes)
        self._sorted = hashes[self._order]
        repeats = not np.diff(self._sorted).all()
        self._equal_by_chance = repeats and dependent_rows(z, x, None) is None

    def _hashes(self, z: Table, x: Table) -> np.ndarray:
        split = z.shape[1]
        parts = z.recode(self._categories[:split]), x.recode(self._categories[split:])
        keys = np.hstack([part.values for part in parts])
        keys -= self._centre
        keys /= self._unit
        return _hash(np.rint(keys, out=keys))

    def find(self, z: Table, x: Table) -> np.ndarray:
        """Give each row's position among the training rows, or -1.

        Equal rows are matched in order of position, so that they spread over the folds as the
        training rows did. Sending them all to one fold would make their law depend on x.
        """
        return self._positions(self._hashes(z, x))

    def recognise(self, z: Table, x: Table) -> np.ndarray:
        """Do as `find`, unless chance explains the matches: then every row is fresh.

        A fresh discrete row equals some training row. Holding that one out would leave a law that
        leans away from the fresh row's own x.
        """
        hashes = self._hashes(z, x)
        if self._equal_by_chance and not _share_rows(hashes, self._sorted[np.argsort(self._order)]):
            return np.full(len(hashes), -1)
        return self._positions(hashes)

    def _positions(self, hashes: np.ndarray) -> np.ndarray:
        order = _stable_order(hashes)
        ordered = hashes[order]
        occurrence = np.arange(len(order)) - np.searchsorted(ordered, ordered)
        first = np.searchsorted(self._sorted, ordered)
        count = np.searchsorted(self._sorted, ordered, side="right") - first
        found, seen = np.full(len(order), -1), count > 0
        found[order[seen]] = self._order[first[seen] + occurrence[seen] % count[seen]]
        return found


def _share_rows(first: np.ndarray, second: np.ndarray) -> bool:
    """Tell whether two lists of hashes are more alike than two samples of one population."""
    short, long = sorted((first, second), key=len)
    if short.tobytes() in long.tobytes() or np.array_equal(np.sort(short), np.sort(long)):
        return True
    # Pearson's chi-square for homogeneity, less what each row adds by itself, is then too small.
    cells = np.unique(np.r_[short, long], return_inverse=True)[1]
    side = np.arange(len(cells)) < len(short)
    scores, sizes = (side - side.mean()) / side.std(), np.bincount(cells)
    excess = (np.bincount(cells, scores) ** 2 - np.bincount(cells, scores**2)) / sizes
    return bool(excess.sum() < -_TOO_ALIKE * np.sqrt(2 * (1 - 1 / sizes).sum()))


def dependent_rows(z: Table, x: Table | None, groups: np.ndarray | None) -> np.ndarray | None:
    """Give group codes for rows that are not independent, or None if all are.

    Without `groups`, these are the duplicates. Discrete rows are often equal by chance, and
    grouping those by value would tie their law to x. So rows count as duplicates only if they
    agree in finely measured values.
    """
    if groups is None:
        groups = _duplicates(z, x)
    if groups is None:
        return None
    codes = np.unique(groups, return_inverse=True)[1]
    return codes if codes.max() + 1 < len(codes) else None


def _duplicates(z: Table, x: Table | None) -> np.ndarray | None:
    tables = [z] if x is None else [x, z]
    fineness = [_fineness(table) for table in tables]
    if None in fineness or not z.shape[1]:
        return None
    whole = _hash(np.hstack([table.values for table in tables]))
    for table, fine in reversed(list(zip(tables, fineness, strict=True))):
        own = _hash(table.values)
        if fine and len(np.unique(own)) >= 0.9 * len(np.unique(whole)):
            keys = own if table is z else whole
            _, first, codes, counts = np.unique(keys, True, True, True)
            # A value that many rows share, such as zero, is an atom and not a duplicate.
            atom = counts[codes] > max(10, len(z) / 20)
            return np.where(atom, np.arange(len(z)), first[codes])
    return None


def _fineness(table: Table) -> bool | None:
    """Tell whether rows would rarely agree by chance; None if one column has no ties at all."""
    graded, continuous = 0, False
    for column, categories in zip(table.values.T, table.categories, strict=True):
        if categories is not None:
            continue
        gaps = np.diff(np.sort(column))
        gaps = gaps[gaps > 0]
        if len(gaps) == len(column) - 1:
            return None
        if len(gaps) >= 20:
            graded += 1
            continuous |= bool(20 * gaps.min() < np.median(gaps))
    return continuous or graded >= 3
