"""Rows and columns that would spoil a test whose law is learned."""

import numpy as np

from .._random import stream
from .._tables import Table
from ..learning import Design, Regression
from ..statistics import Outcome

# The shift, in standard errors, that gaps may leave in a statistic: a level of 5.3% at 5%.
_TOLERATED_BIAS = 0.15


def unadjustable_rows(
    x: Table, outcome: Outcome, design: Design, groups: np.ndarray | None
) -> tuple[np.ndarray, list]:
    """Mark the rows in which a confounder is unknown, and name those confounders.

    In such rows x and y still share whatever the missing value would have explained, which no
    model can remove. Gaps in a column that barely matters to x, or to y, are harmless.
    """
    gaps = design.gaps
    counts = design.shared("gap counts", lambda: gaps.sum(axis=0))[design.columns]
    columns, n = design.columns[(counts > 0) & (counts < len(x))], len(x)
    if not len(columns):
        return np.zeros(n, bool), []
    missing = gaps[:, columns].astype(np.float32)
    together = missing.T @ missing
    # Columns that go missing together cannot stand in for each other.
    sets = [set(columns[row >= row[k] / 2].tolist()) for k, row in enumerate(together)]
    share = together.diagonal() / n
    bias = np.sqrt(n) * share / (1 - share)
    for targets in (Outcome(x, outcome.seed).targets, outcome.targets):
        if not bias.any():
            break
        regression = Regression(design, targets, groups, stream(outcome.seed), complexity="smooth")
        bias = bias * np.sqrt(regression.importances(sets) / (regression.fit.noise.min() + 1e-12))
    bias[columns == design.absorbed] = np.inf  # Its levels are in no term, so it goes unmeasured.
    order = np.argsort(bias)
    harmful = np.sort(columns[order[bias[order].cumsum() > _TOLERATED_BIAS]])
    return np.any(gaps[:, harmful], axis=1), [design.whole.names[j] for j in harmful]


def redundant_columns(x: Table, design: Design, seed: int) -> list[int]:
    """Find the columns of x that Z fixes, given the earlier ones: they would block every swap."""
    parts = [Outcome(x.select([j]), seed) for j in range(x.shape[1])]
    targets = np.hstack([part.targets for part in parts])
    fit = parts[0].regress(design, targets, None, "smooth").fit
    owner = np.repeat(np.arange(len(parts)), [part.targets.shape[1] for part in parts])
    redundant: list[int] = []
    for j in np.unique(owner).tolist():
        earlier = (owner < j) & ~np.isin(owner, redundant)
        alone, given_z = (
            _left(v[:, owner == j], v[:, earlier]) for v in (fit.targets, fit.residuals)
        )
        if given_z < 1e-6 < alone:
            redundant.append(j)
    return redundant


def _left(targets: np.ndarray, columns: np.ndarray) -> float:
    fitted = columns @ np.linalg.lstsq(columns, targets)[0]
    return float(((targets - fitted) ** 2).mean(axis=0).max())
