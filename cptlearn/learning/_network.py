"""Curves and jumps along learned directions: a small network of sigmoid units."""

import numpy as np

from ._part import Part, Rows, whitened

# A direction's squared length that the prior finds ordinary. The prior's tail is heavy, so a unit
# that the data sharpen into a jump pays only the logarithm of its steepness.
_TYPICAL_SQUARE = 2.0
_HEIGHT_PENALTY = 2.0  # The noise's variance over the prior variance of a unit's height.
# Laplace's approximation flatters the best of a network's many modes, by these nats for a weight.
_WEIGHT_NATS = 0.6
_STEPS = 40


def _inputs(scores: np.ndarray, columns: np.ndarray, quadratic: bool) -> np.ndarray:
    """Give a row of ones, the columns and, if asked, their products; one column for each row."""
    linear = scores[:, columns].T
    a, b = np.triu_indices(len(columns) * quadratic)
    return np.concatenate([np.ones((1, len(scores))), linear, linear[a] * linear[b] / 2])


class Network(Part):
    """Fitted units, and their derivatives in each weight.

    With the derivatives among the features, the likelihood is Laplace's approximation for the
    network (MacKay, 1992), and an error in a direction reaches the residuals only in second order.
    """

    label = "network"

    def __init__(
        self, columns: np.ndarray, quadratic: bool, weights: np.ndarray, heights: np.ndarray
    ) -> None:
        self.columns, self._quadratic = columns, quadratic
        self._weights, self._heights = weights, heights
        steepness = np.log1p((weights**2).sum(axis=1) / _TYPICAL_SQUARE)
        self.cost = weights.shape[1] * float((steepness / 2 + _WEIGHT_NATS).sum())

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        inputs = _inputs(scores, self.columns, self._quadratic)
        units = np.tanh(self._weights @ inputs)
        spread = np.sqrt(((self._weights**2).sum(axis=1) + _TYPICAL_SQUARE) / len(inputs))
        slopes = (1 - units**2) * (self._heights * spread)[:, None]
        tangents = (slopes[:, None] * inputs).reshape(-1, len(scores))
        return np.concatenate([units * self._heights[:, None], tangents]).T


class WeightPosterior:
    """Minus the log posterior of the units' weights, with its gradient.

    The heights and the linear terms are solved for: variable projection (Golub and Pereyra, 1973).
    """

    def __init__(self, inputs: np.ndarray, linear: np.ndarray, targets: np.ndarray) -> None:
        self._inputs, self._linear = inputs, linear
        self._targets = targets - linear.T @ (linear @ targets)

    def solve(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Give the units, their parts outside the linear terms, and their heights."""
        units = np.tanh(weights.astype(self._inputs.dtype) @ self._inputs)
        outside = units - (units @ self._linear.T) @ self._linear
        gram = outside @ outside.T + _HEIGHT_PENALTY * np.eye(len(units), dtype=units.dtype)
        return units, outside, np.linalg.solve(gram, outside @ self._targets)

    def __call__(self, flat: np.ndarray) -> tuple[float, np.ndarray]:
        width = len(self._inputs)
        weights = flat.reshape(-1, width)
        units, outside, heights = self.solve(weights)
        errors = self._targets.T - heights.T @ outside
        squares = _TYPICAL_SQUARE + (weights**2).sum(axis=1, keepdims=True)
        loss = np.sum(errors**2, dtype=float) + _HEIGHT_PENALTY * float((heights**2).sum())
        gradient = (heights @ errors * (units * units - 1)) @ self._inputs.T
        loss += width * np.log(squares).sum()
        return loss / 2, (gradient + width * weights / squares).ravel()


def find_network(
    rows: Rows, columns: np.ndarray, quadratic: bool, count: int, rng: np.random.Generator
) -> Network | None:
    """Fit `count` units of some columns, and their products if `quadratic`; keep the useful."""
    from scipy.optimize import minimize

    inputs = _inputs(rows.scores, columns, quadratic)
    width = len(inputs)
    start = rng.normal(size=(count, width)) / np.sqrt(width)
    # Two units start along the polynomial fit, whose level sets a link or an edge would follow.
    target = rows.targets[:, (rows.residuals**2).sum(axis=0).argmin()]
    guide = np.linalg.solve(inputs @ inputs.T + width * np.eye(width), inputs @ target)
    guide[0] -= (guide @ inputs).mean()
    start[:2] = 1.5 * guide / ((guide @ inputs).std() + 1e-9) + start[:2] / 10
    start[:2, 0] += (-0.7, 0.7)

    # The noise's variance is held fixed, since a network that could shrink it would fit the noise.
    arrays = inputs, rows.linear_basis(columns), 1.1 * whitened(rows.residuals)
    posterior = WeightPosterior(*(array.astype(np.float32) for array in arrays))
    options = {"maxfun": _STEPS, "ftol": 2e-5}
    weights = minimize(posterior, start.ravel(), jac=True, method="L-BFGS-B", options=options).x
    weights = weights.reshape(count, width)
    _, outside, heights = posterior.solve(weights)
    heights = np.linalg.norm(heights, axis=1).astype(float)
    kept = heights**2 * (outside**2).sum(axis=1) > 2
    return Network(columns, quadratic, weights[kept], heights[kept]) if kept.any() else None
