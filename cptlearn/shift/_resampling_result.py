"""The result of a weighted resampling test."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..plotting import get_axes
from ..ratios import WeightDiagnostics
from ..results import Report, format_fields


@dataclass(frozen=True, repr=False, eq=False)
class ResamplingResult(Report):
    """What `WeightedResamplingTest.test` returns.

    Attributes
    ----------
    statistic : float
        The median of the target test's statistic, or NaN if it reports none.
    pvalue : float
        The merged p-value.
    pvalues : ndarray of shape (n_resamples,)
        The p-value on each resample.
    resample_size : int
        The number of rows in each resample; for rejection sampling, in the shortest.
    sampling : str
        How they were drawn.
    diagnostics : WeightDiagnostics
        The effective sample size and the tail of the weights.

    Examples
    --------
    >>> import numpy as np
    >>> from scipy.stats import pearsonr
    >>> from cptlearn import WeightedResamplingTest
    >>> X = np.random.default_rng(0).normal(size=(500, 2)).cumsum(axis=1)
    >>> tester = WeightedResamplingTest(
    ...     pearsonr, lambda rows: np.exp(rows[:, 0] / 2), columns=[0, 1], random_state=0
    ... )
    >>> tester.fit(X).test(X).pvalue < 0.01
    True
    """

    statistic: float
    pvalue: float
    pvalues: np.ndarray
    resample_size: int
    sampling: str
    diagnostics: WeightDiagnostics

    def _text(self) -> str:
        resamples = f"{len(self.pvalues)} of {self.resample_size:,} rows ({self.sampling})"
        fields = [
            ("p-value", f"{self.pvalue:.3g}"),
            ("resamples", resamples),
            ("effective sample size", f"{self.diagnostics.effective_size:,.0f}"),
        ]
        return format_fields("Weighted resampling test", fields)

    def plot(self, ax: Any = None) -> Any:
        """Draw the resamples' p-values in order, beside what uniform ones would give."""
        ax, count = get_axes(ax), len(self.pvalues)
        ranks = np.arange(1, count + 1)
        ax.semilogy(ranks, np.sort(self.pvalues).clip(1e-300), "o", markersize=4, label="resamples")
        ax.semilogy(ranks, ranks / (count + 1), color="0.5", linestyle=":", label="uniform")
        ax.axhline(max(self.pvalue, 1e-300), color="C1", label=f"merged, {self.pvalue:.2g}")
        ax.set(xlabel="rank of the resample", ylabel="p-value")
        ax.locator_params(axis="x", integer=True)
        ax.legend()
        return ax
