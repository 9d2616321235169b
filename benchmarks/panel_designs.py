"""Panels, clusters and surveys for `IVRegression`. Each gives `fit`'s arguments and the effect."""

from functools import partial

import numpy as np
import pandas as pd


def categories(**columns):
    return pd.DataFrame(columns).astype("category")


def confounded(rng, instruments, hidden, strength=1.0):
    """An effect of 1, with `hidden` in both the regressor and the outcome."""
    x = strength * instruments.sum(axis=1) + hidden + 0.5 * rng.normal(size=len(hidden))
    return {"X": x[:, None], "y": x + hidden, "instruments": instruments}


def short_panel(rng, n_units=150, length=2, clustered=True, dummies=False, n_singletons=0, k=1):
    """A level for each unit, which instrument and confounder share."""
    unit = np.append(np.arange(n_units).repeat(length), n_units + np.arange(n_singletons))
    level = rng.normal(size=unit[-1] + 1)[unit]
    instruments = rng.normal(size=(len(unit), k)) + level[:, None]
    data = confounded(rng, instruments, rng.normal(size=len(unit)) + level)
    data["given"] = np.eye(unit[-1] + 1)[unit] if dummies else categories(unit=unit)
    return data | ({"groups": unit} if clustered else {}), 1.0


def firms_and_years(rng, n_firms=60, n_years=30, shocks=1.0, strength=1.0, k=1, effects=False):
    """Shocks to each firm and each year. With fixed effects, they act through loadings."""
    firm, year = np.divmod(np.arange(n_firms * n_years), n_years)
    by_firm, by_year = rng.normal(size=(n_firms, k + 1)), rng.normal(size=(n_years, k + 1))
    by_firm, by_year = by_firm[firm], by_year[year]
    if effects:
        by_firm *= np.linspace(-1.7, 1.7, n_years)[year, None]
        by_year *= rng.normal(size=(n_firms, 1))[firm]
    draws = rng.normal(size=(len(firm), k + 1)) + shocks * (by_firm + by_year)
    data = confounded(rng, draws[:, :k], draws[:, k], strength)
    data["groups"] = np.column_stack([firm, year])
    return data | ({"given": categories(firm=firm, year=year)} if effects else {}), 1.0


def villages(rng, n_villages=40, size=10, n_traits=0, by_village=True):
    """Villages with a shock each, in matched pairs or else with traits as controls."""
    village = np.arange(n_villages).repeat(size)
    draws = rng.normal(size=(len(village), 2))
    hidden = rng.normal(size=n_villages)[village] + draws[:, 0]
    instrument = rng.normal(size=n_villages)[village] if by_village else draws[:, 1]
    traits = rng.normal(size=(n_villages, n_traits))[village]
    given = traits if n_traits else categories(pair=village // 2)
    return confounded(rng, instrument[:, None], hidden, 3) | {
        "given": given,
        "groups": village,
    }, 1.0


def movers(rng, length=2, stay=0.0, two_way=False, shocks=1.0, loadings=False):
    """Workers with fixed effects, in 50 firms with shocks; a share `stay` of rows is at home."""
    worker = np.arange(1200) // length
    firm = np.where(rng.random(1200) < stay, worker % 50, rng.integers(50, size=1200))
    exposure = rng.normal(size=(1200, 1)) if loadings else 1
    draws = rng.normal(size=(1200, 2)) + shocks * exposure * rng.normal(size=(50, 2))[firm]
    given = categories(worker=worker, firm=firm) if loadings else categories(worker=worker)
    groups = np.column_stack([worker, firm]) if two_way else firm
    return confounded(rng, draws[:, :1], draws[:, 1], 2) | {"given": given, "groups": groups}, 1.0


def survey(rng, n=1000, spread=1.0, n_groups=None):
    """Rows with a large product of instrument and confounder are sampled too often."""
    groups = np.arange(n) % (n_groups or n)
    instrument, own, noise = rng.normal(size=(3, n_groups or n))
    # The two are correlated in the sample, and independent in the population.
    hidden = 0.3 * instrument + own
    weights = np.exp((own**2 - hidden**2) / 2 + spread * noise)
    data = confounded(rng, instrument[groups, None], hidden[groups])
    return data | {"sample_weight": weights[groups]} | ({"groups": groups} if n_groups else {}), 1.0


def strata(rng, n=1000, strength=1.0, k=1):
    """Rows whose instrument and confounder differ in sign are sampled ten times less often."""
    draws = rng.normal(size=(3 * n, k + 1))
    chances = np.where(draws[:, 0] * draws[:, k] > 0, 1, 0.1)
    rows = np.flatnonzero(rng.random(3 * n) < chances)[:n]
    data = confounded(rng, draws[rows, :k], draws[rows, k], strength)
    return data | {"sample_weight": 1 / chances[rows]}, 1.0


PANELS = {
    "150 units of 2 rows, as dummies": partial(short_panel, clustered=False, dummies=True),
    "150 units of 2 rows, clustered": short_panel,
    "15 units of 3 rows, and 200 of one": partial(
        short_panel, n_units=15, length=3, n_singletons=200
    ),
    "20 matched pairs of villages": villages,
    "30 villages, 10 controls by village": partial(villages, n_villages=30, n_traits=10),
    "the same, instrument by person": partial(
        villages, n_villages=30, n_traits=10, by_village=False
    ),
    "60 firms by 30 years": firms_and_years,
    "60 firms by 30 years, no shocks": partial(firms_and_years, shocks=0),
    "60 firms by 30 years, fixed effects": partial(firms_and_years, effects=True),
    "60 firms by 30 years, weak instrument": partial(firms_and_years, strength=0.1),
    "60 firms by 30 years, 3 instruments": partial(firms_and_years, k=3),
    "100 firms by 8 years": partial(firms_and_years, n_firms=100, n_years=8),
    "10 firms by 10 years, faint shocks": partial(
        firms_and_years, n_firms=10, n_years=10, shocks=0.5
    ),
    "600 workers of 2 rows in 50 firms, clustered by firm": movers,
    "the same, clustered both ways": partial(movers, two_way=True),
    "300 workers of 4 rows, shocks with loadings": partial(
        movers, length=4, two_way=True, loadings=True
    ),
    "300 workers who seldom move": partial(movers, length=4, stay=0.9),
    "weights of 1 and 10": strata,
    "weights of 1 and 10, weak instrument": partial(strata, strength=0.1),
    "weights of 1 and 10, 5 instruments": partial(strata, k=5),
    "weights of 1 and 10, 200 rows": partial(strata, n=200),
    "long-tailed weights": partial(survey, spread=0.3),
    "very long-tailed weights": survey,
    "long-tailed weights, 100 clusters": partial(survey, spread=0.7, n_groups=100),
}
