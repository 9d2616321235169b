"""What a call leaves behind in the process, and what it survives.

The other tests start with BLAS at one thread, so these run where it has two.
"""

import os
import subprocess
import sys

import numpy as np
import pytest
from joblib import parallel_config

import cptlearn as cpt
from cptlearn._parallel import run_tasks


def run_python(*arguments, **variables):
    done = subprocess.run(
        [sys.executable, *arguments],
        env=os.environ | variables,
        capture_output=True,
        timeout=120,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


OVERLAP = """
import os, signal, threading
import numpy as np
from numba.core.compiler_lock import global_compiler_lock
from threadpoolctl import threadpool_info, threadpool_limits
from cptlearn._parallel import serial_blas

def counts():
    return {i["num_threads"] for i in threadpool_info() if i["user_api"] == "blas"}

def hold(context):
    entered, leave = threading.Event(), threading.Event()
    def wait():
        with context():
            entered.set()
            leave.wait()
    thread = threading.Thread(target=wait, daemon=True)
    thread.start()
    entered.wait()
    return lambda: (leave.set(), thread.join())

before = counts()
for last in ("main", "other"):
    with serial_blas():
        end = hold(serial_blas)
        if last == "main":
            end()
        assert counts() == {1}
    assert counts() == ({1} if last == "other" else before)
    end()
    assert counts() == before

end = hold(lambda: threadpool_limits(1))
assert counts() == {1}, "others can still set limits"
with serial_blas():
    end()
assert counts() == before

if hasattr(os, "fork"):
    end = hold(serial_blas)
    assert counts() == {1}
    threading.Timer(0.2, hold(lambda: global_compiler_lock)).start()
    if not (child := os.fork()):
        signal.alarm(20)
        with global_compiler_lock, serial_blas():
            np.ones((300, 300)) @ np.ones((300, 300))
        os._exit(counts() != before)
    assert os.waitpid(child, 0)[1] == 0
    end()
assert counts() == before
"""


def test_overlapping_calls_and_forks_leave_blas_as_it_was():
    run_python("-c", OVERLAP, OPENBLAS_NUM_THREADS="2", OMP_NUM_THREADS="2")


def double(x):
    return 2 * x


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_damaged_cache_is_written_again(suffix, tmp_path, monkeypatch):
    from numba import config

    from cptlearn._compile import kernel

    monkeypatch.setattr(config, "CACHE_DIR", str(tmp_path))
    assert kernel(double)(1) == 2
    (path,) = tmp_path.rglob(f"*.{suffix}")
    path.write_bytes(path.read_bytes()[:30])
    for hits in (0, 1):
        compiled = kernel(double)
        assert compiled(2) == 4 and len(compiled.stats.cache_hits) == hits


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_progress_on_a_backend_that_cannot_stream():
    with parallel_config("multiprocessing"):
        assert run_tasks(pow, [(2, 3), (3, 2)], n_jobs=2, verbose=1) == [8, 9]


@pytest.mark.slow
def test_the_selector_outlives_dask_workers(tmp_path):
    distributed = pytest.importorskip("distributed")

    class Fatal(cpt.GCM):
        """Ends the worker that first meets each of two features."""

        def prepare(self, problem):
            mark = tmp_path / str(problem.x.names[0])
            if os.getpid() != parent and mark.name in ("3", "9") and not mark.exists():
                mark.touch()
                os._exit(1)
            return super().prepare(problem)

    parent = os.getpid()
    X, y, _ = cpt.datasets.make_sparse_regression(300, 12, n_signals=3, random_state=0)
    tester = cpt.ConditionalPermutationTest(statistic=Fatal())
    selector = cpt.ConditionalSelector(tester, random_state=0, n_jobs=2)
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        distributed.LocalCluster(n_workers=2, **options) as cluster,
        distributed.Client(cluster),
        parallel_config("dask"),
    ):
        spread = selector.fit(X, y).pvalues_
    assert len(list(tmp_path.iterdir())) == 2
    np.testing.assert_array_equal(spread, selector.set_params(n_jobs=1).fit(X, y).pvalues_)
