"""Share tasks out through joblib, in order, with an optional progress bar."""

import os
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from functools import cache, partial
from typing import Any, TypeVar

from joblib import effective_n_jobs
from joblib.parallel import get_active_backend
from sklearn import get_config, set_config
from sklearn.utils.parallel import Parallel, delayed
from threadpoolctl import LibController, ThreadpoolController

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
    elif getattr(active := get_active_backend(**backend)[0], "uses_threads", False):
        results = _on_threads(function, tasks, effective_n_jobs(n_jobs))
    else:
        if hasattr(active, "client"):
            function, tasks = _rejoin, _for_dask(active.client, function, tasks)
        streaming = verbose and active.supports_return_generator
        parallel = Parallel(n_jobs, return_as="generator" if streaming else "list", **backend)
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


def _for_dask(client: Any, function: Callable, tasks: Sequence[tuple]) -> list[tuple]:
    """Send once what the tasks share, in a way that outlives a worker.

    joblib scatters large arguments, and scattered data dies with its worker. A task's result is
    computed again. Arguments travel inside a `partial`, where joblib does not look for them.
    """
    shared = {k: part for k, part in enumerate(tasks[0]) if all(t[k] is part for t in tasks)}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")  # Its advice is to scatter.
        held = client.submit(partial(tuple, [function, shared]), pure=False)
    own = ({k: part for k, part in enumerate(task) if k not in shared} for task in tasks)
    return [(held, partial(dict, parts)) for parts in own]


def _rejoin(held: tuple[Callable, dict], own: Callable[[], dict]) -> Any:
    function, arguments = held[0], held[1] | own()
    return function(*(arguments[k] for k in range(len(arguments))))


@cache
def _libraries() -> tuple[ThreadpoolController, ThreadpoolController]:
    """Give the BLAS libraries whose limit is the whole process's, and those with one a thread."""
    blas = ThreadpoolController().select(user_api="blas")
    paths: dict[bool, list[str]] = {False: [], True: []}
    for info in blas.info():
        per_thread = info["internal_api"] == "mkl" or info.get("threading_layer") == "openmp"
        paths[per_thread].append(info["filepath"])
    return blas.select(filepath=paths[False]), blas.select(filepath=paths[True])


class _ProcessLimit:
    """One limit for calls that overlap: the first sets it; the last, on any thread, lifts it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.callers: list[int] = []
        self._originals: list[tuple[LibController, int]] = []

    def enter(self) -> None:
        with self.lock:
            if not self.callers:
                # A library at one thread may be under another's limit, which we must not restore.
                counts = [(lib, lib.num_threads) for lib in _libraries()[0].lib_controllers]
                self._originals = [(lib, count) for lib, count in counts if count > 1]
                self._set([(lib, 1) for lib, _ in self._originals])
            self.callers.append(threading.get_ident())

    def leave(self) -> None:
        with self.lock:
            self.callers.remove(threading.get_ident())
            if not self.callers:
                self._set(self._originals)

    def after_fork(self) -> None:
        """Forget the other threads' calls, which never end in the child."""
        before, self.callers = self.callers, [c for c in self.callers if c == threading.get_ident()]
        if before and not self.callers:
            self._set(self._originals)
        self.lock.release()

    @staticmethod
    def _set(counts: list[tuple[LibController, int]]) -> None:
        for library, count in counts:
            library.set_num_threads(count)
        if counts:
            # threadpoolctl now ignores all other threads, until this one leaves a context.
            with _libraries()[0].limit():
                pass


_limit = _ProcessLimit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_limit.lock.acquire,
        after_in_parent=_limit.lock.release,
        after_in_child=_limit.after_fork,
    )


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS on one thread: its pool fights ours, and its rounding varies with its size."""
    _limit.enter()
    try:
        per_thread = _libraries()[1]
        with per_thread.limit(limits=1) if len(per_thread) else nullcontext():
            yield
    finally:
        _limit.leave()
