"""How every kernel is compiled."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit


def kernel(function: Callable) -> Any:
    """Compile serially and without the GIL, for joblib threads; cache where a folder allows.

    numba does not refresh its cache when a callee in another file changes, so a kernel's
    helpers live in its own file.
    """
    # Full fastmath would assume that nothing is infinite.
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}}
    try:
        return njit(cache=True, **options)(function)
    except RuntimeError:  # A read-only install with no writable home.
        return njit(**options)(function)


def writable(array: np.ndarray) -> np.ndarray:
    """Keep to one compiled signature, also for a strided view or a worker's read-only array."""
    return array if array.flags.carray else np.array(array, order="C")
