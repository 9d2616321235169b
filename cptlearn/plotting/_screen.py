"""The p-values and effects of many tests."""

from typing import Any, Self

import numpy as np
from scipy.special import betaincinv

from ._axes import get_axes

_MOST_POINTS = 5000  # More would only hide each other.


class QQDisplay:
    """P-values against those that nulls would give, on a log scale, with a 95% band.

    Parameters
    ----------
    pvalues : ndarray of shape (n_tests,)

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure

    Examples
    --------
    >>> from cptlearn import QQDisplay
    >>> QQDisplay([0.001, 0.3, 0.7]).plot().ax_.get_ylabel()
    'observed -log10 p'
    """

    def __init__(self, pvalues: np.ndarray) -> None:
        self.pvalues = np.ravel(pvalues)

    def plot(self, ax: Any = None) -> Self:
        """Draw on `ax`, or on a new figure."""
        ax, n = get_axes(ax), len(self.pvalues)
        ranks = np.unique(np.geomspace(1, max(n, 1), _MOST_POINTS).round().astype(np.intp))[:n]
        expected = -np.log10(ranks / (n + 1))
        low, high = (-np.log10(betaincinv(ranks, n + 1 - ranks, q)) for q in (0.975, 0.025))
        ax.fill_between(expected, low, high, color="0.88", label="independent nulls")
        ax.plot(expected, expected, color="0.5", linewidth=1)
        ax.plot(expected, -np.log10(np.sort(self.pvalues)[ranks - 1]), ".", color="C0")
        ax.set(xlabel="expected -log10 p", ylabel="observed -log10 p")
        ax.legend(frameon=False)
        self.ax_, self.figure_ = ax, ax.figure
        return self


class VolcanoDisplay:
    """Each test's p-value against its effect, with the discoveries marked.

    Parameters
    ----------
    effects, pvalues, discoveries : ndarray of shape (n_tests,)

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure

    Examples
    --------
    >>> from cptlearn import VolcanoDisplay
    >>> VolcanoDisplay([2.0, 0.1], [0.001, 0.7], [True, False]).plot().ax_.get_xlabel()
    'effect'
    """

    def __init__(self, effects: np.ndarray, pvalues: np.ndarray, discoveries: np.ndarray) -> None:
        self.effects, self.pvalues = np.ravel(effects), np.ravel(pvalues)
        self.discoveries = np.ravel(discoveries).astype(bool)

    def plot(self, ax: Any = None) -> Self:
        """Draw on `ax`, or on a new figure."""
        ax, heights = get_axes(ax), -np.log10(self.pvalues)
        kinds = (~self.discoveries, "0.7", "not discovered"), (self.discoveries, "C0", "discovery")
        for marked, colour, label in kinds:
            style = {"color": colour, "label": label, "rasterized": marked.sum() > _MOST_POINTS}
            ax.plot(self.effects[marked], heights[marked], ".", markersize=4, **style)
        ax.set(xlabel="effect", ylabel="-log10 p")
        ax.legend(frameon=False)
        self.ax_, self.figure_ = ax, ax.figure
        return self
