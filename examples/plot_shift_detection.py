"""
What changed?
=============

A new clinic sees older patients than the one where a model was trained. Nearly every measurement
differs between the two, since nearly all go with age. ``detect_shift`` tells the column that
carries the change from those that follow it.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from cptlearn import detect_shift

rng = np.random.default_rng(0)


def patients(n, mean_age):
    age = rng.normal(mean_age, 10, n)
    return pd.DataFrame(
        {
            "age": age,
            "pressure": 90 + 0.7 * age + rng.normal(0, 8, n),
            "cholesterol": 3 + 0.04 * age + rng.normal(0, 0.7, n),
            "retired": age + rng.normal(0, 5, n) > 62,
            "height": rng.normal(170, 9, n),
        }
    )


report = detect_shift(patients(1000, 50), patients(1000, 57), random_state=0)
print(report)
report.plot()
plt.show()
