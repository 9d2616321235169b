"""Level, power and false discovery rates of the tests and the selector, beside their peers.

python -m benchmarks.validity_tests [eight] [peers] [others] [hard] [powers]
                                    [selection] [versus] [hiv]
"""

import sys
from functools import partial

import numpy as np
from scipy import stats

import cptlearn as cpt
from cptlearn.datasets import make_sparse_regression

from . import nulls, power, real_data, selection_designs
from .targets_tests import d0crt, kci

TESTS = cpt.conditional_permutation_test, cpt.conditional_randomization_test


def row(*cells):
    print(
        "| " + " | ".join(f"{c:.3f}" if isinstance(c, float) else str(c) for c in cells) + " |",
        flush=True,
    )


def levels(designs, runs, tests=TESTS):
    row("null", "5% level, each test", "0.5% level, each test")
    for name, design in designs.items():
        found = [nulls.pvalues(test, design, runs, **nulls.QUICK) for test in tests]
        row(name, *(np.mean(p <= level) for level in (0.05, 0.005) for p in found))


def eight():
    levels(nulls.EIGHT, 1000)


def others():
    levels(nulls.OTHERS, 1000)


def hard():
    levels(nulls.HARD | nulls.SHARP | nulls.WIDE, 300, TESTS[:1])
    for p in (40, 150, 500):
        found = nulls.pvalues(TESTS[0], partial(nulls.few_of_many, p=p), 300, **nulls.QUICK)
        row(f"power with one confounder among {p} columns", np.mean(found <= 0.05))


def peers():
    row("null", "KCI", "D0CRT")
    for name, design in nulls.EIGHT.items():
        sets = [design(np.random.default_rng(k)).values() for k in range(100)]
        found = [(kci(x, y, z), d0crt(np.c_[x, z], y)[0]) for x, y, z in sets]
        row(name, *(np.array(found) <= 0.05).mean(axis=0))


def powers():
    row("design", "default", "true regressions")
    for name in nulls.EIGHT:
        row(name, *power.default_and_oracle(TESTS[0], name, 300, **nulls.QUICK))
    row("variances", "default pairs", "uniform pairs", "CRT")
    for unequal in (False, True):
        row("unequal" if unequal else "equal", *power.strong_confounding(600, unequal))
    row("through", "gcm", "hsic", "dcor")
    for through, effect in (("square", 1), ("spread", 1), ("square", 0)):
        design = partial(power.hidden_dependence, through=through, effect=effect)
        found = [
            nulls.pvalues(TESTS[0], design, 200, statistic=s, **nulls.QUICK)
            for s in ("gcm", "hsic", "dcor")
        ]
        row(through if effect else "nothing", *(np.mean(p <= 0.05) for p in found))


def selection():
    row("design", "mean false discovery proportion", "its standard error", "power")
    for name, design in selection_designs.DESIGNS.items():
        false, found = selection_designs.simulate(design, 1000 if name == "global null" else 200)
        row(name, false.mean(), stats.sem(false), found.mean())


def _benjamini_hochberg(pvalues, alpha):
    return stats.false_discovery_control(pvalues) <= alpha


def versus():
    row("p", "runs", "our FDP", "our power", "D0CRT's FDP", "D0CRT's power")
    for p, runs in ((100, 20), (300, 8)):
        scores = []
        for k in range(runs):
            X, y, support = make_sparse_regression(1000, p, random_state=k)
            ours = cpt.ConditionalSelector(random_state=k).fit(X, y).get_support()
            theirs = _benjamini_hochberg(d0crt(X, y, screening_threshold=None), 0.1)
            scores.append([selection_designs.score(found, support) for found in (ours, theirs)])
        row(p, runs, *np.mean(scores, axis=0).ravel())


def least_squares_pvalues(X, y):
    design = np.column_stack([np.ones(len(X)), X])
    inverse, spare = np.linalg.pinv(design.T @ design), len(X) - np.linalg.matrix_rank(design)
    beta = inverse @ design.T @ y
    errors = np.sqrt(((y - design @ beta) ** 2).sum() / spare * inverse.diagonal())
    return 2 * stats.t.sf(np.abs(beta / errors), spare)[1:]


def hiv():
    row("drug", "rows, columns", "cptlearn", "least squares", "D0CRT", "D0CRT, unscreened")
    for drug in real_data.DRUGS:
        table, y = real_data.hiv(drug)
        X, y = table.to_numpy(float), y.to_numpy()
        found = [cpt.ConditionalSelector(alpha=0.2, random_state=0).fit(table, y).get_support()]
        rivals = least_squares_pvalues(X, y), d0crt(X, y), d0crt(X, y, screening_threshold=None)
        found += [_benjamini_hochberg(pvalues, 0.2) for pvalues in rivals]
        counts = ("{} and {}".format(*real_data.hiv_positions(table.columns[f])) for f in found)
        row(drug, "{}, {}".format(*X.shape), *counts)


if __name__ == "__main__":
    for part in (eight, peers, others, hard, powers, selection, versus, hiv):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
