"""The default test's level and power on functions that nobody chose, and on real tables.

python -m benchmarks.yardstick [table ...] [--runs FRACTION]

The peers are causal-learn's RCIT with its defaults, and the generalised covariance measure on
LightGBM, cross-fitted in five folds, with 100 trees of 15 leaves.
"""

import numpy as np
from scipy.stats import norm

from cptlearn import conditional_permutation_test

from . import nulls, random_nulls, real_nulls
from .tables import main, publish, scaled_runs

FIRST_SEED = 100_000  # The learner was tuned on lower seeds.
SIGNAL = 3.35  # The effect, times the root of the rows, at which the true regressions have 0.9.
LEVELS = 0.05, 0.005


def default(data, seed):
    return conditional_permutation_test(**data, random_state=seed, **nulls.QUICK).pvalue


def _covariance_test(products):
    return 2 * norm.sf(abs(products.sum()) / np.linalg.norm(products))


def rcit(table):
    from causallearn.utils.cit import CIT

    data = np.column_stack([table.x, table.y, table.z])
    return CIT(data, "rcit")(0, 1, list(range(2, data.shape[1])))


def boosted_gcm(table):
    from lightgbm import LGBMRegressor
    from sklearn.model_selection import cross_val_predict

    model = LGBMRegressor(num_leaves=15, n_jobs=1, verbose=-1)
    residuals = [v - cross_val_predict(model, table.z, v) for v in (table.x, table.y)]
    return _covariance_test(residuals[0] * residuals[1])


def null_pvalues(family, runs, **options):
    seeds = [FIRST_SEED + k for k in runs]
    return np.array([default(random_nulls.draw(family, s, **options).data, s) for s in seeds])


def powers(family, runs, **options):
    """Give the power of the default test, and of the true regressions on the same tables."""
    found = []
    for seed in (FIRST_SEED + k for k in runs):
        n = len(random_nulls.draw(family, seed, **options).x)
        table = random_nulls.draw(family, seed, effect=SIGNAL / np.sqrt(n), **options)
        oracle = _covariance_test((table.x - table.mean) * (table.y - table.mean))
        found.append([default(table.data, seed), oracle])
    return (np.array(found) <= 0.05).mean(axis=0)


def _with_mean(rows):
    kept = []
    for row in rows:
        kept.append(row[1:])
        yield row
    yield "all", *np.mean(kept, axis=0)


def _families(name, families, scale):
    def rows():
        for family in families:
            found = null_pvalues(family, scaled_runs(300, scale))
            rates = (np.mean(found <= level) for level in LEVELS)
            yield family, *rates, *powers(family, scaled_runs(50, scale))

    header = ["family", "at 5%", "at 0.5%", "power", "power, true regressions"]
    publish(name, header, _with_mean(rows()))


def tuned(scale):
    _families("level_tuned", random_nulls.TUNED, scale)


def fresh(scale):
    _families("level_fresh", random_nulls.FRESH, scale)


def peers(scale):
    def rows():
        for family in random_nulls.TUNED | random_nulls.FRESH:
            tables = [random_nulls.draw(family, FIRST_SEED + k) for k in scaled_runs(10, scale)]
            yield (
                family,
                *(np.mean([peer(t) <= 0.05 for t in tables]) for peer in (rcit, boosted_gcm)),
            )

    publish("level_peers", ["family", "RCIT", "GCM on boosted trees"], _with_mean(rows()))


def dense(scale):
    rows = (
        (n, p, np.mean(null_pvalues("dense", scaled_runs(50, scale), n=n, p=p) <= 0.05))
        for n, p in ((500, 6), (500, 20), (500, 60), (2000, 20))
    )
    publish("level_dense", ["rows", "columns", "at 5%"], rows)


def variants(scale):
    def rows():
        for name, options in random_nulls.VARIANTS.items():
            runs = scaled_runs(25, scale)
            found = [null_pvalues(f, runs, n=600, **options) for f in random_nulls.TUNED]
            yield name, np.mean(np.array(found) <= 0.05)

    publish("level_variants", ["variant", "at 5%"], _with_mean(rows()))


def real(scale):
    def rate(table, kind):
        seeds = [FIRST_SEED + k for k in scaled_runs(30, scale)]
        return np.mean([default(real_nulls.draw(table, kind, s), s) <= 0.05 for s in seeds])

    rows = ((table, *(rate(table, k) for k in real_nulls.KINDS)) for table in real_nulls.TABLES)
    publish("level_real", ["table", *real_nulls.KINDS], _with_mean(rows))


if __name__ == "__main__":
    main([tuned, fresh, peers, dense, variants, real], __doc__)
