"""Distinct tuples with probability proportional to the product of their weights.

As a set, such a tuple is a Poisson sample (independent coins with odds proportional to the
weights) given that m coins land heads. A binary tree over the rows holds the law of the number
of heads under each node, so that a draw hands m down the tree and never rejects.
"""

from typing import Any

import numpy as np

from .._compile import kernel
from .._random import RandomState, draw_seed, stream
from .._tables import check_count, check_memory, read_weights

_LEAF = 16
# Counts this unlikely are not stored: together they lie far below a random number's last bit.
_NEGLIGIBLE = 1e-30
# Odds this far from the m-th largest are certainties in double precision.
_ODDS_RANGE = 1e100


def sample_distinct(
    weights: Any, size: int, n_resamples: int = 1, *, random_state: RandomState = None
) -> np.ndarray:
    """Draw tuples of distinct rows, with probability proportional to their weights' product.

    The law is exact up to rounding, for any `size` and any spread of weights. It is not the law
    of ``numpy.random.choice(replace=False)``, which draws one row after another.

    Parameters
    ----------
    weights : array-like of shape (n,)
        Non-negative weights, on any scale.
    size : int
        The length of each tuple, at most the number of positive weights.
    n_resamples : int, default=1
        The number of independent tuples.
    random_state : int, RandomState or Generator, optional
        The source of randomness.

    Returns
    -------
    ndarray of shape (n_resamples, size)
        Row positions, in random order.

    References
    ----------
    Thams, Saengkyongam, Pfister and Peters (2021), Statistical testing under distributional
    shifts, equation (1).

    Examples
    --------
    >>> from cptlearn import sample_distinct
    >>> sorted(sample_distinct([5.0, 0.0, 1.0, 2.0], size=3)[0].tolist())
    [0, 2, 3]
    """
    weights = read_weights(weights, "weights")
    size, n_resamples = check_count(size, "size"), check_count(n_resamples, "n_resamples")
    check_memory(8.0 * size * n_resamples, "The resamples", "Draw them in smaller batches.")
    n_positive = np.count_nonzero(weights)
    if size > n_positive:
        raise ValueError(
            f"Cannot draw {size} distinct rows: only {n_positive} of {len(weights)} weights are "
            "positive. Ask for a smaller resample."
        )
    odds = _tilt(weights, np.partition(weights, -size)[-size], size)
    drawn = np.empty((n_resamples, size), np.intp)
    rng = stream(draw_seed(random_state))
    _draw(odds, *_build_tree(odds), rng, drawn)
    return rng.permuted(drawn, axis=1, out=drawn)


@kernel
def _tilt(weights: np.ndarray, pivot: float, size: int) -> np.ndarray:
    """Scale the odds until `size` heads is a likely count; the law given the count is the same."""
    n_leaves = -(-len(weights) // _LEAF)
    odds = np.zeros(n_leaves * _LEAF)
    for i in range(len(weights)):
        odds[i] = min(weights[i] / pivot, _ODDS_RANGE)
    low, high = 0.25 / len(weights), 4.0 * size
    for _ in range(100):
        scale, mean, variance = np.sqrt(low * high), 0.0, 0.0
        for value in odds:
            tails = 1 / (1 + scale * value)
            mean += scale * value * tails
            variance += scale * value * tails * tails
        if (mean - size) ** 2 <= 0.25 + variance:
            break
        low, high = (scale, high) if mean < size else (low, scale)
    for i in range(len(odds)):
        odds[i] *= scale
    return odds


@kernel
def _build_tree(odds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the laws of all counts. Node v has children 2v and 2v + 1, and the root is 1.

    `nodes[v]` holds its least count, its greatest, and the place of count 0 in `mass`.
    """
    n_leaves = len(odds) // _LEAF
    nodes = np.zeros((2 * n_leaves, 3), np.int64)
    # A node over s rows takes under min(s + 1, 100 + 15 sqrt(s)) places, by Bernstein's bound.
    mass, end = np.empty(12 * len(odds) + 64), 0
    for node in range(2 * n_leaves - 1, 0, -1):
        law = mass[end:]
        if node >= n_leaves:
            least, first, last = 0, 0, 0
            law[0] = 1.0
            for value in odds[(node - n_leaves) * _LEAF :][:_LEAF]:
                tails, carry = 1 / (1 + value), 0.0
                for k in range(last + 1):
                    law[k], carry = law[k] * tails + carry, law[k] * tails * value
                if carry > _NEGLIGIBLE:
                    last += 1
                    law[last] = carry
        else:
            low, high, place = nodes[2 * node]
            left = mass[place + low : place + high + 1]
            least = low
            low, high, place = nodes[2 * node + 1]
            right = mass[place + low : place + high + 1]
            least, first, last = least + low, 0, len(left) + len(right) - 2
            law[: last + 1] = 0.0
            for i in range(len(left)):
                shifted, factor = law[i:], left[i]
                for j in range(len(right)):
                    shifted[j] += factor * right[j]
        while law[first] < _NEGLIGIBLE:
            first += 1
        while law[last] < _NEGLIGIBLE:
            last -= 1
        nodes[node, 0], nodes[node, 1], nodes[node, 2] = least + first, least + last, end - least
        end += last + 1
    return nodes, mass


@kernel
def _draw(
    odds: np.ndarray, nodes: np.ndarray, mass: np.ndarray, rng: Any, drawn: np.ndarray
) -> None:
    """Split each node's count between its children, from the root down to the rows."""
    n_leaves = len(odds) // _LEAF
    counts, table = np.zeros(2 * n_leaves, np.int64), np.zeros((_LEAF + 1, _LEAF + 1))
    for resample in range(len(drawn)):
        counts[1], filled = drawn.shape[1], 0
        for node in range(1, n_leaves):
            count, left, right, share = counts[node], 2 * node, 2 * node + 1, 0
            if count:
                rest = rng.random() * mass[nodes[node, 2] + count]
                share = max(nodes[left, 0], count - nodes[right, 1])
                most = min(nodes[left, 1], count - nodes[right, 0])
                while share < most:
                    rest -= mass[nodes[left, 2] + share] * mass[nodes[right, 2] + count - share]
                    if rest < 0:
                        break
                    share += 1
            counts[left], counts[right] = share, count - share
        for leaf in range(n_leaves):
            count, start = counts[n_leaves + leaf], leaf * _LEAF
            if not count:
                continue
            # table[i, k] is the chance of k heads among the leaf's first i rows.
            table[0, 0] = 1.0
            for i in range(_LEAF):
                tails = 1 / (1 + odds[start + i])
                heads = odds[start + i] * tails
                table[i + 1, 0] = table[i, 0] * tails
                for k in range(1, count + 1):
                    table[i + 1, k] = table[i, k] * tails + table[i, k - 1] * heads
            i = _LEAF
            while count:
                # `chance` follows the mass of the outcomes with no heads from row i on.
                uniform, tails = (1 - rng.random()) * table[i, count], 1.0
                chance = uniform
                while chance >= uniform and i >= count:
                    i -= 1
                    tails /= 1 + odds[start + i]
                    chance = tails * table[i, count]
                drawn[resample, filled] = start + i
                count, filled = count - 1, filled + 1
