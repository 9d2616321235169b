"""
Select features in a pipeline
=============================

Eight of forty correlated columns matter. The selector keeps the false discovery rate at 10%, and
cross-validation repeats the selection inside each fold.
"""

import matplotlib.pyplot as plt
import pandas as pd
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import cptlearn
from cptlearn.datasets import make_sparse_regression

X, y, support = make_sparse_regression(500, 40, n_signals=8, effect=0.25, random_state=0)
X = pd.DataFrame(X).add_prefix("gene ")

selector = cptlearn.ConditionalSelector(alpha=0.1, min_features=1, random_state=0)
pipeline = make_pipeline(selector, LinearRegression())
print(f"R2 with selection {cross_val_score(pipeline, X, y).mean():.3f}")
print(f"R2 with all forty {cross_val_score(LinearRegression(), X, y).mean():.3f}")

selector.fit(X, y)
print("selected:", ", ".join(selector.get_feature_names_out()))
print("truth:   ", ", ".join(X.columns[support]))
selector.plot(max_features=16)
plt.show()
