"""Share tasks out through joblib, in order, with an optional progress bar."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, TypeVar

from joblib import effective_n_jobs
from joblib.parallel import get_active_backend
from sklearn import get_config, set_config
from sklearn.utils.parallel import Parallel, delayed
from threadpoolctl import ThreadpoolController

Result = TypeVar("Result")


def run_tasks(
    function: Callable[..., Result],
    tasks: Sequence[tuple],
    *,
    n_jobs: int | None = None,
    verbose: int = 0,
    label: str = "",
    **backend: str,
) -> list[Result]:
    """Call `function(*task)` for each task; `backend` is joblib's `prefer` or `require`."""
    if len(tasks) < 2 or effective_n_jobs(n_jobs) == 1:
        results: Iterable[Result] = (function(*task) for task in tasks)
    elif getattr(get_active_backend(**backend)[0], "uses_threads", False):
        results = _on_threads(function, tasks, effective_n_jobs(n_jobs))
    else:
        parallel = Parallel(n_jobs, return_as="generator" if verbose else "list", **backend)
        results = parallel(delayed(function)(*task) for task in tasks)
    if verbose:
        from tqdm.auto import tqdm

        results = tqdm(results, total=len(tasks), desc=label)
    return list(results)


def _on_threads(
    function: Callable[..., Result], tasks: Sequence[tuple], n_threads: int
) -> Iterator[Result]:
    """joblib's own threads are asked for results every 10 ms, longer than many whole tests."""
    pool = ThreadPoolExecutor(n_threads, initializer=partial(set_config, **get_config()))
    try:
        yield from pool.map(lambda task: function(*task), tasks)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


class _BlasLimit:
    """Counts callers, since the limit is process-wide and calls from threads overlap."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.callers = 0
        self.limiter: Any = None


_limit = _BlasLimit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: setattr(_limit, "lock", threading.Lock()))


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS on one thread: its pool fights ours, and its rounding varies with its size."""
    with _limit.lock:
        if not _limit.callers:
            _limit.limiter = _controller().limit(limits=1)
        _limit.callers += 1
    try:
        yield
    finally:
        with _limit.lock:
            _limit.callers -= 1
            if not _limit.callers:
                _limit.limiter.restore_original_limits()
