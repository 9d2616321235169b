"""The conditional permutation test for tigramite's PCMCI."""

from typing import Any

import numpy as np
from tigramite.independence_tests.independence_tests_base import CondIndTest

from ._defaults import run_for_search


class TigramiteCPT(CondIndTest):
    """A ``cond_ind_test`` for PCMCI.

    The rows of a time series are not independent, so the test is never exact here. It is near
    its level when the conditions include the past of at least one of the two variables, as in
    PCMCI's final stage, and too liberal when they do not, as in its first.

    Parameters
    ----------
    mask_type : str, optional
        As in tigramite's own tests.
    **options
        Passed to `conditional_permutation_test`. The defaults here are ``n_resamples=1999``,
        ``max_exceedances=20`` and ``random_state=0``.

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
        self.options = options
        super().__init__(mask_type=mask_type, significance="shuffle_test")

    def get_dependence_measure(
        self, array: np.ndarray, xyz: np.ndarray, data_type: Any = None
    ) -> float:
        """Run the test, and give its effect size."""
        x, y, z = (array[xyz == part].T for part in range(3))
        self._result = result = run_for_search(x, y, z, self.options)
        return result.statistic if result.estimate is None else result.estimate

    def get_shuffle_significance(self, *args: Any, **kwargs: Any) -> float:
        """Give the p-value; tigramite always asks for the measure of the same array first."""
        return self._result.pvalue
