"""The ratio that replaces one column's conditional law."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from .._random import RandomState, draw_seed, stream
from .._tables import (
    Table,
    check_aligned,
    check_table,
    complete_rows,
    read_one_grouping,
    read_table,
)
from ..conditional import CrossFit
from ..distributions import Distribution
from ..independence import check_outcome_left_out
from ..learning import Design
from ._balance import imbalance
from ._basis import Basis
from ._diagnostics import DegenerateWeightsError
from ._hurdle import Hurdle, HurdleFit, find_atoms
from ._overlap import Sample
from ._ratio import EstimatedRatio, exponentiate
from ._target_laws import is_on_points, row_laws, tamest_target

# Redraws of the column that stand for the target: about this many rows in all, 2 to 16 per row.
_TARGET_ROWS = 8000


class InterventionRatio(EstimatedRatio):
    """Weigh rows as if one column had been drawn from a target law, not from its conditional.

    The ratio is ``target(feature) / conditional(feature | given)``. It is cross-fitted: a row
    seen in `fit` is weighed by a model that was not trained on it.

    Parameters
    ----------
    feature : str or int, default=0
        The column that is intervened on.
    given : list, optional
        The columns that it depends on in the source; by default all others. Leave out its effects.
    conditional : estimator, optional
        Any conditional model; by default `AutoConditional`, with a second one for point masses,
        such as a dose of zero.
    target : law, dict or callable, optional
        A law such as ``Gaussian(0, 1)``, a frozen `scipy.stats` distribution, a dict from labels
        to probabilities, or a function from the `given` columns to a law for each row. The
        default does not depend on `given`, and makes the weights vary as little as it can.
    categorical_features : list, optional
        Columns of numbers that are labels.
    random_state : int, RandomState or Generator, optional
        The source of randomness.

    Attributes
    ----------
    target_ : law, dict or callable
        The target. The default has ``mean`` and ``std``, or ``probabilities`` for classes.
    source_weights_ : Weights
        The weights of the rows that `fit` saw.

    Examples
    --------
    >>> import numpy as np
    >>> from cptlearn import InterventionRatio, weighted_correlation_test
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 2000))
    >>> table = np.column_stack([x, x + 2 * noise])
    >>> weights = InterventionRatio(1, given=[0], random_state=0).fit(table).weights(table)
    >>> abs(weighted_correlation_test(*table.T, weights).estimate) < 0.1
    True
    """

    def __init__(
        self,
        feature: Any = 0,
        given: Any = None,
        *,
        conditional: Any = None,
        target: Any = None,
        categorical_features: Any = None,
        random_state: RandomState = None,
    ) -> None:
        self.feature = feature
        self.given = given
        self.conditional = conditional
        self.target = target
        self.categorical_features = categorical_features
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, groups: Any = None) -> Self:
        """Learn the feature's conditional law; `y` is ignored, `groups` labels dependent rows."""
        table = check_table(
            self, X, reset=True, categorical_features=self.categorical_features, min_rows=5
        )
        check_aligned(X=X, groups=groups)
        self._used = self._locate(table)
        table, seed = table.select(self._used), draw_seed(self.random_state)
        feature, given = _split(table)
        codes = read_one_grouping(groups)
        atoms = find_atoms(feature)
        self._conditional = (
            HurdleFit(atoms, given, feature, codes, seed)
            if self.conditional is None and len(atoms)
            else CrossFit(self.conditional, given, feature, codes, seed)
        )
        fitted = self._conditional.fitted_law(given, feature)
        if fitted.determined or not np.ptp(feature.values):
            raise DegenerateWeightsError(
                f"Column {table.names[0]!r} is constant or a function of {list(given.names)}, so "
                "no row shows what another value would do: the effective sample size is 0."
            )
        self.target_ = self.target
        if self.target is None:
            self.target_ = tamest_target(fitted.law, feature, stream(seed, 0))
        target = row_laws(self.target_, given)
        draws = target.sample(int(np.clip(_TARGET_ROWS // len(table), 2, 16)), stream(seed, 1))
        at_target = target.log_density(draws[0]) - fitted.law.log_density(draws[0])
        basis = Basis(table, stream(seed, 2))
        logs, source = _log_ratio(target, fitted.law, feature), basis.encoder.transform(table)
        redrawn = np.array([basis.encoder.transform(_redrawn(table, draw)) for draw in draws])
        basis = basis.screened(source, redrawn.reshape(-1, source.shape[1]))
        at_target = np.where(_unlike(fitted.law, target, draws[0]), np.inf, at_target)
        even = np.ones(len(table))
        self._remember(
            X,
            table.values.copy(),
            Sample(source, even, codes, logs),
            Sample(redrawn[0], even, codes, at_target),
            # The default target stands for any law that cuts the edge, and its balance is checked.
            check_gaps=self.target is not None,
            basis=basis,
            target=redrawn,
            paired=True,
            modelled=np.zeros(basis.n_terms, bool),
            names=table.names,
            imbalance=imbalance(source, exponentiate(logs), redrawn, basis.encoder.source, codes),
        )
        return self

    def _locate(self, table: Table) -> list[int]:
        feature = table.locate([self.feature], "feature")
        if self.given is None:
            return feature + [j for j in range(table.shape[1]) if j not in feature]
        given = table.locate(self.given, "given")
        if feature[0] in given:
            others = [name for j, name in enumerate(table.names) if j not in feature]
            raise ValueError(f"given lists the feature {self.feature!r}. Choose from {others}.")
        return feature + given

    def _check_outcome_left_out(self, X: Any, y: Any) -> None:
        """Refuse an outcome that is also a given column, which would cut the wrong edges."""
        given = _split(self._read(X))[1]
        check_outcome_left_out(read_table(y, "y"), Design(given))

    def _read(self, X: Any) -> Table:
        return check_table(self, X, reset=False).select(self._used)

    def _log_ratio(self, table: Table, design: np.ndarray) -> np.ndarray:
        feature, given = _split(table)
        law = self._conditional.fitted_law(given, feature).law
        return _log_ratio(row_laws(self.target_, given), law, feature)


def _split(table: Table) -> tuple[Table, Table]:
    complete_rows({f"Column {table.names[0]!r}": table.values[:, 0]})
    return table.select([0]), table.select(range(1, table.shape[1]))


def _log_ratio(target: Distribution, source: Distribution, feature: Table) -> np.ndarray:
    labels = feature.labels(0)
    above, below = target.log_density(labels), source.log_density(labels)
    impossible = np.count_nonzero(~np.isfinite(below))
    if impossible:
        raise ValueError(
            f"{impossible} of {len(labels)} rows have no conditional law: the model gives their "
            f"{feature.names[0]!r} no density. Drop them, or use a model that covers them."
        )
    return np.where(_unlike(source, target, labels), -np.inf, above - below)


def _unlike(source: Distribution, target: Distribution, labels: np.ndarray) -> Any:
    """Mark values where one law has a point mass and the other a density: no ratio links them."""
    if not isinstance(source, Hurdle) or isinstance(target, Hurdle) or is_on_points(source.rest):
        return False
    return np.isin(labels, source.atoms) != is_on_points(target)


def _redrawn(table: Table, labels: np.ndarray) -> Table:
    values = table.values.copy()
    values[:, 0] = read_table(labels, "target").recode(table.categories[:1]).values[:, 0]
    return replace(table, values=values, frame=None)
