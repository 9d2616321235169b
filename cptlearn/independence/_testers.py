"""The two tests as scikit-learn meta-estimators on one table."""

from dataclasses import fields
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from .._random import RandomState, draw_seed
from .._tables import (
    Table,
    check_aligned,
    check_table,
    complete_rows,
    read_groups,
    read_table,
)
from ..conditional import CrossFit, check_conditional
from ..results import IndependenceResult
from ._engine import Options, check_classes, model_seed, run_test


class Tester(BaseEstimator):
    """What the two testers share; the permutation test adds the sampler's options."""

    method: str

    def __init__(
        self,
        conditional: Any = None,
        *,
        feature: Any = None,
        given: Any = None,
        statistic: Any = "gcm",
        n_resamples: int = 9999,
        alternative: str = "two-sided",
        nan_policy: str = "raise",
        max_exceedances: int | None = None,
        assume_sparse: bool = False,
        categorical_features: Any = None,
        random_state: RandomState = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.conditional = conditional
        self.feature = feature
        self.given = given
        self.statistic = statistic
        self.n_resamples = n_resamples
        self.alternative = alternative
        self.nan_policy = nan_policy
        self.max_exceedances = max_exceedances
        self.assume_sparse = assume_sparse
        self.categorical_features = categorical_features
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _options(self) -> Options:
        check_conditional(self.conditional)
        names = [field.name for field in fields(Options) if hasattr(self, field.name)]
        return Options(**{name: getattr(self, name) for name in names})

    def _locate(self, table: Table) -> tuple[list[int], list[int]]:
        tested = [0] if self.feature is None else table.locate(self.feature, "feature")
        others = [j for j in range(table.shape[1]) if j not in tested]
        given = others if self.given is None else table.locate(self.given, "given")
        if not tested:
            raise ValueError("feature must name at least one column.")
        if both := [table.names[j] for j in given if j in tested]:
            raise ValueError(
                f"{both} cannot be both the feature and given. The choices for given are "
                f"{[table.names[j] for j in others[:30]]}."
            )
        return tested, given

    def _fit(self, X: Any, y: Any, groups: Any, strata: Any) -> Self:
        options = self._options()
        declared = self.categorical_features
        table = check_table(self, X, reset=True, categorical_features=declared, min_rows=3)
        check_aligned(X=X, y=y, groups=groups, strata=strata)
        self._tested, self._given = self._locate(table)
        x, z = table.select(self._tested), table.select(self._given)
        check_classes(x)
        arrays = {f"The feature {', '.join(map(repr, x.names))}": x.values}
        rows = complete_rows(arrays, self.nan_policy)
        codes = read_groups(groups)[0]
        codes = None if codes is None else codes[rows]
        seed, self._fitted = draw_seed(self.random_state), None
        if self._given:
            x, z = (x, z) if rows.all() else (x.take(rows), z.take(rows))
            self._fitted = CrossFit(options.conditional, z, x, codes, model_seed(seed))
        self._labels = [n for n, v in (("groups", groups), ("strata", strata)) if v is not None]
        self.conditional_ = self._fitted and self._fitted.estimator
        self.__dict__.pop("result_", None)
        if y is not None:
            self.result_ = self._run(table, y, groups, strata, seed)
        return self

    def _test(self, X: Any, y: Any, groups: Any, strata: Any) -> IndependenceResult:
        check_is_fitted(self)
        if y is None:
            raise ValueError("test needs y, the outcome.")
        for name, labels in (("groups", groups), ("strata", strata)):
            if labels is None and name in self._labels:
                raise ValueError(f"fit was given {name}, so test needs the {name} of its own rows.")
        table = check_table(self, X, reset=False)
        check_aligned(X=X, y=y, groups=groups, strata=strata)
        return self._run(table, y, groups, strata, draw_seed(self.random_state))

    def _run(self, table: Table, y: Any, groups: Any, strata: Any, seed: int) -> IndependenceResult:
        return run_test(
            table.select(self._tested),
            read_table(y, "y"),
            table.select(self._given),
            self._options(),
            seed,
            groups=groups,
            strata=strata,
            fitted=self._fitted,
            positions=np.array(self._tested + self._given),
        )


class ConditionalPermutationTest(Tester):
    """The conditional permutation test of one column, or several, of a table.

    `fit` learns the law of the feature given the other columns, and needs no outcome, so it can
    use unlabelled rows. `test` may get any rows: those that `fit` saw are given held-out laws.

    Parameters
    ----------
    conditional : estimator, optional
        The model of the feature given Z; by default `AutoConditional`.
    feature : column label or position, or a list of them, optional
        x, by default the first column.
    given : column labels or positions, optional
        Z, by default every other column.
    statistic, n_resamples, alternative, nan_policy, n_sweeps, pairing, max_exceedances,
    assume_sparse
        As in `conditional_permutation_test`.
    categorical_features : column labels or positions, optional
        Numeric columns of the table that hold categories.
    random_state, n_jobs, verbose
        As in `conditional_permutation_test`.

    Attributes
    ----------
    conditional_ : estimator or None
        The fitted model; None if nothing is given.
    result_ : IndependenceResult
        The test of the fitted rows, if `fit` got y.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from cptlearn import ConditionalPermutationTest
    >>> table, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> tester = ConditionalPermutationTest(feature="bmi", n_resamples=999, random_state=0)
    >>> result = tester.fit(table[:200]).test(table[200:], y[200:])
    >>> result.pvalue, result.law_source
    (0.001, 'fitted elsewhere')
    """

    method = "permutation"

    def __init__(
        self,
        conditional: Any = None,
        *,
        feature: Any = None,
        given: Any = None,
        statistic: Any = "gcm",
        n_resamples: int = 9999,
        alternative: str = "two-sided",
        nan_policy: str = "raise",
        n_sweeps: int | str = "auto",
        pairing: str = "auto",
        max_exceedances: int | None = None,
        assume_sparse: bool = False,
        categorical_features: Any = None,
        random_state: RandomState = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        super().__init__(
            conditional,
            feature=feature,
            given=given,
            statistic=statistic,
            n_resamples=n_resamples,
            alternative=alternative,
            nan_policy=nan_policy,
            max_exceedances=max_exceedances,
            assume_sparse=assume_sparse,
            categorical_features=categorical_features,
            random_state=random_state,
            n_jobs=n_jobs,
            verbose=verbose,
        )
        self.n_sweeps = n_sweeps
        self.pairing = pairing

    def fit(self, X: Any, y: Any = None, groups: Any = None, strata: Any = None) -> Self:
        """Learn the law of the feature; with `y`, also test these rows into ``result_``.

        Parameters
        ----------
        X : array-like or data frame of shape (n, n_columns)
            The feature and Z.
        y : array-like of shape (n,) or (n, n_outputs), optional
            The outcome.
        groups, strata : array-like of shape (n,), optional
            As in `conditional_permutation_test`.

        Returns
        -------
        self
        """
        return self._fit(X, y, groups, strata)

    def test(self, X: Any, y: Any, groups: Any = None, strata: Any = None) -> IndependenceResult:
        """Test whether the feature matters for y in these rows.

        Parameters
        ----------
        X : array-like or data frame of shape (n, n_columns)
            A table with the columns that `fit` saw.
        y : array-like of shape (n,) or (n, n_outputs)
            The outcome.
        groups, strata : array-like of shape (n,), optional
            As in `conditional_permutation_test`.

        Returns
        -------
        IndependenceResult
        """
        return self._test(X, y, groups, strata)


class ConditionalRandomizationTest(Tester):
    """The conditional randomization test of one column, or several, of a table.

    Parameters
    ----------
    conditional, feature, given, categorical_features
        As in `ConditionalPermutationTest`.
    statistic, n_resamples, alternative, nan_policy, max_exceedances, assume_sparse
        As in `conditional_permutation_test`.
    random_state, n_jobs, verbose
        As in `conditional_permutation_test`.

    Attributes
    ----------
    conditional_ : estimator or None
        The fitted model; None if nothing is given.
    result_ : IndependenceResult
        The test of the fitted rows, if `fit` got y.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from cptlearn import ConditionalRandomizationTest
    >>> table, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> ConditionalRandomizationTest(feature="bmi", random_state=0).fit(table, y).result_.pvalue
    0.0001
    """

    method = "randomization"

    def fit(self, X: Any, y: Any = None, groups: Any = None) -> Self:
        """Learn the law of the feature, as `ConditionalPermutationTest.fit` does."""
        return self._fit(X, y, groups, None)

    def test(self, X: Any, y: Any, groups: Any = None) -> IndependenceResult:
        """Test the feature in these rows, as `ConditionalPermutationTest.test` does."""
        return self._test(X, y, groups, None)
