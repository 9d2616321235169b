"""The result of a model comparison."""

from collections.abc import Hashable
from dataclasses import replace
from functools import cached_property
from itertools import permutations
from typing import Any

import numpy as np

from .._tables import check_choice
from ..plotting import get_axes, literal
from ..ratios import ConfidenceInterval, Estimate, WeightDiagnostics
from ..results import ALTERNATIVES, Report, adjust, format_table
from ._evaluation import Evaluation


class ModelComparison(Report):
    """What `compare_models` returns. Higher scores are better, as in scikit-learn.

    Attributes
    ----------
    scores, unweighted_scores : dict
        Each model's cross-validated score in the target, and in the source.
    best : str
        The model with the highest score in the target.
    diagnostics : WeightDiagnostics
        The effective sample size and the tail of the weights.
    trimmed_share : float
        The share of the target that ``overlap="trim"`` left out.
    trimmed_rows : ndarray of int
        The positions of those rows in ``X_target``.
    outcome_pvalue : float or None
        With ``y_target``, the p-value for y given X being the same in both populations.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import Ridge
    >>> from cptlearn import compare_models
    >>> X = np.random.default_rng(0).normal(size=(400, 2))
    >>> models = {"fitted": Ridge(), "flat": Ridge(1e9)}
    >>> comparison = compare_models(models, X, X.sum(axis=1), X_target=X + 0.3, random_state=0)
    >>> comparison.best, comparison.pvalue("fitted", "flat") < 0.01
    ('fitted', True)
    """

    def __init__(
        self,
        names: list[Hashable],
        scoring: str,
        alpha: float,
        diagnostics: WeightDiagnostics,
        evaluation: Evaluation,
        bounds: tuple[float, float],
        trimmed: np.ndarray | None,
        outcome_pvalue: float | None,
    ) -> None:
        self.scoring, self.alpha, self.diagnostics = scoring, alpha, diagnostics
        values = evaluation.estimates.values
        self.scores = dict(zip(names, values.clip(*bounds).tolist(), strict=True))
        self.unweighted_scores = dict(zip(names, evaluation.unweighted.tolist(), strict=True))
        self._ranked = [names[j] for j in np.argsort(-values, kind="stable")]
        self.best = self._ranked[0]
        self.trimmed_share, self.outcome_pvalue = diagnostics.trimmed, outcome_pvalue
        self.trimmed_rows = np.flatnonzero([] if trimmed is None else trimmed)
        self._evaluation, self._bounds = evaluation, bounds

    def pvalue(self, first: Hashable, second: Hashable, alternative: str = "greater") -> float:
        """Test that `first` is no better than `second`, without adjusting for other models."""
        check_choice(alternative, "alternative", ALTERNATIVES)
        return self._estimate(first, second).pvalue(0.0, alternative)

    def confidence_interval(
        self, first: Hashable, second: Hashable = None, *, confidence_level: float | None = None
    ) -> ConfidenceInterval:
        """Give an interval for a model's score or, with two models, for the first's lead."""
        level = 1 - self.alpha if confidence_level is None else confidence_level
        return self._estimate(first, second).interval(level, "two-sided")

    @cached_property
    def adjusted_pvalues(self) -> dict[tuple, float]:
        """`pvalue` for every ordered pair, adjusted for all of them by Holm's method."""
        pairs = list(permutations(self.scores, 2))
        pvalues = np.array([self.pvalue(*pair) for pair in pairs])
        return dict(zip(pairs, adjust(pvalues, "holm").tolist(), strict=True))

    @property
    def best_set(self) -> list[Hashable]:
        """The models that no other beats; it holds the target's best with chance 1 - alpha."""
        return [name for name in self._ranked if self._beaten(name) > self.alpha]

    @property
    def table(self) -> dict[str, list]:
        """One column for each key, from the best model down; any data frame can read it.

        ``adjusted_pvalue`` is for the hypothesis that no other model is better.
        """
        intervals = [self.confidence_interval(name) for name in self._ranked]
        return {
            "model": list(self._ranked),
            "score": [self.scores[name] for name in self._ranked],
            "low": [interval.low for interval in intervals],
            "high": [interval.high for interval in intervals],
            "unweighted": [self.unweighted_scores[name] for name in self._ranked],
            "adjusted_pvalue": [self._beaten(name) for name in self._ranked],
            "in_best_set": [self._beaten(name) > self.alpha for name in self._ranked],
        }

    def plot(self, ax: Any = None) -> Any:
        """Draw the best model's lead over each other one, in the target and in the source.

        The leads decide the winner: models err on the same rows, so a lead can be clear although
        the scores' own intervals overlap. A single model's score is drawn instead.
        """
        rivals = self._ranked[1:]
        pairs = [(self.best, rival) for rival in rivals or [None]]
        ax = get_axes(ax, size=(7.0, 1.8 + 0.45 * len(pairs)))
        rows, tied = np.arange(len(pairs)), np.array([b in self.best_set for _, b in pairs])
        lead = np.array([self._estimate(*pair).bounded_value for pair in pairs])
        low, high = np.array([self.confidence_interval(*pair) for pair in pairs]).T
        source = [self.unweighted_scores[a] - self.unweighted_scores.get(b, 0) for a, b in pairs]
        for part, colour, label in (
            (~tied, "C0", "target: beaten" if rivals else "target"),
            (tied, "C1", "target: may be best"),
        ):
            if part.any():
                ax.hlines(rows[part], low[part], high[part], color=colour)
                ax.plot(lead[part], rows[part], "o", color=colour, label=label)
        ax.plot(source, rows + 0.2, "x", color="0.4", label="source")
        if rivals:
            ax.axvline(0, color="0.5", linestyle=":")
        ax.set_yticks(rows, [literal(f'over "{name}"') for name in rivals] or [literal(self.best)])
        title = f'lead of "{self.best}" in {self.scoring}' if rivals else self.scoring
        level = f"{100 * (1 - self.alpha):g}% interval"
        ax.set(xlabel=literal(f"{title}\nwith its {level}"), ylim=(len(rows) - 0.4, -0.5))
        ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False)
        return ax

    def _text(self) -> str:
        header = [
            "model",
            "target",
            f"{100 * (1 - self.alpha):g}% interval",
            "source",
            "adjusted p",
            "may be best",
        ]
        rows = [
            [
                str(name),
                f"{score:.4g}",
                f"{low:.4g} to {high:.4g}",
                f"{plain:.4g}",
                f"{p:.2g}",
                "yes" if tied else "no",
            ]
            for name, score, low, high, plain, p, tied in zip(*self.table.values(), strict=True)
        ]
        size = f"effective sample size {self.diagnostics.effective_size:,.0f}"
        lines = [f"{self.scoring} (higher is better), {size}", format_table(header, rows)]
        if self.trimmed_share:
            lines.append(
                f"Left out: the {self.trimmed_share:.1%} of the target that the source does not "
                f"cover ({len(self.trimmed_rows):,} rows; see trimmed_rows)."
            )
        if self.outcome_pvalue is not None:
            lines.append(
                f"y_target shows no clear change in y given X (p = {self.outcome_pvalue:.2g})."
            )
        return "\n".join(lines)

    def _beaten(self, name: Hashable) -> float:
        rivals = (self.adjusted_pvalues[other, name] for other in self.scores if other != name)
        return min(rivals, default=1.0)

    def _estimate(self, first: Hashable, second: Hashable) -> Estimate:
        coefficients, inflation = np.zeros(len(self.scores)), 1.0
        coefficients[self._position(first)] = 1
        low, high = self._bounds
        if second is not None:
            coefficients[self._position(second)] -= 1
            inflation = self._evaluation.inflation[self._position(first), self._position(second)]
            low, high = low - high, high - low
        estimate = self._evaluation.estimates.contrast(coefficients, inflation)
        return replace(estimate, bounds=(low, high))

    def _position(self, name: Hashable) -> int:
        if name not in self.scores:
            raise ValueError(f"There is no model {name!r}. The models are {list(self.scores)}.")
        return list(self.scores).index(name)
