"""The size of an effect, and its interval by inverting the covariance test."""

import math
from typing import NamedTuple


class Slope(NamedTuple):
    """The test of each value t for one effect, whose score is (estimate - t) / sqrt(variance(t)).

    The estimate is Robinson's (1988), of a partially linear model. The variance is a quadratic in
    t, since the residuals under test are those of y - t x.
    """

    estimate: float
    variance: tuple[float, float, float]  # The coefficients of 1, d and d**2, for d = t - estimate.
    bias: float = 0.0  # The most that confounding too fine for either fit may have added.

    def limit(self, side: int, critical: float) -> float:
        """Give the lower (-1) or upper (1) end of the values whose score is within `critical`.

        This is Fieller's (1954) quadratic. It has no root if x varies too little given Z.
        """
        constant, linear, square = (critical**2 * term for term in self.variance)
        if square >= 1:
            return side * math.inf
        allowed = max(-side * self.bias, 0.0)
        middle = allowed + side * linear / 2
        root = math.sqrt(max(middle**2 + (1 - square) * (constant - allowed**2), 0.0))
        return self.estimate + side * (middle + root) / (1 - square)


def robustness_value(correlation: float) -> float:
    """Give Cinelli and Hazlett's (2020) RV, from a partial correlation, through Cohen's f."""
    squared = correlation**2 / max(1 - correlation**2, 1e-300)
    return 2 / (1 + math.sqrt(1 + 4 / squared)) if squared else 0.0
