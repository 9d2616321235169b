"""The recipes for the public data sets, which live in the folder that CPTLEARN_DATA names."""

import os
from pathlib import Path

import numpy as np
import pandas as pd

DRUGS = ("APV", "ATV", "IDV", "LPV", "NFV", "RTV", "SQV")
# Berrett et al. (2020), for the user type, the date and the weekday.
BIKESHARE = {
    "statistic": (0.17701503, 0.01780516, 0.0230068),
    "permutation": (0.0010, 0.1146, 0.1980),
    "randomization": (0.0010, 0.1293, 0.2063),
}


def read(name):
    path = Path(os.environ.get("CPTLEARN_DATA", "")) / name
    if not path.is_file():
        raise SystemExit(f"Set CPTLEARN_DATA to a folder that holds {name}; see docs/data.md.")
    return pd.read_csv(path)


def hiv(drug):
    """Mutations seen at least 3 times, less duplicated columns, and the log fold resistance."""
    table = read("hiv_pi.csv.gz").dropna(subset=drug)
    X = table.drop(columns=list(DRUGS))
    X = X.loc[:, X.sum() >= 3]
    return X.loc[:, ~X.T.duplicated(keep=False)], np.log(table[drug])


def hiv_positions(columns):
    """Count the distinct positions of some mutations that are on and off the known list."""
    known = set(read("hiv_pi_known_positions.csv").Position)
    found = {int(name[1:].split(".")[0]) for name in columns}
    return len(found & known), len(found - known)


def sachs_edges(test, **options):
    """Run PC at 0.01 on the logs, and count its edges in and out of the reference graph."""
    from causallearn.search.ConstraintBased.PC import pc

    table = np.log(read("sachs.csv"))
    reference = {frozenset(pair) for pair in read("sachs_edges.csv").to_numpy()}
    graph = pc(table.to_numpy(), 0.01, test, show_progress=False, **options).G.graph
    found = {frozenset(table.columns[[i, j]]) for i, j in np.argwhere(graph)}
    return len(found & reference), len(found - reference)


def bikeshare_tests(test, random_state):
    """The three tests of Berrett et al. (2020), with their fitted law."""
    from cptlearn import Gaussian

    rides = read("bikeshare_oct2011.csv.gz")
    law = Gaussian(rides.Duration_mean, np.sqrt(rides.Duration_var))
    outcomes = rides["Member type"], rides.Day, rides["Day of week"].astype("category")
    options = {"conditional": law, "statistic": "residual_correlation", "n_resamples": 1000}
    return [
        test(rides.Duration, y, **options, random_state=3 * random_state + k)
        for k, y in enumerate(outcomes)
    ]
