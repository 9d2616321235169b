"""How every kernel is compiled."""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from numba import njit
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock

# A child that is forked while another thread compiles would wait for that thread for ever.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


class _Cache(FunctionCache):
    """numba's cache, except that a damaged file or a full disk costs only a compilation."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # Unpickling damaged bytes can raise anything.
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):
            super().save_overload(sig, data)


def kernel(function: Callable) -> Any:
    """Compile serially and without the GIL, for joblib threads; cache where a folder allows.

    numba does not refresh its cache when a callee in another file changes, so a kernel's
    helpers live in its own file.
    """
    # Full fastmath would assume that nothing is infinite.
    compiled = njit(nogil=True, error_model="numpy", fastmath={"contract"})(function)
    with suppress(RuntimeError):  # A read-only install with no writable home.
        compiled._cache = _Cache(function)
    return compiled


def writable(array: np.ndarray) -> np.ndarray:
    """Keep to one compiled signature, also for a strided view or a worker's read-only array."""
    return array if array.flags.carray else np.array(array, order="C")
