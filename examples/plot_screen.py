"""
Screening many pairs
====================

Thirty rare perturbations are tested against 300 genes. Deeply sequenced cells have more of both,
and so do the cells in one band of a second covariate, which no log-linear model describes.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy import sparse

from cptlearn import conditional_associations

rng = np.random.default_rng(0)
Z = rng.normal(size=(4000, 2))
activity = np.exp(0.4 * Z[:, :1] + 0.8 * (np.abs(Z[:, 1:]) < 0.5))
perturbed = rng.random((4000, 30)) < 0.02 * activity
# Each perturbation halves one gene.
means = activity * rng.lognormal(size=300) * 0.5 ** (perturbed @ np.eye(30, 300))
counts = sparse.csc_array(rng.negative_binomial(5, 5 / (5 + means)))

found = conditional_associations(perturbed, counts, Z, random_state=0)
print(found)

# %%
# Without Z, nearly every pair looks dependent. With it, the nulls lie on the diagonal.

_, axes = plt.subplots(1, 3, figsize=(11, 3.5), layout="constrained")
conditional_associations(perturbed, counts).plot(axes[0]).ax_.set_title("unadjusted")
found.plot(axes[1]).ax_.set_title("given Z")
found.plot(axes[2], kind="volcano").ax_.set_title("given Z")
plt.show()
