"""Time a call beside its peer in one run, and print the rows as Markdown."""

import time
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass

import pandas as pd
import polars as pl
from threadpoolctl import threadpool_limits

HEADER = (
    "| entry point | input | NumPy | pandas | polars | peak memory | peer | peer time | ratio |\n"
    "|---|---|--:|--:|--:|--:|---|--:|--:|"
)


@dataclass
class Case:
    """One row of the speed table.

    `ours` is called with the arrays in `data`, once in each container; `peer` with the arrays.
    """

    name: str
    size: str
    data: tuple
    ours: Callable
    peer_name: str = ""
    peer: Callable | None = None
    containers: bool = True


def seconds(call, budget=1.0):
    """The best of as many runs as fit in `budget` seconds, on one core."""
    times = []
    with threadpool_limits(1):
        while not times or (sum(times) < budget and len(times) < 20):
            start = time.perf_counter()
            call()
            times.append(time.perf_counter() - start)
    return min(times)


def peak_megabytes(call):
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def show(duration):
    return f"{duration * 1e3:.3g} ms" if duration < 0.9995 else f"{duration:.3g} s"


def _convert(array, library):
    if array.ndim == 1:
        return library.Series(array)
    return library.DataFrame({f"c{j}": column for j, column in enumerate(array.T)})


def run(case):
    """Measure one case and give its row. The memory run comes first, and warms the caches."""
    memory = peak_megabytes(lambda: case.ours(*case.data))
    inputs = [case.data]
    if case.containers:
        inputs += [[_convert(array, library) for array in case.data] for library in (pd, pl)]
    times = [seconds(lambda data=data: case.ours(*data), 0.4) for data in inputs]
    cells = [case.name, case.size, *map(show, times), *[""] * (3 - len(times)), f"{memory:,.1f} MB"]
    if case.peer is None:
        return "| " + " | ".join([*cells, "", "", ""]) + " |"
    peer = seconds(lambda: case.peer(*case.data))
    return (
        "| " + " | ".join([*cells, case.peer_name, show(peer), f"{peer / times[0]:,.1f}x"]) + " |"
    )


def main(cases):
    print(HEADER)
    for case in cases:
        print(run(case), flush=True)
