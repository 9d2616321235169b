"""The ways to draw a resample, and the rules for its size."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import chdtrc, entr

from ..ratios import RatioError
from ..sampling import sample_distinct

SAMPLINGS = ("auto", "distinct", "proportional", "replacement", "rejection")
# The squared bias, in standard errors, that "auto" allows a resample's mean of any function.
# Merging many p-values leaves room for more than a single one does.
_BIAS_MERGED, _BIAS_SINGLE, _MANY = 0.25, 0.05, 20
_MERGING_QUANTILE = 0.15
_GROWTH, _REPEATS = 1.3, 25


def draw(
    shares: np.ndarray,
    size: int,
    n_resamples: int,
    sampling: str,
    rng: np.random.Generator,
    bound: float = np.inf,
) -> Sequence[np.ndarray] | np.ndarray:
    """Draw resamples. Rejection sampling, with `bound` on the shares, may give shorter ones."""
    if sampling == "replacement":
        return rng.choice(len(shares), (n_resamples, size), p=shares)
    if sampling == "rejection":
        accepted = (rng.random(len(shares)) * bound < shares for _ in range(n_resamples))
        return [rng.permutation(np.flatnonzero(mask))[:size] for mask in accepted]
    odds = proportional_odds(shares, size) if sampling == "proportional" else shares
    return sample_distinct(odds, size, n_resamples, random_state=rng)


def _capping(shares: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For chances min(1, c * share) that sum to each size, count rows at 1 and sum the rest.

    Also returns the positive shares, from the largest down.
    """
    ordered = np.sort(shares[shares > 0])
    rest, ordered = ordered.cumsum()[::-1], ordered[::-1]
    capped = np.searchsorted(np.arange(len(rest)) + rest / ordered, sizes).clip(max=len(rest) - 1)
    return capped, rest[capped], ordered


def proportional_odds(shares: np.ndarray, size: int) -> np.ndarray:
    """Give odds under which a row's chance to be drawn is proportional to its weight, up to 1.

    With the weights themselves as odds, heavy rows are drawn too rarely once `size` is large.
    These odds are Hajek's (1964) inverse of that effect.
    """
    capped, rest, _ = _capping(shares, np.array(size))
    chances = np.minimum(shares / rest * (size - capped), 1 - 1e-12)
    return chances / (1 - chances)


def automatic_size(
    shares: np.ndarray, error: RatioError | None, n_resamples: int, sampling: str
) -> int:
    """Give the largest size whose bias stays within budget.

    By Cauchy-Schwarz, the squared bias of any standardised mean over m rows is at most m times
    the chi-squared divergence of their law from the weighted sample's. That says nothing of the
    tail beyond the sample, so the size is also kept below the effective sample size, and far
    below it if the weights' perplexity is much larger, as it is for long tails.
    """
    effective_size = 1 / (shares @ shares)
    budget = _BIAS_MERGED if n_resamples >= _MANY else _BIAS_SINGLE
    evenness = effective_size / np.exp(entr(shares).sum())
    largest = max(effective_size * evenness**3, np.sqrt(effective_size))
    if error is not None:
        largest = min(largest, 2 * budget / error.reference.noise)
        # What the weights leave unbalanced biases a resample's correlations by as much.
        largest = min(largest, budget / max(*error.reference.imbalance, 1e-9) ** 2)
    sizes = np.arange(1, max(int(largest + 1e-6), 1) + 1)
    if sampling == "replacement":  # Repeated rows mislead tests of independence.
        divergence = sizes / effective_size
    elif sampling == "distinct":  # To first order, a row's chance falls short by m times its share.
        divergence = sizes**2.0 * max(0.0, shares @ shares**2 - effective_size**-2)
    elif sampling == "rejection":
        divergence = np.zeros(len(sizes))
    else:
        capped, rest, ordered = _capping(shares, sizes)
        inverses = np.r_[0, np.cumsum(1 / ordered[: capped[-1]])]
        divergence = (inverses[capped] + (sizes - capped) ** 2.0 / rest) / sizes**2.0 - 1
    return int(np.count_nonzero(sizes * divergence <= budget))


def heuristic_size(n: int, largest: int, fit_pvalues: Callable[[int, int], np.ndarray]) -> int:
    """Grow the size from sqrt(n) while resamples pass a test of fit, as Thams et al. do."""
    cutoff = 1 - 0.95 ** (1 / _REPEATS)
    size = min(int(np.sqrt(n)), largest)
    while size < largest:
        larger = min(max(int(_GROWTH * size), size + 1), largest)
        if fit_pvalues(larger, _REPEATS).min() <= cutoff:
            break
        size = larger
    return size


def target_fit(error: RatioError) -> Callable[[np.ndarray], float]:
    """Make a chi-squared test that some rows have the target's first and second moments."""
    reference, basis = error.reference, error.reference.basis
    target = reference.target.reshape(-1, reference.target.shape[-1])
    shares = np.tile(reference.target_shares, len(reference.target)) / len(reference.target)
    terms, own = (basis.expand(rows)[: basis.n_polynomial] for rows in (target, error.design))
    eigenvalues, vectors = np.linalg.eigh(np.atleast_2d(np.cov(terms, aweights=shares)))
    kept = eigenvalues > 1e-6 * eigenvalues.max(initial=0)
    whitened = (own.T - terms @ shares) @ (vectors[:, kept] / np.sqrt(eigenvalues[kept]))

    def pvalue(rows: np.ndarray) -> float:
        gap = whitened[rows].mean(axis=0)
        return float(chdtrc(max(1, len(gap)), gap @ gap * len(rows)))

    return pvalue


def merge_pvalues(pvalues: np.ndarray) -> float:
    """Give K / k times the k-th smallest of K, a p-value under any dependence (Rueger 1978)."""
    k = int(np.ceil(_MERGING_QUANTILE * len(pvalues) - 1e-9))
    return float(min(1.0, np.sort(pvalues)[k - 1] * len(pvalues) / k))
