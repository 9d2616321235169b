"""The conditional permutation test for causal-learn's searches.

Importing this module registers the test under the name ``"cpt"``.
"""

import traceback
from typing import Any

import joblib
import numpy as np
from causallearn.utils.cit import CIT_Base, register_ci_test

from ._defaults import run_for_search

CPT = "cpt"


class CausalLearnCPT(CIT_Base):
    """The test behind ``pc(data, indep_test=CPT, **options)``.

    Parameters
    ----------
    data : ndarray of shape (n, n_variables)
        The search's data.
    cache_path : str, optional
        causal-learn's own cache of p-values. Only those of this test, with these options and
        this data, are read from it.
    **options
        Passed to `conditional_permutation_test`. The defaults here are ``n_resamples=1999``,
        ``max_exceedances=20``, ``random_state=0`` and ``statistic="dcor"``, since a search drops
        an edge for good if the test misses its kind of dependence.

    Examples
    --------
    >>> import numpy as np
    >>> from causallearn.search.ConstraintBased.PC import pc
    >>> from cptlearn.interop.causallearn import CPT
    >>> chain = np.random.default_rng(0).normal(size=(300, 3)).cumsum(axis=1)
    >>> pc(chain, 0.01, CPT, show_progress=False).G.get_num_edges()
    2
    """

    def __init__(self, data: np.ndarray, cache_path: str | None = None, **options: Any) -> None:
        # causal-learn tells a test nothing of the search that it serves.
        if any(frame.f_code.co_name == "mvpc_alg" for frame, _ in traceback.walk_stack(None)):
            raise ValueError(
                "With mvpc=True, causal-learn tests every edge again by Fisher's z, which drops "
                'the nonlinear ones. Leave it out, and pass nan_policy="omit" to test each edge '
                "on its complete rows."
            )
        super().__init__(data, cache_path)
        self.options = {"statistic": "dcor"} | options
        self.method = CPT
        # causal-learn accepts any test's cache, and any data with the same first and last rows.
        self._prefix = f"{CPT} {joblib.hash((data, repr(sorted(self.options.items()))))} "

    def __call__(self, X: Any, Y: Any, condition_set: Any = None) -> float:
        """Give the p-value for columns `X` and `Y`, given the columns in `condition_set`."""
        *columns, key = self.get_formatted_XYZ_and_cachekey(X, Y, condition_set)
        key = self._prefix + key
        if key not in self.pvalue_cache:
            x, y, z = (self.data[:, list(part)] for part in columns)
            self.pvalue_cache[key] = run_for_search(x, y, z, self.options).pvalue
        return self.pvalue_cache[key]


register_ci_test(CPT, CausalLearnCPT)
