"""The null distribution of a test."""

from typing import Any, Self

import numpy as np

from ._axes import get_axes, literal


class NullDistributionDisplay:
    """A histogram of the statistic on the copies, with the observed value marked.

    Parameters
    ----------
    null_distribution : ndarray of shape (n_resamples,)
        The statistic on each copy.
    observed, pvalue : float
        The statistic on the data, and its p-value.
    statistic_name, feature : str
        The labels of the axis and of the title.

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure

    Examples
    --------
    >>> from cptlearn import NullDistributionDisplay
    >>> NullDistributionDisplay([0.1, 0.4, 0.2], 0.9, 0.25).plot().ax_.get_title()
    'x: p = 0.25'
    """

    def __init__(
        self,
        null_distribution: np.ndarray,
        observed: float,
        pvalue: float,
        statistic_name: str = "statistic",
        feature: str = "x",
    ) -> None:
        self.null_distribution = np.asarray(null_distribution)
        self.observed, self.pvalue = observed, pvalue
        self.statistic_name, self.feature = statistic_name, feature

    def plot(self, ax: Any = None) -> Self:
        """Draw on `ax`, or on a new figure."""
        ax, null = get_axes(ax), self.null_distribution
        if len(null):
            # Values that tie up to rounding cannot be split into bins.
            pad = 1e-6 * np.abs(null).max() or 0.5
            span = null.min() - pad, null.max() + pad
            ax.hist(
                null, min(50, int(len(null) ** 0.5) + 1), range=span, color="0.65", label="copies"
            )
        ax.axvline(self.observed, color="C3", linewidth=2, label="observed")
        title = f"{literal(self.feature)}: p = {self.pvalue:.3g}"
        ax.set(xlabel=literal(self.statistic_name), ylabel="copies", title=title)
        ax.legend(frameon=False)
        self.ax_, self.figure_ = ax, ax.figure
        return self
