"""Displays for the diagnostics of a conditional test."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ._axes import get_axes, literal

_MOST_POINTS = 3000


@dataclass(eq=False)
class FitDisplay:
    """A histogram of probability integral transforms, and normal scores against a column.

    Attributes
    ----------
    ax_, figure_ : pair of matplotlib Axes, and Figure

    Examples
    --------
    >>> from cptlearn import diagnose_fit
    >>> from cptlearn.datasets import make_confounded
    >>> x, _, z = make_confounded(random_state=0)
    >>> len(diagnose_fit(x, z).plot().ax_)
    2
    """

    pit: np.ndarray
    scores: np.ndarray
    against: np.ndarray
    label: str

    def plot(self, ax: Any = None) -> Self:
        """Draw on a pair of axes, or on a new figure."""
        left, right = self.ax_ = get_axes(ax, columns=2)
        left.hist(self.pit, 10, range=(0, 1), density=True, color="0.65")
        left.axhline(1, color="C3", linestyle="--")
        left.set(xlabel="probability integral transform", ylabel="density", title="Calibration")
        shown = slice(None, None, 1 + len(self.scores) // _MOST_POINTS)
        right.plot(self.against[shown], self.scores[shown], ".", color="0.65", markersize=3)
        order = np.argsort(self.against)[: np.count_nonzero(~np.isnan(self.against))]
        bins = np.array_split(order, min(10, len(order)))
        right.errorbar(
            [self.against[rows].mean() for rows in bins],
            [self.scores[rows].mean() for rows in bins],
            [self.scores[rows].std() for rows in bins],
            fmt="o",
            label="mean and spread",
        )
        right.axhline(0, color="C3", linestyle="--")
        name = literal(self.label.split(" against ", 1)[-1])
        right.set(xlabel=name, ylabel="normal score", title="Strongest pattern left")
        right.legend(frameon=False)
        self.figure_ = left.figure
        return self


@dataclass(eq=False)
class MixingDisplay:
    """The log density of each chain, and its correlation with the data, against sweeps.

    Attributes
    ----------
    ax_, figure_ : pair of matplotlib Axes, and Figure

    Examples
    --------
    >>> from cptlearn import Gaussian, diagnose_mixing
    >>> diagnose_mixing(range(50), conditional=Gaussian(25, 15)).plot().ax_[0].get_xlabel()
    'sweep'
    """

    log_density: np.ndarray
    correlation: np.ndarray
    residual_correlation: np.ndarray
    default_sweeps: int

    def plot(self, ax: Any = None) -> Self:
        """Draw on a pair of axes, or on a new figure."""
        left, right = self.ax_ = get_axes(ax, columns=2)
        style = {"alpha": 0.35, "linewidth": 0.8}
        left.plot(self.log_density, color="C0", **style)
        left.set(xlabel="sweep", ylabel="log density")
        right.plot(self.correlation, color="C0", **style)[0].set_label("x")
        right.plot(self.residual_correlation, color="C1", **style)[0].set_label("residual of x")
        right.axvline(self.default_sweeps, color="0.3", linestyle="--", label="default sweeps")
        right.set(xlabel="sweep", ylabel="correlation with the data")
        right.legend(frameon=False)
        self.figure_ = left.figure
        return self


@dataclass(eq=False)
class MovementDisplay:
    """A histogram of how often each row's value differs from the observed one.

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure

    Examples
    --------
    >>> from cptlearn import Gaussian, diagnose_movement
    >>> diagnose_movement(range(50), conditional=Gaussian(25, 15)).plot().ax_.get_ylabel()
    'rows'
    """

    moved: np.ndarray
    residual_correlation: float

    def plot(self, ax: Any = None) -> Self:
        """Draw on `ax`, or on a new figure."""
        ax = self.ax_ = get_axes(ax)
        ax.hist(self.moved.clip(0, 1), 20, range=(0, 1), color="0.65")
        title = f"Residual correlation with the data: {self.residual_correlation:.2f}"
        ax.set(xlabel="share of copies in which the row moved", ylabel="rows", title=title)
        self.figure_ = ax.figure
        return self
