"""The statistic, p-value and effect of each pair in one block of outcomes."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from ..._compile import writable
from ..._parallel import serial_blas
from ...learning import SharedBasis, indicator_matrix
from ...statistics import IndependentRows, StudentisedSum, prior_share, tail_probability
from ._columns import Columns
from ._exposures import Laws
from ._outcomes import Residuals, regress_outcomes
from ._row_kernels import bin_sums, bin_values, group_sums, pair_sums

# Above this p-value the normal law stands in for the saddlepoint, which would change no decision.
_WORTH_A_TAIL = 0.1
_OUTCOME_BINS = 16  # On each side of zero.
# An exposure's variance in a few rows is noisy. It moves towards the pair's typical one as if by so
# many more rows, and is at least this share of it.
_PRIOR_ROWS, _LEAST_SHARE = 5, 0.1
_TAILS_AT_ONCE = 512
_MOST_LEVERAGE = 0.9  # A row or group that the fit all but passes through gains no more than this.


class Inflation(NamedTuple):
    """The factors that undo what the fit took from the residuals' variance.

    For rows they are HC2's (MacKinnon and White, 1985). A group's mean has a leverage of its own,
    after Bell and McCaffrey (2002).
    """

    rows: np.ndarray
    groups: np.ndarray | None = None
    means: np.ndarray | None = None

    @classmethod
    def of(cls, basis: SharedBasis, groups: np.ndarray | None) -> "Inflation":
        def factors(leverage: np.ndarray) -> np.ndarray:
            return ((1 - leverage.clip(0, _MOST_LEVERAGE)) ** -0.5).astype(np.float32)

        if groups is None:
            return cls(factors(basis.leverage))
        levels = basis.design.levels
        cells = groups + len(groups) * (0 if levels is None else levels)
        cells = np.unique(cells, return_inverse=True)[1]
        # The share of each row's level that is in its group, where an intercept costs nothing.
        inside, sums = np.bincount(cells)[cells] * basis.own_share, indicator_matrix(groups)
        taken = sums @ inside + sum(((sums @ block) ** 2).sum(axis=1) for block in basis.blocks)
        rows = factors(basis.leverage - basis.own_share * inside)
        return cls(rows, groups, factors(taken / np.bincount(groups))[groups])

    def apply(self, residuals: np.ndarray) -> np.ndarray:
        if self.groups is None:
            return self.rows * residuals
        means = (np.bincount(self.groups, residuals) / np.bincount(self.groups))[self.groups]
        return self.rows * (residuals - means) + self.means * means

    def spreads(self, laws: Laws) -> np.ndarray:
        """Give the sum of each contrast's squared terms of variance, and their effective number."""
        found = np.empty((2, len(laws.residuals)))
        for k, residuals in enumerate(laws.residuals):
            terms = self.apply(residuals) * residuals.astype(float)
            terms = terms if self.groups is None else np.bincount(self.groups, terms)
            found[:, k] = terms @ terms, terms.sum() ** 2 / (terms @ terms + 1e-300)
        return found


class Screen(NamedTuple):
    """What all blocks of outcomes share."""

    y: Columns
    basis: SharedBasis
    laws: Laws
    inflation: Inflation
    spreads: np.ndarray
    alternative: str


@serial_blas()
def score_pairs(
    screen: Screen, columns: np.ndarray, xs: np.ndarray, ys: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Test contrasts `xs` against outcomes ``columns[ys]``.

    Give the statistics, p-values, effects, standard errors and degrees of freedom, which are NaN
    for a pair that cannot be tested, and each column's reason.
    """
    outcomes, laws = regress_outcomes(screen.y, columns, screen.basis), screen.laws
    found = np.full((5, len(xs)), np.nan)
    tested = np.flatnonzero((laws.reasons == "")[xs] & (outcomes.reasons == "")[ys])
    tested = tested[np.argsort(xs[tested], kind="stable")]
    if len(tested):
        found[:, tested] = _scores(screen, outcomes, xs[tested], ys[tested])
    return found, outcomes.reasons


class _Sums(NamedTuple):
    """With u and r a pair's residuals, and a "term" a row's or a group's sum of inflated u r."""

    total: np.ndarray  # Of u r.
    spread: np.ndarray  # Of the squared terms.
    shared: np.ndarray  # Of each term times the same term of u with itself.
    expected: np.ndarray  # The variance of `total` under the exposure's law.
    fourth: np.ndarray
    design_effect: np.ndarray  # The factor by which groups raise `spread`.


def _sums(screen: Screen, r: np.ndarray, xs: np.ndarray, ys: np.ndarray) -> _Sums:
    laws, inflation = screen.laws, screen.inflation
    sums = pair_sums(laws.residuals, laws.variances, r, writable(inflation.rows), xs, ys)
    by_row = sums[1] + 1e-30
    sums[3] = np.maximum(sums[3], _LEAST_SHARE * by_row)
    if inflation.groups is not None:
        for k in _runs(xs):
            u = writable(laws.residuals[xs[k.start]])
            sums[1:3, k] = group_sums(inflation.apply(u), u, r, ys[k], writable(inflation.groups))
    return _Sums._make([*sums, np.maximum(sums[1] / by_row, 1)])


def _scores(screen: Screen, outcomes: Residuals, xs: np.ndarray, ys: np.ndarray) -> tuple:
    laws, sums = screen.laws, _sums(screen, outcomes.values, xs, ys)
    share = prior_share(sums.expected, laws.sizes[xs] * sums.fourth)
    # The law knows nothing of dependence within groups, so there it may only add.
    trust = 1 - share if screen.inflation.groups is None else np.ones(len(xs))
    floor, signs = share * sums.expected, np.sign(laws.units[xs])
    statistics = signs * sums.total / np.sqrt(trust * sums.spread + floor)

    # The law's rows are independent, so the floor is scaled down to their variance.
    share = share / sums.design_effect
    pvalues = _normal_tail(statistics * np.sqrt(trust + share), screen.alternative)
    for binary in (True, False):
        small = np.flatnonzero((pvalues < _WORTH_A_TAIL) & (laws.binary[xs] == binary))
        small = small[np.argsort(ys[small], kind="stable")]
        for start in range(0, len(small), _TAILS_AT_ONCE):
            k = small[start : start + _TAILS_AT_ONCE]
            rows, terms = _binned(laws, outcomes.values, xs[k], ys[k], sums.expected[k], binary)
            terms *= signs[k, None, None]
            squares = trust[k, None, None] * terms**2
            law = StudentisedSum(rows, terms, squares, share[k] * sums.expected[k])
            pvalues[k] = tail_probability(law, statistics[k], screen.alternative)

    # The sandwich variance, from the residuals that are left after the effect.
    effects, (own, freedom) = sums.total / laws.slopes[xs], screen.spreads[:, xs]
    left = (sums.spread - 2 * effects * sums.shared + effects**2 * own).clip(0)
    errors = np.sqrt(trust * left + floor) / laws.slopes[xs]
    units = outcomes.units[ys] / laws.units[xs]
    return statistics, pvalues, effects * units, errors * np.abs(units), freedom


def _normal_tail(statistics: np.ndarray, alternative: str) -> np.ndarray:
    if alternative == "two-sided":
        return 2 * ndtr(-np.abs(statistics))
    return ndtr(statistics if alternative == "less" else -statistics)


def _runs(codes: np.ndarray) -> list[slice]:
    starts = np.flatnonzero(np.diff(codes, prepend=-1)).tolist()
    return list(map(slice, starts, [*starts[1:], len(codes)]))


def _binned(
    laws: Laws, r: np.ndarray, xs: np.ndarray, ys: np.ndarray, expected: np.ndarray, binary: bool
) -> tuple[IndependentRows, np.ndarray]:
    """Treat the rows in each bin of the outcome's residuals as alike, keeping their variance.

    Give the law of those rows under fresh draws of the exposure, and their terms.
    """
    n_bins = 2 * _OUTCOME_BINS
    counts, squares, sums = np.empty((3, len(xs), n_bins))
    for k in _runs(ys):
        row = r[ys[k.start]]
        bins, counts[k] = bin_values(row, _OUTCOME_BINS)
        squares[k] = np.bincount(bins, row**2, n_bins)
        sums[k] = bin_sums(laws.variances, xs[k], bins, n_bins)
    weights = np.repeat([-1, 1], _OUTCOME_BINS) * np.sqrt(squares / np.maximum(counts, 1))
    typical = expected[:, None] / r.shape[1]
    variances = (sums + _PRIOR_ROWS * typical) / (counts + _PRIOR_ROWS)
    variances = np.maximum(variances, _LEAST_SHARE * typical)
    if binary:
        chance = (1 - np.sqrt(1 - 4 * np.minimum(variances, 0.25))) / 2
        chances, values = np.stack([1 - chance, chance], 1), np.stack([-chance, 1 - chance], 1)
        counts = counts * np.maximum(4 * variances, 1)
    else:
        # A variance acts as a rate, as it does for counts: as more rows, or as a chance of none.
        rates = (variances / typical)[:, None]
        values = np.pad(laws.shapes[xs, 0] * np.sqrt(typical), ((0, 0), (0, 1)))[..., None]
        present = np.minimum(rates, 1)
        chances = np.concatenate([laws.shapes[xs, 1, :, None] * present, 1 - present], axis=1)
        counts = counts * np.maximum(rates[:, 0], 1)
    return IndependentRows(chances, counts), values * weights[:, None]
