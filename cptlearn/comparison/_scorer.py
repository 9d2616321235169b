"""Any scorer, weighted: for scikit-learn's searches, and for scores with no per-row form."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.utils.metadata_routing import MetadataRequest
from sklearn.utils.validation import check_is_fitted

from .._tables import check_aligned, check_choice
from ..ratios import (
    MIN_EFFECTIVE_SIZE,
    require_usable,
    row_axis,
    select_rows,
    systematic_resample,
    unpack,
    weigh,
)
from ._metrics import default_scoring, find_score, read_outcome, row_terms

_RESPONSES = ("predict", "predict_proba", "predict_log_proba", "decision_function")
# A resample is this many times the rows, and at least this long, so that its rounding is slight.
_OVERSAMPLING, _MIN_RESAMPLE = 8, 4000
# Weights go with the ratio above this rank correlation, and this many of its standard errors.
_RELATED, _CLEAR = 0.3, 4


def shift_scorer(
    scoring: Any,
    ratio: Any,
    *,
    fit_weights: str = "auto",
    min_effective_size: float = MIN_EFFECTIVE_SIZE,
) -> "ShiftScorer":
    """Make a scorer that scores for the target population.

    It weighs the rows that it is given itself, so it works the same with metadata routing on or
    off. A scorer that does not use ``sample_weight`` gets a large weighted resample instead.

    Parameters
    ----------
    scoring : str, callable or None
        Any scikit-learn scorer. None is accuracy for classifiers and R^2 for regressors.
    ratio : callable or fitted estimator
        A function from the table to weights, or a ratio fitted on the whole source table.
    fit_weights : {"auto", "multiply", "ignore"}, default="auto"
        What to do with the ``sample_weight`` that a search passes on from ``fit``. ``"auto"``
        counts the ratio once if the weights are the ratio, refuses others that rise with it,
        since they may hold it already, and multiplies it by the rest, such as a survey's. A
        `DensityRatio` that was fitted with ``sample_weight`` always takes them as those weights.
    min_effective_size : float, default=20
        Weights with a smaller effective sample size raise `DegenerateWeightsError`: here, for an
        estimated ratio, and otherwise in any fold that has under a fifth of it.

    Returns
    -------
    callable
        A scorer for ``GridSearchCV``, ``cross_validate`` and the like.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import Ridge
    >>> from sklearn.model_selection import GridSearchCV
    >>> from cptlearn import shift_scorer
    >>> X = np.random.default_rng(0).normal(size=(500, 2))
    >>> scorer = shift_scorer("neg_mean_squared_error", lambda X: np.exp(X[:, 0] / 2))
    >>> GridSearchCV(Ridge(), {"alpha": [1, 1000]}, scoring=scorer).fit(X, X[:, 0]).best_params_
    {'alpha': 1}
    """
    check_choice(fit_weights, "fit_weights", ("auto", "multiply", "ignore"))
    if scoring is not None:
        get_scorer(scoring)
    if not callable(getattr(ratio, "weights", ratio)):
        raise ValueError(
            "ratio must be a function from a table to weights, or a fitted ratio, since an array "
            "of weights cannot follow its rows into the folds."
        )
    if hasattr(ratio, "fit"):
        check_is_fitted(ratio)
    # A search turns errors into NaN scores, so an estimated ratio is checked before it starts.
    if hasattr(ratio, "source_weights_"):
        require_usable(*unpack(ratio.source_weights_), min_effective_size)
        min_effective_size = 0
    return ShiftScorer(scoring, ratio, fit_weights, min_effective_size / 5)


@dataclass(frozen=True, eq=False)
class ShiftScorer:
    """What `shift_scorer` returns."""

    scoring: Any
    ratio: Any
    fit_weights: str
    min_effective_size: float

    def __call__(self, estimator: Any, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        own = None if self.fit_weights == "ignore" else sample_weight
        if getattr(self.ratio, "is_weighted_", False):
            shares, _ = unpack(self.ratio.weights(X, sample_weight))
        else:
            shares = self._combine(unpack(weigh(self.ratio, X), "the ratio's output")[0], own, X)
        require_usable(shares, None, self.min_effective_size)
        scoring = default_scoring([estimator]) if self.scoring is None else self.scoring
        labels = read_outcome(y)
        score = find_score(scoring, labels, [estimator])
        # Per-row forms cost one pass where scikit-learn's needs three, and it has no weighted
        # one-against-one area.
        if score and labels is not None:
            return score.value(row_terms(score, estimator, X, labels), shares)
        return WeightedScore(get_scorer(scoring), estimator, X, y, len(shares))(shares)

    def _combine(self, shares: np.ndarray, sample_weight: Any, X: Any) -> np.ndarray:
        if sample_weight is None:
            return shares
        check_aligned(X=row_axis(X), sample_weight=sample_weight)
        own, _ = unpack(sample_weight, "sample_weight")
        if self.fit_weights == "auto" and _is_the_ratio(own, shares):
            return shares
        return unpack(shares * own)[0]

    def get_metadata_routing(self) -> MetadataRequest:
        """Ask for the user's own ``sample_weight``, so that it is never dropped silently."""
        request = MetadataRequest(owner="shift_scorer")
        request.score.add_request(param="sample_weight", alias=True)
        return request

    def _accept_sample_weight(self) -> bool:
        """Answer a search with several scorers and no routing, which asks in no public way."""
        return True


def _is_the_ratio(own: np.ndarray, shares: np.ndarray) -> bool:
    """Whether the user's weights are the ratio; refuse if they may merely contain it."""
    from scipy.stats import spearmanr

    if np.allclose(own, shares, rtol=1e-4, atol=1e-9 / len(shares)):
        return True
    if np.ptp(own) and np.ptp(shares):
        correlation = spearmanr(own, shares).statistic
        if correlation > max(_RELATED, _CLEAR / np.sqrt(len(shares))):
            raise ValueError(
                f"sample_weight rises with the ratio (rank correlation {correlation:.2f}), so "
                "multiplying them may apply the shift twice. Pass shift_scorer "
                'fit_weights="ignore" if the weights are only for training, or "multiply" if they '
                "correct the source sample itself."
            )
    return False


def get_scorer(scoring: Any) -> Any:
    """Give the one scorer that a name or a function stands for."""
    from sklearn.metrics import check_scoring

    if not (isinstance(scoring, str) or callable(scoring)):
        raise ValueError(f"scoring must be one score's name, or a scorer, not {scoring!r}.")
    return check_scoring(scoring=scoring)


class WeightedScore:
    """One fitted model's score on some rows, under any weights, from a single prediction."""

    def __init__(self, scorer: Any, model: Any, X: Any, y: Any, n_rows: int) -> None:
        self.scorer, self.model, self.X, self.y = scorer, model, X, y
        self.responses: dict[str, Any] = {}
        self.responses_suffice = True
        self.unweighted = self._score(X, y, None)
        # A scorer may refuse weights, or take them and ignore them; only a trial can tell.
        trial = np.random.default_rng(0).uniform(0.1, 2, n_rows)
        try:
            moved = self._score(X, y, None, sample_weight=trial)
            self.takes_weights = not np.isclose(moved, self.unweighted, rtol=1e-12, atol=0)
        except TypeError:
            self.takes_weights = False

    def __call__(self, weights: np.ndarray) -> float:
        if self.takes_weights:
            return self._score(self.X, self.y, None, sample_weight=weights / weights.mean())
        if weights.min() == weights.max():
            return self.unweighted
        rows = systematic_resample(weights, max(_OVERSAMPLING * len(weights), _MIN_RESAMPLE))
        return self._score(select_rows(self.X, rows), select_rows(self.y, rows), rows)

    def under_each(self, weights: np.ndarray) -> np.ndarray:
        """Give the score under each row of `weights`."""
        with config_context(skip_parameter_validation=True):
            return np.array([self(w) if w.any() else 0.0 for w in weights])

    def _score(self, X: Any, y: Any, rows: np.ndarray | None, **weights: Any) -> float:
        score = float(self.scorer(_Remembering(self, X, rows), X, y, **weights))
        if not np.isfinite(score):
            raise ValueError(
                f"The score of {type(self.model).__name__} is {score} on a fold. Use folds on "
                "which the score is defined: larger ones, or stratified ones."
            )
        return score


class _Remembering:
    """Stands in for a model, and answers for known rows from the model's first answer."""

    def __init__(self, owner: WeightedScore, X: Any, rows: np.ndarray | None) -> None:
        self._owner, self._X, self._rows = owner, X, rows

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._owner.model)

    def __getitem__(self, key: Any) -> Any:
        self._owner.responses_suffice = False
        return self._owner.model[key]

    def __getattr__(self, name: str) -> Any:
        owner = self._owner
        attribute = getattr(owner.model, name)
        if name not in _RESPONSES:
            owner.responses_suffice &= name == "classes_" or name.startswith("_")
            return attribute

        def respond(X: Any, **options: Any) -> Any:
            if X is not self._X or options:
                owner.responses_suffice = False
                return attribute(X, **options)
            if name not in owner.responses:
                owner.responses[name] = attribute(owner.X)
            response = owner.responses[name]
            if self._rows is None:
                return response.copy()
            if isinstance(response, list):  # One array for each output.
                return [select_rows(part, self._rows) for part in response]
            return select_rows(response, self._rows)

        respond.__name__ = name
        return respond
