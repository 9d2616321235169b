"""What `detect_shift` found, as a table and as a plot."""

import textwrap
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ..plotting import get_axes, literal
from ..results import Report, format_fields, format_table, rejects
from ._two_sample import N_PERMUTATIONS

_MAX_PRINTED, _NOTE_WIDTH = 20, 88


@dataclass(frozen=True, repr=False, eq=False)
class ShiftReport(Report):
    """What `detect_shift` returns.

    Attributes
    ----------
    pvalue : float
        For the hypothesis that X and ``X_target`` come from one population; at least 0.001.
    distance : float or None
        The total variation distance: the estimated share of the source that would have to be
        replaced to give the target. None if no drivers were sought.
    outcome_pvalue : float or None
        For the hypothesis that y given X is the same in both; None without labels.

    Examples
    --------
    >>> import numpy as np
    >>> from cptlearn import detect_shift
    >>> X = np.random.default_rng(0).normal(size=(1000, 2))
    >>> report = detect_shift(X[:500], X[500:] + [0, 1], random_state=0)
    >>> report.drivers, 0.3 < report.distance < 0.5
    ([1], True)
    """

    pvalue: float
    distance: float | None
    outcome_pvalue: float | None
    alpha: float
    _sizes: tuple[int, int]
    _names: tuple[Hashable, ...]
    _distances: np.ndarray
    _marginal: np.ndarray
    _conditional: np.ndarray

    @property
    def drivers(self) -> list[Hashable]:
        """The columns that tell the samples apart given all the others, most changed first."""
        table = self.table
        return [
            name
            for name, role in zip(table["column"], table["role"], strict=True)
            if role == "driver"
        ]

    @property
    def table(self) -> dict[str, list]:
        """A row for each column, drivers first; any data frame can read it.

        ``distance`` is how far the column's own distribution moved, from 0 to 1. ``pvalue_alone``
        tests that, and ``pvalue_given_others`` whether the column is a driver. Both are adjusted
        for the number of columns. ``role`` is "driver", "differs" or empty.
        """
        drives, differs = (rejects(p, self.alpha) for p in (self._conditional, self._marginal))
        roles = np.where(drives, "driver", np.where(differs, "differs", ""))
        order = np.lexsort((-self._distances, ~differs, ~drives))
        return {
            "column": [self._names[j] for j in order],
            "distance": self._distances[order].tolist(),
            "pvalue_alone": self._marginal[order].tolist(),
            "pvalue_given_others": self._conditional[order].tolist(),
            "role": roles[order].tolist(),
        }

    def plot(self, ax: Any = None, max_features: int = 30) -> "ShiftDisplay":
        """Draw how far each column moved, with the drivers marked.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw; by default, on a new figure.
        max_features : int, default=30
            The most columns to show.

        Returns
        -------
        ShiftDisplay
        """
        return ShiftDisplay(self.table).plot(ax, max_features)

    def _text(self) -> str:
        shifted = "a shift" if self._is_small(self.pvalue) else "no shift found"
        fields = [("X", f"{shifted} (p {_relation(self.pvalue)})")]
        if self.distance is not None:
            fields.append(("size", f"about {self.distance:.0%} of the population differs"))
            fields.append(("drivers", ", ".join(map(str, self.drivers)) or "none found"))
        if self.outcome_pvalue is not None:
            changed = "changed" if self._is_small(self.outcome_pvalue) else "no change found"
            fields.append(("y given X", f"{changed} (p {_relation(self.outcome_pvalue)})"))
        rows = [
            [str(name), f"{distance:.3f}", _format(alone), _format(given), role]
            for name, distance, alone, given, role in zip(*self.table.values(), strict=True)
        ]
        title = "Shift from {:,} source rows to {:,} target rows".format(*self._sizes)
        header = ["column", "distance", "p alone", "p given others", ""]
        notes = [textwrap.fill(note, _NOTE_WIDTH) for note in self._notes()]
        table = format_table(header, rows[:_MAX_PRINTED])
        return "\n\n".join([format_fields(title, fields), table, *notes])

    def _notes(self) -> list[str]:
        notes = []
        if len(self._names) > _MAX_PRINTED:
            notes.append(f"{len(self._names) - _MAX_PRINTED:,} more columns are in table.")
        if self.distance is not None and np.isnan(self._conditional).any():
            notes.append(
                "The drivers separate the samples completely, as an ID or a date would, so no "
                "other column can be tested given them. Drop them to see what else changed."
            )
        elif self.distance is not None and not self.drivers:
            notes.append(
                "No one column adds clearly to the others. If some measure the same thing, test "
                "them as one with feature_groups."
            )
        return notes

    def _is_small(self, pvalue: float) -> bool:
        return bool(rejects(np.array(pvalue), self.alpha))


def _format(pvalue: float) -> str:
    return "" if np.isnan(pvalue) else f"{pvalue:.2g}"


def _relation(pvalue: float) -> str:
    return f"{'<=' if pvalue <= 1 / (N_PERMUTATIONS + 1) else '='} {pvalue:.2g}"


class ShiftDisplay:
    """Bars of how far each column's distribution moved, coloured by its role.

    Parameters
    ----------
    table : dict
        A `ShiftReport`'s ``table``.

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure

    Examples
    --------
    >>> import numpy as np
    >>> from cptlearn import detect_shift
    >>> X = np.random.default_rng(0).normal(size=(400, 3))
    >>> len(detect_shift(X[:200], X[200:], random_state=0).plot().ax_.patches)
    3
    """

    def __init__(self, table: dict[str, list]) -> None:
        self.table = table

    def plot(self, ax: Any = None, max_features: int = 30) -> Self:
        """Draw on `ax`, or on a new figure."""
        names, distances, roles = (
            self.table[key][:max_features] for key in ("column", "distance", "role")
        )
        ax = get_axes(ax, size=(6.0, 1.6 + 0.22 * len(names)))
        for role, colour, label in (
            ("driver", "C3", "driver"),
            ("differs", "C0", "differs"),
            ("", "0.7", "no clear change"),
        ):
            if rows := [k for k, own in enumerate(roles) if own == role]:
                ax.barh(rows, [distances[k] for k in rows], color=colour, label=label)
        ax.set_yticks(range(len(names)), [literal(name) for name in names])
        ax.set(ylim=(len(names) - 0.4, -0.6), xlabel="distance between the samples, from 0 to 1")
        ax.legend(frameon=False, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3)
        self.ax_, self.figure_ = ax, ax.figure
        return self
