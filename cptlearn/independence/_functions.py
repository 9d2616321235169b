"""The two tests as single calls, in the manner of scipy.stats."""

from typing import Any

import numpy as np

from .._random import RandomState, draw_seed
from .._tables import Table, check_aligned, column_names, listed, read_table
from ..results import IndependenceResult
from ._engine import Options, run_test


def read_inputs(
    x: Any, z: Any, categorical_features: Any, conditional: Any, **others: Any
) -> tuple[Table, Table]:
    """Read x and Z; `categorical_features` names columns of Z, or x by its own label."""
    check_aligned(x=x, z=z, **others, law=getattr(conditional, "labelled", None))
    x_names = () if categorical_features is None else column_names(x, "x")
    z_names = () if categorical_features is None or z is None else column_names(z, "z")
    named = listed(categorical_features, x_names + z_names)
    own = [label for label in named if isinstance(label, str | tuple) and label in x_names]
    table = read_table(x, "x", own)
    if z is None:
        return table, Table(np.empty((len(table), 0)), (), ())
    named = [label for label in named if label not in own]
    return table, read_table(z, "z", named or getattr(conditional, "categorical_features", None))


def conditional_permutation_test(
    x: Any,
    y: Any,
    z: Any = None,
    *,
    conditional: Any = None,
    statistic: Any = "gcm",
    n_resamples: int = 9999,
    alternative: str = "two-sided",
    groups: Any = None,
    nan_policy: str = "raise",
    n_sweeps: int | str = "auto",
    pairing: str = "auto",
    strata: Any = None,
    max_exceedances: int | None = None,
    assume_sparse: bool = False,
    categorical_features: Any = None,
    random_state: RandomState = None,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> IndependenceResult:
    """Test whether x is independent of y given Z, by permuting x as its law given Z allows.

    This is the conditional permutation test of [1]_. Its level is exact if the law is known, and
    approximate if it is learned.

    Parameters
    ----------
    x : array-like of shape (n,) or (n, n_columns)
        The variable to test; several columns are permuted together.
    y : array-like of shape (n,) or (n, n_outputs)
        The outcome, numeric or categorical.
    z : array-like or data frame of shape (n, n_confounders), optional
        What is accounted for. It may hold text, categories, dates and gaps. With none, this is
        the ordinary permutation test.
    conditional : estimator or Distribution, optional
        The law of x given Z, or a model of it; by default `AutoConditional`. A model, or a
        pipeline or search that ends in one, is cloned and cross-fitted. A ``FrozenEstimator``
        is not refitted.
    statistic : str, Statistic or callable, default="gcm"
        "gcm", "correlation", "residual_correlation", "hsic", "dcor", an object such as
        `HoldoutLoss`, or ``T(x, y, z)``, which gets x and y as arrays and z as a table of its
        own type. Only "gcm", "hsic" and "dcor" stay near their level when the law is a little off.
    n_resamples : int, default=9999
        The number of copies of x.
    alternative : {"two-sided", "greater", "less"}, default="two-sided"
        "two-sided" compares absolute values. Use "greater" for a function whose larger values
        are more evidence but that can be negative.
    groups : array-like of shape (n,), optional
        Labels of rows that depend on each other, such as one patient's visits.
    nan_policy : {"raise", "omit"}, default="raise"
        What to do with rows whose x or y is NaN or inf.
    n_sweeps : int or "auto", default="auto"
        The sampler's sweeps; see `sample_permutations`.
    pairing : {"auto", "uniform"}, default="auto"
        Pair rows whose laws are alike, or at random as in Algorithm 1 of [1]_.
    strata : array-like of shape (n,), optional
        Only rows with the same label trade places, and the labels are accounted for like Z. If
        Z is constant within each, no model is needed and the test is exact.
    max_exceedances : int, optional
        Stop once this many copies reach the observed statistic [2]_. The p-value stays valid,
        with a relative error near ``1 / sqrt(max_exceedances)``.
    assume_sparse : bool, default=False
        Your word that only a few columns of z matter. By default the test allows for slight
        effects of all of them, which costs much of its power when columns are as many as rows.
    categorical_features : column labels or positions, optional
        Numeric columns of z that hold categories, such as site codes. x's own label counts too.
    random_state : int, RandomState or Generator, optional
        The seed.
    n_jobs : int, optional
        The number of threads. It never changes the result.
    verbose : int, default=0
        Show a progress bar.

    Returns
    -------
    IndependenceResult

    References
    ----------
    .. [1] Berrett, Wang, Barber and Samworth (2020). The conditional permutation test for
       independence while controlling for confounders. JRSS B 82(1), 175-197.
    .. [2] Besag and Clifford (1991). Sequential Monte Carlo p-values. Biometrika 78(2), 301-304.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from cptlearn import conditional_permutation_test
    >>> table, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> conditional_permutation_test(table.bmi, y, table.drop(columns="bmi"), random_state=0).pvalue
    0.0001
    """
    options = Options(
        "permutation",
        conditional,
        statistic,
        n_resamples,
        alternative,
        nan_policy,
        max_exceedances,
        n_jobs,
        verbose,
        assume_sparse,
        n_sweeps,
        pairing,
    )
    x, z = read_inputs(x, z, categorical_features, conditional, y=y, groups=groups, strata=strata)
    seed = draw_seed(random_state)
    return run_test(x, read_table(y, "y"), z, options, seed, groups=groups, strata=strata)


def conditional_randomization_test(
    x: Any,
    y: Any,
    z: Any = None,
    *,
    conditional: Any = None,
    statistic: Any = "gcm",
    n_resamples: int = 9999,
    alternative: str = "two-sided",
    groups: Any = None,
    nan_policy: str = "raise",
    max_exceedances: int | None = None,
    assume_sparse: bool = False,
    categorical_features: Any = None,
    random_state: RandomState = None,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> IndependenceResult:
    """Test whether x is independent of y given Z, by drawing x afresh from its law given Z.

    This is the conditional randomization test of [1]_. It has slightly more power than the
    permutation test, and depends more on the law being right. With no Z and no known law, the
    copies are ordinary permutations.

    Parameters
    ----------
    x, y, z : array-like or data frame
        The variable to test, the outcome, and what is accounted for.
    conditional, statistic, n_resamples, alternative, groups, nan_policy
        As in `conditional_permutation_test`.
    max_exceedances, assume_sparse, categorical_features, random_state, n_jobs, verbose
        As in `conditional_permutation_test`.

    Returns
    -------
    IndependenceResult

    References
    ----------
    .. [1] Candes, Fan, Janson and Lv (2018). Panning for gold: 'model-X' knockoffs for high
       dimensional controlled variable selection. JRSS B 80(3), 551-577.

    Examples
    --------
    >>> import numpy as np
    >>> from cptlearn import Gaussian, conditional_randomization_test
    >>> z, u, v = np.random.default_rng(0).normal(size=(3, 200))
    >>> result = conditional_randomization_test(
    ...     z + u, z + u + v, z, conditional=Gaussian(z, 1), n_resamples=999, random_state=0
    ... )
    >>> result.pvalue, result.exact
    (0.001, True)
    """
    options = Options(
        "randomization",
        conditional,
        statistic,
        n_resamples,
        alternative,
        nan_policy,
        max_exceedances,
        n_jobs,
        verbose,
        assume_sparse,
    )
    x, z = read_inputs(x, z, categorical_features, conditional, y=y, groups=groups)
    return run_test(x, read_table(y, "y"), z, options, draw_seed(random_state), groups=groups)
