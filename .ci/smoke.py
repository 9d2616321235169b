"""Call each part of an installed cptlearn, with none of its optional dependencies."""

from pathlib import Path

import numpy as np
from sklearn.linear_model import Ridge

import cptlearn as cpt

assert (Path(cpt.__file__).parent / "py.typed").exists()
a, b, c, u, v = np.random.default_rng(0).normal(size=(5, 600))
X, y = np.column_stack([a, b, c]), 2 * a + u

assert cpt.ConditionalSelector(random_state=0).fit(X, y).get_support()[0]
classes = np.array(list("pqr"))[np.digitize(a + v, [-1, 1])]
assert cpt.conditional_randomization_test(classes, y, b, statistic="hsic").pvalue < 0.01
assert len(set(cpt.sample_distinct(np.exp(a), 50)[0])) == 50
models = {"fitted": Ridge(), "flat": Ridge(1e9)}
assert cpt.compare_models(models, X, y, X_target=X[:300] + 0.3, random_state=0).best == "fitted"
iv = cpt.IVRegression().fit((a + u)[:, None], a + 2 * u + v, instruments=a)
assert abs(iv.coef_[0] - 1) < 0.4
