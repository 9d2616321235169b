"""Importances as a table and as a plot."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import stdtr, stdtrit

from .._tables import check_fraction
from ..plotting import get_axes, literal
from ..results import Report, format_table


class ImportanceDisplay:
    """The largest importances, with their intervals.

    Parameters
    ----------
    table : dict
        An `ImportanceResult`'s ``table``.
    scoring : str
        The name of the score.

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure

    Examples
    --------
    >>> from cptlearn import ImportanceDisplay
    >>> table = {"feature": ["age"], "importance": [0.2], "low": [0.1], "high": [0.3]}
    >>> ImportanceDisplay(table, "r2").plot().ax_.get_xlabel()
    'loss in r2'
    """

    def __init__(self, table: dict[str, Any], scoring: str = "score") -> None:
        self.table, self.scoring = table, scoring

    def plot(self, ax: Any = None, max_features: int = 30) -> Self:
        """Draw on `ax`, or on a new figure."""
        order = np.argsort(self.table["importance"])[-max_features:]
        names, importances, low, high = (
            np.take(self.table[name], order) for name in ("feature", "importance", "low", "high")
        )
        ax, places = get_axes(ax, size=(6.0, 1.2 + 0.22 * len(order))), np.arange(len(order))
        ax.axvline(0, color="0.6", linewidth=1)
        ax.hlines(places, low, high, color="C0")
        ax.plot(importances, places, "o", color="C0")
        ax.set_yticks(places, list(map(literal, names)))
        ax.set(xlabel=f"loss in {literal(self.scoring)}")
        self.ax_, self.figure_ = ax, ax.figure
        return self


@dataclass(frozen=True, repr=False, eq=False)
class ImportanceResult(Report):
    """The conditional importance of each feature.

    Attributes
    ----------
    features : ndarray of shape (n_features,)
        The names of the columns, or of the groups of columns.
    importances, standard_errors : ndarray of shape (n_features,)
        The score on the data less the score with copies of the feature, and its sampling error.
    score : float
        The score on the data.
    scoring : str
        Its name.
    n_rows : int

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import LinearRegression
    >>> from cptlearn import conditional_importance
    >>> X = np.random.default_rng(0).normal(size=(400, 2))
    >>> model = LinearRegression().fit(X[:200], X[:200, 0])
    >>> found = conditional_importance(model, X[200:], X[200:, 0], random_state=0)
    >>> found.importances.round().tolist()
    [2.0, 0.0]
    """

    features: np.ndarray
    importances: np.ndarray
    standard_errors: np.ndarray
    score: float
    scoring: str
    n_rows: int
    _freedom: float
    _least_pvalues: np.ndarray

    @property
    def pvalues(self) -> np.ndarray:
        """One-sided, against an importance of zero or less, and not adjusted for their number.

        They are guarded against errors in the fitted laws more closely than the intervals are.
        """
        varies = self.standard_errors > 0
        statistics = self.importances / np.where(varies, self.standard_errors, 1)
        return np.where(varies, stdtr(self._freedom, -statistics), 1.0).clip(self._least_pvalues)

    def confidence_interval(self, confidence_level: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        """Give the lower and the upper ends of each importance's interval."""
        level = check_fraction(confidence_level, "confidence_level")
        reach = stdtrit(self._freedom, (1 + level) / 2) * self.standard_errors
        return self.importances - reach, self.importances + reach

    @property
    def table(self) -> dict[str, np.ndarray]:
        """One row for each feature, with its 95% interval, as ``pandas.DataFrame`` takes it."""
        low, high = self.confidence_interval()
        columns = self.features, self.importances, low, high, self.pvalues
        return dict(zip(("feature", "importance", "low", "high", "pvalue"), columns, strict=True))

    def _text(self) -> str:
        rows = sorted(zip(*self.table.values(), strict=True), key=lambda row: -row[1])
        cells = [
            [name, f"{importance:.3g}", f"{low:.3g} to {high:.3g}", f"{pvalue:.2g}"]
            for name, importance, low, high, pvalue in rows
        ]
        title = f"Conditional importance: loss in {self.scoring}, from {self.score:.3g}"
        header = ["feature", "importance", "95% interval", "p-value"]
        return f"{title}, in {self.n_rows:,} rows\n{format_table(header, cells)}"

    def plot(self, ax: Any = None) -> ImportanceDisplay:
        """Draw the largest importances with their 95% intervals.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw; by default, on a new figure.

        Returns
        -------
        ImportanceDisplay
        """
        return ImportanceDisplay(self.table, self.scoring).plot(ax)
