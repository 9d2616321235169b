"""
Conditional independence, by cutting an edge
============================================

If X acts on Y only through Z, then X and Y are independent in a world where Z is drawn without
regard to X. Resampling with the right weights gives rows from that world, to which any test of
plain independence applies.
"""

import matplotlib.pyplot as plt
import numpy as np

from cptlearn import InterventionRatio, WeightedResamplingTest, conditional_permutation_test


def hsic(rows, y):
    return conditional_permutation_test(
        rows[:, 0], y, statistic="hsic", n_resamples=499, random_state=0
    )


rng = np.random.default_rng(0)
x = rng.normal(size=1000)
z = x + 1.5 * rng.normal(size=1000)
table, through_z = np.column_stack([x, z]), z + rng.normal(size=1000)
outcomes = {"only through Z": through_z, "also through X squared": through_z + x**2}

tester = WeightedResamplingTest(
    hsic, InterventionRatio(feature=1, given=[0]), n_resamples=20, random_state=0
)
tester.fit(table)
results = {name: tester.test(table, y) for name, y in outcomes.items()}

_, axes = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained", sharey=True)
for ax, (name, result) in zip(axes, results.items(), strict=True):
    result.plot(ax).set_title(f"X acts {name}")
plt.show()
