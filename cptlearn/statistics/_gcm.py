"""The generalised covariance measure."""

from functools import partial
from typing import Any

import numpy as np

from .._random import stream
from ..distributions import Categorical
from ._base import Problem, Scorer, Statistic
from ._confounding import fit_outcome
from ._sums import Centred, Covariances, largest, ratio

# For a class with few rows, studentising alone would hide how large their residuals are. This
# many typical rows are added to the variance, which makes no difference to a common class.
_PRIOR_ROWS = 10.0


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

    def __init__(self, outcome_model: Any = None) -> None:
        self.outcome_model = outcome_model

    def prepare(self, problem: Problem) -> Scorer:
        """Residualise y, and give the function that scores copies."""
        fit, _, note = fit_outcome(problem, self.outcome_model)
        features = Centred(problem.moments, problem.moments.expected_features())
        prior: Any = 0.0
        if isinstance(problem.law, Categorical) and not problem.law.ordered:
            prior = (
                _PRIOR_ROWS * _typical_square(problem.law)[:, None, None] * fit.unexplained[:, None]
            )
        covariances = Covariances(features, fit, 1.0, prior)
        if problem.cross_fitted:
            rng = None if problem.groups is None else stream(problem.seed, 3)
            covariances.discount(problem.observed, fit, rng)
        own = features(problem.observed, slice(None))[..., 0]
        signed = len(own) == 1 == len(covariances.residuals)
        estimate = None
        if signed:
            r, s = own[0], covariances.residuals[0]
            estimate = float(ratio(r @ s, (r @ r) * (s @ s)))
        return Scorer(partial(_score, covariances), signed, 1.0, estimate, note)


def _typical_square(law: Categorical) -> np.ndarray:
    """Give E r**4 / E r**2 for each class's residual r: the size of the terms that matter."""
    p = law.expected_features()
    variance = p * (1 - p)
    return (variance * (1 - 3 * variance)).sum(axis=1) / (variance.sum(axis=1) + 1e-300)


def _score(covariances: Covariances, copies: np.ndarray) -> np.ndarray:
    return largest(ratio(*covariances(copies)))
