"""What the controls, or the nuisance regressors, add to a prediction."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .._tables import column_names, read_table
from ._inputs import finite_rows


@dataclass
class Terms:
    """The fitted columns of one argument.

    Attributes
    ----------
    parts : list of ndarray
        For each column, its slope, or the effect of each of its levels.
    mean : float
        The mean in `fit` of the parts' sum.
    """

    argument: str
    names: tuple[Hashable, ...]
    categories: tuple[np.ndarray | None, ...]
    parts: list[np.ndarray]
    mean: float

    @property
    def at_origin(self) -> float:
        """What is added where all numbers are zero and all categories at their first level."""
        columns = zip(self.parts, self.categories, strict=True)
        return float(sum(part[0] for part, levels in columns if levels is not None) - self.mean)

    def predict(self, data: ArrayLike) -> np.ndarray:
        """Give what each row adds, beyond the mean."""
        names = column_names(data, self.argument)
        labelled = hasattr(data, "columns") or getattr(data, "name", None)
        if len(names) != len(self.names) or (labelled and names != self.names):
            raise ValueError(
                f"{self.argument} had the columns {list(self.names)} in fit, but has {list(names)}."
            )
        categorical = [levels is not None for levels in self.categories]
        table = read_table(data, self.argument, categorical, check_text=False)
        finite_rows({self.argument: table})
        values = table.recode(self.categories).values
        sizes = [np.inf if levels is None else len(levels) for levels in self.categories]
        if unseen := np.count_nonzero((values >= sizes).any(axis=1)):
            raise ValueError(f"{self.argument} has a category unseen in fit in {unseen} row(s).")
        total = np.full(len(values), -self.mean)
        for column, part, levels in zip(values.T, self.parts, self.categories, strict=True):
            total += column * part if levels is None else part[column.astype(np.intp)]
        return total
