"""
The best model for another population
=====================================

The outcome bends in a region that is rare among the labelled rows and common where the model will
run. Plain cross-validation prefers the model that fits the rest. With unlabelled rows from the
target, ``compare_models`` finds the one that is best there.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer

from cptlearn import compare_models

rng = np.random.default_rng(0)
X, X_target = rng.normal(size=(4000, 2)), rng.normal([1.2, 0], [0.8, 1], size=(1000, 2))
y = X[:, 0] + X[:, 0].clip(0) ** 2 + 0.8 * X[:, 1] + rng.normal(size=4000)

curve = make_column_transformer((SplineTransformer(), [0]))
models = {
    "plane in both": Ridge(),
    "curve in the first": make_pipeline(curve, Ridge()),
    "mean": DummyRegressor(),
}
comparison = compare_models(
    models, X, y, X_target=X_target, scoring="neg_mean_absolute_error", random_state=0
)
print(comparison)

_, (left, right) = plt.subplots(1, 2, figsize=(11, 3.6), layout="constrained", width_ratios=[3, 2])
comparison.plot(left)
comparison.diagnostics.plot(right)
plt.show()
