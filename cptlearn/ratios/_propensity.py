"""The ratio of a target policy to a logged one."""

from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from .._tables import Table, check_aligned, check_table, complete_rows, read_column
from ._weights import Weights


class PropensityRatio(BaseEstimator):
    """Weigh a log of actions by a target policy's probabilities over the logged propensities.

    The propensities are taken as known. To estimate them, use `InterventionRatio`.

    Parameters
    ----------
    propensity : str or int, default=0
        The column with the probability that the logging policy gave to the action it took.
    target : float, column or callable, optional
        The probability that the target policy gives to that action: one number, a column's name
        or position, or a function of the table. By default, all actions are equally likely.

    Examples
    --------
    >>> from cptlearn import PropensityRatio
    >>> log = [[0.8, 1.0], [0.2, 0.0]]
    >>> PropensityRatio(propensity=0, target=0.5).fit(log).weights(log)
    Weights([0.625, 2.5  ])
    """

    def __init__(self, propensity: Any = 0, *, target: Any = None) -> None:
        self.propensity = propensity
        self.target = target

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        """Record the log's columns; nothing is learned, and `y` is ignored."""
        check_table(self, X, reset=True).locate([self.propensity], "propensity")
        return self

    def weights(self, X: Any) -> Weights:
        """Give the ratio at each row of X, as known weights."""
        check_is_fitted(self)
        table = check_table(self, X, reset=False)
        logged = _probabilities(_column(table, self.propensity, "propensity"), "propensity")
        if not logged.all():
            raise ValueError(
                f"propensity is 0 in {np.count_nonzero(logged == 0)} of {len(logged)} rows, but a "
                "logged action was possible. If it was rounded, log it with more digits."
            )
        target = 1.0 if self.target is None else self.target
        if callable(target):
            target = target(X)
            check_aligned(X=X, target=target)
        elif isinstance(target, Real) and not isinstance(target, int | np.integer):
            target = [target]
        elif np.isscalar(target):
            target = _column(table, target, "target")
        else:
            raise ValueError(
                "target must be one probability, a column's name or position, or a function of the "
                f"table, not a {type(target).__name__}. Put each row's probability in a column."
            )
        return Weights(_probabilities(target, "target") / logged, rows=X)


def _column(table: Table, column: Any, name: str) -> Table:
    return table.select(table.locate([column], name))


def _probabilities(data: Any, name: str) -> np.ndarray:
    values = read_column(data, name)
    complete_rows({name: values})
    outside = np.count_nonzero((values < 0) | (values > 1 + 1e-9))
    if outside:
        raise ValueError(f"{name} must hold probabilities, but {outside} lie outside 0 to 1.")
    return values
