"""
A dormant independence
======================

X1 causes X2, X2 causes X3 and X3 causes X4, and something hidden drives both X2 and X4. Does X1
also act on X4 directly? No conditional independence can tell: adjusting for X2 or X3 opens a path
through the hidden cause. But without a direct effect, X1 and X4 would be independent had X3 been
randomised, and weights can emulate that.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.stats import pearsonr

from cptlearn import InterventionRatio, WeightedResamplingTest, weighted_correlation_test
from cptlearn.datasets import make_dormant_independence

effects, all_rows, resampled = [0.0, 0.1, 0.2, 0.3, 0.4], [], []
for effect in effects:
    table = make_dormant_independence(4000, effect=effect, random_state=0)
    ratio = InterventionRatio(feature=2, given=[1])
    tester = WeightedResamplingTest(pearsonr, ratio, columns=[0, 3], random_state=0).fit(table)
    resampled.append(tester.test(table))
    # A correlation is made of means, so it can also be tested on every row.
    all_rows.append(
        weighted_correlation_test(table[:, 0], table[:, 3], tester.ratio_.weights(table))
    )

_, (left, right) = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
left.vlines(effects, *np.transpose([result.confidence_interval() for result in all_rows]))
left.plot(effects, [result.estimate for result in all_rows], "o")
left.axhline(0, color="0.5", linestyle=":")
left.set(xlabel="direct effect of X1 on X4", ylabel="correlation, had X3 been randomised")
for label, results in {"all rows": all_rows, "resampling": resampled}.items():
    right.semilogy(effects, [result.pvalue for result in results], "o-", label=label)
right.axhline(0.05, color="0.5", linestyle=":")
right.set(xlabel="direct effect of X1 on X4", ylabel="p-value")
right.legend()
plt.show()
