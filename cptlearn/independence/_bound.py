"""How much a wrong law can add to the type I error."""

import numpy as np
from scipy.special import rel_entr

from ..distributions import Categorical, Distribution, Gaussian, LocationScale
from ..sampling import match_law

_BATCHES, _BATCH = 100, 20  # Draws in each row, from each law.
_MARGIN = 4.0  # Standard errors that a simulated distance is raised by, so that it stays a bound.


def excess_error_bound(true_law: Distribution, assumed_law: Distribution) -> float:
    """Bound the type I error beyond alpha, for any statistic, when x follows another law.

    For the CPT and the CRT alike, the excess is at most the total variation distance between the
    two laws of all n rows (Berrett et al., 2020). This returns a bound on that distance. It is a
    worst case: with a studentised statistic the excess is usually far smaller.

    Parameters
    ----------
    true_law, assumed_law : Distribution
        Normalised laws for one column of the same rows. Two `Gaussian` or two `Categorical` laws
        get Pinsker's bound, ``sqrt(sum(KL) / 2)``, capped at 1. Others get Le Cam's, from the
        Hellinger distance on 2,000 draws of each law in each row, plus four standard errors.

    Returns
    -------
    float

    Examples
    --------
    >>> import numpy as np
    >>> from cptlearn import Gaussian, excess_error_bound
    >>> round(excess_error_bound(Gaussian(np.zeros(100), 1), Gaussian(np.full(100, 0.01), 1)), 3)
    0.05
    """
    n = max(len(law) if isinstance(law, Distribution) else 1 for law in (true_law, assumed_law))
    true, assumed = match_law(true_law, n), match_law(assumed_law, n)
    if _is_discrete(true) != _is_discrete(assumed):
        return 1.0
    if isinstance(true, Gaussian) and isinstance(assumed, Gaussian):
        ratio, shift = (true.std / assumed.std) ** 2, (true.mean - assumed.mean) / assumed.std
        return _pinsker(0.5 * (ratio - 1 - np.log(ratio) + shift**2).sum())
    if isinstance(true, Categorical) and isinstance(assumed, Categorical):
        other = np.exp([assumed.log_density(np.full(n, label)) for label in true.classes])
        return _pinsker(rel_entr(true.probabilities, other.T).sum())
    return _le_cam(true, assumed)


def _pinsker(divergence: float) -> float:
    return float(min(1.0, np.sqrt(max(divergence, 0.0) / 2)))


def _le_cam(true: Distribution, assumed: Distribution) -> float:
    """Give sqrt(1 - A**2), where A is the product of the rows' Hellinger affinities.

    Draws from both laws reach wherever either has mass, and each adds between 0 and 1 to the
    squared distance, so no region that the draws miss can hold much of it.
    """
    rng, draws = np.random.default_rng(0), 2 * _BATCHES * _BATCH
    sums, squares, imbalance = np.zeros(len(true)), 0.0, np.zeros(_BATCHES)
    for batch in range(_BATCHES):
        for law in (true, assumed):
            x = law.sample(_BATCH, rng)
            # This is (p - q) / (p + q), and the affinity is the mean of sqrt(1 - contrast**2).
            contrast = np.tanh((_log_density(true, x) - _log_density(assumed, x)) / 2)
            terms = 1 - np.sqrt(1 - contrast**2)
            sums += terms.sum(axis=0)
            squares += (terms**2).sum()
            imbalance[batch] += contrast.mean() / 2
    # A hundredth is more than the built-in laws' tables leave, and less than a missing constant.
    if not abs(imbalance.mean()) <= 0.01 + _MARGIN * imbalance.std() / np.sqrt(_BATCHES):
        raise ValueError(
            "A law's log_density does not match its draws. The bound needs densities with their "
            "normalising constants."
        )
    affinity = np.prod(1 - sums / draws) * np.exp(-_MARGIN * np.sqrt(squares) / draws)
    return float(np.sqrt(1 - affinity**2))


def _is_discrete(law: Distribution) -> bool:
    return law.is_discrete or (isinstance(law, LocationScale) and law.support is not None)


def _log_density(law: Distribution, x: np.ndarray) -> np.ndarray:
    """Give the log density, which for any discrete law is the log probability."""
    if _is_discrete(law) and not law.is_discrete:
        with np.errstate(divide="ignore"):
            return np.log(law.cdf(x) - law.cdf_below(x))
    return law.log_density(x)
