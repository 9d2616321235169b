"""Any test, applied to weighted resamples that stand in for the target."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.utils.validation import check_is_fitted

from .._parallel import run_tasks
from .._random import RandomState, draw_seed, stream
from .._tables import (
    check_aligned,
    check_choice,
    check_count,
    check_fraction,
    check_memory,
    check_table,
    take_rows,
)
from ..ratios import (
    MIN_EFFECTIVE_SIZE,
    DegenerateWeightsError,
    InterventionRatio,
    RatioError,
    fit_ratio,
    require_usable,
    unpack,
    weigh,
)
from . import _draws
from ._level_bound import largest_size
from ._resampling_result import ResamplingResult
from ._target_test import apply_test

_RULES = ("auto", "sqrt", "heuristic", "bound")
_SMALLEST = 4


class WeightedResamplingTest(MetaEstimatorMixin, BaseEstimator):
    """Test a hypothesis about a target population by resampling source rows with weights.

    Parameters
    ----------
    target_test : callable or tester
        A test that would be valid on independent rows from the target. A function is called as
        ``target_test(rows)``, or ``target_test(rows, y)`` if `test` got a y, with rows in the
        table's own type, and returns a p-value or an object with ``pvalue``. A function from
        `scipy.stats` gets each column as an argument. A tester is fitted on each resample.
    ratio : callable or estimator
        A function from the table to weights, or a ratio such as `DensityRatio`, which is cloned
        and fitted. A `DensityRatio` that is fitted already needs no `X_target`.
    resample_size : int or {"auto", "sqrt", "heuristic", "bound"}, default="auto"
        The number of rows in a resample. ``"auto"`` is the largest whose worst-case bias is half
        a standard error, given the weights and the ratio's own error. ``"heuristic"`` grows it
        while resamples pass `goodness_of_fit`, and can exceed the level. ``"bound"`` is the
        largest for which `level_bound` is at most `max_level`.
    n_resamples : int, default=40
        The number K of resamples. The p-value is K / k times the k-th smallest of theirs, with
        k = ceil(0.15 K), which is valid under any dependence.
    sampling : {"auto", "distinct", "proportional", "replacement", "rejection"}, default="auto"
        ``"distinct"`` is the law of `sample_distinct`. ``"proportional"`` is that law with odds
        set so that each row's chance is proportional to its weight, after tilting estimated
        weights to match the target's means. ``"auto"`` is the second
        when `resample_size` is ``"auto"``, and else the first.
    columns : list, optional
        The columns that `target_test` gets; by default all.
    goodness_of_fit : callable, optional
        For ``"heuristic"``: gives a p-value that some rows come from the target. With an
        estimated ratio, the default compares first and second moments.
    alpha, max_level, second_moment : float
        For ``"bound"``: the nominal level, the worst-case level to allow, and a bound on E r^2
        for the ratio scaled to mean 1, by default its value in the sample.
    weight_bound : float, optional
        For ``"rejection"``: a bound on the ratio; by default its largest value in the sample.
    min_effective_size : float, default=20
        Weights with a smaller effective sample size raise `DegenerateWeightsError`.
    n_jobs, verbose : int, optional
        The number of resamples to test at once, and whether to show progress.
    random_state : int, RandomState or Generator, optional
        The source of randomness.

    Attributes
    ----------
    ratio_ : callable or estimator
        The fitted ratio.
    result_ : ResamplingResult
        The test on the data of `fit`, if it got a y.

    References
    ----------
    Thams, Saengkyongam, Pfister and Peters (2021), Statistical testing under distributional
    shifts.

    Examples
    --------
    >>> import numpy as np
    >>> from scipy.stats import ttest_1samp
    >>> from cptlearn import WeightedResamplingTest
    >>> X = np.random.default_rng(0).normal(size=(1000, 1))
    >>> tester = WeightedResamplingTest(
    ...     lambda rows: ttest_1samp(rows[:, 0], 0), lambda X: np.exp(X[:, 0] / 2), random_state=0
    ... )
    >>> tester.fit(X).test(X).pvalue < 0.01
    True
    """

    __metadata_request__fit: ClassVar = {"X_target": True}

    def __init__(
        self,
        target_test: Any,
        ratio: Any,
        *,
        resample_size: int | str = "auto",
        n_resamples: int = 40,
        sampling: str = "auto",
        columns: Any = None,
        goodness_of_fit: Callable | None = None,
        alpha: float = 0.05,
        max_level: float = 0.2,
        second_moment: float | None = None,
        weight_bound: float | None = None,
        min_effective_size: float = MIN_EFFECTIVE_SIZE,
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: RandomState = None,
    ) -> None:
        self.target_test = target_test
        self.ratio = ratio
        self.resample_size = resample_size
        self.n_resamples = n_resamples
        self.sampling = sampling
        self.columns = columns
        self.goodness_of_fit = goodness_of_fit
        self.alpha = alpha
        self.max_level = max_level
        self.second_moment = second_moment
        self.weight_bound = weight_bound
        self.min_effective_size = min_effective_size
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def fit(self, X: Any, y: Any = None, X_target: Any = None) -> Self:
        """Fit the ratio, which gets `X_target` and never `y`; with a y, also run the test."""
        self._sampling()
        table = check_table(self, X, reset=True, min_rows=_SMALLEST)
        self._tested = table.locate(self.columns, "columns")
        self._seed = draw_seed(self.random_state)
        self.ratio_ = fit_ratio(self.ratio, _indexable(X), self._seed, X_target=X_target)
        self.__dict__.pop("result_", None)
        if y is not None:
            self.result_ = self.test(X, y)
        return self

    def test(self, X: Any, y: Any = None) -> ResamplingResult:
        """Resample the rows of X, and of y with them, and merge the target test's p-values."""
        check_is_fitted(self, "ratio_")
        table, X = check_table(self, X, reset=False, min_rows=_SMALLEST), _indexable(X)
        check_aligned(X=X, y=y)
        if y is not None and isinstance(self.ratio_, InterventionRatio):
            self.ratio_._check_outcome_left_out(X, y)
        sampling, n_resamples = self._sampling(), check_count(self.n_resamples, "n_resamples")
        weights = weigh(self.ratio_, X)
        shares, error = unpack(weights, "the ratio's output")
        diagnostics = require_usable(shares, error, self.min_effective_size, X=table)
        rng = stream(self._seed, 10)
        if sampling == "proportional" and error is not None:
            shares = error.balance(shares, rng)
        bound = self._share_bound(weights, shares)
        draw = partial(_draws.draw, shares, sampling=sampling, rng=rng, bound=bound)
        size = self._size(X, shares, error, sampling, draw)
        check_memory(8.0 * size * n_resamples, "The resamples", "Lower n_resamples.")
        resamples = draw(size, n_resamples)
        shortest = min(map(len, resamples))
        if shortest < (_SMALLEST if isinstance(self.resample_size, str) else size):
            raise DegenerateWeightsError(
                f"Rejection sampling kept only {shortest} rows, with an effective sample size of "
                f"{diagnostics.effective_size:,.1f}. Lower resample_size, or sample another way."
            )
        tested = table.select(self._tested).to_native() if self._tested else X
        seeds = rng.integers(2**32, size=n_resamples).tolist()
        tasks = [
            (self.target_test, tested, y, *task) for task in zip(resamples, seeds, strict=True)
        ]
        results = run_tasks(apply_test, tasks, n_jobs=self.n_jobs, verbose=self.verbose)
        pvalues, statistics = np.array(results).T
        statistic, pvalue = float(np.median(statistics)), _draws.merge_pvalues(pvalues)
        return ResamplingResult(statistic, pvalue, pvalues, shortest, sampling, diagnostics)

    def _sampling(self) -> str:
        check_choice(self.sampling, "sampling", _draws.SAMPLINGS)
        if isinstance(self.resample_size, str):
            check_choice(self.resample_size, "resample_size", _RULES)
        else:
            check_count(self.resample_size, "resample_size")
        if self.resample_size == "bound" and self.sampling not in ("auto", "distinct"):
            raise ValueError('resample_size="bound" holds only for sampling="distinct".')
        if self.sampling != "auto":
            return self.sampling
        return "proportional" if self.resample_size == "auto" else "distinct"

    def _share_bound(self, weights: Any, shares: np.ndarray) -> float:
        if self.weight_bound is None:
            return shares.max()
        largest = np.asarray(weights, dtype=float).max()
        if not self.weight_bound >= largest:
            raise ValueError(f"weight_bound is {self.weight_bound}, but a weight is {largest:g}.")
        return shares.max() * self.weight_bound / largest

    def _size(
        self, X: Any, shares: np.ndarray, error: RatioError | None, sampling: str, draw: Callable
    ) -> int:
        n = len(shares)
        if not isinstance(self.resample_size, str):
            return int(self.resample_size)
        if self.resample_size == "sqrt":
            return int(np.sqrt(n))
        if self.resample_size == "heuristic":
            fit = self._fit_test(X, error)
            return _draws.heuristic_size(
                n, int(np.count_nonzero(shares)), lambda m, k: np.array([*map(fit, draw(m, k))])
            )
        if self.resample_size == "auto":
            size = _draws.automatic_size(shares, error, self.n_resamples, sampling)
            advice = "Collect more rows, of the target too if the ratio is estimated from them"
        else:
            moment = self.second_moment or max(1.0, n * float(shares @ shares))
            size = largest_size(n, moment, self.alpha, check_fraction(self.max_level, "max_level"))
            advice = "Raise max_level"
        if size < _SMALLEST:
            raise DegenerateWeightsError(
                f"With an effective sample size of {1 / (shares @ shares):,.1f}, resample_size="
                f'"{self.resample_size}" allows only {size} rows. {advice}.'
            )
        return min(size, int(np.count_nonzero(shares)))

    def _fit_test(self, X: Any, error: RatioError | None) -> Callable[[np.ndarray], float]:
        if self.goodness_of_fit is not None:
            return lambda rows: apply_test(self.goodness_of_fit, X, None, rows, self._seed)[0]
        if error is None:
            raise ValueError(
                'With a known ratio, resample_size="heuristic" needs goodness_of_fit: a function '
                "that gives a p-value that some rows come from the target."
            )
        return _draws.target_fit(error)


def _indexable(X: Any) -> Any:
    """Turn nested lists into an array, and leave frames and arrays alone."""
    return X if hasattr(X, "shape") else take_rows(X, np.arange(len(np.asarray(X, dtype=object))))
