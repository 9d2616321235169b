"""The finite-sample bound on the level of a test on one distinct resample."""

from bisect import bisect_right
from numbers import Real

import numpy as np
from scipy.special import gammaln, logsumexp

from .._tables import check_count, check_fraction


def level_bound(n: int, size: int, second_moment: float, alpha: float = 0.05) -> float:
    """Bound the level of a level-`alpha` test that is applied to a distinct resample.

    Parameters
    ----------
    n, size : int
        The number of source rows, and of rows in the resample.
    second_moment : float
        A bound K on E r^2, for the known ratio r scaled to mean 1.
    alpha : float, default=0.05
        The level of the test in the target.

    Returns
    -------
    float
        The infimum over d in (0, 1) of alpha / (1 - d) + V / (V + d^2), or 1 if that is less,
        where V = E K^L - 1 and L is the overlap of two uniform resamples.

    References
    ----------
    Thams, Saengkyongam, Pfister and Peters (2021), Statistical testing under distributional
    shifts.

    Examples
    --------
    >>> from cptlearn import level_bound
    >>> round(level_bound(1000, 10, second_moment=2), 4)
    0.3398
    """
    n, size, alpha = check_count(n, "n"), check_count(size, "size"), check_fraction(alpha, "alpha")
    if size > n:
        raise ValueError(f"size must be at most n, which is {n}, not {size}.")
    if not isinstance(second_moment, Real) or not 1 <= float(second_moment) < np.inf:
        raise ValueError(f"second_moment must be finite and at least 1, not {second_moment!r}.")
    variance = overlap_variance(n, size, second_moment)
    if not variance:
        return alpha
    # The function can have two minima, so a grid comes before each refinement.
    grid = np.geomspace(1e-8, 1 - 1e-8, 400)
    for _ in range(3):
        levels = alpha / (1 - grid) + variance / (variance + grid**2)
        best = int(levels.argmin())
        grid = np.linspace(grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)], 100)
    return float(min(1.0, levels[best]))


def overlap_variance(n: int, size: int, second_moment: float) -> float:
    """Give the paper's V, as the sum over j >= 1 of E C(L, j) (K - 1)^j, which cannot cancel."""
    if second_moment == 1:
        return 0.0
    j = np.arange(1, size + 1)
    ways = 2 * (gammaln(size + 1) - gammaln(size - j + 1)) - gammaln(j + 1)
    logs = ways - gammaln(n + 1) + gammaln(n - j + 1) + j * np.log(second_moment - 1)
    return float(np.exp(min(logsumexp(logs), 300)))


def largest_size(n: int, second_moment: float, alpha: float, max_level: float) -> int:
    """Give the largest resample whose bound is at most `max_level`; 0 if there is none."""
    sizes = range(1, n + 1)
    return bisect_right(sizes, max_level, key=lambda m: level_bound(n, m, second_moment, alpha))
