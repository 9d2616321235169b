"""The package works where nothing can be written, and keeps to its stated memory."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import cptlearn

CALL = "import cptlearn; cptlearn.conditional_permutation_test(range(30), range(30))"


def run(code, folder, **environment):
    return subprocess.check_output(
        [sys.executable, "-c", code], cwd=folder, env=os.environ | environment, text=True
    )


def test_a_later_process_loads_the_kernels_from_the_cache(tmp_path):
    options = {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_DEBUG_CACHE": "1"}
    first, second = (run(CALL, Path(cptlearn.__file__).parents[1], **options) for _ in range(2))
    assert "data saved" in first and "data loaded" in second and "data saved" not in second


def test_an_install_with_no_writable_cache_folder(tmp_path):
    package = tmp_path / "cptlearn"
    shutil.copytree(
        Path(cptlearn.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__")
    )
    # A file where each cache folder should be stops even the root user.
    for module in package.rglob("__init__.py"):
        module.with_name("__pycache__").touch()
    blocked = package / "__pycache__"
    places = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked))
    assert run(f"{CALL}; print(cptlearn.__file__)", tmp_path, **places).startswith(str(package))
    assert not list(tmp_path.rglob("*.nbi"))


CAPPED = """
import resource, numpy as np, cptlearn as cpt
z, u, v = np.random.default_rng(0).normal(size=(3, 10**6))
options = dict(conditional=cpt.GaussianLinear(), statistic="correlation", n_resamples=999)
cpt.conditional_permutation_test(z[:5000] + u[:5000], v[:5000], z[:5000], **options)
resource.setrlimit(resource.RLIMIT_DATA, (1_500_000_000, -1))
print(cpt.conditional_permutation_test(z + u, z + v + u / 50, z, **options).pvalue)
try:
    cpt.sample_permutations(u, cpt.Gaussian(0, 1), 999)
except ValueError as error:
    print(error)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="sets a memory cap")
def test_a_million_rows_under_a_memory_cap():
    printed = run(CAPPED, Path(cptlearn.__file__).parents[1])
    assert printed.startswith("0.001") and "the limit is 4 GiB" in printed
