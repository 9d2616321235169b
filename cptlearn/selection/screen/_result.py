"""The result of a screen."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import stdtrit

from ..._tables import check_choice, check_fraction
from ...plotting import QQDisplay, VolcanoDisplay
from ...results import Report, format_table, rejects

_PRINTED_PAIRS = 10


@dataclass(frozen=True, repr=False, eq=False)
class AssociationResult(Report):
    """The tests of many pairs.

    Each array has shape (n_exposures, n_outcomes), or one entry for each of the listed pairs.

    Attributes
    ----------
    exposures, outcomes : ndarray
        The labels of each pair's columns.
    statistics : ndarray
        The studentised covariances of the residuals.
    pvalues, adjusted_pvalues : ndarray
        They are 1 for a pair that could not be tested, and never less than 1e-300.
    effects, standard_errors : ndarray
        In the outcome's units for each unit of the exposure; NaN for an untested pair.
    contrasts : ndarray of str
        For a categorical exposure, the classes that the effect compares.
    reasons : ndarray of str
        Why a pair could not be tested, or "".
    alpha : float
    correction : str
    n_rows, n_terms : int
        The rows, and the functions of Z that were adjusted for.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> from cptlearn import conditional_associations
    >>> X, Y = np.random.default_rng(0).normal(size=(2, 200, 3))
    >>> found = conditional_associations(X, X + Y, pairs=[(0, 0), (0, 1)], alpha=0.01)
    >>> pd.DataFrame(found.table).discovery.tolist()
    [True, False]
    """

    exposures: np.ndarray
    outcomes: np.ndarray
    statistics: np.ndarray
    pvalues: np.ndarray
    adjusted_pvalues: np.ndarray
    effects: np.ndarray
    standard_errors: np.ndarray
    contrasts: np.ndarray
    reasons: np.ndarray
    alpha: float
    correction: str
    n_rows: int
    n_terms: int
    _freedom: np.ndarray
    _n_classes: np.ndarray

    @property
    def discoveries(self) -> np.ndarray:
        """Whether each adjusted p-value is at most `alpha`."""
        return rejects(self.adjusted_pvalues, self.alpha)

    def confidence_interval(self, confidence_level: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        """Give the lower and the upper ends of each effect's own interval.

        They do not allow for choosing a pair because its p-value is small.
        """
        beyond = (1 - check_fraction(confidence_level, "confidence_level")) / 2
        # Pairs of one exposure share a quantile, which is slow to find.
        cases = np.nan_to_num(self._freedom, nan=1) + 1j * np.maximum(self._n_classes, 1)
        cases, which = np.unique(cases, return_inverse=True)
        quantiles = stdtrit(cases.real, 1 - beyond / cases.imag)[which].reshape(self.effects.shape)
        reach = quantiles * self.standard_errors
        return self.effects - reach, self.effects + reach

    @property
    def table(self) -> dict[str, np.ndarray]:
        """One row for each pair, with its 95% interval, as ``pandas.DataFrame`` takes it."""
        low, high = self.confidence_interval()
        columns = {
            "exposure": self.exposures,
            "outcome": self.outcomes,
            "effect": self.effects,
            "low": low,
            "high": high,
            "statistic": self.statistics,
            "pvalue": self.pvalues,
            "adjusted_pvalue": self.adjusted_pvalues,
            "discovery": self.discoveries,
            "contrast": self.contrasts,
            "reason": self.reasons,
        }
        return {name: column.ravel() for name, column in columns.items()}

    def _text(self) -> str:
        table = self.table
        tested = np.flatnonzero(table["reason"] == "")
        rows = [
            [
                f"{table['exposure'][k]} {table['contrast'][k]}".rstrip(),
                str(table["outcome"][k]),
                f"{table['effect'][k]:+.3g}",
                f"{table['low'][k]:.3g} to {table['high'][k]:.3g}",
                f"{table['pvalue'][k]:.2g}",
                f"{table['adjusted_pvalue'][k]:.2g}",
                "discovery" * bool(table["discovery"][k]),
            ]
            for k in tested[np.argsort(table["pvalue"][tested], kind="stable")[:_PRINTED_PAIRS]]
        ]
        header = ["exposure", "outcome", "effect", "95% interval", "p-value", "adjusted", ""]
        lines = [
            f"{table['discovery'].sum():,} of {self.pvalues.size:,} pairs discovered in "
            f"{self.n_rows:,} rows (level {self.alpha:g}, correction {self.correction})",
            format_table(header, rows),
        ]
        if len(tested) > len(rows):
            lines.append(f"... and {len(tested) - len(rows):,} more in `table`")
        untested = Counter(table["reason"][table["reason"] != ""])
        lines += [f"Not tested, since {why}: {count:,}" for why, count in untested.items()]
        return "\n".join(lines)

    def plot(self, ax: Any = None, *, kind: str = "qq") -> QQDisplay | VolcanoDisplay:
        """Draw the tested pairs.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw; by default, on a new figure.
        kind : {"qq", "volcano"}, default="qq"
            The p-values against those of nulls, or against the effects.

        Returns
        -------
        QQDisplay or VolcanoDisplay
        """
        check_choice(kind, "kind", ("qq", "volcano"))
        tested = self.reasons == ""
        if kind == "qq":
            return QQDisplay(self.pvalues[tested]).plot(ax)
        parts = self.effects[tested], self.pvalues[tested], self.discoveries[tested]
        return VolcanoDisplay(*parts).plot(ax)
