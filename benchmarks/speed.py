"""Time every public entry point beside a peer: python -m benchmarks.speed"""

import subprocess
import sys
import tempfile
from functools import partial

from . import speed_iv, speed_shift, speed_tests
from .harness import main, seconds, show
from .targets_tests import in_new_process


def start_up():
    for code in ("import cptlearn", "import numba, sklearn.pipeline, sklearn.linear_model"):
        duration = seconds(partial(subprocess.check_call, [sys.executable, "-c", code]), 4)
        print(f"{code}: {show(duration)}")
    with tempfile.TemporaryDirectory() as cache:
        for label in ("First default test ever", "First default test of a later process"):
            call = "partial(cpt.conditional_permutation_test, *make_confounded(random_state=0))"
            in_new_process(f"once({label!r}, {call})", NUMBA_CACHE_DIR=cache)


if __name__ == "__main__":
    start_up()
    main(case for area in (speed_tests, speed_shift, speed_iv) for case in area.cases())
