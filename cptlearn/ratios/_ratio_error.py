"""What an estimated ratio adds to a weighted mean: a correction, and more variance.

With mu(x) the mean of the values given the ratio's columns, the doubly robust estimate is the
weighted mean, plus mu's mean in the target sample, less its weighted mean in the source. Its
error is of first order in neither the ratio's error nor mu's.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._parallel import serial_blas
from .._tables import check_memory
from ._basis import Basis

# Terms that the ratio itself moves along are barely shrunk, since its error lies along them.
_FAVOURED = 6.0
_PENALTIES = np.geomspace(1, 1e5, 8)
_BALANCING_PENALTY = 20
_MAX_REGRESSION_ROWS = 50_000


@dataclass(frozen=True, eq=False)
class Reference:
    """The samples that a ratio was estimated from, as encoded rows."""

    basis: Basis
    source: np.ndarray
    shares: np.ndarray  # The source rows' weights, summing to 1.
    target: np.ndarray  # Of shape (n_draws, n_target, n_columns).
    sampling: np.ndarray  # The source rows' sampling weights, summing to 1.
    target_shares: np.ndarray  # The target rows' sampling weights, summing to 1.
    paired: bool  # Whether target row i is source row i with one column redrawn.
    modelled: np.ndarray  # The terms that the ratio is known to depend on.
    names: tuple
    uncovered: float  # The share of the target that lies beyond the source, if only by chance.
    gap: float  # The share that lies past an end of the source, where chance does not explain it.
    gap_columns: tuple  # The columns with such an end.
    groups: np.ndarray | None = None
    target_groups: np.ndarray | None = None
    # For an intervention, each column's correlation with the feature that the weights get wrong.
    imbalance: tuple[float, ...] = (0.0,)
    summarised: bool = False  # Whether the columns only summarise texts or sparse rows.
    overlap: str = "raise"
    trimmed: np.ndarray | None = None  # Which of the target's rows were left out.
    trimmed_share: float = 0.0

    @property
    def noise(self) -> float:
        """The variance that these samples leave in a mean of unit variance, at most."""
        noise = _noise(self.sampling, self.groups)
        return noise if self.paired else noise + _noise(self.target_shares, self.target_groups)

    @property
    def scales(self) -> np.ndarray:
        """The prior standard deviation of each term's coefficient."""
        scales = np.ones(self.basis.n_terms, np.float32)
        scales[self.modelled] = scales[self.basis.blocks[0]] = _FAVOURED
        return scales


class Influence(NamedTuple):
    """Each row's part in the errors of k means, in each sample that they rest on."""

    own: np.ndarray  # The weighed rows.
    error: "RatioError | None" = None
    source: np.ndarray = np.empty(0)  # The rows that the ratio was estimated from.
    target: np.ndarray = np.empty(0)


@dataclass(frozen=True, eq=False)
class RatioError:
    """Ties weighed rows to a `Reference`: by position among its source rows, or as new rows."""

    reference: Reference
    rows: np.ndarray  # Positions, of shape (n,), or a design, of shape (n, n_columns).

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, rows: np.ndarray) -> "RatioError":
        """Keep some of the weighed rows."""
        return replace(self, rows=self.rows[rows])

    @property
    def design(self) -> np.ndarray:
        """The weighed rows, encoded."""
        return self.reference.source[self.rows] if self.rows.ndim == 1 else self.rows

    def propagate(
        self, shares: np.ndarray, values: np.ndarray
    ) -> tuple[np.ndarray, Influence, np.ndarray, np.ndarray]:
        """Correct the weighted means of centred `values`, of shape (n, k).

        Returns the corrections, each row's influence, the values less mu, and a covariance to add
        where it is positive.
        """
        ref, own = self.reference, shares[:, None] * values
        base = ref.shares[:, None]
        if self.rows.ndim == 1:
            # Rows that were left out count as zeros, so that any subset is handled rightly.
            padded = _divide(sum_by(own, self.rows, len(base)), base)
            coefficients, at_source, extra = _regress(ref, ref.source, ref.shares, padded)
            # Padding multiplied a subset's values by its shares over the whole sample's.
            units = _divide(base, sum_by(shares[:, None], self.rows, len(base)))
            residuals = (units * (padded - at_source + ref.shares @ at_source))[self.rows]
        else:
            coefficients, fitted, extra = _regress(ref, self.rows, shares, values)
            residuals = values - fitted + shares @ fitted
            at_source = ref.basis.combine(ref.source, coefficients)
        at_target = np.mean([ref.basis.combine(draw, coefficients) for draw in ref.target], axis=0)
        source_mean, target_mean = ref.shares @ at_source, ref.target_shares @ at_target
        source = base * (source_mean - at_source)
        target = ref.target_shares[:, None] * (at_target - target_mean)
        return target_mean - source_mean, Influence(own, self, source, target), residuals, extra

    def source_groups(self, groups: np.ndarray | None) -> np.ndarray | None:
        """Give the groups of the source rows, with those of the weighed rows among them."""
        known = self.reference.groups
        if groups is None:
            return known
        merged = np.arange(len(self.reference.source)) if known is None else known.copy()
        merged[self.rows] = merged.max() + 1 + groups
        return merged

    def balance(self, shares: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Tilt the shares to the target's means, undoing a learned ratio's shrinkage or misfit."""
        with serial_blas():
            tilted = shares * next(self.recalibrations(None, rng))[1]
        return tilted / tilted.sum()

    def recalibrations(
        self, groups: np.ndarray | None, rng: np.random.Generator
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield two factors on the weights: a bootstrap's, and a tilt to match the target's means.

        The first pair is for the samples as they are. This is `propagate` for scores that are
        not means.
        """
        ref, scales = self.reference, self.reference.scales[:, None]
        n_rows = len(ref.source) + ref.target.shape[1] + len(self)
        check_memory(8 * n_rows * len(scales), f"Balancing {n_rows:,} rows", "Use a subsample.")
        source = ref.basis.expand(ref.source) * scales
        centre = (source @ ref.shares).astype(np.float32)[:, None]
        source -= centre
        target = sum(map(ref.basis.expand, ref.target)) * (scales / len(ref.target)) - centre
        matched = self.rows.ndim == 1
        own = source[:, self.rows] if matched else ref.basis.expand(self.rows) * scales - centre
        penalty = _BALANCING_PENALTY * (ref.noise + ref.shares @ ref.shares)
        inverse = np.linalg.inv((source * ref.shares) @ source.T + penalty * np.eye(len(source)))
        source_groups = self.source_groups(groups) if matched else ref.groups
        u, v, factor = np.ones(source.shape[1]), np.ones(target.shape[1]), np.ones(len(self))
        while True:
            gap = _mean(target, ref.target_shares * v) - _mean(source, ref.shares * u)
            yield factor, np.exp(((inverse @ gap).astype(np.float32) @ own).clip(-3, 3))
            u = multipliers(len(u), source_groups, rng)
            v = u if ref.paired else multipliers(len(v), ref.target_groups, rng)
            factor = u[self.rows] if matched else multipliers(len(self), groups, rng)


def by_unit(influences: Sequence[Influence], groups: np.ndarray | None) -> np.ndarray:
    """Put several influences on the same weighed rows side by side, summed by independent unit.

    Two ratios' samples are matched by position if they are of one size. That is right if they are
    the same sample, and does no harm if they are independent.
    """
    errors = [part.error for part in influences if part.error is not None]
    if not errors:
        return sum_by(np.hstack([part.own for part in influences]), groups)
    matched = [error for error in errors if error.rows.ndim == 1]
    sizes = {len(error.reference.source) for error in matched}
    if len(sizes) > 1 or any((error.rows != matched[0].rows).any() for error in matched):
        raise ValueError(
            "The two ratios were fitted on different tables that share these rows, so their errors "
            "cannot be matched. Fit both on one table, and select rows by indexing the weights."
        )
    pieces: list[tuple[int, str, np.ndarray, np.ndarray | None]] = []
    for j, (own, error, source, target) in enumerate(influences):
        if matched:
            own = sum_by(own, matched[0].rows, len(matched[0].reference.source))
            pieces.append((j, "source", own, matched[0].source_groups(groups)))
        else:
            pieces.append((j, "own", own, groups))
        if error is None:
            continue
        ref = error.reference
        units = error.source_groups(groups) if error.rows.ndim == 1 else ref.groups
        pieces.append((j, "source", source, units))
        pieces.append(
            (j, "source", target, units) if ref.paired else (j, "target", target, ref.target_groups)
        )
    samples: dict[tuple, np.ndarray] = {}
    labellings: dict[tuple, list[np.ndarray]] = {}
    for j, name, rows, units in pieces:
        key = name, len(rows)
        samples.setdefault(key, np.zeros((len(rows), len(influences), rows.shape[1])))[:, j] += rows
        labellings.setdefault(key, []).extend([] if units is None else [units])
    return np.concatenate(
        [
            # Where the ratios disagree on a sample's groups, the coarsest are the safest.
            sum_by(rows.reshape(len(rows), -1), min(labellings[key], key=_n_units, default=None))
            for key, rows in samples.items()
        ]
    )


def _n_units(groups: np.ndarray) -> int:
    return int(np.count_nonzero(np.bincount(groups)))


def multipliers(n_rows: int, groups: np.ndarray | None, rng: np.random.Generator) -> np.ndarray:
    """Draw the Bayesian bootstrap's factors, which unlike counts never empty a class."""
    if groups is None:
        return rng.standard_exponential(n_rows)
    return rng.standard_exponential(groups.max() + 1)[groups]


def sum_by(values: np.ndarray, codes: np.ndarray | None, length: int = 0) -> np.ndarray:
    """Add up the rows that share a code; with no codes, each row stands alone."""
    if codes is None:
        return values
    return np.array([np.bincount(codes, column, length) for column in values.T]).T


def _noise(shares: np.ndarray, groups: np.ndarray | None) -> float:
    return float(np.sum(sum_by(shares[:, None], groups) ** 2))


def _divide(values: np.ndarray, shares: np.ndarray) -> np.ndarray:
    return np.divide(values, shares, out=np.zeros_like(values), where=shares > 0)


def _mean(terms: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return terms @ (weights / weights.sum()).astype(np.float32)


def _regress(
    ref: Reference, design: np.ndarray, shares: np.ndarray, values: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Fit mu by weighted ridge; give its coefficients, and predictions that leave each row out.

    Also gives the covariance that carrying mu over to the target adds: the correction amounts to
    weighing the residuals by the survey sampler's g-weights rather than by the shares.
    """
    rows = np.flatnonzero(shares)
    rows = rows[:: -(-len(rows) // _MAX_REGRESSION_ROWS)]
    shares = shares[rows] / shares[rows].sum()
    terms = ref.basis.expand(design[rows]) * ref.scales[:, None].astype(float)
    centre, root = terms @ shares, np.sqrt(shares)
    terms -= centre[:, None]
    terms *= root
    units = np.abs(values[rows]).max(axis=0).clip(1e-300)
    scaled = root[:, None] * (values[rows] - shares @ values[rows]) / units
    eigenvalues, vectors = np.linalg.eigh(terms @ terms.T)
    rotated = terms.T @ vectors
    projected = rotated.T @ scaled
    inverses = 1 / (eigenvalues.clip(0) + _PENALTIES[:, None] * (shares @ shares))
    slack = (1 - shares - inverses @ (rotated**2).T).clip(1e-6)
    errors = (scaled - rotated @ (inverses[:, :, None] * projected)) / slack[:, :, None]
    losses = np.einsum("pnk,pnk->pk", errors, errors)
    # One penalty for all columns keeps the estimate of a difference a difference of estimates.
    best = int(np.argmin((losses / losses[-1].clip(1e-300)).sum(axis=1)))
    solution = vectors @ (inverses[best, :, None] * projected)
    coefficients = ref.scales[:, None] * solution * units
    whole = len(rows) == len(design)
    predictions = np.empty_like(values) if whole else ref.basis.combine(design, coefficients)
    fitted = (scaled - errors[best]) / root[:, None] + centre @ solution
    predictions[rows] = fitted * units
    at_target = np.mean([ref.basis.mean(draw, ref.target_shares) for draw in ref.target], axis=0)
    gap = at_target * ref.scales - centre
    g_weights = root + rotated @ (inverses[best] * (gap @ vectors))
    residuals = errors[best] * units
    return coefficients, predictions, (residuals.T * (g_weights**2 - shares)) @ residuals
