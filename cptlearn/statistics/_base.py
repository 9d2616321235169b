"""The interface between a statistic and the engine."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from .._tables import Table
from ..distributions import Distribution
from ..learning import Design
from ..results import Slope
from ._outcome import Outcome, OutcomeFit, OutcomeModel
from ._terms import RowSums


@dataclass
class Problem:
    """What a statistic may be prepared from.

    For the p-value to be valid, a statistic must not treat the observed x unlike its copies.
    It may use `outcome`, `design`, `law` and `reference` freely, `x` only in the rows that are
    not `movable`, and `observed` only to correct for a law that was fitted on these rows.
    """

    x: Table
    outcome: Outcome
    design: Design
    law: Distribution  # Has one row for each row of y, and decodes copies.
    moments: Distribution  # Has the features' expected values.
    observed: np.ndarray  # x encoded, of shape (n_columns, n, 1).
    reference: np.ndarray  # One more copy, no nearer to the data than to the other copies.
    movable: np.ndarray | None
    positions: np.ndarray | None  # Where x's columns, then Z's, stood in the user's table.
    groups: np.ndarray | None
    cross_fitted: bool
    exact: bool
    seed: int
    draft: bool = False  # Whether the p-value only decides if a full test is worth running.
    crossed: np.ndarray | None = None  # A second way of grouping the rows.
    spillover: float = 0.0  # If `groups` are blocks, the share of variance across their borders.
    law_missed: float = 0.0  # What the law's mean misses, as in `Regression`; zero if unknown.

    def __post_init__(self) -> None:
        # Blocks may replace `groups` later. A fit that held them out would miss a trend in time.
        self._fitted_groups = self.groups
        self._fits: dict[OutcomeModel, OutcomeFit] = {}

    @property
    def y(self) -> np.ndarray:
        """y as an array: of shape (n,) for one column."""
        y = self.outcome.table
        return y.labels(0).copy() if y.shape[1] == 1 else np.asarray(y.to_native())

    @property
    def z(self) -> object:
        """Z in the user's own type, or None if it has no columns."""
        z = self.design.table
        return z.to_native() if z.shape[1] else None

    def residualise(self, model: OutcomeModel = None) -> OutcomeFit:
        """Regress y on Z, by the automatic regression unless `model` is an estimator."""
        if model not in self._fits:
            self._fits[model] = self.outcome.residualise(
                self.design, self._fitted_groups, model, protect=not self.exact, draft=self.draft
            )
        fit = self._fits[model]
        if self.groups is None or self.groups is self._fitted_groups:
            return fit
        return fit._replace(parts=[p._replace(fit=p.fit.grouped(self.groups)) for p in fit.parts])

    def residuals(self, copies: np.ndarray) -> np.ndarray:
        """Give what Z leaves unexplained in copies of any kind of x: (n_features, n, size)."""
        return self.moments.residuals(copies)


class Scorer(NamedTuple):
    """A prepared statistic.

    Attributes
    ----------
    score : callable
        Maps encoded copies of shape (n_columns, n, size) to one value for each.
    signed : bool, default=True
        Whether the sign gives a direction, so that a two-sided test takes absolute values.
        Otherwise larger values are always more evidence.
    scale : float, default=0
        The statistic's natural size; values within 1e-9 of it count as tied.
    estimate : float, optional
        A signed effect size for the observed data.
    note : str, optional
        Anything that the result should say.
    outcome_model : str, optional
        The model of y given Z, in a few words.
    sums : optional
        For the built-in sums over rows, their terms, from which the far tail is found.
    slopes : dict, optional
        For `GCM`, the effects in y's units.

    Examples
    --------
    >>> import numpy as np
    >>> from cptlearn import Scorer
    >>> Scorer(lambda copies: copies[0].sum(axis=0)).score(np.ones((1, 3, 2)))
    array([3., 3.])
    """

    score: Callable[[np.ndarray], np.ndarray]
    signed: bool = True
    scale: float = 0.0
    estimate: float | None = None
    note: str = ""
    outcome_model: str = ""
    sums: RowSums | None = None
    slopes: dict[Hashable, Slope] | None = None


class Statistic(BaseEstimator):
    """Base class for statistics that score a whole block of copies at once.

    A subclass defines `prepare`. Its argument has ``y``, ``z``, ``groups``, ``law`` and
    ``residuals(copies)``. The observed x must not be used there, since the data and its copies
    have to be scored by the same function.

    Examples
    --------
    >>> import numpy as np
    >>> from cptlearn import Scorer, Statistic, conditional_permutation_test
    >>> class Covariance(Statistic):
    ...     def prepare(self, problem):
    ...         y = problem.y - problem.y.mean()
    ...         return Scorer(lambda copies: y @ copies[0])
    >>> x = np.arange(20.0)
    >>> conditional_permutation_test(x, x**2, statistic=Covariance(), n_resamples=99).pvalue
    0.01
    """

    # Whether it studentises by group, and so stays valid when copies ignore their dependence.
    counts_groups = False

    def movable_rows(
        self, n_rows: int, groups: np.ndarray | None, rng: np.random.Generator
    ) -> np.ndarray | None:
        """Mark the rows whose x may be resampled, or give None for all of them."""
        return None

    def prepare(self, problem: Problem) -> Scorer:
        """Do once whatever does not depend on the copy."""
        raise NotImplementedError

    @property
    def name(self) -> str:
        """What a result calls the statistic."""
        return type(self).__name__
