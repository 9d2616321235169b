"""
Repeated visits are not independent rows
========================================

Forty patients come six times each. Dose and response are unrelated, but each has its own level in
each patient. Taking the rows as independent gives too many small p-values; ``groups`` mends that.
"""

import matplotlib.pyplot as plt
import numpy as np

import cptlearn

rng = np.random.default_rng(0)
patient = np.repeat(np.arange(40), 6)
pvalues = {"rows taken as independent": [], "groups=patient": []}
for run in range(100):
    age = rng.normal(size=40)[patient]
    dose, response = age + 1.5 * rng.normal(size=(2, 40))[:, patient] + rng.normal(size=(2, 240))
    severity = age + rng.normal(size=240) / 10
    for found, groups in zip(pvalues.values(), [None, patient], strict=True):
        result = cptlearn.conditional_permutation_test(
            dose, response, severity, groups=groups, n_resamples=199, random_state=run
        )
        found.append(result.pvalue)

figure, ax = plt.subplots(figsize=(5, 4), layout="constrained")
for label, found in pvalues.items():
    ax.ecdf(found, label=label)
ax.axline((0, 0), slope=1, color="0.5", linestyle="--", label="a valid test")
ax.set(xlabel="p-value", ylabel="share of 100 null data sets", xlim=(0, 1))
ax.legend(frameon=False)
plt.show()
