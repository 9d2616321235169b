"""What the instrumental-variable estimators report."""

import textwrap
from dataclasses import dataclass

import numpy as np

from ..results import Report, format_fields, format_table

_MAX_SLOPES = 12  # More would push the effects off the screen.
_NOTE_WIDTH = 88  # about that of the tables above the notes
_LEAST_PVALUE = 1e-16  # Further out, an approximate law's tail means nothing, and underflows to 0.


def _format_pvalue(pvalue: float) -> str:
    return f"<{_LEAST_PVALUE:g}" if pvalue < _LEAST_PVALUE else f"{pvalue:.3g}"


class WeakInstrumentWarning(UserWarning):
    """The instruments barely identify the effect, so `coef_` and `stderr_` may mislead.

    Examples
    --------
    >>> import warnings
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("error", WeakInstrumentWarning)  # weak fits now raise
    """


@dataclass(frozen=True, repr=False)
class IVTest(Report):
    """The outcome of a first-stage, over-identification or Anderson-Rubin test.

    Attributes
    ----------
    name : str
        The test and its null hypothesis.
    statistic, pvalue : float
    df : int
        The number of restrictions tested.

    Examples
    --------
    >>> IVTest("First stage", 12.5, 0.0004, 1).pvalue
    0.0004
    """

    name: str
    statistic: float
    pvalue: float
    df: int

    def _line(self) -> str:
        line = f"{self.statistic:.4g} on {self.df} df, p = {_format_pvalue(self.pvalue)}"
        return line.replace("= <", "< ")

    def _text(self) -> str:
        return f"{self.name}: {self._line()}"


@dataclass(frozen=True, repr=False, eq=False)
class ConfidenceSet(Report):
    """The values of one effect that the Anderson-Rubin test does not reject.

    An unbounded set means that the instruments may not identify the effect. An empty one means
    that no effect fits every instrument, so that some of them are probably invalid.

    Attributes
    ----------
    name : str
        The regressor.
    alpha : float
        One minus the confidence level.
    intervals : ndarray of shape (n_pieces, 2)
        Disjoint intervals in increasing order; the outer ends may be infinite.

    Examples
    --------
    >>> import numpy as np
    >>> rays = ConfidenceSet("price", 0.05, np.array([[-np.inf, -1.0], [2.0, np.inf]]))
    >>> rays
    95% Anderson-Rubin set for price: [-inf, -1] or [2, inf]
    >>> 0 in rays, rays.bounded, rays.empty
    (False, False, False)
    """

    name: str
    alpha: float
    intervals: np.ndarray

    @property
    def bounded(self) -> bool:
        """Whether every end is finite."""
        return bool(np.isfinite(self.intervals).all())

    @property
    def empty(self) -> bool:
        """Whether every value is rejected."""
        return not len(self.intervals)

    def __contains__(self, value: float) -> bool:
        return bool(((self.intervals[:, 0] <= value) & (value <= self.intervals[:, 1])).any())

    def _text(self) -> str:
        pieces = " or ".join(f"[{low:.4g}, {high:.4g}]" for low, high in self.intervals)
        return (
            f"{100 * (1 - self.alpha):g}% Anderson-Rubin set for {self.name}: {pieces or 'empty'}"
        )


@dataclass(frozen=True, eq=False)
class FirstStage:
    """The regressions of X on the instruments, given the controls."""

    instruments: list[str]
    # For each regressor, a row for each instrument: slope, error, low, high and p-value.
    estimates: dict[str, np.ndarray]
    test: IVTest


@dataclass(frozen=True, repr=False, eq=False)
class IVSummary(Report):
    """A fit laid out for reading.

    Attributes
    ----------
    title : str
    names : list of str
        The regressors.
    coef, stderr, pvalues : ndarray of shape (n_features,)
        The p-values test for no effect and, like the intervals, allow for weak instruments.
    intervals : ndarray of shape (n_features, 2)
    alpha : float
    fields : list of (str, str)
        What was fitted, and the diagnostics.
    notes : list of str
        Cautions.

    Examples
    --------
    >>> from cptlearn import TimeSeriesIV
    >>> from cptlearn.datasets import make_instrumental_var
    >>> data = make_instrumental_var(2000, random_state=0)
    >>> summary = TimeSeriesIV().fit(data.X, data.y, instruments=data.instruments).summary()
    >>> summary.names, summary.table["stage"][:2]
    (['x0'], ['second', 'first'])
    """

    title: str
    names: list[str]
    coef: np.ndarray
    stderr: np.ndarray
    intervals: np.ndarray
    pvalues: np.ndarray
    alpha: float
    fields: list[tuple[str, str]]
    notes: list[str]
    _outcome: str
    _first_stage: FirstStage

    @property
    def table(self) -> dict[str, list]:
        """A row for each effect, then for each slope of the first stage; any data frame reads it.

        The columns are ``stage``, ``outcome``, ``term``, ``coef``, ``stderr``, ``low``, ``high``,
        ``pvalue`` and ``first_stage_f``, which is the whole fit's.
        """
        first = self._first_stage
        labels = [("second", self._outcome, name) for name in self.names]
        labels += [("first", name, term) for name in first.estimates for term in first.instruments]
        numbers = np.vstack([self._effects, *first.estimates.values()])
        keys = "stage", "outcome", "term", "coef", "stderr", "low", "high", "pvalue"
        columns = [*map(list, zip(*labels, strict=True)), *numbers.T.tolist()]
        strength = {"first_stage_f": [first.test.statistic] * len(labels)}
        return dict(zip(keys, columns, strict=True)) | strength

    @property
    def _effects(self) -> np.ndarray:
        return np.column_stack([self.coef, self.stderr, self.intervals, self.pvalues])

    def _format(self, corner: str, quantity: str, names: list[str], numbers: np.ndarray) -> str:
        header = [
            corner,
            quantity,
            "std. error",
            f"{100 * (1 - self.alpha):g}% interval",
            "p-value",
        ]
        rows = [
            [
                name,
                f"{coef:.5g}",
                f"{stderr:.4g}",
                f"[{low:.5g}, {high:.5g}]",
                _format_pvalue(pvalue),
            ]
            for name, (coef, stderr, low, high, pvalue) in zip(names, numbers, strict=True)
        ]
        return format_table(header, rows)

    def _text(self) -> str:
        first = self._first_stage
        names = [f"{term} -> {name}" for name in first.estimates for term in first.instruments]
        parts = [
            format_fields(self.title, self.fields),
            self._format("", "effect", self.names, self._effects),
        ]
        if len(names) <= _MAX_SLOPES:
            slopes = np.vstack(list(first.estimates.values()))
            parts.append(self._format("first stage", "slope", names, slopes))
        else:
            parts.append(f"The first stage's {len(names):,} slopes are in this summary's table.")
        return "\n\n".join([*parts, *(textwrap.fill(note, _NOTE_WIDTH) for note in self.notes)])
