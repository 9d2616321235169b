"""What a copy resamples: rows, rows within their group, or whole groups."""

from dataclasses import dataclass

import numpy as np

from .._tables import Encoder, Table
from ..learning import Design


@dataclass
class Units:
    """The x and Z that the law describes, and the way back from them to the rows."""

    x: Table
    design: Design
    groups: np.ndarray | None
    first_rows: np.ndarray | None = None
    of_row: np.ndarray | None = None

    def from_rows(self, values: np.ndarray) -> np.ndarray:
        return values if self.first_rows is None else values[self.first_rows]


def find_units(x: Table, design: Design, groups: np.ndarray | None, default_model: bool) -> Units:
    """Resample whole groups if x is constant within each, and rows otherwise."""
    if groups is None:
        return Units(x, design, None)
    first = np.unique(groups, return_index=True)[1]
    if (x.values != x.values[first][groups]).any():
        return Units(x, design, groups)
    strata = design.strata
    if strata is not None and (strata != strata[first][groups]).any():
        raise ValueError(
            "x is constant within groups, so whole groups trade places, but some groups lie in "
            "more than one stratum. Give each group one stratum."
        )
    z = _summarise(design.table, groups, first, default_model)
    grouped = Design(z, None if strata is None else strata[first], design.screen)
    return Units(x.take(first), grouped, None, first, groups)


def _summarise(z: Table, groups: np.ndarray, first: np.ndarray, add_shares: bool) -> Table:
    """Give one row for each group: the means of numbers, and the first row's categories."""
    summary, known = z.take(first), ~np.isnan(z.values)
    same = (z.values == summary.values[groups]) | (~known & ~known[first][groups])
    varying = np.flatnonzero(~same.all(axis=0)).tolist()
    numeric = [j for j in varying if z.categories[j] is None]
    if numeric:
        summary = summary.with_values({j: _means(z.values[:, j], groups) for j in numeric})
    factors = [j for j in varying if j not in numeric]
    if not factors or not add_shares:
        return summary
    # The default model takes any columns, so it can see each category's share of the group.
    encoder = Encoder(z.select(factors))
    shares = np.array([_means(c, groups) for c in encoder.transform(z.select(factors)).T]).T
    names = tuple(z.names[factors[k]] for k in encoder.source)
    rest = summary.select([j for j in range(z.shape[1]) if j not in factors])
    return rest.join(Table(shares, names, (None,) * len(names)))


def _means(column: np.ndarray, groups: np.ndarray) -> np.ndarray:
    counts = np.bincount(groups, ~np.isnan(column))
    return np.bincount(groups, np.nan_to_num(column)) / np.where(counts > 0, counts, np.nan)
