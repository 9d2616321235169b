"""Select the features that matter given all the others."""

import math
from typing import Any

import numpy as np

from .._random import RandomState
from .._tables import check_choice, check_count
from ..independence import Tester
from ..results import CORRECTIONS, adjust, threshold
from ._base import BaseSelector
from ._sequential import run_fixed, run_until_decided
from ._study import Study


class ConditionalSelector(BaseSelector):
    """Keep the features that matter for y given all the others, with the errors controlled.

    Each feature gets a conditional test against the rest, and the p-values are corrected. Tests
    of clear nulls stop early, and the others draw copies until their decision is settled.

    Parameters
    ----------
    tester : ConditionalPermutationTest or ConditionalRandomizationTest, optional
        Supplies the conditional model, the statistic and the other options of each test; its
        ``feature`` and ``given`` are not used. By default, the permutation test.
    alpha : float, default=0.1
        The level.
    correction : {"bh", "by", "holm", "none"}, default="bh"
        Benjamini-Hochberg bounds the false discovery rate if the p-values are independent or
        positively dependent, and Benjamini-Yekutieli under any dependence. Holm bounds the chance
        of any false discovery. "none" bounds only each null feature's own chance.
    feature_groups : list of lists, dict of lists, or one label for each column, optional
        Columns to test and select as one. Columns that determine each other, such as a full
        one-hot code, are joined without being asked.
    given : column labels or positions, optional
        Columns that are accounted for and kept, but never tested.
    min_features : int, default=0
        If fewer columns are discovered, fill up with the next best, which are not discoveries.
    n_resamples : int or "auto", default="auto"
        The most copies for a feature. "auto" draws as many as each decision needs, unless the
        tester's own number was changed. The p-value of a selected feature is then an upper
        bound; give a number for finer ones.
    nan_policy : {"raise", "omit"}, optional
        "omit" tests each feature on the rows where it and y are known. By default, the tester's.
    assume_sparse : bool, default=True
        Whether y and each column depend on few of the others, as selecting a few presumes. Slight
        effects of very many are then allowed for only where the data show them; with False, always.
    categorical_features : column labels or positions, optional
        Numeric columns that hold categories. By default, the tester's.
    random_state : int, RandomState or Generator, optional
        The seed. By default, the tester's.
    n_jobs : int, optional
        The number of joblib workers, on any backend. It never changes the result.
    verbose : int, default=0
        Show a progress bar.

    Attributes
    ----------
    statistics_, pvalues_, adjusted_pvalues_ : ndarray of shape (n_columns,)
        For each column, those of its feature; NaN for a `given` column.
    discoveries_ : ndarray of bool, of shape (n_columns,)
        The columns that the correction rejected.
    support_ : ndarray of bool, of shape (n_columns,)
        The columns that `transform` keeps: discoveries, `given` columns and any filling.
    results_ : dict of columns
        One row for each feature; a data frame can be made from it.

    Examples
    --------
    >>> from cptlearn import ConditionalSelector
    >>> from cptlearn.datasets import make_sparse_regression
    >>> X, y, support = make_sparse_regression(400, 8, n_signals=2, effect=0.5, random_state=0)
    >>> selector = ConditionalSelector(alpha=0.05, random_state=0).fit(X, y)
    >>> bool(selector.get_support()[support].all())
    True
    """

    def __init__(
        self,
        tester: Any = None,
        *,
        alpha: float = 0.1,
        correction: str | None = "bh",
        feature_groups: Any = None,
        given: Any = None,
        min_features: int = 0,
        n_resamples: int | str = "auto",
        nan_policy: str | None = None,
        assume_sparse: bool = True,
        categorical_features: Any = None,
        random_state: RandomState = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.tester = tester
        self.alpha = alpha
        self.correction = correction
        self.feature_groups = feature_groups
        self.given = given
        self.min_features = min_features
        self.n_resamples = n_resamples
        self.nan_policy = nan_policy
        self.assume_sparse = assume_sparse
        self.categorical_features = categorical_features
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _test(self, study: Study, features: list[list[int]]) -> tuple[list, np.ndarray]:
        check_choice(self.correction, "correction", CORRECTIONS)
        parallel = {"n_jobs": self.n_jobs, "verbose": self.verbose}
        limit = self._limit(len(features))
        if limit is None:
            results = run_until_decided(study, features, self.alpha, self.correction, **parallel)
        else:
            results = [test.result() for test in run_fixed(study, features, limit, **parallel)]
        return results, adjust(np.array([result.pvalue for result in results]), self.correction)

    def _limit(self, n_features: int) -> int | None:
        """Give the most copies that the user allows, which must be enough for a discovery."""
        limit = self.n_resamples
        if isinstance(limit, str) and limit == "auto":
            limit = self._tester().n_resamples
            if limit == Tester().n_resamples:
                return None
        limit = check_count(limit, 'n_resamples, unless "auto",')
        needed = math.ceil((1 - 1e-9) / threshold(self.alpha, n_features, self.correction)) - 1
        if limit < needed:
            raise ValueError(
                f"n_resamples={limit} is too few: with {n_features} features, alpha={self.alpha} "
                f"and correction={self.correction!r}, even the strongest could be missed. Use at "
                f"least {needed}, or leave n_resamples at its default."
            )
        return limit

    def _guarantee(self) -> str:
        rates = {
            "bh": "false discovery rate",
            "by": "false discovery rate",
            "holm": "familywise error",
        }
        rate = rates.get(str(self.correction), "level per feature")
        return f"{rate} {self.alpha:g}, correction {self.correction}"
