"""How much a set of weights can support, and the refusal when it is too little."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from .._tables import Encoder, read_table
from ..plotting import get_axes
from ..results import Report, format_fields
from ._ratio_error import RatioError, Reference
from ._rows import row_axis
from ._weights import unpack

MIN_EFFECTIVE_SIZE = 20
MAX_UNCOVERED = 0.1
# A smaller share of the target past the source's ends only widens the intervals.
MAX_GAP = 0.005
MAX_IMBALANCE = 0.1
_GRID = 1 - np.sqrt(30 / (np.arange(30) + 0.5))


class DegenerateWeightsError(ValueError):
    """The weights rest on too few rows, or the target lies where the source has none.

    Examples
    --------
    >>> from cptlearn import DegenerateWeightsError, Weights, weighted_mean_test
    >>> try:
    ...     weighted_mean_test(range(100), Weights.known([1e6] + [1] * 99))
    ... except DegenerateWeightsError as error:
    ...     print(str(error)[:38])
    A few rows carry nearly all the weight
    """


@dataclass(frozen=True, repr=False, eq=False)
class WeightDiagnostics(Report):
    """What `weight_diagnostics` returns.

    Attributes
    ----------
    shares : ndarray of shape (n,)
        The weights, scaled to sum to 1.
    uncovered : float
        For an estimated ratio, the share of the target that lies beyond every source row.
    gap : float
        The part of that share which is past an end of the source, too far to be there by chance.
    trimmed : float
        The share of the target that ``overlap="trim"`` left out.

    Examples
    --------
    >>> from cptlearn import weight_diagnostics
    >>> weight_diagnostics([1.0, 1.0, 2.0]).largest_share
    0.5
    """

    shares: np.ndarray
    uncovered: float = 0.0
    gap: float = 0.0
    trimmed: float = 0.0

    @cached_property
    def effective_size(self) -> float:
        """Kish's effective sample size, (sum w)^2 / sum w^2."""
        return float(1 / (self.shares @ self.shares))

    @property
    def largest_share(self) -> float:
        """The largest weight, as a share of the total."""
        return float(self.shares.max())

    @property
    def unexplained(self) -> float:
        """`uncovered` less what a sample misses by chance: twice the largest share, up to 15%."""
        return max(self.gap, self.uncovered - min(2 * self.largest_share, 0.15))

    @cached_property
    def heaviest(self) -> np.ndarray:
        """The positions of the rows in the tail, from the lightest of them to the heaviest."""
        n = len(self.shares)
        size = 1 + int(min(n / 5, 3 * np.sqrt(n)))
        rows = np.argpartition(self.shares, -size)[-size:]
        return rows[np.argsort(self.shares[rows])]

    @cached_property
    def tail_index(self) -> float:
        """The Pareto shape of the largest weights; above 0.5 their variance looks infinite.

        It is Zhang and Stephens' (2009) estimate, and NaN if the largest weights are few or tied.
        """
        tail = self.shares[self.heaviest]
        excess, size = (tail[1:] - tail[0]) / tail[-1], len(tail) - 1
        if size < 10 or excess[size // 4] < 1e-12:
            return float("nan")
        thetas = 1 / excess[-1] + _GRID / (3 * excess[size // 4])
        shapes = np.log1p(-thetas[:, None] * excess).mean(axis=1)
        profile = size * (np.log(-thetas / shapes) - shapes)
        posterior = np.exp(profile - profile.max())
        theta = thetas @ posterior / posterior.sum()
        return float(np.log1p(-theta * excess).mean())

    def _text(self) -> str:
        fields = [
            ("rows", f"{len(self.shares):,}"),
            ("effective sample size", f"{self.effective_size:,.1f}"),
            ("largest weight", f"{self.largest_share:.2%} of the total"),
            ("tail index", f"{self.tail_index:.2f}"),
        ]
        if self.uncovered:
            fields.append(("target beyond the source", f"{self.uncovered:.1%}"))
        if self.trimmed:
            fields.append(("target left out", f"{self.trimmed:.1%}"))
        return format_fields("Weight diagnostics", fields)

    def plot(self, ax: Any = None) -> Any:
        """Draw the weights from largest to smallest, on log scales; a straight line is a Pareto."""
        ax, n = get_axes(ax), len(self.shares)
        ordered = np.sort(self.shares[self.shares > 0])[::-1] * n
        ranks = np.unique(np.geomspace(1, len(ordered), 400).round().astype(int))
        ax.loglog(ranks, ordered[ranks - 1], ".-", markersize=4, linewidth=0.8)
        ax.axhline(1, color="0.5", linestyle=":", label="no shift")
        label = f"effective sample size, {self.effective_size:,.0f}"
        ax.axvline(self.effective_size, color="C1", linestyle="--", label=label)
        ax.set_ylim(bottom=max(ordered[-1], 1e-3) / 2)
        ax.set(xlabel="rank of the row", ylabel="weight over mean weight")
        ax.set_title(f"The largest weight is {self.largest_share:.1%} of the total")
        ax.legend(loc="lower left")
        return ax


def weight_diagnostics(weights: Any) -> WeightDiagnostics:
    """Measure how evenly weights spread over the rows.

    Parameters
    ----------
    weights : array-like of shape (n,)
        Non-negative weights, on any scale.

    Returns
    -------
    WeightDiagnostics
        With ``effective_size``, ``largest_share``, ``tail_index`` and ``plot()``.

    Examples
    --------
    >>> from cptlearn import weight_diagnostics
    >>> weight_diagnostics([3.0, 3.0, 0.0, 0.0]).effective_size
    2.0
    """
    return diagnose(*unpack(weights))


def diagnose(shares: np.ndarray, error: RatioError | None) -> WeightDiagnostics:
    """Describe weights that have been checked."""
    if error is None:
        return WeightDiagnostics(shares)
    ref = error.reference
    return WeightDiagnostics(shares, ref.uncovered, ref.gap, ref.trimmed_share)


def find_fault(
    diagnostics: WeightDiagnostics,
    groups: np.ndarray | None,
    minimum: float = MIN_EFFECTIVE_SIZE,
) -> str | None:
    """Say why weights cannot support a test, if they cannot."""
    units = diagnostics
    if groups is not None:
        units = WeightDiagnostics(np.bincount(groups, diagnostics.shares))
    unit = "rows" if groups is None else "groups"
    size = f"effective sample size is {units.effective_size:,.1f} of {len(units.shares):,} {unit}"
    if minimum and (diagnostics.gap > MAX_GAP or diagnostics.unexplained > MAX_UNCOVERED):
        return (
            f"The source does not cover the target: {diagnostics.uncovered:.1%} of the target lies "
            f"beyond every source row, which no weights can make up for. For the rest, the {size}."
        )
    # A small sample with even weights is small, not degenerate.
    needed = min(minimum, len(units.shares) / 2)
    if units.effective_size < needed - 1e-9:
        return f"A few {unit} carry nearly all the weight: the {size}, and a test needs {needed:g}."
    return None


def require_usable(
    shares: np.ndarray,
    error: RatioError | None,
    minimum: float = MIN_EFFECTIVE_SIZE,
    groups: np.ndarray | None = None,
    X: Any = None,
) -> WeightDiagnostics:
    """Refuse weights that cannot support a test. A `minimum` of 0 accepts any."""
    if isinstance(minimum, bool) or not isinstance(minimum, int | float) or not minimum >= 0:
        raise ValueError(f"min_effective_size must be a number of at least 0, not {minimum!r}.")
    diagnostics = diagnose(shares, error)
    if fault := find_fault(diagnostics, groups, minimum):
        ref = None if error is None else error.reference
        columns = list(ref.gap_columns if ref else ()) or _most_shifted(shares, error, X)
        blame = [f"Source and target differ most in the columns {columns}."] if columns else []
        raise DegenerateWeightsError(" ".join([fault, *blame, *_remedies(ref, columns)]))
    if minimum and error is not None:
        _require_balance(error.reference)
    return diagnostics


def _remedies(ref: Reference | None, columns: list) -> Iterator[str]:
    """Give the ways on that can work for this kind of ratio and this much overlap."""
    if ref is None:
        yield "Choose a target that is closer to the source, or collect rows that resemble it."
        return
    if ref.paired:
        yield (
            f"Choose a target for {ref.names[0]!r} that is closer to what was observed, or drop "
            "the rows that could never take its values and fit the ratio again."
        )
        return
    covered = (1 - ref.uncovered) * len(ref.target_shares)
    if ref.overlap == "raise" and covered >= MIN_EFFECTIVE_SIZE:
        yield (
            'To go on with the part of the target that the source covers, pass overlap="trim" to '
            "compare_models or DensityRatio."
        )
    if 0 < len(columns) < len(ref.names) and not ref.summarised:
        yield (
            "If those columns bear on neither the outcome nor the models, like an ID or a date, "
            "drop them, or name the others in DensityRatio(features=...)."
        )
    yield (
        "If X was scaled or encoded, treat X_target alike. Otherwise, collect source rows that "
        "resemble the target."
    )


def _require_balance(ref: Reference) -> None:
    columns = [ref.names[j] for j, gap in enumerate(ref.imbalance) if gap > MAX_IMBALANCE]
    if columns:
        raise DegenerateWeightsError(
            f"The weights do not reach the target: the weighted correlation of {ref.names[0]!r} "
            f"with the columns {columns} is off by {max(ref.imbalance):.2f} more than chance "
            f"explains, and the limit is {MAX_IMBALANCE}. The conditional model does not fit "
            f"{ref.names[0]!r}, or some rows could never take the target's values. Transform that "
            "column, cut it into classes, or pass another conditional."
        )


def _most_shifted(shares: np.ndarray, error: RatioError | None, X: Any) -> list:
    """Name the columns whose own distributions differ most, by Kolmogorov's distance."""
    if error is not None:
        ref, masses = error.reference, error.reference.target_shares
        names, encoder, source, target = ref.names, ref.basis.encoder, ref.source, ref.target[0]
    elif X is not None and not sparse.issparse(X) and np.shape(row_axis(X))[:1] == shares.shape:
        try:
            table = read_table(X)
            encoder = Encoder(table)
        except ValueError:  # A model's input, such as free text, need not be a table of ours.
            return []
        source = target = encoder.transform(table)
        names, masses = table.names, shares
    else:
        return []
    signed = np.r_[np.full(len(source), -1 / len(source)), masses / masses.sum()]
    distances = np.zeros(len(names))
    for column, own, other in zip(encoder.source, source.T, target.T, strict=True):
        codes = np.unique(np.r_[own, other], return_inverse=True)[1]
        distances[column] = max(
            distances[column], np.abs(np.bincount(codes, signed).cumsum()).max()
        )
    order = np.argsort(-distances, kind="stable")[:5]
    return [names[j] for j in order if distances[j] > distances.max() / 2]
