"""Whether an intervention's weights did their job on the rows they were learned from."""

import numpy as np

_MAX_ROWS = 20_000


def imbalance(
    source: np.ndarray,
    shares: np.ndarray,
    target: np.ndarray,
    columns: np.ndarray,
    groups: np.ndarray | None,
) -> tuple[float, ...]:
    """Give each column's gap, beyond chance, to its rank correlation with the target's feature.

    `source` is the encoded rows, `target` stacks copies of them with the feature redrawn, and
    `columns` has the table's column behind each encoded one; the feature is column 0.
    """
    step, own = -(-len(source) // _MAX_ROWS), columns == 0
    source, shares, target = source[::step], shares[::step], target[:, ::step]
    if own.all() or not shares.any():
        return (0.0,)
    shares, even = shares / shares.sum(), np.full(len(source), 1 / len(source))
    ordered = np.sort(source, axis=0)
    given = _scores(source[:, ~own], ordered[:, ~own])
    a, b = (v - shares @ v for v in (_scores(source[:, own], ordered[:, own]), given))
    drawn = np.array([_scores(draw[:, own], ordered[:, own]) for draw in target])
    drawn, given = drawn - drawn.mean(axis=(0, 1)), given - even @ given
    gaps = np.abs((a.T * shares) @ b - (drawn.mean(axis=0).T * even) @ given)
    scale = np.outer(np.maximum(shares @ a**2, drawn.var(axis=(0, 1))), even @ given**2)
    # A sample that lacks the heaviest rows understates its own noise, hence the floor.
    noise = np.maximum((a.T * shares) ** 2 @ b**2, scale * (shares @ shares))
    noise += scale / len(source) / len(target)
    if groups is not None:  # At worst, a group's rows are all alike.
        noise *= np.sum(np.bincount(groups[::step], shares) ** 2) / (shares @ shares)
    chance = (np.sqrt(2 * np.log(gaps.size)) + 0.5) * np.sqrt(noise)
    excess = (gaps - chance) / np.sqrt(scale + 1e-12)
    worst = np.zeros(columns.max() + 1)
    np.maximum.at(worst, np.tile(columns[~own], 2), excess.max(axis=0))
    return tuple(worst.tolist())


def _scores(values: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    """Give each column's centred ranks, for location, and then their squares, for spread."""
    ranks = [
        np.searchsorted(known, column) + np.searchsorted(known, column, side="right")
        for column, known in zip(values.T, ordered.T, strict=True)
    ]
    centred = np.array(ranks).T / len(ordered) - 1
    return np.hstack([centred, centred**2])
