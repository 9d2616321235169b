"""The generalised covariance measure."""

from functools import partial

import numpy as np

from ..distributions import Categorical, Exchangeable
from ..learning import usual_range
from ._base import Problem, Scorer, Statistic
from ._covariances import Covariances
from ._outcome import OutcomeModel
from ._slopes import find_slopes
from ._sums import Centred, largest, ratio


class GCM(Statistic):
    """The studentised covariance of x's residuals with y's (Shah and Peters, 2020).

    It is near standard normal under the null if either regression on Z is right, whatever the
    noise's spread, which is what keeps a test valid when the law is only an estimate. With
    several columns or classes it is the largest absolute value over their pairs. Its estimate is
    the correlation of the residuals.

    Parameters
    ----------
    outcome_model : estimator or {"trees", "smooth", "linear"}, optional
        The model of y given Z. By default it is the automatic regression of `AutoConditional`,
        whose costliest learner a string limits. A regressor or classifier is cross-fitted.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import Ridge
    >>> from cptlearn import GCM, conditional_permutation_test
    >>> z, u, v = np.random.default_rng(0).normal(size=(3, 300))
    >>> result = conditional_permutation_test(
    ...     z + u, z + u + v, z, statistic=GCM(Ridge()), n_resamples=99, random_state=0
    ... )
    >>> result.pvalue, round(result.estimate, 1)
    (0.01, 0.7)
    """

    counts_groups = True
    name = "gcm"

    def __init__(self, outcome_model: OutcomeModel = None) -> None:
        self.outcome_model = outcome_model

    def prepare(self, problem: Problem) -> Scorer:
        """Residualise y, and give the function that scores copies."""
        fit, law = problem.residualise(self.outcome_model), problem.moments
        bounds = _bounds(problem, problem.residuals(problem.reference)[..., 0])
        features = Centred(law, law.expected_features(), bounds)
        covariances = Covariances(features, fit.parts)
        if problem.law.is_discrete or isinstance(problem.law, Exchangeable):
            reference = features(problem.reference, slice(None))[..., 0]
            covariances.shrink_variances(*_moments(problem, reference))
        covariances.discount(problem, fit.parts, leaky=True)
        own = features(problem.observed, slice(None))[..., 0]
        signed = len(own) == 1 == len(covariances.residuals)
        estimate = None
        if signed:
            r, s = own[0], covariances.residuals[0]
            estimate = float(ratio(r @ s, (r @ r) * (s @ s)))
        score, sums = partial(_score, covariances), covariances.row_sums(features, problem.groups)
        # A selector reports no effects, and would pay for them on every feature.
        slopes = None if problem.design.omitted else find_slopes(problem, fit, covariances)
        return Scorer(score, signed, 1.0, estimate, fit.note, fit.model, sums, slopes)


def _bounds(problem: Problem, reference: np.ndarray) -> np.ndarray | None:
    """Give limits for x's residuals, a whole range beyond a copy's, so no wild value rules."""
    if isinstance(problem.law, Categorical) and not problem.law.ordered:
        return None
    bounds = np.array([usual_range(residuals) for residuals in reference]).T
    # The residuals of a rare class are all wild by that measure, but its values are not.
    values = np.array([usual_range(row) for row in problem.moments.features(problem.reference)]).T
    return bounds + np.maximum(bounds[1] - bounds[0], values[1] - values[0]) * [[-1], [1]]


def _moments(problem: Problem, reference: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give each feature's variance in each row, and its fourth moment over its second."""
    law = problem.moments
    if isinstance(law, Categorical) and not law.ordered:
        variances = law.expected_features() * (1 - law.expected_features())
        return variances, 1 - 3 * (variances**2).sum(axis=1) / (variances.sum(axis=1) + 1e-300)
    squares = reference**2
    sizes = (squares**2).sum(axis=1) / (squares.sum(axis=1) + 1e-300)
    if isinstance(law, Exchangeable):
        return np.broadcast_to(squares.mean(axis=1, keepdims=True), squares.shape), sizes
    return law.std[None] ** 2, sizes


def _score(covariances: Covariances, copies: np.ndarray) -> np.ndarray:
    return largest(ratio(*covariances(copies)))
