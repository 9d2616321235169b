"""
Causal effects in time series, from an instrument
=================================================

A hidden series drives both X and y, so least squares is biased. An instrument moves X alone, but
since every series remembers its past, ordinary instrumental variables are biased too. Conditional
and nuisance IV are not. Here the instrument and the confounder also share a daily cycle.
"""

import matplotlib.pyplot as plt
import numpy as np

from cptlearn import IVRegression, TimeSeriesIV
from cptlearn.datasets import make_instrumental_var

transition = [  # from the instrument, the hidden series, X and y, one step earlier
    [0.5, 0.0, 0.0, 0.0],
    [0.0, 0.7, 0.0, 0.0],
    [1.0, 0.9, 0.4, 0.0],
    [0.0, 0.9, 0.8, 0.5],
]
data = make_instrumental_var(24 * 120, transition=transition, random_state=0)
day = np.sin(np.arange(len(data.y)) * 2 * np.pi / 24)
X, y, instrument = data.X, data.y + 3 * day, data.instruments[:, 0] + day

fits = {
    "least squares": IVRegression(covariance="hac").fit(X[:-1], y[1:], instruments=X[:-1]),
    "naive IV": IVRegression(covariance="hac").fit(X[1:-1], y[2:], instruments=instrument[:-2]),
    "conditional IV": TimeSeriesIV("civ").fit(X, y, instruments=instrument),
    "nuisance IV": TimeSeriesIV("niv").fit(X, y, instruments=instrument),
}
print(fits["nuisance IV"].summary())

_, ax = plt.subplots(figsize=(6, 2.6), layout="constrained")
for name, fit in fits.items():
    ax.plot(fit.conf_int()[0], [name, name], color="C0")
    ax.plot(fit.coef_, [name], "o", color="C0")
ax.axvline(data.coef[0], color="black", linestyle=":", label="true effect")
ax.set(xlabel="effect of X[t-1] on y[t], with 95% interval", ylim=(3.5, -0.5))
ax.legend()
plt.show()
