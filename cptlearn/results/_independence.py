"""The result of a conditional independence test."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import ndtri

from .._tables import check_fraction
from ..plotting import NullDistributionDisplay
from ._deferred import Deferred
from ._effect import Slope, robustness_value
from ._report import Report, format_fields

_MOST_PRINTED = 8


@dataclass(frozen=True, repr=False, eq=False)
class IndependenceResult(Report):
    """The outcome of a conditional permutation or randomization test.

    Attributes
    ----------
    statistic : float
        The statistic on the data; in a two-sided test, its absolute value.
    pvalue : float
        (1 + copies that tie or exceed it) / (1 + copies). After an early stop it is the number
        of such copies over the number drawn (Besag and Clifford, 1991).
    null_distribution : ndarray of shape (n_resamples,)
        The statistic on each copy. It is empty if nothing was left to test.
    estimate : float or None
        A signed effect size with no units, such as a correlation, where the statistic has one.
    contrast : str
        Which class of a two-class x or y the estimate counts as the higher.
    law_source : {"known", "fitted elsewhere", "cross-fitted"}
        Where the law of x came from.
    exact : bool
        Whether the level holds exactly, which takes a known law.
    model, outcome_model : str
        The model of x given Z and, if the statistic has one, of y given Z.
    n_rows, n_omitted : int
        The rows that were tested, and those left out for a gap in x, y or a confounder.
    n_groups : int or None
        The number of independent groups, if rows depend on each other.
    n_sweeps : int or None
        The sweeps that the permutation sampler ran.
    determined_by : tuple
        If the automatic model found x to be a function of Z, the columns that it needed.
    message : str
        Why nothing was left to test, or anything else the p-value should be read with.

    Examples
    --------
    >>> from cptlearn import conditional_permutation_test
    >>> result = conditional_permutation_test(range(30), range(30), n_resamples=99)
    >>> result.pvalue, result.exact
    (0.01, True)
    """

    method: str
    statistic_name: str
    alternative: str
    statistic: float
    pvalue: float
    null_distribution: np.ndarray = field(default_factory=lambda: np.empty(0))
    estimate: float | None = None
    contrast: str = ""
    feature: str = "x"
    law_source: str = "known"
    exact: bool = False
    model: str = ""
    outcome_model: str = ""
    n_rows: int = 0
    n_omitted: int = 0
    n_groups: int | None = None
    n_sweeps: int | None = None
    determined_by: tuple = ()
    message: str = ""
    _slopes: dict[Hashable, Slope] = field(default_factory=dict)
    _tail: Deferred = field(default_factory=Deferred)

    @property
    def tail_pvalue(self) -> float | None:
        """For "gcm" and the correlations, the p-value that endless copies would give.

        It is `pvalue` itself where that is precise. Otherwise it is a saddlepoint approximation,
        which is computed on first use, and can be far below 1 / (1 + copies).
        """
        return self._tail.get() if self.n_resamples else 1.0

    @property
    def effect(self) -> float | dict | None:
        """For "gcm", the change in y's mean for each unit of x, at fixed Z.

        A class of x is set against the first, and a class of y counts as its probability. With
        several classes or columns it is a dict by their labels, or by pairs if both have several.
        """
        return self._by_label(lambda slope: slope.estimate)

    @property
    def robustness_value(self) -> float | None:
        """How strong a confounder that Z lacks would have to be to explain the whole `effect`.

        It is the share that the confounder would need of x's residual variance, and also of
        y's given x.
        """
        if self.estimate is None or not self._slopes:
            return None
        return robustness_value(self.estimate)

    def confidence_interval(self, confidence_level: float = 0.95) -> tuple[float, float] | dict:
        """Give the values of `effect` that the test does not reject.

        The interval of a single effect excludes zero exactly when `pvalue` is at most
        ``1 - confidence_level``, and is one-sided if the test is. Each of several effects has a
        two-sided interval of its own, with no correction for their number.

        Parameters
        ----------
        confidence_level : float, default=0.95
            The share of such intervals that should hold the true effect.

        Returns
        -------
        (low, high), or a dict of them with the labels of `effect`
        """
        check_fraction(confidence_level, "confidence_level")
        if not self._slopes:
            reason = self.message if not self.n_resamples else 'Use statistic="gcm".'
            raise ValueError(f"This result has no effect, and so no interval. {reason}")
        alpha = round(1 - confidence_level, 12)
        if len(self._slopes) > 1:
            normal = -float(ndtri(alpha / 2))
            return self._by_label(lambda slope: (slope.limit(-1, normal), slope.limit(1, normal)))
        if not self._can_reject(alpha):
            raise ValueError(
                f"{self.n_resamples:,} copies are too few for a {confidence_level:.4g} interval. "
                f"Raise n_resamples to at least {math.ceil(1 / alpha) - 1:,}."
            )
        (slope,), critical = self._slopes.values(), self._critical_value(alpha)
        return (
            -math.inf if self.alternative == "less" else slope.limit(-1, critical),
            math.inf if self.alternative == "greater" else slope.limit(1, critical),
        )

    def _by_label(self, value: Callable[[Slope], Any]) -> Any:
        values = {label: value(slope) for label, slope in self._slopes.items()}
        return values if len(values) > 1 else next(iter(values.values()), None)

    def _can_reject(self, alpha: float) -> bool:
        """Whether the copies were enough to decide; a run that stops early has decided."""
        return alpha * (1 + self.n_resamples) >= 1 or self.pvalue > 2 / (1 + self.n_resamples)

    def _critical_value(self, alpha: float) -> float:
        """Give the normal quantile, moved if need be so that it agrees with the copies at zero.

        Their own quantile would not do elsewhere: under a large effect, copies resemble the data.
        """
        critical = -float(ndtri(alpha / 2 if self.alternative == "two-sided" else alpha))
        observed = -self.statistic if self.alternative == "less" else self.statistic
        if self.pvalue <= alpha:
            return min(critical, observed * (1 - 1e-6))
        return max(critical, observed * (1 + 1e-6))

    def _effect_fields(self) -> list[tuple[str, str]]:
        if not self._slopes or len(self._slopes) > _MOST_PRINTED:
            return [("effects", "see effect and confidence_interval()" * bool(self._slopes))]
        several, fields = len(self._slopes) > 1, []
        intervals: Any = self.confidence_interval() if several or self._can_reject(0.05) else None
        for label, slope in self._slopes.items():
            text = f"{label}: " * several + f"{slope.estimate:+.3g}"
            if intervals:
                text += " (95% interval {:.3g} to {:.3g})".format(
                    *(intervals[label] if several else intervals)
                )
            fields.append(("effect", text))
        return fields

    @property
    def n_resamples(self) -> int:
        """The number of copies that were drawn."""
        return len(self.null_distribution)

    @property
    def monte_carlo_error(self) -> float:
        """The p-value's standard error from drawing only so many copies."""
        return float(np.sqrt(self.pvalue * (1 - self.pvalue) / max(self.n_resamples, 1)))

    def _text(self) -> str:
        error = f"Monte Carlo error {self.monte_carlo_error:.2g}, {self.n_resamples:,} copies"
        rows = f"{self.n_rows:,}"
        rows += f" in {self.n_groups:,} groups" if self.n_groups else ""
        rows += f" ({self.n_omitted:,} omitted for gaps)" if self.n_omitted else ""
        contrast = f" ({self.contrast})" if self.contrast else ""
        level = "exact" if self.exact else "approximate"
        pvalue = f"{self.pvalue:.4g} ({error})"
        if self.pvalue <= 1 / (1 + self.n_resamples):
            pvalue = f"≤ {self.pvalue:.4g} (the least that {self.n_resamples:,} copies can show)"
            pvalue += f"; about {self.tail_pvalue:.1g} by its tail" if self.tail_pvalue else ""
        fields = [
            ("p-value", pvalue if self.n_resamples else "1"),
            ("statistic", f"{self.statistic:.4g} ({self.statistic_name}, {self.alternative})"),
            ("estimate", "" if self.estimate is None else f"{self.estimate:+.3g}{contrast}"),
            *self._effect_fields(),
            ("rows", rows),
            ("law", f"{self.law_source}, so the level is {level}" if self.n_resamples else ""),
            ("x given Z", self.model),
            ("y given Z", self.outcome_model),
            ("note", self.message),
        ]
        title = f"Conditional {self.method} test of {self.feature}"
        return format_fields(title, [pair for pair in fields if pair[1]])

    def plot(self, ax: Any = None) -> NullDistributionDisplay:
        """Draw the null distribution, with the observed statistic.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw; by default, on a new figure.

        Returns
        -------
        NullDistributionDisplay
        """
        display = NullDistributionDisplay(
            self.null_distribution, self.statistic, self.pvalue, self.statistic_name, self.feature
        )
        return display.plot(ax)
