"""The Anderson-Rubin statistic, with untested coefficients profiled out, and its level sets.

For a mix `a` of the regressors and the outcome, the statistic is g' S^-1 g, where g holds the
mix's covariances with the instruments and S is the covariance of g (Stock and Wright, 2000).
g is linear in `a` and S quadratic, so one pass over the rows serves every hypothesis.
"""

from functools import cached_property

import numpy as np

from .._tables import check_memory
from ._gmm import GMM

# The scan for a set's ends: angles spread evenly over the line, and more near the best fit, where a
# strong instrument's whole set lies. Those reach sinh(5) / 4, about 19, times 1 / sqrt(rows).
_N_EVEN, _N_NEAR, _NEAR_REACH, _NEAR_SPACING = 41, 21, 5, 0.25
# Both searches converge in a few steps, far inside these limits, to well below what is printed.
_MAX_ROOT_STEPS, _ROOT_TOLERANCE = 100, 1e-8
_MAX_NEWTON_STEPS, _TOLERANCE = 50, 1e-9
# Below this, Anderson and Björck's factor would stall the search, and Illinois' half is used.
_LEAST_DAMPING = 0.01
# A second direction is searched too if its classical statistic is within this factor and margin
# of the first's, since unequal variances can reverse their order.
_RIVAL_FACTOR, _RIVAL_MARGIN = 3, 10
# The trust region starts at half a radian, and shrinks by this factor when a step fails.
_FIRST_RADIUS, _RADIUS_SHRINK = 0.5, 3
_LEAST_CURVATURE = 1e-6  # keeps a step finite along a flat direction
_RIDGE = 1e-13  # keeps S invertible where an instrument predicts a regressor perfectly


class AndersonRubin:
    """The moments of a fit's regressors and residuals, computed when first needed."""

    def __init__(self, fit: GMM) -> None:
        self.fit = fit

    @cached_property
    def moments(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The variables' Gram matrix, g as [variable, instrument], S as [v, v, i, i]."""
        fit = self.fit
        variables = np.vstack([fit.regressors, fit.residuals])
        gram, means = variables @ variables.T, variables @ fit.instruments.T
        m, k = means.shape
        # S's slopes at each scanned angle, a few copies of S, and the scores as they are pooled.
        check_memory(
            8 * m * k * (100 * k + 4 * m * k + (0 if fit.classical else 3 * fit.n_rows)),
            f"Weak-instrument inference on {k:,} instruments and {m - 1:,} regressors",
            "Use fewer instruments or lags.",
        )
        if fit.classical:
            noise = (gram - means @ means.T) / (fit.n_free - k)
            return gram, means, np.multiply.outer(noise, np.eye(k))
        scores = (variables[:, None] * fit.instruments).reshape(m * k, -1)
        blocks = fit.score_covariance(scores).reshape(m, k, m, k).transpose(0, 2, 1, 3)
        return gram, means, (blocks + blocks.swapaxes(2, 3)) / 2

    def statistic(self, tested: list[int], coef: np.ndarray) -> float:
        """Give the quadratic form for the hypothesis that the `tested` effects equal `coef`."""
        fit = self.fit
        if fit.exact:
            gaps = (coef - fit.coef[tested]) * fit.scale[tested]
            return 0.0 if np.abs(gaps).max() <= _TOLERANCE * np.abs(fit.theta).max() else np.inf
        return Profile(self, tested).at(coef)


class Profile:
    """The statistic as a function of the tested effects alone.

    The variables are made orthonormal in the order: untested regressors, tested ones, residuals.
    A hypothesis is then a direction in the last axes, and infinite effects are directions too.
    """

    def __init__(self, source: AndersonRubin, tested: list[int]) -> None:
        gram, means, blocks = source.moments
        self._fit, self._tested = source.fit, tested
        free = [j for j in range(len(gram) - 1) if j not in tested]
        self._n_free, order = len(free), [*free, *tested, len(gram) - 1]
        factor = np.linalg.cholesky(gram[np.ix_(order, order)])
        self._factor = factor[len(free) :, len(free) :]
        whiten = np.linalg.inv(factor)[:, np.argsort(order)]
        self._means = whiten @ means
        half = (whiten @ blocks.reshape(len(gram), -1)).reshape(len(gram), len(gram), -1)
        self._blocks = (whiten @ half).reshape(blocks.shape)
        self._ridge = np.eye(means.shape[1]) * _RIDGE / self._fit.n_rows

    def at(self, coef: np.ndarray) -> float:
        """Give the statistic at one value of the tested effects."""
        gaps = (self._fit.coef[self._tested] - coef) * self._fit.scale[self._tested]
        direction = np.append(gaps, 1) @ self._factor
        return float(self._along(direction[None] / np.linalg.norm(direction))[0])

    @cached_property
    def _scan(self) -> tuple[np.ndarray, np.ndarray]:
        """Angles that span one effect's whole line, densest near the best fit, and values."""
        best = self._minimize(np.eye(len(self._means))[None])[1][0]
        offsets = _NEAR_SPACING * np.sinh(np.linspace(-_NEAR_REACH, _NEAR_REACH, _N_NEAR))
        near = np.arctan2(best[-2], best[-1]) + offsets / np.sqrt(self._fit.n_rows)
        near = (near + np.pi / 2) % np.pi - np.pi / 2
        angles = np.sort(np.append(np.linspace(-np.pi / 2, np.pi / 2, _N_EVEN), near))
        return angles, self._at_angles(angles)

    @property
    def minimum(self) -> float:
        """The least value of the statistic over all effects."""
        return float(self._scan[1].min())

    def level_set(self, level: float) -> np.ndarray:
        """Give the intervals, as rows, on which one effect's statistic is at most `level`."""
        angles, values = self._scan
        inside = values <= level
        crossings = np.flatnonzero(inside[1:] != inside[:-1]) + np.array([[0], [1]])
        roots = self._refine(angles[crossings], values[crossings], level)
        (regressor, _), (shared, own) = self._factor
        gaps = (own * np.tan(roots) - shared) / regressor
        ends = self._fit.coef[self._tested] - gaps / self._fit.scale[self._tested]
        edges = [*[np.inf] * int(inside[0]), *ends, *[-np.inf] * int(inside[-1])]
        return np.array(edges[::-1]).reshape(-1, 2)

    def _refine(self, angles: np.ndarray, values: np.ndarray, level: float) -> np.ndarray:
        """Solve in all brackets at once by false position, with Anderson and Björck's damping."""
        # The statistic's root is nearly linear in the angle, so few steps are needed.
        (far, near), (at_far, at_near) = angles, np.sqrt(values) - np.sqrt(level)
        for _ in range(_MAX_ROOT_STEPS):
            if (np.abs(at_near) < _ROOT_TOLERANCE).all():
                break
            new = near - at_near * (near - far) / (at_near - at_far)
            at_new = np.sqrt(self._at_angles(new)) - np.sqrt(level)
            crossed = at_new * at_near < 0
            damping = 1 - at_new / np.where(at_near == 0, 1, at_near)
            damping = np.where(damping > _LEAST_DAMPING, damping, 0.5)
            at_far = np.where(crossed, at_near, at_far * damping)
            far, near, at_near = np.where(crossed, near, far), new, at_new
        return near

    def _at_angles(self, angles: np.ndarray) -> np.ndarray:
        return self._along(np.column_stack([np.sin(angles), np.cos(angles)]))

    def _along(self, directions: np.ndarray) -> np.ndarray:
        """Minimise over the untested coefficients, for each direction of the tested ones."""
        free = self._n_free
        if not free:
            return self._evaluate(directions)[0]
        spans = np.zeros((len(directions), free + 1, len(self._means)))
        spans[:, :free, :free], spans[:, free, free:] = np.eye(free), directions
        return self._minimize(spans)[0]

    def _evaluate(self, mixes: np.ndarray) -> tuple[np.ndarray, ...]:
        """Give g' S^-1 g, S^-1 g, S and half of S's derivatives, for each mix."""
        m, k = self._means.shape
        slopes = (mixes @ self._blocks.reshape(m, -1)).reshape(-1, m, k * k)
        covariances = (mixes[:, None] @ slopes).reshape(-1, k, k) + self._ridge
        means = mixes @ self._means
        solved = np.linalg.solve(covariances, means[..., None])[..., 0]
        return np.abs(np.vecdot(means, solved)), solved, covariances, slopes.reshape(-1, m, k, k)

    def _minimize(self, spans: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give the least statistic in the span of each stack of orthonormal rows, and its mix."""
        means = spans @ self._means
        spread, axes = np.linalg.eigh(means @ means.mT)
        starts = axes.mT @ spans
        # The first start is limited-information maximum likelihood, which is the answer under
        # the classical covariance. A second direction nearly as good may hide another minimum.
        if self._fit.classical:
            return self._evaluate(starts[:, 0])[0], starts[:, 0]
        near = _RIVAL_FACTOR * spread[:, 0] + _RIVAL_MARGIN / self._fit.n_rows
        rivals = np.flatnonzero(spread[:, 1] < near)
        values, mixes = self._descend(
            np.vstack([starts[:, 0], starts[rivals, 1]]), np.vstack([spans, spans[rivals]])
        )
        better = np.flatnonzero(values[len(spans) :] < values[rivals])
        values[rivals[better]] = values[len(spans) + better]
        mixes[rivals[better]] = mixes[len(spans) + better]
        return values[: len(spans)], mixes[: len(spans)]

    def _descend(self, mixes: np.ndarray, spans: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Run Newton's method on the sphere from every start at once, in a trust region."""
        values, steps, gains = self._newton(mixes, spans)
        radii = np.full(len(mixes), _FIRST_RADIUS)
        for _ in range(_MAX_NEWTON_STEPS):
            active = np.flatnonzero((gains > _TOLERANCE * (1 + values)) & (radii > _TOLERANCE))
            if not len(active):
                break
            lengths = np.linalg.norm(steps[active], axis=1)
            taken = np.minimum(lengths, radii[active])
            trial = mixes[active] + steps[active] * (taken / lengths)[:, None]
            trial /= np.linalg.norm(trial, axis=1, keepdims=True)
            found = self._newton(trial, spans[active])
            lower = found[0] < values[active]
            for state, new in zip((mixes, values, steps, gains), (trial, *found), strict=True):
                state[active[lower]] = new[lower]
            radii[active[~lower]] = taken[~lower] / _RADIUS_SHRINK
        return values, mixes

    def _newton(self, mixes: np.ndarray, spans: np.ndarray) -> tuple[np.ndarray, ...]:
        """Give the statistic, a step downhill within the span, and the gain that it promises."""
        m, k = self._means.shape
        values, solved, covariances, slopes = self._evaluate(mixes)
        # With u = S^-1 g, half the gradient is u'(dg - dS u / 2), and half the Hessian is
        # J S^-1 J' - u' ddS u / 2, where J = dg - dS u.
        pulls = np.vecdot(slopes, solved[:, None, None])
        gradients = np.vecdot(self._means - pulls, solved[:, None])
        jacobians = self._means - 2 * pulls
        outer = (solved[:, :, None] * solved[:, None]).reshape(-1, k * k)
        bends = (outer @ self._blocks.reshape(m * m, -1).T).reshape(-1, m, m)
        hessians = jacobians @ np.linalg.solve(covariances, jacobians.mT) - bends
        tangents = spans - (spans @ mixes[..., None]) * mixes[:, None]
        curvatures, axes = np.linalg.eigh(tangents @ hessians @ tangents.mT)
        # Dividing by the curvatures' sizes makes the step go downhill at a saddle too.
        axes = axes.mT @ tangents
        rates = np.vecdot(axes, gradients[:, None])
        moves = rates / (np.abs(curvatures) + _LEAST_CURVATURE)
        return values, -(moves[:, None] @ axes)[:, 0], np.vecdot(moves, rates)
