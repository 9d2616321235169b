"""A mixed table as a numeric design matrix."""

import numpy as np

from ._checks import check_memory
from ._table import Table


class Encoder:
    """Standardise numbers, one-hot encode categories, and mark gaps.

    A gap in a number becomes the mean plus an indicator column; a gap in a category is a level
    of its own. The commonest level is the reference, which also stands in for unseen ones.
    Constant columns vanish, and every output column is centred and of unit variance in `table`.

    Attributes
    ----------
    source : ndarray of shape (n_outputs,)
        The position in the table of the column behind each output column.
    marks_gap : ndarray of bool, of shape (n_outputs,)
        Which output columns indicate a gap.
    """

    def __init__(self, table: Table) -> None:
        values = _finite_or_missing(table)
        numeric = np.array([j for j, c in enumerate(table.categories) if c is None], np.intp)
        gaps = np.isnan(values).sum(axis=0)
        numeric = numeric[gaps[numeric] < len(values)]
        # One layout gives one order of summation, so that every container gets the same digits.
        block = np.asfortranarray(values if len(numeric) == values.shape[1] else values[:, numeric])
        mean, std = (np.nanmean, np.nanstd) if gaps.any() else (np.mean, np.std)
        # A power of two changes no digit, and keeps squares within the range of floats.
        units = np.ldexp(1.0, np.frexp(np.fmax.reduce(np.abs(block), axis=0, initial=0))[1] - 1)
        block = block / units
        centre, scale = mean(block, axis=0) * units, std(block, axis=0) * units
        # A spread of a few rounding errors is no spread.
        varies = scale > 4 * np.finfo(float).eps * np.abs(centre) * np.log2(len(values) + 1)
        self._numeric, self._centre, self._scale = numeric[varies], centre[varies], scale[varies]

        levels: list[tuple] = [(j, -1, gaps[j]) for j in numeric if gaps[j]]
        for j, categories in enumerate(table.categories):
            if categories is not None:
                counts = np.bincount(np.nan_to_num(values[:, j] + 1).astype(np.intp))
                counts[counts.argmax()] = 0
                levels += [(j, code - 1, counts[code]) for code in np.flatnonzero(counts)]
        self._level_columns, self._level_codes, counts = np.array(levels, np.intp).reshape(-1, 3).T
        self._level_share = counts / len(values)
        self.source = np.concatenate([self._numeric, self._level_columns])
        self.marks_gap = np.concatenate([np.zeros(len(self._numeric), bool), self._level_codes < 0])

    def transform(self, table: Table) -> np.ndarray:
        """Encode a table whose categories are coded like those of the first."""
        values, split = _finite_or_missing(table), len(self._numeric)
        check_memory(
            8 * len(values) * len(self.source),
            f"Encoding {len(values):,} rows as {len(self.source):,} columns",
            "Drop or merge the categories with the most levels.",
        )
        design = np.empty((len(values), len(self.source)), order="F")
        numbers = design[:, :split]
        np.subtract(
            values if split == values.shape[1] else values[:, self._numeric],
            self._centre,
            out=numbers,
        )
        numbers /= self._scale
        np.copyto(numbers, 0.0, where=np.isnan(numbers))
        levels = zip(self._level_columns, self._level_codes, self._level_share, strict=True)
        for out, (j, code, share) in zip(design.T[split:], levels, strict=True):
            member = np.isnan(values[:, j]) if code < 0 else values[:, j] == code
            out[:] = (member - share) / np.sqrt(share * (1 - share))
        return design


def _finite_or_missing(table: Table) -> np.ndarray:
    infinite = np.isinf(table.values)
    if infinite.any():
        column = int(infinite.any(axis=0).argmax())
        raise ValueError(
            f"Column {table.names[column]!r} has inf in {infinite[:, column].sum()} of "
            f"{len(table)} rows. Replace those with finite numbers, or with NaN if unknown."
        )
    return table.values
