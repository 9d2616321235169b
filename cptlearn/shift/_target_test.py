"""One way to call every kind of test on some rows."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator

from .._tables import read_numbers, read_table, take_rows
from ..learning import seeded_clone


def apply_test(test: Any, X: Any, y: Any, rows: np.ndarray, seed: int) -> tuple[float, float]:
    """Give the p-value on `rows`, and the statistic if the test reports a single one."""
    data = [take_rows(part, rows) for part in (X, y) if part is not None]
    if hasattr(test, "test"):
        frozen = isinstance(test, FrozenEstimator)
        result = (test if frozen else seeded_clone(test, seed).fit(data[0])).test(*data)
    elif not callable(test):
        raise ValueError(f"target_test must be a function or a tester, not {test!r}.")
    elif _is_from_scipy(test):
        names = "A table for a SciPy test", "y"
        tables = [read_numbers(p, name, finite=False) for p, name in zip(data, names, strict=False)]
        result = test(*np.hstack([table.values for table in tables]).T)
    else:
        result = test(*data)
    pvalue = np.asarray(getattr(result, "pvalue", result))
    if pvalue.size != 1 or pvalue.dtype.kind not in "fiu":
        raise ValueError(
            f"The test must return one p-value, or a result with one as pvalue, not {result!r}."
        )
    if np.isnan(pvalue.item()) and _has_nothing_to_test(test, data):
        return 1.0, np.nan
    if not 0 <= pvalue.item() <= 1:
        raise ValueError(
            f"The test gave the p-value {pvalue.item()} on a resample of {len(rows)} rows, but "
            "it must be from 0 to 1. If the table has gaps, drop or fill those rows. If a resample "
            "can leave your function nothing to test, such as an empty group, return 1 there."
        )
    statistic = np.asarray(getattr(result, "statistic", np.nan))
    return pvalue.item(), statistic.item() if statistic.size == 1 else np.nan


def _has_nothing_to_test(test: Any, data: list) -> bool:
    """Whether the test surely read a constant column, which explains a NaN."""
    values = np.hstack([read_table(part).values for part in data])
    constant = np.ptp(values, axis=0) == 0
    # SciPy's tests read every column; any other may have failed on a column that varies.
    surely = constant.any() if _is_from_scipy(test) else constant.all()
    return bool(surely and np.isfinite(values).all())


def _is_from_scipy(test: Any) -> bool:
    function = test.func if isinstance(test, partial) else test
    return (getattr(function, "__module__", None) or "").startswith("scipy.stats")
