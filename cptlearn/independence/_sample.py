"""The rows that one test runs on."""

from dataclasses import dataclass, replace

import numpy as np

from .._tables import Table
from ..conditional import FittedLaw, dependent_rows
from ..learning import Design
from ..statistics import Outcome
from ._trimming import redundant_columns, unadjustable_rows

_FEWEST_ROWS = 10


@dataclass
class Sample:
    """Complete rows of x, y and Z."""

    x: Table
    outcome: Outcome
    design: Design
    groups: np.ndarray | None = None  # As the user gave them.
    dependent: np.ndarray | None = None  # Those groups, or else any duplicated rows.
    n_omitted: int = 0
    positions: np.ndarray | None = None  # Where x's columns, then Z's, stood in one table.
    law: FittedLaw | None = None  # For each row, if it is already at hand.
    notes: tuple[str, ...] = ()
    crossed: np.ndarray | None = None  # A second column of groups, for two-way clusters.

    def without_unadjustable_rows(self) -> "Sample":
        """Leave out the rows in which a confounder is missing."""
        dropped, names = unadjustable_rows(self.x, self.outcome, self.design, self.dependent)
        if not names:
            return self
        keep, design = np.flatnonzero(~dropped), self.design
        if len(keep) < _FEWEST_ROWS:
            raise ValueError(
                f"The confounders {names} are all known in only {len(keep)} of {len(dropped)} "
                "rows, and the others cannot be adjusted for them. Drop the column with most gaps."
            )
        x, z = self.x.take(keep), design.table.take(keep)
        groups, strata = (None if c is None else c[keep] for c in (self.groups, design.strata))
        codes = {design.whole.names[j]: found.tolist() for j, found in design.coder.codes.items()}
        note = (
            f"{dropped.sum():,} rows were left out, since a confounder is missing in them: {names}."
        )
        for name in [name for name in names if name in codes]:
            note += f" In {name!r}, {codes[name]} lies far from all else and was read as missing."
        return replace(
            self,
            x=x,
            outcome=self.outcome.take(keep),
            design=Design(z, strata, design.sparse),
            groups=groups,
            crossed=None if self.crossed is None else self.crossed[keep],
            dependent=dependent_rows(z, x, groups),
            n_omitted=self.n_omitted + int(dropped.sum()),
            law=self.law and self.law._replace(law=self.law.law.take(keep)),
            notes=(*self.notes, note),
        )

    def without_redundant_columns(self) -> "Sample":
        """Leave out the columns of x that add nothing to Z and the others."""
        width = self.x.shape[1]
        redundant = redundant_columns(self.x, self.design, self.outcome.seed) if width > 1 else []
        if len(redundant) in (0, width):
            return self
        note = f"{[self.x.names[j] for j in redundant]} follows from Z and the rest of x."
        return replace(
            self,
            x=self.x.select(np.delete(np.arange(width), redundant)),
            positions=None if self.positions is None else np.delete(self.positions, redundant),
            law=None,
            notes=(*self.notes, note),
        )
