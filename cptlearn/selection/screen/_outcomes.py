"""Outcomes, a block at a time."""

from typing import NamedTuple

import numpy as np

from ...learning import EXACT_FIT, Design, SharedBasis, standardise, tamed
from ._columns import Columns, why_empty


class Residuals(NamedTuple):
    """What Z leaves of some outcomes."""

    values: np.ndarray  # (n_outcomes, n) in single precision, with a mean square of 1.
    units: np.ndarray
    reasons: np.ndarray  # Why an outcome cannot be tested, or "".


def read_outcomes(y: Columns, columns: np.ndarray, design: Design) -> tuple[np.ndarray, ...]:
    """Give standardised columns with wild values pulled in, their units, and why any is empty."""
    block = y.block(columns)
    reasons = why_empty(block)
    ranges = np.ones(len(columns))
    for k, column in enumerate(block.T):
        column[:] = tamed(column, design)
        ranges[k] = np.ptp(column) or 1.0  # Keeps squares within the range of floats.
        column /= ranges[k]
    block, _, units = standardise(block)
    return block, units * ranges, reasons


def regress_outcomes(y: Columns, columns: np.ndarray, basis: SharedBasis) -> Residuals:
    """Regress a block of outcomes on the basis."""
    block, units, reasons = read_outcomes(y, columns, basis.design)
    rows = basis.quick_residuals(block)
    left = np.einsum("ij,ij->i", rows, rows) / len(block)
    reasons[(reasons == "") & (left <= EXACT_FIT)] = "a function of Z"
    spread = np.sqrt(np.maximum(left, EXACT_FIT))
    rows /= spread[:, None]
    return Residuals(rows, units * spread, reasons)
