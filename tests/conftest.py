import os
from pathlib import Path

# Test workers already fill the cores, so native thread pools would only fight each other.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(variable, "1")
os.environ.setdefault("MPLBACKEND", "Agg")

import pytest  # noqa: E402


@pytest.fixture(scope="session")
def data_file():
    """Find a public data file in the folder that CPTLEARN_DATA names, or skip the test."""

    def find(name):
        path = Path(os.environ.get("CPTLEARN_DATA", "")) / name
        if not path.is_file():
            pytest.skip(f"{name} is not in the folder that CPTLEARN_DATA names")
        return path

    return find
