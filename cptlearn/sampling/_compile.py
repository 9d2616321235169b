"""How every kernel is compiled."""

from collections.abc import Callable
from typing import Any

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
