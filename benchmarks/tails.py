"""`tail_pvalue` beside the share of very many copies, and beside the hypergeometric tail.

Usage: python -m benchmarks.tails {copies,hypergeometric} ...
"""

from dataclasses import replace

import numpy as np
from scipy.special import expit
from scipy.stats import hypergeom

import cptlearn
from cptlearn._tables import read_table
from cptlearn.conditional import KNOWN, FittedLaw
from cptlearn.independence import Options, Sample, prepare
from cptlearn.learning import Design
from cptlearn.statistics import Outcome

from .tables import publish_parts

LEVELS = (1e-3, 1e-4, 1e-5, 1e-6)
# The kind of x, the kind of y, the test, the statistic, and the copies as a power of ten.
CASES = [
    ("rare", "skewed", "randomization", "gcm", 8),
    ("rare", "skewed", "permutation", "gcm", 8),
    ("rare", "skewed", "permutation", "correlation", 7),
    ("rare", "sparse", "randomization", "gcm", 7),
    ("rare", "sparse", "permutation", "residual_correlation", 7),
    ("normal", "skewed", "randomization", "gcm", 8),
    ("normal", "skewed", "permutation", "correlation", 8),
    ("count", "skewed", "randomization", "gcm", 7),
    ("skewed", "skewed", "permutation", "gcm", 7),
    ("three classes", "skewed", "permutation", "gcm", 7),
]


def experiment(x_kind, y_kind, method, statistic, n=200, seed=0):
    """Prepare a test under a known law, in which x and y both depend on one column."""
    rng = np.random.default_rng(seed)
    z = rng.normal(size=n)
    law = {
        "rare": cptlearn.Categorical(expit(z / 2 - 3)),
        "normal": cptlearn.Gaussian(z, 1),
        "count": cptlearn.NegativeBinomial(np.exp(z / 2 - 1), 0.5),
        "skewed": cptlearn.LocationScale(z, 1, rng.lognormal(0, 0.7, 1000)),
        "three classes": cptlearn.Categorical(
            expit(z)[:, None] * [0.2, 0, -0.2] + [0.05, 0.3, 0.65]
        ),
    }[x_kind]
    y = np.exp(z / 2 + rng.normal(size=n)) if y_kind == "skewed" else rng.poisson(np.exp(z / 2 - 2))
    options = Options(method, law, statistic, 1, "two-sided", "raise", None, 1, 0, False)
    x = read_table(law.sample(1, random_state=seed)[0], "x")
    sample = Sample(x, Outcome(read_table(y, "y"), seed), Design(read_table(z, "z")))
    sample.law = FittedLaw(law, KNOWN)
    return prepare(sample, options, seed)


def ratios(test, copies, levels):
    """Give the approximation over the copies' answer, at the statistics where that is `levels`."""
    largest, keep = np.empty(0), int(2 * copies * max(levels))
    for start in range(0, copies, 10**6):
        test.null = np.empty(0)
        test.run(min(10**6, copies - start))
        largest = np.sort(np.r_[largest, test.null])[::-1][:keep]
    found = []
    for level in levels:
        statistic = largest[round(level * copies) - 1]
        result = replace(test.summary, statistic=statistic, pvalue=0.0)
        share = np.count_nonzero(largest >= statistic * (1 - 1e-9)) / copies
        found.append(test.tail.pvalue(result, 0) / share)
    return found


def hypergeometric_ratios(n, exposed, cases, statistic):
    """Give the approximation over the exact tail, at every overlap from p = 1e-3 to 1e-20."""
    found, rows = [], np.random.default_rng(0).permutation(n)
    for overlap in range(min(exposed, cases) + 1):
        exact = hypergeom.sf(overlap - 1, n, exposed, cases)
        if 1e-20 <= exact <= 1e-3:
            x, y = rows < exposed, (rows - exposed + overlap) % n < cases
            result = cptlearn.conditional_permutation_test(
                x, y, statistic=statistic, alternative="greater", n_resamples=999, random_state=0
            )
            found.append(result.tail_pvalue / exact)
    return found


def copies():
    """200 rows, and enough copies for a hundred to lie beyond the last level."""
    yield ["x", "y", "test", "statistic", "copies", *(f"{level:g}" for level in LEVELS)]
    for *case, power in CASES:
        found = ratios(experiment(*case), 10**power, LEVELS[: power - 4])
        cells = [f"{ratio:.2f}" for ratio in found] + [""] * (len(LEVELS) - len(found))
        yield [*case, 10**power, *cells]


def hypergeometric():
    yield ["rows", "with x = 1", "with y = 1", "statistic", "least ratio", "largest ratio"]
    for sizes in [(100, 50, 50), (500, 10, 100), (2000, 20, 20), (5000, 100, 250)]:
        for statistic in ("gcm", "correlation"):
            found = hypergeometric_ratios(*sizes, statistic)
            yield [*sizes, statistic, f"{min(found):.2f}", f"{max(found):.2f}"]


if __name__ == "__main__":
    publish_parts("tail", [copies, hypergeometric], __doc__)
