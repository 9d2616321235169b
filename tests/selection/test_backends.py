"""One result, whoever does the work."""

import multiprocessing
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from joblib import parallel_config

import cptlearn as cpt
from cptlearn.datasets import make_confounded, make_sparse_regression
from cptlearn.selection._study import Study


def select(n_jobs=None):
    X, y, _ = make_sparse_regression(300, 40, n_signals=5, effect=0.3, random_state=0)
    selector = cpt.ConditionalSelector(random_state=0, n_jobs=n_jobs).fit(X, y)
    return np.r_[selector.pvalues_, selector.statistics_]


def single(seed):
    return cpt.conditional_permutation_test(
        *make_confounded(200, random_state=seed), n_resamples=499, random_state=seed
    ).pvalue


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_joblib_backends(backend):
    with parallel_config(backend):
        np.testing.assert_array_equal(select(2), select(1))


def test_dask_cluster_gets_the_data_once(monkeypatch):
    distributed = pytest.importorskip("distributed")
    sent = []
    monkeypatch.setattr(
        Study, "__getstate__", lambda self: sent.append(1) or self.__dict__, raising=False
    )
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with (
        distributed.LocalCluster(**options) as cluster,
        distributed.Client(cluster),
        parallel_config("dask"),
    ):
        spread = select(2)
    np.testing.assert_array_equal(spread, select(1))
    assert 1 <= len(sent) <= 2


def test_concurrent_calls_from_threads():
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(single, range(8))) == list(map(single, range(8)))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_calls_after_a_fork():
    expected = list(map(single, range(2)))
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert pool.map_async(single, range(2)).get(120) == expected


LONG_RUN = """
import signal, joblib, cptlearn
signal.signal(signal.SIGINT, signal.default_int_handler)
X, y, _ = cptlearn.datasets.make_sparse_regression(2000, 8, n_signals=8, effect=1)
cptlearn.conditional_permutation_test(X[:, 0], y, X[:, 1:], n_resamples=9)
print(flush=True)
with joblib.parallel_config({backend!r}):
    cptlearn.ConditionalSelector(n_resamples=10**8, n_jobs={n_jobs}).fit(X, y)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
@pytest.mark.parametrize(("backend", "n_jobs"), [("loky", 1), ("threading", 2), ("loky", 2)])
def test_ctrl_c_stops_a_run_that_would_take_hours(backend, n_jobs):
    script = LONG_RUN.format(backend=backend, n_jobs=n_jobs)
    with subprocess.Popen(
        [sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        try:
            process.stdout.readline()
            time.sleep(1.5)
            process.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in process.communicate(timeout=60)[1]
        finally:
            process.kill()
