"""Designs in which x is independent of y given Z. Each maps a generator to a test's arguments."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import expit

from cptlearn import conditional_permutation_test
from cptlearn.datasets import CONFOUNDERS, make_confounded

# Enough copies for the 0.5% level; a run that stops early could not have rejected at 5%.
QUICK = {"n_resamples": 199, "max_exceedances": 11}


def confounded(rng, confounder, n=500, effect=0.0):
    x, y, z = make_confounded(n, confounder=confounder, effect=effect, random_state=rng)
    return {"x": x, "y": y, "z": z}


def _shared(rng, g, n=500, p=5):
    """x and y have the same mean, which is the worst case for whatever both models miss."""
    z = rng.normal(size=(n, p))
    mean = g(z)
    return {"x": mean + rng.normal(size=n), "y": mean + rng.normal(size=n), "z": z}


def _tree(z):
    return np.where(z[:, 0] > 0, np.where(z[:, 1] > 0.5, 2, 0), np.where(z[:, 2] > -0.3, 1, -1.5))


def _obese(z):
    height, weight = 1.7 + 0.1 * z[:, 0], 75 + 14 * z[:, 1]
    return 2.0 * (weight / height**2 > 28)


def _typed(rng, draw_x, binary_y=False, n=500):
    z = rng.normal(size=(n, 5))
    g = z[:, 0] ** 2 - 1 + z[:, 1]
    y = g + rng.logistic(size=n) > 0 if binary_y else g + rng.normal(size=n)
    return {"x": draw_x(rng, g, z), "y": y, "z": z}


def _binary(rng, g, z):
    return g + rng.logistic(size=len(g)) > 0


def _rare(rng, g, z):
    return rng.random(len(g)) < 0.08 * expit(g - 1)


def _multiclass(rng, g, z):
    scores = np.column_stack([g, z[:, 2], -g, 0 * g]) + rng.gumbel(size=(len(g), 4))
    return np.array(list("abcd"))[scores.argmax(axis=1)]


def _count(rng, g, z):
    return rng.poisson(np.exp(1 + np.tanh(g)) * rng.gamma(3, 1 / 3, len(g)))


def _ordinal(rng, g, z):
    return np.digitize(g + rng.normal(size=len(g)), [-1.5, -0.5, 0.5, 1.5]) + 1


def _two_columns(rng, g, z):
    first = g + rng.normal(size=len(g))
    return np.column_stack([first, first + rng.logistic(size=len(g)) > 0])


def categorical_z(rng, n=500):
    site, arm, age = rng.integers(12, size=n), rng.integers(3, size=n), rng.normal(size=n)
    g = rng.normal(size=12)[site] + age * (arm - 1)
    age = np.where(rng.random(n) < 0.1, np.nan, age)
    g = np.where(np.isnan(age), 1.0, g)
    z = pd.DataFrame({"site": [f"s{k}" for k in site], "arm": pd.Categorical(arm), "age": age})
    return {"x": g + rng.normal(size=n), "y": g + rng.normal(size=n), "z": z}


def missing_confounder(rng):
    data = confounded(rng, "linear")
    data["z"][rng.random(data["z"].shape) < 0.05] = np.nan
    return data


def all_discrete(rng, n=500):
    z = rng.integers(2, size=(n, 3))
    g = 2.0 * (z.sum(axis=1) % 2) - 1
    return {"x": g + rng.logistic(size=n) > 0, "y": g + rng.logistic(size=n) > 0, "z": z}


def many_levels(rng, n=500):
    site = rng.integers(n // 4, size=n)
    g = rng.normal(size=n // 4)[site]
    return {
        "x": g + rng.normal(size=n),
        "y": g + rng.normal(size=n),
        "z": pd.Series(site, dtype="category"),
    }


def wide(rng, n=200, p=60, binary=False, k=None, size=1.0):
    """Every column, or the first k, matters a little, and to x and y alike."""
    beta = size * rng.normal(size=k or p) / np.sqrt(k or p)
    data = _shared(rng, lambda z: z[:, :k] @ beta, n, p)
    return data | {"x": data["x"] > 0} if binary else data


def visits(rng, varying=True, n_groups=40, size=6):
    groups = np.repeat(np.arange(n_groups), size)

    def noise(width=1):
        return rng.normal(size=(n_groups, width))[groups] + rng.normal(size=(len(groups), width))

    z = np.column_stack([noise(2), rng.normal(size=n_groups)[groups]])
    x = z[:, 0] + z[:, 2] + noise()[:, 0]
    x = x if varying else z[:, 2] + rng.normal(size=n_groups)[groups]
    return {"x": x, "y": z[:, 0] + z[:, 2] + noise()[:, 0], "z": z, "groups": groups}


def duplicated(rng):
    rows = rng.integers(250, size=500)
    return {name: values[rows] for name, values in confounded(rng, "square", 250).items()}


EIGHT = {name: partial(confounded, confounder=name) for name in CONFOUNDERS}
OTHERS = {
    "binary x": partial(_typed, draw_x=_binary),
    "binary x and y": partial(_typed, draw_x=_binary, binary_y=True),
    "rare binary x": partial(_typed, draw_x=_rare),
    "multiclass x": partial(_typed, draw_x=_multiclass),
    "count x": partial(_typed, draw_x=_count),
    "ordinal x": partial(_typed, draw_x=_ordinal),
    "two columns as x": partial(_typed, draw_x=_two_columns),
    "categorical Z with gaps": categorical_z,
    "5% of Z missing at random": missing_confounder,
    "all discrete": all_discrete,
    "125 sites of 4 rows": many_levels,
    "duplicated rows": duplicated,
    "linear, n = 50": partial(confounded, confounder="linear", n=50),
    "square, n = 50": partial(confounded, confounder="square", n=50),
    "sine, n = 100": partial(confounded, confounder="sine", n=100),
    "sine, n = 5,000": partial(confounded, confounder="sine", n=5000),
    "n = 50, p = 15": partial(wide, n=50, p=15),
    "n = 200, p = 60": wide,
    "n = 200, p = 60, binary x": partial(wide, binary=True),
    "40 groups of 6, x varies": visits,
    "40 groups of 6, x constant": partial(visits, varying=False),
}
# Shapes for which the automatic regression has no single term.
HARD = {
    "sine of a sum": partial(_shared, g=lambda z: 2 * np.sin(z[:, :3].sum(axis=1))),
    "absolute difference": partial(_shared, g=lambda z: 2 * np.abs(z[:, 0] - z[:, 1])),
    "one quadrant": partial(_shared, g=lambda z: 2.0 * (z[:, :2] > 0).all(axis=1)),
    "oblique step": partial(_shared, g=lambda z: 2.0 * (z[:, 0] + z[:, 1] > 0)),
    "exponential": partial(_shared, g=lambda z: np.exp(z[:, 0])),
    "maximum of five": partial(_shared, g=lambda z: 2 * z.max(axis=1)),
    "slight curves in 20 columns": partial(_shared, g=lambda z: 0.1 * (z**2).sum(axis=1), p=20),
    "product of sines": partial(_shared, g=lambda z: 2 * np.sin(2 * z[:, :2]).prod(axis=1)),
    "a fast sine": partial(_shared, g=lambda z: np.sin(8 * z[:, 0])),
}

SHARP = {
    "chequerboard": partial(_shared, g=lambda z: np.sign(z[:, 0] * z[:, 1])),
    "a tree of four leaves": partial(_shared, g=_tree, p=8),
    "stripes": partial(_shared, g=lambda z: np.floor(1.5 * z[:, 0]) % 2 * 2),
    "a disc": partial(_shared, g=lambda z: 2.0 * (np.hypot(z[:, 0], z[:, 1]) < 1.2)),
    "a threshold on a ratio, n = 4,000": partial(_shared, g=_obese, n=4000),
}
WIDE = {
    "all of 90 columns, n = 100": partial(wide, n=100, p=90),
    "all of 150 columns, n = 100": partial(wide, n=100, p=150),
    "all of 600 columns, n = 300": partial(wide, n=300, p=600),
    "10 of 200 columns, n = 100": partial(wide, n=100, p=200, k=10),
    "all of 150 columns, faintly, n = 100": partial(wide, n=100, p=150, size=0.5),
    "all of 500 columns, n = 100": partial(wide, n=100, p=500),
}


def few_of_many(rng, p, effect=0.35, n=100):
    """One column of many confounds, and x has an effect, which the guard for `WIDE` can hide."""
    z, (u, v) = rng.normal(size=(n, p)), rng.normal(size=(2, n))
    return {"x": z[:, 0] + u, "y": z[:, 0] + effect * u + v, "z": z}


def pvalues(test, design, runs, first=0, **options):
    """Run a test on `runs` draws of a design; run k is the same wherever it is used."""
    return np.array(
        [
            test(**design(np.random.default_rng(k)), random_state=k, **options).pvalue
            for k in range(first, first + runs)
        ]
    )


def autoregression(rng, shape, rho):
    """Give stationary series of unit variance, along the last axis."""
    noise = rng.normal(size=shape)
    noise[..., 1:] *= np.sqrt(1 - rho**2)
    return lfilter([1], [1, -rho], noise)


def series(rng, n=500, rho=0.9, noise=0.0, shuffled=False):
    z, u, v = autoregression(rng, (3, n), rho)
    x = z + u + noise * rng.normal(size=n)
    table = pd.DataFrame({"x": x, "y": z + v, "z": z}, pd.date_range("2020", periods=n))
    table = table.sample(frac=1, random_state=rng) if shuffled else table
    return {"x": table.x, "y": table.y, "z": table[["z"]]}


def listed_visits(rng, by_date=False):
    x, y = rng.normal(size=(2, 60, 1)) + 0.5 * rng.normal(size=(2, 60, 8))
    order = "F" if by_date else "C"
    return {"x": x.ravel(order), "y": y.ravel(order), "z": rng.normal(size=480)}


def placebo_laws(rng, by_date=False, states=50, years=21):
    """Half of the states pass a law that does nothing (Bertrand, Duflo and Mullainathan, 2004)."""
    state, year = np.indices((states, years))
    passed = np.where(rng.random(states) < 0.5, rng.integers(5, years - 5, states), years)
    wage = rng.normal(size=(states, 1)) + rng.normal(size=years)
    wage += autoregression(rng, state.shape, 0.8)
    columns = {"x": year >= passed[:, None], "y": wage, "z": year, "strata": state}
    data = {name: values.ravel("F" if by_date else "C") for name, values in columns.items()}
    return data | {"z": pd.Series(data["z"], dtype="category")}


def two_way(rng, firms=40, years=15):
    firm, year = np.indices((firms, years)).reshape(2, -1)
    shocks = rng.normal(size=(3, firms))[:, firm] + rng.normal(size=(3, years))[:, year]
    z, u, v = shocks + rng.normal(size=(3, len(firm)))
    return {"x": z + u, "y": z + v, "z": z, "groups": np.column_stack([firm, year])}


DEPENDENT = {
    "two AR(0.9) series": series,
    "two AR(0.9) series, n = 150": partial(series, n=150),
    "two AR(0.9) series, shuffled under a time index": partial(series, shuffled=True),
    "two AR(0.9) series, x mostly noise": partial(series, noise=3),
    "two AR(0.4) series": partial(series, rho=0.4),
    "two AR(-0.7) series": partial(series, rho=-0.7),
    "two AR(0.99) series": partial(series, rho=0.99),
    "visits listed by patient": listed_visits,
    "visits listed by date": partial(listed_visits, by_date=True),
    "placebo laws, with states as strata": placebo_laws,
    "placebo laws, listed by year": partial(placebo_laws, by_date=True),
    "40 firms by 15 years, as two columns of groups": two_way,
}


def unless_refused(**arguments):
    """Run the default test; series too slow to test are refused, which is no discovery."""
    try:
        return conditional_permutation_test(**arguments)
    except ValueError as error:
        if "drift so slowly" not in str(error):
            raise
        return SimpleNamespace(pvalue=np.nan)
