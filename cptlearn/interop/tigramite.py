"""The conditional permutation test for tigramite's PCMCI."""

import inspect
from typing import Any

import numpy as np
from tigramite.independence_tests.independence_tests_base import CondIndTest

from .._parallel import serial_blas
from .._tables import Table, read_table
from ..conditional import check_conditional, law_from_own_rows
from ..learning import Design
from ._defaults import run_for_search

_BASE_OPTIONS = frozenset(inspect.signature(CondIndTest).parameters)
_SHARED_OPTIONS = {"seed": "random_state", "sig_samples": "n_resamples"}


class TigramiteCPT(CondIndTest):
    """A ``cond_ind_test`` for PCMCI.

    The rows of a time series are not independent, so the test is never exact here. It is near
    its level when the conditions include the past of at least one of the two variables, as in
    PCMCI's final stage, and too liberal when they do not, as in its first.

    Variables that ``data_type`` marks as discrete are read as classes. With the default statistic,
    ``val_matrix`` holds correlations of residuals: for several classes or columns, the largest in
    size, with no sign.

    Parameters
    ----------
    mask_type : str, optional
        As in tigramite's own tests.
    **options
        Those of tigramite's ``CondIndTest``, where ``seed`` is the ``random_state`` and
        ``sig_samples`` the ``n_resamples``. The others go to `conditional_permutation_test`. The
        defaults here are ``n_resamples=1999``, ``max_exceedances=20`` and ``random_state=0``.

    Examples
    --------
    >>> import numpy as np
    >>> from tigramite.data_processing import DataFrame
    >>> from tigramite.pcmci import PCMCI
    >>> from cptlearn.interop.tigramite import TigramiteCPT
    >>> series = np.random.default_rng(0).normal(size=(300, 2))
    >>> series[1:, 1] += series[:-1, 0]
    >>> found = PCMCI(DataFrame(series), TigramiteCPT()).run_pcmci(tau_max=1, pc_alpha=0.05)
    >>> str(found["graph"][0, 1, 1])
    '-->'
    """

    measure = "cpt"
    two_sided = True

    def __init__(self, mask_type: str | None = None, **options: Any) -> None:
        base = {name: options.pop(name) for name in _BASE_OPTIONS & set(options)}
        if base.get("sig_blocklength") is not None:
            raise ValueError("This test shuffles no blocks, so leave sig_blocklength out.")
        shared = {own: base[name] for name, own in _SHARED_OPTIONS.items() if name in base}
        self.options = shared | options
        if (
            base.get("significance", "analytic") == "analytic"
        ):  # Its default means a test's own way.
            base["significance"] = "shuffle_test"
        # A law is more than its residuals, so there are none to keep for later.
        super().__init__(mask_type=mask_type, **base | {"recycle_residuals": False})

    def get_dependence_measure(
        self, array: np.ndarray, xyz: np.ndarray, data_type: np.ndarray | None = None
    ) -> float:
        """Run the test, and give its effect size."""
        x, y, z = (_read(array, xyz == part, data_type) for part in range(3))
        self._result = result = run_for_search(x, y, z, self.options)
        if result.estimate is not None:
            return result.estimate
        if result.statistic_name == "gcm":  # It is near sqrt(n) times a correlation.
            return min(1.0, result.statistic / result.n_rows**0.5)
        return result.statistic

    def get_shuffle_significance(self, *args: Any, **kwargs: Any) -> float:
        """Give the p-value; tigramite always asks for the measure of the same array first."""
        return self._result.pvalue

    def get_model_selection_criterion(self, j: int, parents: list, tau_max: int = 0) -> float:
        """Give minus the held-out log likelihood of variable `j`, for choosing ``pc_alpha``."""
        array, xyz, _, data_type = self._get_array([(j, 0)], [(j, 0)], parents, tau_max)
        x, z = (_read(array, xyz == part, data_type) for part in (1, 2))
        z = z if parents else read_table(np.zeros((len(x), 1)))
        model = check_conditional(self.options.get("conditional"))
        with serial_blas():  # One seed gives every set of parents the same folds.
            law = law_from_own_rows(model, Design(z), x, None, seed=0).law
        return -float(law.log_density(x.labels(0)).sum())


def _read(array: np.ndarray, wanted: np.ndarray, data_type: np.ndarray | None) -> Table:
    discrete = [] if data_type is None else np.flatnonzero(data_type[wanted].all(axis=1)).tolist()
    return read_table(array[wanted].T, categorical_features=discrete)
