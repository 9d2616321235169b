"""How much a wrong law can add to the type I error."""

import numpy as np
from scipy.special import rel_entr

from ..distributions import Categorical, Distribution, Gaussian
from ..sampling import match_law

_NODES = 2000


def excess_error_bound(true_law: Distribution, assumed_law: Distribution) -> float:
    """Bound the type I error beyond alpha, for any statistic, when x follows another law.

    For the CPT and the CRT alike, the excess is at most the total variation distance between the
    two laws of all n rows (Berrett et al., 2020). By Pinsker's inequality, that is at most
    ``sqrt(sum(KL) / 2)``, which is what this returns, capped at 1. It is a worst case: with a
    studentised statistic the excess is usually far smaller.

    Parameters
    ----------
    true_law, assumed_law : Distribution
        Normalised laws for one column of the same rows. The divergence is exact for two
        `Gaussian` or two `Categorical` laws, and otherwise a mean over 2,000 draws in each row.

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
    divergence = _divergence(match_law(true_law, n), match_law(assumed_law, n))
    return float(min(1.0, np.sqrt(max(divergence, 0.0) / 2)))


def _divergence(true: Distribution, assumed: Distribution) -> float:
    """Give the Kullback-Leibler divergence, summed over the rows."""
    if isinstance(true, Gaussian) and isinstance(assumed, Gaussian):
        ratio, shift = (true.std / assumed.std) ** 2, (true.mean - assumed.mean) / assumed.std
        return 0.5 * (ratio - 1 - np.log(ratio) + shift**2).sum()
    if true.is_discrete != assumed.is_discrete:
        return np.inf
    if isinstance(true, Categorical):
        other = np.exp([assumed.log_density(np.full(len(true), label)) for label in true.classes])
        return rel_entr(true.probabilities, other.T).sum()
    total, rng = 0.0, np.random.default_rng(0)
    for _ in range(_NODES // 20):
        x = true.sample(20, rng)
        log_ratio = assumed.log_density(x) - true.log_density(x)
        # exp(t) - 1 has mean zero, and adding it removes nearly all of the sampling error.
        total += (np.expm1(log_ratio) - log_ratio).sum()
    return total / _NODES
