"""Effects in y's units, from the sums that the covariance statistic is made of."""

from collections.abc import Hashable

import numpy as np

from ..conditional import class_codes
from ..learning import EXACT_FIT, tamed
from ..results import Slope
from ._base import Problem
from ._covariances import Covariances
from ._outcome import OutcomeFit

_MOST_EFFECTS = 400  # More could not be read, and would take longer than the test.


def find_slopes(
    problem: Problem, fit: OutcomeFit, covariances: Covariances
) -> dict[Hashable, Slope]:
    """Give the effect of each column or class of x, at fixed others, on each target of y."""
    x_labels, regressors = _regressors(problem)
    y_labels = problem.outcome.labels
    if len(x_labels) * len(y_labels) > _MOST_EFFECTS or len(y_labels) != len(fit.scales):
        return {}
    own = covariances.features(problem.observed, slice(None))[..., 0]
    inflation, bias = covariances.corrections(problem.observed)
    slopes, target = {}, 0
    for part in fit.parts:
        outside = part.fit.project(regressors)
        units = np.linalg.norm(outside, axis=0)
        if (units**2 <= EXACT_FIT * len(own.T) * regressors.var(axis=0)).any():
            return {}
        # x's residuals are the instruments, mixed so that each moves one regressor alone.
        mixes = np.linalg.pinv(own @ outside / units) / units[:, None]
        instruments = mixes @ own
        for residuals in part.fit.significant_residuals().T:
            estimates, scale = instruments @ residuals, fit.scales[target]
            errors = scale * (residuals - outside @ estimates)
            for k, x_label in enumerate(x_labels):
                terms = instruments[k, :, None] * np.column_stack([errors, outside[:, k]])
                terms = terms if part.fit.group_sums is None else part.fit.group_sums @ terms
                (a, b), (_, c) = (inflation[:, target].max() * terms.T @ terms).tolist()
                names = [x_label] * (len(x_labels) > 1) + [y_labels[target]] * (len(y_labels) > 1)
                slopes[names[0] if len(names) == 1 else tuple(names)] = Slope(
                    float(scale * estimates[k]),
                    (a, -2 * b, c),
                    float(scale * mixes[k] @ bias[:, target]),
                )
            target += 1
    return slopes


def _regressors(problem: Problem) -> tuple[list, np.ndarray]:
    """Give x's numbers, and an indicator of each of its classes but the first."""
    x, labels, columns = problem.x, [], []
    for j, name in enumerate(x.names):
        if x.categories[j] is None:
            labels.append(name)
            columns.append(tamed(x.values[:, j], problem.design))
            continue
        classes, codes = class_codes(x.select([j]))
        labels += [c if x.shape[1] == 1 else f"{name}={c}" for c in classes[1:].tolist()]
        columns += [codes == k for k in range(1, len(classes))]
    return labels, np.array(columns, float).T
