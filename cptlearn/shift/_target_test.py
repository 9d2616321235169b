"""One way to call every kind of test on some rows."""

from functools import partial
from typing import Any

import numpy as np

from .._tables import read_table, take_rows
from ..conditional import seeded_clone


def apply_test(test: Any, X: Any, y: Any, rows: np.ndarray, seed: int) -> tuple[float, float]:
    """Give the p-value on `rows`, and the statistic if the test reports a single one."""
    data = [take_rows(part, rows) for part in (X, y) if part is not None]
    if hasattr(test, "test"):
        result = seeded_clone(test, seed).fit(data[0]).test(*data)
    elif not callable(test):
        raise ValueError(f"target_test must be a function or a tester, not {test!r}.")
    elif _is_from_scipy(test):
        table = read_table(data[0])
        result = test(*map(table.labels, range(table.shape[1])), *data[1:])
    else:
        result = test(*data)
    pvalue = np.asarray(getattr(result, "pvalue", result))
    if pvalue.size != 1 or pvalue.dtype.kind not in "fiu":
        raise ValueError(
            f"The test must return one p-value, or a result with one as pvalue, not {result!r}."
        )
    if not 0 <= pvalue.item() <= 1:
        raise ValueError(
            f"The test gave the p-value {pvalue.item()} on a resample of {len(rows)} rows. If it "
            "is NaN, drop rows with gaps, or have the test return 1 when a column is constant."
        )
    statistic = np.asarray(getattr(result, "statistic", np.nan))
    return pvalue.item(), statistic.item() if statistic.size == 1 else np.nan


def _is_from_scipy(test: Any) -> bool:
    function = test.func if isinstance(test, partial) else test
    return (getattr(function, "__module__", None) or "").startswith("scipy.stats")
