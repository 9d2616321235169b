"""
What a weak instrument can and cannot tell
==========================================

The Anderson-Rubin set holds every effect that its test does not reject. As the instrument weakens,
the set turns lopsided and then unbounded, while the estimate plus or minus two standard errors
stays symmetric and finite. ``conf_int`` follows the set.
"""

import warnings

import matplotlib.pyplot as plt
import numpy as np

from cptlearn import IVRegression, WeakInstrumentWarning

warnings.simplefilter("ignore", WeakInstrumentWarning)
instrument, hidden, u, v = np.random.default_rng(0).normal(size=(4, 500))
effects = np.linspace(-1, 3, 201)

_, axes = plt.subplots(1, 3, figsize=(10, 3), sharey=True, layout="constrained")
for ax, strength in zip(axes, [0.6, 0.15, 0.02], strict=True):
    x = strength * instrument + hidden + 0.3 * u
    y = 1.0 * x + hidden + 0.3 * v
    iv = IVRegression().fit(x[:, None], y, instruments=instrument)
    print(iv.confidence_set())
    ax.plot(effects, [iv.anderson_rubin_test(effect).pvalue for effect in effects])
    ax.axvspan(*iv.coef_ + [-2, 2] * iv.stderr_, color="C1", alpha=0.2, label="2 standard errors")
    ax.axhline(0.05, color="grey", linewidth=0.8)
    ax.axvline(1, color="black", linestyle=":", label="true effect")
    ax.set(title=f"first-stage F = {iv.first_stage_.statistic:.3g}", xlabel="effect", xlim=(-1, 3))
axes[0].set_ylabel("Anderson-Rubin p-value")
axes[2].legend(fontsize="small", loc="center left")
plt.show()
