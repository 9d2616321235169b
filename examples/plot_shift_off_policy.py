"""
Would another policy do better?
===============================

A service logged which of two offers it made, with what probability, and the reward. The log can
show whether a policy that was never run would earn more than a benchmark of 1, on average or for
the median customer.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.stats import binomtest

from cptlearn import PropensityRatio, WeightedResamplingTest, weighted_mean_test

rng = np.random.default_rng(0)
loyalty = rng.normal(size=10_000)
chance = 0.5 + 0.3 * np.tanh(loyalty)
discount = rng.random(10_000) < chance
log = pd.DataFrame(
    {
        "loyalty": loyalty,
        "discount": discount,
        "propensity": np.where(discount, chance, 1 - chance),
        "reward": 1 - discount * loyalty + rng.normal(size=10_000),
    }
)

# Each policy gives the probability with which it would have taken the logged action.
policies = {
    "toss a coin": 0.5,
    "discount if loyal": lambda rows: rows.discount == (rows.loyalty > 0),
    "discount if new": lambda rows: rows.discount == (rows.loyalty <= 0),
}


def sign_test(rows):
    return binomtest(int((rows.reward > 1).sum()), len(rows), alternative="greater")


means, medians = {}, {}
_, ax = plt.subplots(figsize=(7.5, 3), layout="constrained")
for name, policy in policies.items():
    ratio = PropensityRatio("propensity", target=policy).fit(log)
    means[name] = weighted_mean_test(log.reward, ratio.weights(log), popmean=1)
    medians[name] = WeightedResamplingTest(sign_test, ratio, random_state=0).fit(log).test(log)
    label = f"{name}\nmedian above 1: p = {medians[name].pvalue:.1g}"
    ax.plot(means[name].confidence_interval(), [label] * 2, "C0")
    ax.plot(means[name].estimate, label, "C0o")
ax.axvline(1, color="0.5", linestyle=":")
ax.margins(y=0.2)
ax.set_xlabel("mean reward, with its 95% interval")
plt.show()
