"""
Off-policy evaluation on the Open Bandit logs
=============================================

A fashion shop ran Thompson sampling and a uniform policy side by side. Reweighting the first log
predicts the click rate of the second, which can then be checked. For one campaign it works; for
the other, a few rows carry all the weight, and the test refuses.

Run it as ``python open_bandit.py FOLDER``. The folder holds ``open_bandit.csv.gz``, with the
columns click, propensity_score, policy (bts or random) and campaign. The public original is the
sample of ZOZO's Open Bandit Dataset (Saito et al. 2020) in the st-tech/zr-obp repository.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

from cptlearn import DegenerateWeightsError, PropensityRatio, weight_diagnostics, weighted_mean_test

COLUMNS = ["click", "propensity_score", "policy", "campaign"]


def read_logs(path):
    logs = pd.read_csv(path)
    if missing := [name for name in COLUMNS if name not in logs]:
        raise SystemExit(f"{path} lacks {missing}. Its first line must name them, between commas.")
    logs = logs[COLUMNS].dropna(how="all")
    for name, known in {"policy": ["bts", "random"], "campaign": ["men", "women"]}.items():
        if unknown := set(logs[name]) - set(known):
            raise SystemExit(f"{path} has the {name} {unknown.pop()!r}, which is none of {known}.")
    return logs


def evaluate(logs):
    _, axes = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
    for ax, (campaign, rows) in zip(axes, logs.groupby("campaign"), strict=False):
        log, uniform = rows[rows.policy == "bts"], rows[rows.policy == "random"]
        weights = PropensityRatio("propensity_score").fit(log).weights(log)
        weight_diagnostics(weights).plot(ax).set_title(campaign)
        print(f"\n{campaign}: the uniform policy's own click rate is {uniform.click.mean():.4f}")
        try:
            print(weighted_mean_test(log.click, weights, popmean=uniform.click.mean()))
        except DegenerateWeightsError as error:
            print(error)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Evaluate a uniform policy from a bandit's log.")
    parser.add_argument("folder", type=Path)
    evaluate(read_logs(parser.parse_args().folder / "open_bandit.csv.gz"))
    plt.show()
