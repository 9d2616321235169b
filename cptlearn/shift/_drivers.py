"""Which columns carry a shift, and how far it goes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import ndtri

from .._random import stream
from .._tables import Encoder, Table
from ..independence import ConditionalPermutationTest, check_classes
from ..ratios import DensityRatio, Pooled
from ..selection import ConditionalSelector
from ._spread import MeanAndSpread
from ._two_sample import category_bins

_EXACT = 1e-10  # A variance this small, among columns of unit variance, is rounding error.


def column_distances(pooled: Pooled) -> np.ndarray:
    """Give Kolmogorov's distance for numbers, and the total variation distance for categories.

    A gap counts as a category, or as the lowest number.
    """
    n, distances = np.count_nonzero(~pooled.is_target), []
    signed = np.where(pooled.is_target, 1 / (len(pooled.table) - n), -1 / n)
    for column, categories in zip(pooled.table.values.T, pooled.table.categories, strict=True):
        column = np.where(np.isnan(column), -np.inf, column)
        # A stable sort only has to merge two sorted runs.
        column = np.concatenate([np.sort(sample) for sample in np.split(column, [n])])
        order = np.argsort(column, kind="stable")
        ordered = column[order]
        gaps = signed[order].cumsum()[np.append(ordered[1:] > ordered[:-1], True)]
        distances.append(
            np.abs(gaps).max() if categories is None else np.abs(np.diff(gaps, prepend=0)).sum() / 2
        )
    return np.round(distances, 9)


def total_distance(pooled: Pooled, seed: int, **parallel: Any) -> float:
    """Estimate the total variation distance, which is the source's mean of (1 - ratio)+."""
    values = pooled.table.values.copy()
    for j in pooled.categorical:
        values[:, j] = category_bins(values[:, j])
    source, target = pooled.take(~pooled.is_target), pooled.take(pooled.is_target)
    ratio = DensityRatio(categorical_features=pooled.categorical, random_state=seed, **parallel)
    ratio.fit(
        values[~pooled.is_target],
        X_target=values[pooled.is_target],
        groups=source.groups,
        groups_target=target.groups,
    )
    return float(np.mean((1 - np.asarray(ratio.source_weights_)).clip(0)))


def locate_groups(table: Table, feature_groups: Any) -> list[list[int]]:
    """Give the positions in each of the user's groups of columns."""
    if isinstance(feature_groups, Mapping):
        feature_groups = feature_groups.values()
    groups = [] if feature_groups is None else list(feature_groups)
    if len(groups) == table.shape[1] and all(map(np.isscalar, groups)):
        return [
            [j for j, own in enumerate(groups) if own == name] for name in dict.fromkeys(groups)
        ]
    if any(map(np.isscalar, groups)):
        raise ValueError(
            "feature_groups must be lists of columns, a dict of such lists, or one label for each "
            f"of the {table.shape[1]} columns, not {groups!r}."
        )
    return [table.locate(columns, "feature_groups") for columns in groups]


def driver_pvalues(
    pooled: Pooled, feature_groups: list[list[int]], alpha: float, seed: int, **parallel: Any
) -> np.ndarray:
    """Give each column's adjusted p-value for telling the samples apart, given all the others."""
    check_classes(pooled.table)  # The selector would know the column only by its position.
    values, origins = _without_gaps(pooled.table, stream(seed, 31))
    numeric = [j for j, labels in enumerate(pooled.table.categories) if labels is None]
    values[:, numeric] = _normal_scores(values[:, numeric])
    selector = ConditionalSelector(
        ConditionalPermutationTest(statistic=MeanAndSpread()),
        alpha=alpha,
        feature_groups=feature_groups,
        categorical_features=pooled.categorical,
        random_state=seed,
        **parallel,
    ).fit(values, pooled.is_target, groups=pooled.groups)
    pvalues = np.ones(pooled.table.shape[1])
    np.minimum.at(pvalues, origins, selector.adjusted_pvalues_)
    return pvalues


def _normal_scores(numbers: np.ndarray) -> np.ndarray:
    """Give scores on which a change in the bulk of a skewed column is not lost beside its tail.

    Columns in an exact linear relation keep their shape, so that the selector joins them.
    """
    from scipy.stats import rankdata

    table = Table(numbers, tuple(range(numbers.shape[1])), (None,) * numbers.shape[1])
    encoder, scores = Encoder(table), ndtri(rankdata(numbers, axis=0) / (len(numbers) + 1))
    standard = encoder.transform(table)
    variances, axes = np.linalg.eigh(standard.T @ standard / len(standard))
    related = (axes[:, variances < _EXACT] ** 2).sum(axis=1) > _EXACT
    scores[:, encoder.source[related]] = standard[:, related]
    return scores


def _without_gaps(table: Table, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Make gaps a category, or a column of their own, since a shift may lie in them alone.

    A missing number is drawn from the known ones, so that it does not betray its gap. Also gives
    the table's column behind each column.
    """
    values, gaps, marked = table.values.copy(), np.isnan(table.values), []
    for j in np.flatnonzero(gaps.any(axis=0)):
        known = values[~gaps[:, j], j]
        if table.categories[j] is not None or not len(known):
            values[gaps[:, j], j] = -1
        else:
            values[gaps[:, j], j] = rng.choice(known, len(values) - len(known))
            marked.append(j)
    origins = np.array([*range(table.shape[1]), *marked])
    return np.column_stack([values, gaps[:, marked]]), origins
