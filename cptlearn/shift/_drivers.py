"""Which columns carry a shift, and how far it goes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import ndtri

from .._random import stream
from .._tables import Table
from ..independence import ConditionalPermutationTest
from ..ratios import DensityRatio, Pooled
from ..selection import ConditionalSelector
from ._spread import MeanAndSpread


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
    source, target = pooled.take(~pooled.is_target), pooled.take(pooled.is_target)
    ratio = DensityRatio(categorical_features=pooled.categorical, random_state=seed, **parallel)
    ratio.fit(
        source.table.values,
        X_target=target.table.values,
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
    from scipy.stats import rankdata

    values, origins = _without_gaps(pooled.table, stream(seed, 31))
    # On normal scores, a change in the bulk of a skewed column is not lost beside its tail.
    numeric = [j for j, labels in enumerate(pooled.table.categories) if labels is None]
    values[:, numeric] = ndtri(rankdata(values[:, numeric], axis=0) / (len(values) + 1))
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
