"""A smooth function of several columns at once: a kernel, through its values at landmarks."""

import numpy as np

from .._compile import kernel
from ._part import Part, Rows, inverse_root, whitened

# Scales are learned on a small model: these many landmarks, rows and evaluations.
_PILOT_LANDMARKS, _PILOT_STEPS = 48, 12
# A column costs about this many nats for each factor of e in its scale, beyond a negligible scale.
_SCALE_NATS, _NEGLIGIBLE_SCALE = 1.5, 0.05
_WILDEST = 4.0  # In standard deviations; a larger residual would choose the scales by itself.
_WIDE_LENGTH = 0.5  # Of the scales, at which squares and cubes carry most of the kernel.
_WIDE_LANDMARKS = 350  # A table with rows for more has enough for the network to do better.
_UNIT = 0.1  # The scale that is a step of one for the optimiser.


@kernel
def _spread_out(points: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """Choose points, which are columns, in turn, by their squared distance from those chosen."""
    n = points.shape[1]
    nearest, squares, chosen = np.full(n, 1e30), np.empty(n), np.empty(len(draws), np.intp)
    for step in range(len(draws)):
        total = 0.0
        for i in range(n):
            total += nearest[i]
        if total < 1e-9:
            return chosen[:step]
        pick, left = 0, draws[step] * total
        while pick < n - 1 and left >= nearest[pick]:
            left -= nearest[pick]
            pick += 1
        chosen[step] = pick
        squares[:] = 0
        for j in range(len(points)):
            centre = points[j, pick]
            for i in range(n):
                squares[i] += (points[j, i] - centre) ** 2
        for i in range(n):
            nearest[i] = min(nearest[i], squares[i])
    return chosen


def choose_landmarks(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Give the positions of distinct rows that cover `points`.

    This is the seeding of k-means++ (Arthur and Vassilvitskii, 2007); scikit-learn's own would
    take longer than the whole fit.
    """
    rows = rng.permutation(len(points))[: 10 * count]
    return rows[_spread_out(np.array(points[rows].T, order="C"), rng.random(count))]


def _closeness(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Give 1 / (1 + squared distance). Its square is a rational quadratic kernel."""
    left = np.column_stack([-2 * a, np.einsum("ij,ij->i", a, a) + 1, np.ones(len(a))])
    values = left @ np.column_stack([b, np.ones(len(b)), np.einsum("ij,ij->i", b, b)]).T
    return np.reciprocal(values, out=values)


class Surface(Part):
    """The Nystrom features (Williams and Seeger, 2001) of a kernel with a scale for each column.

    The kernel is a mixture of Gaussian ones over their widths, so it suits smooth and rough alike.
    """

    label = "surface"

    def __init__(self, columns: np.ndarray, scales: np.ndarray, landmarks: np.ndarray) -> None:
        """`landmarks` are rows of the scores' `columns`, already multiplied by `scales`."""
        self.columns, self.scales, self._landmarks = columns, scales, landmarks
        gram = _closeness(landmarks, landmarks) ** 2
        self._whitener = inverse_root(gram + 1e-9 * np.eye(len(gram)))

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        values = _closeness(self._landmarks, scores[:, self.columns] * self.scales)
        return (self._whitener @ np.square(values, out=values)).T


class ScaleLikelihood:
    """Minus the log posterior of the log noise variance and the scales, with its gradient.

    The process is the subset of regressors (Quinonero-Candela and Rasmussen, 2005): with C the
    kernel between rows and landmarks, and W among landmarks, its covariance is C W^-1 C' + noise.
    """

    def __init__(self, points: np.ndarray, landmarks: np.ndarray, targets: np.ndarray) -> None:
        self._landmarks, self._targets = landmarks, targets
        self._both = np.vstack([points, landmarks])
        self._squares, self._total = self._both**2, (targets**2).sum(axis=0) + 1e-9

    def __call__(self, parameters: np.ndarray) -> tuple[float, np.ndarray]:
        (n, k), m = self._targets.shape, len(self._landmarks)
        noise, scales = np.exp(parameters[0]), _UNIT * parameters[1:]
        closeness = _closeness(self._both * scales, self._landmarks * scales)
        values = closeness * closeness
        cross, inner = values[:n], values[n:] + 1e-6 * np.eye(m)
        posterior, posterior_logdet = _invert(cross.T @ cross + noise * inner)
        prior, prior_logdet = _invert(inner)
        projected = cross.T @ self._targets
        weights = posterior @ projected
        left = np.maximum(self._total - (projected * weights).sum(axis=0), 1e-9 * self._total)
        sizes = 1 + (scales / _NEGLIGIBLE_SCALE) ** 2
        loss = n * np.log(left).sum() + k * (posterior_logdet - prior_logdet - m * parameters[0])
        loss += _SCALE_NATS * np.log(sizes).sum()

        # The chain rule: to the Gram matrix, to the kernel's values, and to the squared distances.
        scaled = weights * (n / left)
        by_gram = k * posterior + scaled @ weights.T
        by_values = np.empty_like(values)
        np.matmul(cross, 2 * by_gram, out=by_values[:n])
        by_values[:n] -= self._targets @ (2 * scaled.T)
        by_values[n:] = noise * by_gram - k * prior
        by_values *= values
        by_values *= closeness
        gaps = by_values.sum(axis=1) @ self._squares + by_values.sum(axis=0) @ self._squares[n:]
        gaps -= 2 * np.einsum("ij,ij->j", self._both, by_values @ self._landmarks)
        by_scales = 2 * scales * (_SCALE_NATS / _NEGLIGIBLE_SCALE**2 / sizes - 2 * gaps)
        by_noise = noise * (by_gram * inner).sum() - k * m
        return loss / 2, np.append(by_noise, _UNIT * by_scales) / 2


def _invert(matrix: np.ndarray) -> tuple[np.ndarray, float]:
    """Give the inverse and the log determinant of a positive definite matrix."""
    root = inverse_root(matrix + 1e-12 * matrix.trace() * np.eye(len(matrix)))
    return root.T @ root, -2 * np.log(root.diagonal()).sum()


def find_surface(
    rows: Rows, columns: np.ndarray, relevance: np.ndarray, most: int, rng: np.random.Generator
) -> Surface:
    """Give each column its likeliest scale (automatic relevance determination), largest first.

    The search starts from each column's `relevance`, a variance, and uses `most` landmarks at most.
    """
    from scipy.optimize import minimize

    start = relevance**0.25 / np.linalg.norm(relevance**0.25) / 2
    # More rows reveal slighter columns, but need not grow as fast as the table.
    pilot = rng.permutation(len(rows.scores))[: int(12 * len(rows.scores) ** 0.6)]
    points = rows.scores[:, columns][pilot]
    landmarks = points[choose_landmarks(points * start, _PILOT_LANDMARKS, rng)]
    found = minimize(
        ScaleLikelihood(
            points, landmarks, whitened(rows.residuals[pilot]).clip(-_WILDEST, _WILDEST)
        ),
        np.append(0, start / _UNIT),
        jac=True,
        bounds=[(-12, 6)] + [(-30, 30)] * len(start),
        options={"maxfun": _PILOT_STEPS, "ftol": 5e-5},
    )
    scales = np.abs(_UNIT * found.x[1:]) + 1e-3
    kept = np.count_nonzero(scales >= min(scales.max() / 10, _NEGLIGIBLE_SCALE / 2))
    order = np.argsort(-scales)[:kept]
    points = rows.scores[:, columns[order]] * scales[order]
    # Few columns need few landmarks to be resolved as finely as the rows allow.
    count = int(min(most, 2.5 ** (kept - 1) * np.sqrt(len(points))))
    return Surface(columns[order], scales[order], points[choose_landmarks(points, count, rng)])


def find_wide_surface(
    rows: Rows, columns: np.ndarray, most: int, rng: np.random.Generator
) -> Surface:
    """Give all `columns` one scale, for curvature that is too thin in any few of them to show."""
    scales = np.full(len(columns), _WIDE_LENGTH / np.sqrt(len(columns)))
    points = rows.scores[:, columns] * scales
    return Surface(
        columns, scales, points[choose_landmarks(points, min(most, _WIDE_LANDMARKS), rng)]
    )
