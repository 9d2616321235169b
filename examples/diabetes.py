"""Does each measurement matter for the progression of diabetes, given the other nine?"""

import numpy as np
from sklearn.datasets import load_diabetes

import cptlearn

data = load_diabetes()
X, y = data.data, data.target

# This table computes s2 from s1, s3 and s5, so none of those four adds anything to the others.
print("measurement  p-value alone  p-value given the rest")
for j, name in enumerate(data.feature_names):
    alone = cptlearn.conditional_permutation_test(X[:, j], y, random_state=0)
    given = cptlearn.conditional_permutation_test(X[:, j], y, np.delete(X, j, 1), random_state=0)
    note = "(the rest fix its value)" if given.determined_by else ""
    print(f"{name:<11}  {alone.pvalue:>13.4f}  {given.pvalue:>22.4f}  {note}".rstrip())
