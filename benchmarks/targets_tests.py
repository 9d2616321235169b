"""The headline speed figures of the tests and the selector, each beside its peer.

python -m benchmarks.targets_tests [headline] [scale] [wide] [swaps] [threads] [mixed]
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial

import numpy as np
import pandas as pd

import cptlearn as cpt
from cptlearn._tables import read_table
from cptlearn.datasets import make_confounded, make_sparse_regression
from cptlearn.sampling import StarSampler, block_size

from . import random_nulls, real_data
from .harness import seconds, show
from .tables import publish

LINEAR = {"conditional": cpt.GaussianLinear(), "statistic": "correlation", "random_state": 0}


def linear_data(n):
    z, u, v = np.random.default_rng(n).normal(size=(3, n))
    return z + u, z + v, z


def compare(label, ours, peer_name, peer_seconds):
    ours()
    own = seconds(ours)
    return label, show(own), f"{peer_name}, {show(peer_seconds)}", f"{peer_seconds / own:,.1f}x"


def mlconfound(x, y, z, n_resamples=1000):
    from mlconfound.stats import partial_confound_test

    options = {"cond_dist_method": "linear", "progress": False, "n_jobs": 1}
    return partial_confound_test(z, y, x, num_perms=n_resamples, **options)


def numpy_crt(x, y, z, n_resamples=1000):
    """A plain vectorised randomization test with a linear model and the correlation."""
    design = np.column_stack([np.ones(len(x)), z])
    mean = design @ np.linalg.lstsq(design, x)[0]
    noise = np.random.default_rng(0).standard_normal((n_resamples, len(x)))
    copies = mean + (x - mean).std() * noise
    copies -= copies.mean(axis=1, keepdims=True)
    null = (
        copies @ (y - y.mean()) / np.sqrt(np.einsum("ij,ij->i", copies, copies) * y.var() * len(y))
    )
    return (1 + (np.abs(null) >= abs(np.corrcoef(x, y)[0, 1])).sum()) / (1 + n_resamples)


def kci(x, y, z):
    from causallearn.utils.cit import CIT

    return CIT(np.column_stack([x, y, z]), "kci")(0, 1, range(2, 2 + z.shape[1]))


def d0crt(X, y, **options):
    from hidimstat import D0CRT
    from sklearn.linear_model import LassoCV

    with warnings.catch_warnings(action="ignore"):
        model = D0CRT(LassoCV(), **options)
        model.fit_importance(X, y)
    return model.pvalues_


def sampler(n=1000):
    mlconfound(*linear_data(50), 2)
    data, options = linear_data(n), {"n_resamples": 1000, **LINEAR}
    test = partial(cpt.conditional_permutation_test, *data, **options)
    peer = seconds(partial(mlconfound, *data))
    label = f'CPT, `GaussianLinear`, `"correlation"`, 1,000 copies, n = {n:,}'
    yield compare(label, test, "mlconfound", peer)
    uniform = partial(test, pairing="uniform", n_sweeps=50)
    yield compare("the same, with uniform pairs and 50 sweeps", uniform, "mlconfound", peer)
    test = partial(cpt.conditional_randomization_test, *data, **options)
    yield compare("the same CRT", test, "NumPy", seconds(partial(numpy_crt, *data)))


def swaps():
    for n in (1000, 7346):
        rng = np.random.default_rng(0)
        z = rng.normal(size=n)
        laws = {"equal variances": cpt.Gaussian(z, 1), "unequal": cpt.Gaussian(z, np.exp(z / 3))}
        laws |= {f"{k} classes": cpt.Categorical(rng.dirichlet([1] * k, n)) for k in (2, 5, 12, 50)}
        laws["free-form noise"] = cpt.LocationScale(z, 1, rng.lognormal(size=n))
        for name, law in laws.items():
            values = law.encode(read_table(law.sample(1, 0)[0]))
            star = StarSampler(values, law, law, n_sweeps=20, strata=None, rng=rng)
            star.draw(rng, 16)
            each = seconds(partial(star.draw, rng, block_size(n)), 0.2) / (10 * n * block_size(n))
            print(f"n = {n}, {name}: {each * 1e9:.2f} ns a swap")


def threads():
    for n, copies in ((1000, 499_999), (7346, 99999), (7346, 9999), (7346, 1000), (100_000, 9999)):
        test = partial(
            cpt.conditional_permutation_test, *linear_data(n), n_resamples=copies, **LINEAR
        )
        compare(
            f"Two threads, n = {n}, {copies} copies",
            partial(test, n_jobs=2),
            "one",
            seconds(test, 2),
        )


def in_new_process(code, **environment):
    command = [sys.executable, "-c", f"from benchmarks.targets_tests import *; {code}"]
    subprocess.run(command, check=True, env=os.environ | environment)


def once(label, call):
    start = time.perf_counter()
    call()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"{label}: {show(time.perf_counter() - start)}, process peak {peak:.2f} GB", flush=True)


def linear_test(n):
    return partial(cpt.conditional_permutation_test, *linear_data(n), n_resamples=999, **LINEAR)


def scale():
    with tempfile.TemporaryDirectory() as cache:
        for label in ("First call ever", "First call of a later process"):
            in_new_process(f"once({label!r}, linear_test(1000))", NUMBA_CACHE_DIR=cache)
    in_new_process(
        "linear_test(5000)(); [once(f'n = {n}', linear_test(n)) for n in (10**5, 10**6)]"
    )


def mixed_table(n):
    rng = np.random.default_rng(n)
    z = pd.DataFrame(rng.normal(size=(n, 40))).add_prefix("n")
    for k in range(10):
        z[f"c{k}"] = np.array(list("abcde"))[rng.integers(2 + k % 4, size=n)]
    g = (z.n0**2 + np.sin(2 * z.n1) + (z.c3 == "a") + z.n2).to_numpy()
    z["n3"] = z.n3.mask(rng.random(n) < 0.1)
    return g + rng.normal(size=n), g + rng.normal(size=n), z


def default():
    def mean_seconds(call, tables):
        return np.mean([seconds(partial(call, *table[:3]), 0) for table in tables])

    test = partial(cpt.conditional_permutation_test, random_state=0)
    kci(*make_confounded(50)), test(*random_nulls.draw("trees", 0, 400)[:3])
    for n, count in ((500, 4), (5000, 2)):
        kinds = {
            "linear null": [make_confounded(n, random_state=k) for k in range(5)],
            "random nulls": [
                random_nulls.draw(family, 300_000 + k, n)
                for family in random_nulls.TUNED
                for k in range(count)
            ],
        }
        # KCI's time depends on the rows alone, and takes minutes at the larger size.
        peer = mean_seconds(kci, kinds["random nulls"][: 20 if n == 500 else 1])
        for kind, tables in kinds.items():
            own = mean_seconds(test, tables)
            label = f"default test, 9,999 copies, {kind}, n = {n:,}"
            yield label, show(own), f"KCI, {show(peer)}", f"{peer / own:,.1f}x"


def mixed():
    test = partial(cpt.conditional_permutation_test, n_resamples=999, random_state=0)
    small, large = (seconds(partial(test, *mixed_table(n)), 3) for n in (10**4, 10**5))
    print(
        f"50 mixed columns, 10k and 100k rows: {show(small)}, {show(large)}; {large / small:.1f}x"
    )


def selector(p=100):
    linear = cpt.ConditionalPermutationTest(cpt.GaussianLinear(), statistic=cpt.GCM("linear"))
    X, y, _ = make_sparse_regression(1000, p, random_state=p)
    screened = seconds(partial(d0crt, X, y), 2)
    full = seconds(partial(d0crt, X, y, screening_threshold=None))
    fits = [partial(cpt.ConditionalSelector(t, random_state=0).fit, X, y) for t in (None, linear)]
    yield compare(f"default selector, 1,000 x {p}", fits[0], "unscreened D0CRT", full)
    yield compare("the same, with linear models", fits[1], "screened D0CRT", screened)


def wide():
    data = "make_sparse_regression(10000, 2000, random_state=0)"
    fit = "s = cpt.ConditionalSelector(random_state=0); once('10,000 x 2,000', lambda: s.fit(X, y))"
    found = "print(s.support_[truth].sum(), 'of 20 found, and', s.support_[~truth].sum(), 'others')"
    in_new_process(f"X, y, truth = {data}; {fit}; {found}")


def sachs():
    from cptlearn.interop.causallearn import CPT

    found = []
    peer = seconds(lambda: found.append(real_data.sachs_edges("kci")))
    yield compare("PC on Sachs", lambda: found.append(real_data.sachs_edges(CPT)), "KCI", peer)
    print(f"  reference and other edges: {found[-1]}; KCI {found[0]}")


def headline():
    rows = (row for part in (sampler, selector, sachs, default) for row in part())
    publish("speed_tests", ["job", "cptlearn", "peer", "ratio"], rows)


if __name__ == "__main__":
    # A child inherits its parent's peak memory, so the parts that report one come first.
    for part in (scale, wide, headline, swaps, threads, mixed):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
