"""`conditional_associations` beside pysceptre and least squares; each part writes one table.

Usage: python -m benchmarks.screens {speed,level,kinds,expression,agreement,scale} ...
"""

import resource
import subprocess
import sys
import time

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit
from threadpoolctl import threadpool_limits

from cptlearn import conditional_associations, conditional_randomization_test

from .real_data import read
from .screen_designs import CONFOUNDING, MIXED, large_screen, mixed_screen, screen
from .tables import publish_parts

LEVELS = (1e-2, 1e-3, 1e-4)
LEVEL_NAMES = [f"{level:g}" for level in LEVELS]
ALPHA = 0.1
SEED = 100  # The method was tuned on seeds under 10.


def pysceptre_pvalues(X, Y, z):
    from pysceptre import run_discovery_analysis

    genes = [f"g{k}" for k in range(Y.shape[1])]
    cells = {f"t{j}": np.flatnonzero(x) for j, x in enumerate(X.T)}
    names = ["grna_target", "response_id"]
    pairs = pd.MultiIndex.from_product([cells, genes], names=names)
    covariates = np.column_stack([np.ones(len(z)), z])
    found = run_discovery_analysis(
        Y.T.astype(float), genes, covariates, cells, pairs.to_frame(index=False), seed=0
    )
    return found.set_index(names).p_value[pairs].fillna(1).to_numpy().reshape(len(cells), -1)


def least_squares_pvalues(X, Y, terms):
    u, r = (v - terms @ np.linalg.lstsq(terms, v)[0] for v in (X.astype(float), Y))
    correlations = u.T @ r / np.outer(np.linalg.norm(u, axis=0), np.linalg.norm(r, axis=0))
    freedom = len(X) - np.linalg.matrix_rank(terms) - 1
    return 2 * stats.t.sf(np.abs(correlations) * np.sqrt(freedom / (1 - correlations**2)), freedom)


def discovered(pvalues):
    return (stats.false_discovery_control(pvalues.ravel()) <= ALPHA).reshape(pvalues.shape)


def false_share(found, signals):
    return (found & ~signals).sum() / max(found.sum(), 1)


def rates(pvalues):
    """Give the share of null p-values under each level, over that level."""
    return [f"{np.mean(pvalues < level) / level:.2f}" for level in LEVELS]


def tested(found):
    return found.pvalues[found.reasons == ""]


def speed():
    yield ["confounding", "method", "seconds", "true discoveries", "false ones"]
    for family in ("log-linear", "network"):
        X, Y, z, changes = screen(SEED, family, signals=0.02)
        methods = {
            "cptlearn": lambda *data: conditional_associations(*data, random_state=0).pvalues,
            "cptlearn, 2 cores": lambda *data: (
                conditional_associations(*data, random_state=0, n_jobs=2).pvalues
            ),
            "pysceptre": pysceptre_pvalues,
        }
        for name, method in methods.items():
            with threadpool_limits(1):
                method(X[:, :5], Y[:, :5], z)  # Compiles the kernels.
                start, cpu = time.perf_counter(), time.process_time()
                found = discovered(method(X, Y, z))
                seconds, cpu = time.perf_counter() - start, time.process_time() - cpu
            print(f"{cpu:.2f} CPU seconds")
            counts = (int((found & kind).sum()) for kind in (changes != 0, changes == 0))
            yield [family, name, f"{seconds:.3g}", *counts]


def level():
    """5,000 rows, exposures at 1% and counts of mean 0.2. The peer gets a part of each screen."""
    yield ["confounding", "method", "null pairs", *LEVEL_NAMES, "false discovery proportion"]
    sizes = {"n": 5000, "n_x": 100, "n_y": 1000, "share": 0.01, "mean": 0.2}
    everything, shares = [], []
    for family in CONFOUNDING[1:]:
        nulls = [screen(SEED + k, family, **sizes)[:3] for k in range(2)]
        ours = np.concatenate([tested(conditional_associations(*d, random_state=0)) for d in nulls])
        *data, changes = screen(SEED + 2, family, **sizes, signals=0.05, largest=2.0)
        found = conditional_associations(*data, alpha=ALPHA, random_state=0).discoveries
        everything.append(ours)
        shares.append(false_share(found, changes != 0))
        yield [family, "cptlearn", f"{ours.size:,}", *rates(ours), f"{shares[-1]:.3f}"]
        X, Y, z = nulls[0]
        theirs = pysceptre_pvalues(X[:, :50], Y[:, :100], z)
        yield [family, "pysceptre", f"{theirs.size:,}", *rates(theirs), ""]
    ours = np.concatenate(everything)
    yield ["all", "cptlearn", f"{ours.size:,}", *rates(ours), f"{np.mean(shares):.3f}"]


def kinds():
    yield ["design", "null pairs", *LEVEL_NAMES, "coverage of 95% intervals"]
    for name, options in MIXED.items():
        pvalues, covered = [], []
        for k in range(2):
            found = conditional_associations(**mixed_screen(SEED + k, **options), random_state=0)
            low, high = found.confidence_interval()
            pvalues.append(tested(found))
            covered.append(((low < 0) & (high > 0))[found.reasons == ""].mean())
        pooled = np.concatenate(pvalues)
        yield [name, f"{pooled.size:,}", *rates(pooled), f"{np.mean(covered):.3f}"]


def expression():
    """Khan et al.'s 83 tumours, with exposures drawn from the tumour's type and batch alone."""
    yield ["exposures", "method", "null pairs", *LEVEL_NAMES, "false discovery proportion", "power"]
    table = read("khan.csv.gz")
    Z, Y = table[["tumour", "batch"]].astype("category"), table.iloc[:, 2:].to_numpy()
    terms, rng = pd.get_dummies(Z).to_numpy(float), np.random.default_rng(SEED)
    spread = (Y - terms @ np.linalg.lstsq(terms, Y)[0]).std(axis=0)
    for kind in ("binary", "normal"):
        methods = {
            "cptlearn": lambda X, Y: conditional_associations(X, Y, Z, random_state=0).pvalues,
            "least squares": lambda X, Y: least_squares_pvalues(X, Y, terms),
        }
        found = {name: [] for name in methods}
        for _ in range(10):
            means = terms @ rng.normal(0, 0.5, (terms.shape[1], 50))
            X = means + rng.normal(size=means.shape)
            X = (rng.random(X.shape) < expit(means)).astype(float) if kind == "binary" else X
            # Half of the genes each respond to one exposure.
            signals = np.arange(50)[:, None] == rng.integers(100, size=Y.shape[1])
            effects = (
                signals * rng.uniform(0.4, 0.8, signals.shape) * spread / X.std(axis=0)[:, None]
            )
            for name, method in methods.items():
                hits = discovered(method(X, Y + X @ effects))
                found[name].append((method(X, Y), false_share(hits, signals), hits[signals].mean()))
        for name, runs in found.items():
            pvalues, shares, powers = map(np.array, zip(*runs, strict=True))
            ends = f"{shares.mean():.3f}", f"{powers.mean():.3f}"
            yield [kind, name, f"{pvalues.size:,}", *rates(pvalues), *ends]


def agreement():
    """Each pair's p-value over that of the single randomization test, with its own models."""
    yield ["exposure", "outcome", "pairs", "median ratio", "5% to 95%"]
    rng = np.random.default_rng(SEED)
    for x_kind, y_kind in [("normal", "normal"), ("rare", "count"), ("rare", "skewed")]:
        site = rng.integers(2, size=(3000, 1))
        X = rng.normal(site, 1, (3000, 20))
        X = X > 2.3 if x_kind == "rare" else X
        Y = rng.normal(site, 1, (3000, 100))
        Y = {"normal": Y, "skewed": np.exp(Y), "count": rng.poisson(np.exp(Y / 2 - 2))}[y_kind]
        pvalues, ratios = conditional_associations(X, Y, site, random_state=0).pvalues, []
        for j, k in np.argwhere(pvalues < 0.05)[:30]:
            single = conditional_randomization_test(X[:, j], Y[:, k], site, random_state=0)
            ratios.append(pvalues[j, k] / single.tail_pvalue)
        low, middle, high = np.quantile(ratios, [0.05, 0.5, 0.95])
        yield [x_kind, y_kind, len(ratios), f"{middle:.2f}", f"{low:.2f} to {high:.2f}"]


def _one_size(n, n_x, n_y, n_pairs):
    X, Y, z, pairs = large_screen(SEED, n, n_x, n_y, n_pairs)
    start, cpu = time.perf_counter(), time.process_time()
    found = conditional_associations(X, Y, z, pairs=pairs, random_state=0)
    seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(f"{time.process_time() - cpu:.1f} CPU seconds", file=sys.stderr)
    print(f"{seconds:.0f}", f"{peak / 1e6:.2f}", *rates(found.pvalues))


def scale():
    """One core. Each size has a process of its own, whose peak memory includes the input."""
    yield ["rows", "exposures", "outcomes", "listed pairs", "seconds", "peak GB", *LEVEL_NAMES]
    for sizes in [(20_000, 500, 10_000, 700_000), (200_000, 500, 10_000, 700_000)]:
        code = f"from benchmarks.screens import _one_size; _one_size{sizes}"
        measured = subprocess.check_output([sys.executable, "-c", code], text=True).split()
        yield [*(f"{size:,}" for size in sizes), *measured]


if __name__ == "__main__":
    publish_parts("screen", [speed, level, kinds, expression, agreement, scale], __doc__)
