"""
A linear model makes a false discovery, and the diagnostics say why
===================================================================

Here x and y are independent given Z, but both follow the square of a confounder.
"""

import matplotlib.pyplot as plt
import pandas as pd

import cptlearn
from cptlearn.datasets import make_confounded

x, y, z = make_confounded(500, confounder="square", random_state=0)
z = pd.DataFrame(z, columns=["age", "weight", "height", "income", "sleep"])

linear = cptlearn.GaussianLinear()
for name, options in {
    "linear models": {"conditional": linear, "statistic": cptlearn.GCM("linear")},
    "the defaults": {},
}.items():
    result = cptlearn.conditional_permutation_test(x, y, z, random_state=0, **options)
    print(f"p = {result.pvalue:.4f} with {name}")

# %%
# The linear model's residuals still curve with age.
check = cptlearn.diagnose_fit(x, z, conditional=linear, random_state=0)
print(check)
check.plot()

# %%
# With the default model, the chains forget x's residuals within a few sweeps, and keep the part
# of x that Z explains.
trace = cptlearn.diagnose_mixing(x, z, n_sweeps=30, random_state=0)
print(trace)
trace.plot()

# %%
# Nearly every row moves, so the test has the power of all 500.
movement = cptlearn.diagnose_movement(x, z, random_state=0)
print(movement)
movement.plot()
plt.show()
