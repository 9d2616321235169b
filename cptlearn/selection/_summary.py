"""A selection as a table and as a plot."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ..plotting import get_axes, literal
from ..results import Report, format_table


def _strongest_first(results: dict[str, Any]) -> np.ndarray:
    return np.lexsort((-np.abs(results["statistic"]), results["pvalue"], ~results["selected"]))


@dataclass(frozen=True, repr=False)
class SelectionSummary(Report):
    """A selector's results, which print as a table.

    Examples
    --------
    >>> from cptlearn import ConditionalSelector
    >>> from cptlearn.datasets import make_sparse_regression
    >>> X, y, _ = make_sparse_regression(300, 2, n_signals=2, effect=1, random_state=0)
    >>> str(ConditionalSelector(random_state=0).fit(X, y).summary()).splitlines()[0]
    '2 of 2 features discovered (false discovery rate 0.1, correction bh)'
    """

    results: dict[str, Any]
    guarantee: str

    def _text(self) -> str:
        results, rows = self.results, []
        for k in _strongest_first(results):
            estimate = results["estimate"][k]
            filled = "filled in, not a discovery" if results["selected"][k] else ""
            rows.append(
                [
                    results["feature"][k],
                    f"{results['statistic'][k]:.2f}",
                    "" if np.isnan(estimate) else f"{estimate:+.3f}",
                    f"{results['pvalue'][k]:.3g}",
                    f"{results['adjusted_pvalue'][k]:.3g}",
                    f"{results['n_resamples'][k]:,}",
                    "discovery" if results["discovery"][k] else filled,
                ]
            )
        header = ["feature", "statistic", "estimate", "p-value", "adjusted", "copies", ""]
        title = (
            f"{results['discovery'].sum()} of {len(rows)} features discovered ({self.guarantee})"
        )
        notes: dict[str, list[str]] = {}
        for name, message in zip(results["feature"], results["message"], strict=True):
            notes.setdefault(message, []).append(name)
        lines = [f"{', '.join(names)}: {message}" for message, names in notes.items() if message]
        return "\n".join([title, format_table(header, rows), *lines])


class SelectionDisplay:
    """Bars of the adjusted p-values of the strongest features, on a log scale.

    Parameters
    ----------
    results : dict
        A selector's ``results_``.
    alpha : float
        The level, drawn as a line.

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure

    Examples
    --------
    >>> from cptlearn import ConditionalSelector
    >>> from cptlearn.datasets import make_sparse_regression
    >>> X, y, _ = make_sparse_regression(300, 4, n_signals=2, effect=1, random_state=0)
    >>> ConditionalSelector().fit(X, y).plot().ax_.get_xlabel()
    'adjusted p-value'
    """

    def __init__(self, results: dict[str, Any], alpha: float) -> None:
        self.results, self.alpha = results, alpha

    def plot(self, ax: Any = None, max_features: int = 30) -> Self:
        """Draw on `ax`, or on a new figure."""
        results = self.results
        order = _strongest_first(results)[:max_features]
        ax = get_axes(ax, size=(6.0, 1.6 + 0.22 * len(order)))
        adjusted, discovery = results["adjusted_pvalue"][order], results["discovery"][order]
        filled = results["selected"][order] & ~discovery
        kinds = [
            (discovery, "C0", "discovery"),
            (filled, "C1", "filled in"),
            (~discovery & ~filled, "0.7", "not selected"),
        ]
        for rows, colour, label in kinds:
            if rows.any():
                ax.barh(np.flatnonzero(rows), adjusted[rows] - 1, left=1, color=colour, label=label)
        ax.axvline(self.alpha, color="C3", linestyle="--", label=f"level {self.alpha:g}")
        ax.set_yticks(range(len(order)), [literal(results["feature"][k]) for k in order])
        limits = 1, adjusted.min(initial=self.alpha) / 2
        ax.set(xscale="log", xlim=limits, ylim=(len(order) - 0.4, -0.6), xlabel="adjusted p-value")
        ax.legend(frameon=False, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=4)
        self.ax_, self.figure_ = ax, ax.figure
        return self
