"""
Does a measurement matter, given the rest?
==========================================

In scikit-learn's diabetes data, age and body mass index both go with the disease's progression.
Only one of them still does once the other measurements are accounted for.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_diabetes

import cptlearn

table, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)

figure, axes = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
for feature, ax in zip(["age", "bmi"], axes, strict=True):
    tester = cptlearn.ConditionalPermutationTest(feature=feature, random_state=0)
    result = tester.fit(table, y).result_
    print(result)
    result.plot(ax)
plt.show()
