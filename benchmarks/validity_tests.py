"""Level, power and false discovery rates of the tests and the selector, on named designs.

python -m benchmarks.validity_tests [table ...] [--runs FRACTION]
"""

from functools import partial

import numpy as np
from scipy import stats

import cptlearn as cpt
from cptlearn.datasets import make_sparse_regression

from . import nulls, power, real_data, selection_designs
from .tables import main, publish, scaled_runs
from .targets_tests import d0crt, kci

CPT, CRT = cpt.conditional_permutation_test, cpt.conditional_randomization_test
LEVELS = 0.05, 0.005


def _count(runs, scale):
    return len(scaled_runs(runs, scale))


def _rate(test, design, runs, **options):
    return np.mean(nulls.pvalues(test, design, runs, **nulls.QUICK, **options) <= 0.05)


def _levels(table, designs, runs):
    def rows():
        for name, design in designs.items():
            count = runs // 3 if ",000" in name else runs
            found = nulls.pvalues(CPT, design, count, **nulls.QUICK)
            yield name, count, *(np.mean(found <= level) for level in LEVELS)

    publish(table, ["null", "runs", "at 5%", "at 0.5%"], rows())


def eight(scale):
    runs = _count(200, scale)
    header = ["confounder", "CPT", "CRT", "power", "power, true regressions"]
    rows = (
        (
            name,
            *(_rate(test, design, runs) for test in (CPT, CRT)),
            *power.default_and_oracle(CPT, name, runs, **nulls.QUICK),
        )
        for name, design in nulls.EIGHT.items()
    )
    publish("level_eight", header, rows)


def others(scale):
    _levels("level_others", nulls.OTHERS, _count(300, scale))


def hard(scale):
    _levels("level_hard", nulls.HARD | nulls.SHARP, _count(200, scale))


def wide(scale):
    runs = _count(150, scale)
    _levels("level_wide", nulls.WIDE, runs)
    designs = {p: partial(nulls.few_of_many, p=p) for p in (40, 150, 500)}
    rows = (
        (p, *(_rate(CPT, design, runs, assume_sparse=sparse) for sparse in (False, True)))
        for p, design in designs.items()
    )
    publish("power_wide", ["columns", "by default", "with `assume_sparse=True`"], rows)


def dependent(scale):
    def rows():
        for name, design in nulls.DEPENDENT.items():
            found = nulls.pvalues(nulls.unless_refused, design, _count(500, scale), **nulls.QUICK)
            yield name, *(np.mean(found <= level) for level in LEVELS), np.isnan(found).mean()

    publish("level_dependent", ["null", "at 5%", "at 0.5%", "refused"], rows())


def independent_rows(scale):
    """What looking for blocks costs when x's rows are independent, whatever y's are."""

    def design(rng, rho):
        z, u = rng.normal(size=(2, 500))
        return {"x": z + u, "y": z + 0.12 * u + nulls.autoregression(rng, 500, rho), "z": z}

    rows = (
        (
            f"{rho}",
            *(
                _rate(CPT, partial(design, rho=rho), _count(500, scale), groups=groups)
                for groups in (None, range(500))
            ),
        )
        for rho in (0, 0.9)
    )
    publish("power_blocks", ["y's autocorrelation", "by default", "declared independent"], rows)


def peers(scale):
    def rows():
        for name, design in nulls.EIGHT.items():
            sets = [design(np.random.default_rng(k)).values() for k in scaled_runs(100, scale)]
            found = [(kci(x, y, z), d0crt(np.c_[x, z], y)[0]) for x, y, z in sets]
            yield name, *(np.array(found) <= 0.05).mean(axis=0)

    publish("level_eight_peers", ["confounder", "KCI", "D0CRT, screened"], rows())


def pairing(scale):
    rows = (
        (name, *power.strong_confounding(_count(600, scale), name == "unequal"))
        for name in ("equal", "unequal")
    )
    publish("power_pairing", ["variances", "default pairs", "uniform pairs", "CRT"], rows)


def kernels(scale):
    def rows():
        for through, effect in (("square", 1), ("spread", 1), ("square", 0)):
            design = partial(power.hidden_dependence, through=through, effect=effect)
            rates = (_rate(CPT, design, _count(40, scale), statistic=name) for name in names)
            yield through if effect else "nothing", *rates

    names = ["gcm", "hsic", "dcor"]
    publish("power_kernels", ["through", *names], rows())


def selection(scale):
    def rows():
        for name, design in selection_designs.DESIGNS.items():
            false, found = selection_designs.simulate(design, _count(50, scale))
            yield name, false.mean(), stats.sem(false), found.mean()

    header = ["design", "false discovery proportion", "its standard error", "power"]
    publish("selection_level", header, rows())


def _benjamini_hochberg(pvalues, alpha):
    return stats.false_discovery_control(pvalues) <= alpha


def _sparse_regressions(table, select, scale):
    def rows():
        for p, runs in ((100, _count(20, scale)), (300, _count(8, scale))):
            tables = (make_sparse_regression(1000, p, random_state=k) for k in range(runs))
            scores = [
                selection_designs.score(select(X, y, k), support)
                for k, (X, y, support) in enumerate(tables)
            ]
            yield p, runs, *np.mean(scores, axis=0)

    publish(table, ["columns", "runs", "false discovery proportion", "power"], rows())


def sparse(scale):
    def select(X, y, seed):
        return cpt.ConditionalSelector(random_state=seed).fit(X, y).get_support()

    _sparse_regressions("selection_sparse", select, scale)


def sparse_peer(scale):
    def select(X, y, seed):
        return _benjamini_hochberg(d0crt(X, y, screening_threshold=None), 0.1)

    _sparse_regressions("selection_sparse_peer", select, scale)


def least_squares_pvalues(X, y):
    design = np.column_stack([np.ones(len(X)), X])
    inverse, spare = np.linalg.pinv(design.T @ design), len(X) - np.linalg.matrix_rank(design)
    beta = inverse @ design.T @ y
    errors = np.sqrt(((y - design @ beta) ** 2).sum() / spare * inverse.diagonal())
    return 2 * stats.t.sf(np.abs(beta / errors), spare)[1:]


def _hiv(table, methods):
    def rows():
        for drug in real_data.DRUGS:
            frame, y = real_data.hiv(drug)
            found = (select(frame.to_numpy(float), y.to_numpy()) for select in methods.values())
            counts = ("{} and {}".format(*real_data.hiv_positions(frame.columns[f])) for f in found)
            yield drug, "{}, {}".format(*frame.shape), *counts

    publish(table, ["drug", "rows, columns", *methods], rows())


def hiv(scale):
    selector = cpt.ConditionalSelector(alpha=0.2, random_state=0)
    _hiv("selection_hiv", {"cptlearn": lambda X, y: selector.fit(X, y).get_support()})


def hiv_peers(scale):
    peers = {
        "least squares": least_squares_pvalues,
        "D0CRT, screened": d0crt,
        "D0CRT, unscreened": partial(d0crt, screening_threshold=None),
    }
    methods = {k: lambda X, y, f=f: _benjamini_hochberg(f(X, y), 0.2) for k, f in peers.items()}
    _hiv("selection_hiv_peers", methods)


if __name__ == "__main__":
    tests = [eight, peers, others, hard, wide, dependent, independent_rows, pairing, kernels]
    main([*tests, selection, sparse, sparse_peer, hiv, hiv_peers], __doc__)
