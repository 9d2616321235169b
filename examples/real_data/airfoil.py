"""
Comparing models of airfoil noise under a shift
===============================================

Half of NASA's wind-tunnel runs are labelled. The target is the other half, tilted to low
frequencies and thick boundary layers as in Tibshirani et al. (2019). Its labels are used only to
check the answer.

Run it as ``python airfoil.py FOLDER``. The folder holds ``airfoil.csv``, with the columns
frequency, angle, chord, velocity, suction and sound. The public original is the Airfoil
Self-Noise data of the UCI Machine Learning Repository.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import LinearRegression
from sklearn.metrics import mean_absolute_error
from sklearn.tree import DecisionTreeRegressor

from cptlearn import compare_models

FEATURES = ["frequency", "angle", "chord", "velocity", "suction"]


def read_runs(path):
    runs = pd.read_csv(path).dropna(how="all")
    if missing := [name for name in [*FEATURES, "sound"] if name not in runs]:
        raise SystemExit(f"{path} lacks {missing}. Its first line must name them, between commas.")
    try:
        runs = runs[[*FEATURES, "sound"]].astype(float)
    except ValueError as error:
        raise SystemExit(f"{path} needs plain numbers: {error}") from error
    return runs.assign(frequency=np.log(runs.frequency), suction=np.log(runs.suction))


def compare(runs):
    source = runs.sample(frac=0.5, random_state=0)
    rest = runs.drop(source.index)
    target = rest.sample(
        len(runs) // 4, replace=True, weights=np.exp(rest.suction - rest.frequency), random_state=0
    )
    models = {
        "linear": LinearRegression(),
        "tree": DecisionTreeRegressor(max_depth=6, random_state=0),
        "forest": ExtraTreesRegressor(40, random_state=0),
    }
    X, y, X_target = source[FEATURES], source.sound, target[FEATURES]
    comparison = compare_models(
        models, X, y, X_target=X_target, scoring="neg_mean_absolute_error", random_state=0
    )
    print(comparison)
    for name, model in models.items():
        error = mean_absolute_error(target.sound, model.fit(X, y).predict(X_target))
        print(f"{name}, fitted on every source row, scores {-error:.3f} on the target's labels")
    comparison.plot()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Compare models for a shifted population.")
    parser.add_argument("folder", type=Path)
    compare(read_runs(parser.parse_args().folder / "airfoil.csv"))
    plt.show()
