"""`IVRegression` beside pyfixest, with two sets of fixed effects and two-way clusters.

python -m benchmarks.speed_panel [rows]
"""

import os
import sys

import numpy as np
import pandas as pd

from benchmarks.harness import peak_megabytes, seconds, show
from cptlearn.iv import IVRegression


def panel(n_rows, stay):
    """Workers of about 20 rows each, a share `stay` of which are at their home firm."""
    rng = np.random.default_rng(0)
    n_workers, n_firms = n_rows * 49 // 1000, n_rows // 1000
    worker, firm = rng.integers(n_workers, size=n_rows), rng.integers(n_firms, size=n_rows)
    firm = np.where(rng.random(n_rows) < stay, worker % n_firms, firm)
    levels = rng.normal(size=n_workers)[worker] + rng.normal(size=n_firms)[firm]
    z, w, hidden, noise = rng.normal(size=(4, n_rows)) + levels
    x = z + w + hidden + noise
    y = x + w + hidden + z * (rng.normal(size=n_firms)[firm] + rng.normal(size=n_workers)[worker])
    return pd.DataFrame({"y": y, "x": x, "z": z, "w": w, "worker": worker, "firm": firm})


def ours(table):
    iv = IVRegression(categorical_features=["worker", "firm"]).fit(
        table.x,
        table.y,
        instruments=table.z,
        given=table[["w", "worker", "firm"]],
        groups=table[["worker", "firm"]],
    )
    iv.conf_int()
    return np.array([iv.coef_[0], iv.stderr_[0]])


def peer(table):
    import pyfixest

    fit = pyfixest.feols("y ~ w | worker + firm | x ~ z", table, vcov={"CRV1": "worker + firm"})
    return np.array([fit.coef()["x"], fit.se()["x"]])


def main(n_rows=1_000_000):
    # pyfixest's threads are out of threadpoolctl's reach.
    os.environ["RAYON_NUM_THREADS"] = os.environ["NUMBA_NUM_THREADS"] = "1"
    print("| panel | time | peak memory | pyfixest | ratio | gap in estimate | gap in error |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name, stay in (("firms at random", 0), ("95% at the home firm", 0.95)):
        table = panel(int(n_rows), stay)
        gaps = np.abs(ours(table) / peer(table) - 1)
        memory = peak_megabytes(lambda table=table: ours(table))
        own, other = (seconds(lambda f=f, table=table: f(table), 3) for f in (ours, peer))
        cells = f"{show(own)} | {memory:,.0f} MB | {show(other)} | {other / own:.1f}x"
        print(f"| {name} | {cells} | {gaps[0]:.0e} | {gaps[1]:.0e} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
