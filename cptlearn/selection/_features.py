"""Which columns are tested together."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.sparse import csgraph

from .._tables import Table
from ..learning import Design
from ..results import IndependenceResult

# A name, and the positions of the columns behind it.
Feature = tuple[str, list[int]]


def find_features(
    design: Design, feature_groups: Any, given: list[int], related: Sequence[list[int]] = ()
) -> list[Feature]:
    """Give the user's groups, with any columns that determine each other joined as well.

    Tested one by one, such columns would all be dropped, since each adds nothing to the others.
    """
    table = design.whole
    declared = _declared(table, feature_groups, given)
    label = np.arange(table.shape[1])
    for columns in [*declared.values(), *_dependent_sets(design), *related]:
        tested = [j for j in columns if j not in given]
        label[np.isin(label, label[tested])] = label[tested].min(initial=table.shape[1])
    label[given] = -1
    names = {tuple(sorted(columns)): name for name, columns in declared.items()}
    features = []
    for value in np.unique(label[label >= 0]):
        columns = np.flatnonzero(label == value).tolist()
        joined = " + ".join(str(table.names[j]) for j in columns)
        name = names.get(tuple(columns))
        features.append((name if isinstance(name, str) else joined, columns))
    return features


def mutual_functions(
    table: Table, features: list[Feature], results: list[IndependenceResult]
) -> list[list[int]]:
    """Find columns that their tests showed to be functions of each other, as in a formula."""
    inputs = {
        columns[0]: table.locate(list(result.determined_by), "determined_by")
        for (_, columns), result in zip(features, results, strict=True)
        if result.determined_by
    }
    sets = ([j, *(k for k in others if k in inputs)] for j, others in inputs.items())
    return [columns for columns in sets if len(columns) > 1]


def _declared(table: Table, groups: Any, given: list[int]) -> dict[Any, list[int]]:
    if groups is None:
        return {}
    if not isinstance(groups, Mapping):
        groups = list(groups)
        if len(groups) == table.shape[1] and all(np.isscalar(label) for label in groups):
            labelled: dict[Any, list[int]] = {}
            for j, label in enumerate(groups):
                labelled.setdefault(label, []).extend([j] * (j not in given))
            return labelled
        if any(np.isscalar(group) for group in groups):
            raise ValueError(
                "feature_groups must be lists of columns, a dict of such lists, or one label for "
                f"each of the {table.shape[1]} columns, not {groups!r}."
            )
        groups = dict(enumerate(groups))
    declared = {name: table.locate(columns, "feature_groups") for name, columns in groups.items()}
    uses = np.bincount([j for columns in [*declared.values(), given] for j in columns], minlength=1)
    if uses.max() > 1:
        raise ValueError(
            f"Column {table.names[uses.argmax()]!r} is listed more than once among feature_groups "
            "and given. A column belongs to one group, or is given, or neither."
        )
    return declared


def _dependent_sets(design: Design) -> list[list[int]]:
    """Find the sets of columns that take part in an exact linear relation."""
    source, spectrum = design.source, design.spectrum
    if spectrum.rank == len(source):
        return []
    if spectrum.rank > 0.8 * len(design):
        # With so many columns all are related, so only the two usual causes are looked for.
        return _one_hot_runs(design.whole.values) + _equal_columns(design)
    linked = np.abs(np.eye(len(source)) - spectrum.vectors @ spectrum.vectors.T) > 1e-6
    # Columns that are missing in the same rows share an indicator, which ties nothing else.
    gaps = design.coder.marks_gap
    linked[gaps] = linked[:, gaps] = False
    count, component = csgraph.connected_components(linked, directed=False)
    sets = (np.unique(source[component == k]).tolist() for k in range(count))
    return [columns for columns in sets if len(columns) > 1]


def _one_hot_runs(values: np.ndarray) -> list[list[int]]:
    binary = ((values == 0) | (values == 1)).all(axis=0)
    runs = []
    for start in np.flatnonzero(binary):
        total, stop = values[:, start].copy(), start + 1
        while stop < len(binary) and binary[stop] and total.max() <= 1 and total.min() < 1:
            total += values[:, stop]
            stop += 1
        if stop - start > 1 and (total == 1).all():
            runs.append(list(range(start, stop)))
    return runs


def _equal_columns(design: Design) -> list[list[int]]:
    matrix = design.matrix[:, ~design.coder.marks_gap]
    source = design.source[~design.coder.marks_gap]
    keys = design.fingerprints[~design.coder.marks_gap]
    order = np.argsort(keys)
    return [
        [int(source[a]), int(source[b])]
        for k in np.flatnonzero(np.diff(keys[order]) < 1e-7)
        for a, b in [order[k : k + 2]]
        if abs(matrix[:, a] @ matrix[:, b]) > (1 - 1e-10) * len(matrix)
    ]
