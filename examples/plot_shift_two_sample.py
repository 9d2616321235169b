"""
Two samples, one of them biased in a known way
==============================================

A survey of patients in their beds meets long stays more often, in proportion to their length. A
register of discharges has no such bias. Compared directly, the two always differ. Weighing the
survey by one over the length asks whether anything differs beyond that.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.stats import ks_2samp

from cptlearn import WeightedResamplingTest

rng = np.random.default_rng(0)
survey = rng.gamma(shape=5, scale=1, size=(2000, 1))  # Gamma(4), sampled by length.
registers = {"same stays": rng.gamma(4, 1, 1000), "longer stays": rng.gamma(4, 1.25, 1000)}


def ratio(rows):
    return 1 / rows[:, 0]


results, bins = {}, np.linspace(0, 15, 31)
_, axes = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained", sharey=True)
for ax, (name, register) in zip(axes, registers.items(), strict=True):
    tester = WeightedResamplingTest(
        lambda rows, other=register: ks_2samp(rows[:, 0], other), ratio, random_state=0
    )
    results[name] = tester.fit(survey).test(survey)
    direct = ks_2samp(survey[:, 0], register).pvalue
    ax.hist(register, bins, density=True, color="0.8", label="register")
    ax.hist(survey[:, 0], bins, density=True, histtype="step", label="survey")
    ax.hist(
        survey[:, 0],
        bins,
        weights=ratio(survey),
        density=True,
        histtype="step",
        label="survey, weighted",
    )
    ax.set(
        xlabel="days", title=f"{name}: p = {results[name].pvalue:.1g} (unweighted, {direct:.1g})"
    )
axes[0].legend()
plt.show()
