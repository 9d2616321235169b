"""Each exposure's law given Z, as far as a sum over rows depends on it."""

from typing import NamedTuple

import numpy as np
from scipy.special import logit

from ..._parallel import serial_blas
from ..._tables import Table
from ...conditional import class_codes
from ...learning import (
    EXACT_FIT,
    Design,
    GeneralisedLinear,
    SharedBasis,
    TooManyCoefficientsError,
    tamed,
)
from ._columns import Columns, why_empty
from ._row_kernels import bin_values

# The bins on each side of zero, to which the residuals of an exposure that is not binary round.
_VALUE_BINS = 7


class Contrast(NamedTuple):
    """One number for each row from a column of X: its value, or whether it is of one class."""

    column: int
    level: float | None  # The value that counts as 1. It is the rarer of two.
    label: str = ""
    unit: float = 1.0  # The step in the column that a step of 1 stands for.
    by_group: bool = False  # Whether it is constant within each group.
    link: GeneralisedLinear | None = None


@serial_blas()
def find_contrasts(
    x: Columns, columns: np.ndarray, groups: np.ndarray | None
) -> list[list[Contrast]]:
    """Give each column's contrasts: one for each class if it has over two, and otherwise one."""
    found = []
    leaders = None if groups is None else np.unique(groups, return_index=True)[1][groups]
    for j, column in zip(columns.tolist(), x.block(columns).T, strict=True):
        by_group = leaders is not None and bool((column == column[leaders]).all())
        values, counts = np.unique(column, return_counts=True)
        names = x.categories[j]
        if len(values) == 2:
            rare = int(counts[1] <= counts[0])
            step = 1.0 if names is not None else values[1] - values[0]
            label = "" if names is None else "{1} against {0}".format(*names[values.astype(int)])
            found.append([Contrast(j, values[rare], label, step if rare else -step, by_group)])
        elif names is None:
            found.append([Contrast(j, None, "", np.ptp(values) or 1.0, by_group)])
        else:
            classes = class_codes(Table(column[:, None], (x.names[j],), (names,)))[0]
            labels = (f"{name} against the rest" for name in classes)
            found.append(
                [Contrast(j, *own, 1.0, by_group) for own in zip(values, labels, strict=True)]
            )
    return found


class Exposures(NamedTuple):
    """The columns of X in the rows that a screen runs on."""

    x: Columns
    design: Design
    rows: np.ndarray | slice = slice(None)

    def values(self, contrasts: list[Contrast]) -> np.ndarray:
        block = np.asfortranarray(self.x.block(np.array([c.column for c in contrasts]))[self.rows])
        for column, contrast in zip(block.T, contrasts, strict=True):
            if contrast.level is None:
                column[:] = tamed(column / contrast.unit, self.design)
            else:
                column[:] = column == contrast.level
        return block

    @serial_blas()
    def with_links(self, contrasts: list[Contrast]) -> list[Contrast]:
        """Fit a logistic model to each binary contrast: sums of terms follow its tails poorly."""
        block, linked = self.values(contrasts), list(contrasts)
        for k in np.flatnonzero((why_empty(block) == "") & bool(self.design.matrix.size)):
            if contrasts[k].level is not None:
                try:
                    link = GeneralisedLinear(self._features(block[:, k]), block[:, k, None])
                except TooManyCoefficientsError:
                    break
                linked[k] = contrasts[k]._replace(link=link)
        return linked

    def _features(self, column: np.ndarray) -> list[np.ndarray]:
        levels = self.design.levels
        if levels is None:
            return [self.design.matrix]
        # Each level's log odds, after one row's worth of the overall share.
        shares = (np.bincount(levels, column) + column.mean()) / (np.bincount(levels) + 1)
        return [np.column_stack([self.design.matrix, logit(shares)[levels]])]

    def linked_means(self, contrasts: list[Contrast], block: np.ndarray) -> np.ndarray:
        """Give each contrast's mean under its logistic model, or else its overall mean."""
        means = np.empty_like(block)
        for mean, column, c in zip(means.T, block.T, contrasts, strict=True):
            mean[:] = c.link.predict(self._features(column))[:, 0] if c.link else column.mean()
        return means


class Laws(NamedTuple):
    """For each of some contrasts: what Z leaves of it, and how a copy of that would vary."""

    residuals: np.ndarray  # (n_contrasts, n) in single precision, as is `variances`.
    variances: np.ndarray
    units: np.ndarray  # The step in the column that a step of 1 in the residuals stands for.
    slopes: np.ndarray  # The sum of the residuals times the contrast itself.
    sizes: np.ndarray  # The residuals' fourth moment over their second.
    binary: np.ndarray
    shapes: np.ndarray  # (n_contrasts, 2, n_values): standardised residuals and their chances.
    reasons: np.ndarray  # Why a contrast cannot be tested, or "".


@serial_blas()
def fit_laws(exposures: Exposures, basis: SharedBasis, contrasts: list[Contrast]) -> Laws:
    """Regress a block of contrasts on the basis, after any logistic models."""
    block = exposures.values(contrasts)
    binary, reasons = np.array([c.level is not None for c in contrasts]), why_empty(block)
    # A wild value may have set the unit, and single precision needs the rest to be near 1.
    scales = np.where(binary | (reasons != ""), 1.0, np.ptp(block, axis=0))
    block /= scales
    means = exposures.linked_means(contrasts, block)
    errors = block - means
    residuals = basis.residuals(errors)
    squares = residuals**2
    left, slopes = squares.sum(axis=0), np.einsum("ij,ij->j", residuals, block - block.mean(axis=0))
    determined = np.minimum(left, slopes) <= EXACT_FIT * len(block) * block.var(axis=0)
    reasons[(reasons == "") & determined] = "a function of Z"

    # Unshrunk, a row's variance is noisy and may be negative, but a sum over rows has no bias.
    variances = squares / np.maximum(1 - basis.leverage, 0.1)[:, None]
    variances -= basis.residuals(variances - binary * means * (1 - means))
    sizes = (squares**2).sum(axis=0) / (left + 1e-300)
    shapes = np.zeros((len(contrasts), 2, 2 * _VALUE_BINS))
    for k in np.flatnonzero(~binary & (reasons == "")):
        shapes[k] = _shape(residuals[:, k].astype(np.float32))
    single = (np.ascontiguousarray(part.T, np.float32) for part in (residuals, variances))
    units = scales * [contrast.unit for contrast in contrasts]
    return Laws(*single, units, slopes, sizes, binary, shapes, reasons)  # type: ignore[call-arg]


def _shape(residuals: np.ndarray) -> np.ndarray:
    """Round the residuals to a few values, of mean 0 and variance 1, and give their chances."""
    bins, counts = bin_values(residuals, _VALUE_BINS)
    values = np.bincount(bins, residuals, len(counts)) / np.maximum(counts, 1)
    chances = counts / len(residuals)
    return np.array([values / np.sqrt(chances @ values**2), chances])
