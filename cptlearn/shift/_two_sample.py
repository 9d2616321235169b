"""An exact test that two samples come from one population, in time linear in their rows.

Each sample's rows are dealt into batches of one size, and each batch is summarised by sums of many
features. With no shift the batches are exchangeable, so permuting their labels is exact, and costs
nothing that grows with the rows. The features never see the labels.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from .._tables import Table
from ..conditional import dependent_rows
from ..ratios import Pooled
from ..results import monte_carlo_pvalue

N_PERMUTATIONS = 999
# The smaller sample gets this many batches, or up to twice as many, so under 1% of it is left over.
_BATCHES = 100
# More of the larger sample would lower a difference's variance by under a tenth.
_MAX_IMBALANCE = 10
# Bins end at quantiles that are evenly spaced for a normal column, so its tails get their own.
_LEVELS = ndtr(np.linspace(-2.5, 2.5, 15))
# Rarer categories than the commonest this many share a bin.
_MAX_CATEGORIES = 30
# Products are taken among at most this many columns, or else among their leading axes.
_MAX_PRODUCT_COLUMNS = 48
# Added to a variance before whitening, so that rounding in a redundant column is not blown up.
_RIDGE = 0.02
# Most shifts move some mean, so other evidence must be this many standard deviations stronger.
_HANDICAP = 1.0


class TwoSample(NamedTuple):
    """The p-value for any shift, and each column's own, adjusted for all the columns."""

    pvalue: float
    column_pvalues: np.ndarray


class _Features(NamedTuple):
    """Sums by batch, of shape (n_batches, k), and the table's column behind each."""

    sums: np.ndarray
    origins: np.ndarray


def two_sample_test(pooled: Pooled, rng: np.random.Generator) -> TwoSample:
    """Compare the samples' means, spreads, histograms and correlations."""
    pooled = pooled if pooled.groups is None else _evened(pooled, pooled.groups, rng)
    rows, batches, is_target = _deal(pooled, rng)
    scores, origins, bins = _scores(pooled.table.take(rows), batches)
    width = pooled.table.shape[1]
    if not len(scores):
        return TwoSample(1.0, np.ones(width))
    labels = rng.permuted(np.tile(is_target.astype(np.float32), (N_PERMUTATIONS + 1, 1)), axis=1)
    labels[0] = is_target
    sizes, starts = np.bincount(batches), np.flatnonzero(np.diff(batches, prepend=-1))

    def squared_t(sums: np.ndarray) -> np.ndarray:
        return _squared_t(sums, sizes, labels)

    sums = np.add.reduceat(scores, starts, axis=1).T
    variances, axes = np.linalg.eigh(scores @ scores.T / len(rows))
    whitened = squared_t(sums @ axes) * (variances / (variances + _RIDGE)).clip(0)
    means, spreads = squared_t(sums), squared_t(np.add.reduceat(scores**2, starts, axis=1).T)
    histograms = squared_t(bins.sums)
    products, along_axes = map(squared_t, _products(scores, axes, starts))

    of_means = [means.max(axis=1), means.sum(axis=1), whitened.sum(axis=1)]
    others = [
        summary(part, axis=1)
        for part in (spreads, histograms, products, along_axes)
        for summary in (np.max, np.sum)
    ]
    evidence = np.maximum(_strongest(of_means), _strongest(others) - _HANDICAP)
    by_column = np.zeros((len(labels), width))
    for j in np.unique(origins):
        parts = spreads[:, origins == j], histograms[:, bins.origins == j]
        by_column[:, j] = np.maximum(
            _strongest([means[:, origins == j].max(axis=1)]),
            _strongest([part.max(axis=1) for part in parts]) - _HANDICAP,
        )
    # Westfall and Young's (1993) adjustment: a column must beat the largest of all in a copy.
    largest = by_column[1:].max(axis=1)
    adjusted = [_pvalue(value, largest) for value in by_column[0]]
    return TwoSample(_pvalue(evidence[0], evidence[1:]), np.array(adjusted))


def _evened(pooled: Pooled, groups: np.ndarray, rng: np.random.Generator) -> Pooled:
    """Cut groups to the smaller of the samples' median sizes, so that they are exchangeable."""
    sizes, in_target = np.bincount(groups), np.bincount(groups, pooled.is_target) > 0
    most = min(np.median(sizes[in_target]), np.median(sizes[~in_target]))
    order = np.lexsort((rng.random(len(groups)), groups))
    places = np.arange(len(groups)) - (sizes.cumsum() - sizes)[groups[order]]
    return pooled.take(np.sort(order[places < most]))


def _deal(pooled: Pooled, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give the rows in order of their batch, their batches, and which batches are the target's."""
    units = _units(pooled)
    in_target = np.bincount(units, pooled.is_target) > 0
    sides = [rng.permutation(np.flatnonzero(in_target == side)) for side in (False, True)]
    fewest = min(map(len, sides))
    size = max(fewest // _BATCHES, 1)
    most = _MAX_IMBALANCE * max(fewest, _BATCHES)
    counts = [min(len(side), most) // size for side in sides]
    dealt = np.concatenate([side[: k * size] for side, k in zip(sides, counts, strict=True)])
    batch_of_unit = np.full(len(in_target), -1)
    batch_of_unit[dealt] = np.arange(len(dealt)) // size
    batches = batch_of_unit[units]
    rows = np.argsort(batches, kind="stable")[np.count_nonzero(batches < 0) :]
    return rows, batches[rows], np.arange(sum(counts)) >= counts[0]


def _units(pooled: Pooled) -> np.ndarray:
    """Number the independent units: the groups, or else the rows, with duplicates as one."""
    if pooled.groups is not None:
        return pooled.groups
    sides = np.split(pooled.table.values, [np.count_nonzero(~pooled.is_target)])
    found = [dependent_rows(replace(pooled.table, values=rows), None, None) for rows in sides]
    own, other = (np.arange(len(r)) if c is None else c for r, c in zip(sides, found, strict=True))
    return np.r_[own, own.max() + 1 + other]


def _scores(table: Table, batches: np.ndarray) -> tuple[np.ndarray, np.ndarray, _Features]:
    """Give standardised scores, of shape (k, n), their columns, and the batches' histograms.

    A number's score is the normal score of its bin. Categories and gaps get indicators.
    """
    scores, origins, histograms, bin_origins = [], [], [], []
    for j, categories in enumerate(table.categories):
        values = np.ascontiguousarray(table.values[:, j])
        codes = _number_bins(values) if categories is None else category_bins(values)
        counts = np.bincount(codes)
        histogram = np.bincount(
            batches * len(counts) + codes, None, (batches[-1] + 1) * len(counts)
        )
        histograms.append(histogram.reshape(-1, len(counts)))
        bin_origins += [j] * len(counts)
        lookups = np.eye(len(counts))[counts > 0]
        if categories is None:
            known = np.r_[0, counts[1:]]
            ranks = (known.cumsum() - known / 2) / max(known.sum(), 1)
            lookups = np.array(
                [ndtri(np.where(known > 0, ranks, 0.5)), np.arange(len(counts)) == 0]
            )
        for lookup in lookups[: 1 if len(lookups) == 2 and categories is not None else None]:
            lookup = lookup - counts @ lookup / len(codes)
            if (variance := counts @ lookup**2 / len(codes)) > 1e-12:
                scores.append((lookup / np.sqrt(variance)).astype(np.float32)[codes])
                origins.append(j)
    return (
        np.array(scores),
        np.array(origins),
        _Features(np.hstack(histograms), np.array(bin_origins)),
    )


def _number_bins(values: np.ndarray) -> np.ndarray:
    """Give each value's bin, from 1 up; gaps are bin 0."""
    known = ~np.isnan(values)
    ordered, codes = np.sort(values[known]), known.astype(np.uint8)
    if len(ordered):
        # The extremes are edges too, so that a rare value at either end has a bin to itself.
        below_largest = max(int(np.searchsorted(ordered, ordered[-1])) - 1, 0)
        places = np.r_[0, (_LEVELS * len(ordered)).astype(np.intp), below_largest]
        for edge in np.unique(ordered[places]):
            codes += values > edge
    return codes


def category_bins(values: np.ndarray) -> np.ndarray:
    """Number the categories, gaps included, from the commonest; the rare ones share a bin."""
    codes = np.nan_to_num(values + 1).astype(np.intp)
    ranks = np.argsort(np.argsort(-np.bincount(codes), kind="stable"))
    return np.minimum(ranks, _MAX_CATEGORIES)[codes]


def _products(
    scores: np.ndarray, axes: np.ndarray, starts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Sum by batch the products of pairs of scores, and the squares along their principal axes.

    The second show when columns that kept to a formula stop doing so.
    """
    rotated = axes.T @ scores
    paired = scores if len(scores) <= _MAX_PRODUCT_COLUMNS else rotated[-_MAX_PRODUCT_COLUMNS:]
    pairs = np.triu_indices(len(paired), 1 if len(paired) > 1 else 0)
    products = [(part @ part.T)[pairs] for part in np.split(paired, starts[1:], axis=1)]
    return np.array(products), np.add.reduceat(rotated**2, starts, axis=1).T


def _squared_t(sums: np.ndarray, sizes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Give each feature's squared difference over its variance, under each row of `labels`."""
    centred = sums - np.outer(sizes, sums.sum(axis=0, dtype=float) / sizes.sum())
    # Sums that differ by no more than single precision's rounding do not vary.
    centred[:, np.abs(centred).max(axis=0) < 1e-4 * np.sqrt(sizes.max())] = 0
    centred = (centred / np.sqrt((centred**2).sum(axis=0) + 1e-300)).astype(np.float32)
    share = (labels @ (sizes / sizes.sum()).astype(np.float32))[:, None]
    variances = share * (1 - share)
    if np.ptp(sizes):
        # One sample's batches may be larger, and so vary more, which Welch's variance allows for.
        # Alone it would be too small for a feature that one sample happens to lack.
        variances = np.maximum(variances, share**2 + (1 - 2 * share) * (labels @ centred**2))
    return (labels @ centred) ** 2 / variances


def _strongest(statistics: list[np.ndarray]) -> np.ndarray:
    """Give the largest of some chi-squared-like statistics, each as a z-score among its copies.

    Their cube roots are nearly normal (Wilson and Hilferty, 1931).
    """
    roots = np.cbrt(np.array(statistics, float))
    spreads = np.maximum(roots.std(axis=1), 1e-3 * roots.mean(axis=1)) + 1e-300
    return ((roots - roots.mean(axis=1)[:, None]) / spreads[:, None]).max(axis=0)


def _pvalue(observed: float, null: np.ndarray) -> float:
    # The tolerance counts copies that differ from the data only by rounding as ties.
    return monte_carlo_pvalue(int(np.count_nonzero(null >= observed - 1e-3)), len(null))
