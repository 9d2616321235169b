"""Redraw every published experiment: python -m benchmarks.papers [FOLDER] [SHARE_OF_RUNS]"""

import sys
from pathlib import Path

from . import papers_cpt, papers_iv, papers_shift, validity_tests
from .targets_tests import sachs

if __name__ == "__main__":
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else "docs/figures")
    folder.mkdir(parents=True, exist_ok=True)
    share = float(sys.argv[2]) if len(sys.argv) > 2 else 1.0
    for paper in (papers_cpt, papers_shift, papers_iv):
        paper.reproduce(folder, share)
    if share >= 1:
        validity_tests.hiv(1)
        validity_tests.hiv_peers(1)
        print(*sachs())
