"""The experiments of Berrett, Wang, Barber and Samworth (2020)."""

from functools import partial
from pathlib import Path

import numpy as np

import cptlearn as cpt
from cptlearn.plotting import get_axes

from . import real_data


def row(*cells):
    print(*(f"{cell:.3f}" if isinstance(cell, float) else cell for cell in cells), sep=" | ")


N, P = 50, 20
TESTS = {
    "CPT": partial(cpt.conditional_permutation_test, pairing="uniform", n_sweeps=50),
    "CRT": cpt.conditional_randomization_test,
}
MISSPECIFIED = {
    "quadratic": (0.15, lambda h, t: h + t * h**2),
    "cubic": (0.025, lambda h, t: h - t * h**3),
    "tanh": (1.0, lambda h, t: np.tanh(t * h) / t if t else h),
}


def _rates(runs, draw):
    """Give each test's rejection rate; `draw` gives x, y and the mean that the test assumes."""
    hits = np.zeros(2)
    for k in range(runs):
        rng = np.random.default_rng(k)
        Z, b, a = rng.normal(size=(N, P)), rng.normal(size=P), rng.normal(size=P) / P
        x, y, mean = draw(rng, Z, b, Z @ a + rng.normal(size=N))
        options = {"statistic": "correlation", "n_resamples": 500, "random_state": k}
        law = cpt.Gaussian(mean, 1)
        hits += [test(x, y, conditional=law, **options).pvalue <= 0.05 for test in TESTS.values()]
    return hits / runs


def _misspecified(rng, Z, b, y, mean, t):
    return mean(Z @ b, t) + rng.normal(size=N), y, Z @ b


def _estimated(rng, Z, b, y, n_unlabelled):
    x, other = Z @ b + rng.normal(size=N), rng.normal(size=(n_unlabelled, P))
    train = (other, other @ b + rng.normal(size=n_unlabelled)) if n_unlabelled else (Z, x)
    return x, y, Z @ np.linalg.lstsq(*train)[0]


def _signal(rng, Z, b, y, c):
    x = Z @ b + rng.normal(size=N)
    return x, y + c * x, Z @ b


def _curve(ax, runs, name, grid, draw):
    rates = np.array([_rates(runs, partial(draw, **{name: value})) for value in grid])
    for label, values in zip(TESTS, rates.T, strict=True):
        ax.plot(grid, values, "o-", label=label)
        row(ax.get_title(), label, *(f"{rate:.3f}" for rate in values))
    ax.axhline(0.05, color="0.5", linestyle="--")
    ax.set(ylabel="rejection rate", ylim=(0, None))
    ax.legend(frameon=False)


def reproduce(folder: Path, runs: float = 1.0) -> None:
    runs = max(round(1000 * runs), 2)
    axes = get_axes(columns=3, size=(11, 3.2))
    for ax, (title, (top, mean)) in zip(axes, MISSPECIFIED.items(), strict=True):
        ax.set(title=title, xlabel="t")
        _curve(ax, runs, "t", np.linspace(0, top, 5), partial(_misspecified, mean=mean))
    axes[0].figure.savefig(folder / "cpt_misspecified.png", dpi=80)

    left, right = get_axes(columns=2, size=(8, 3.2))
    left.set(title="estimated model", xlabel="unlabelled rows")
    _curve(left, runs, "n_unlabelled", [50, 100, 200, 400, 800], _estimated)
    row("estimated on the test rows", *_rates(runs, partial(_estimated, n_unlabelled=0)))
    right.set(title="power", xlabel="c")
    _curve(right, runs, "c", np.linspace(0, 0.75, 5), _signal)
    left.figure.savefig(folder / "cpt_estimated_and_power.png", dpi=80)

    rng = np.random.default_rng(0)
    law = cpt.Gaussian(rng.normal(size=(N, P)) @ rng.normal(size=P), 1)
    options = {"conditional": law, "n_sweeps": 250, "pairing": "uniform", "random_state": 0}
    trace = cpt.diagnose_mixing(law.sample(1, 0)[0], **options)
    row("sweeps needed with uniform pairs", trace.sweeps_needed)
    trace.plot().figure_.savefig(folder / "cpt_mixing.png", dpi=70)

    for test in (cpt.conditional_permutation_test, cpt.conditional_randomization_test):
        results = [real_data.bikeshare_tests(test, seed) for seed in range(max(runs // 20, 2))]
        pvalues, method = (
            np.array([[r.pvalue for r in run] for run in results]),
            results[0][0].method,
        )
        for k, name in enumerate(["user type", "date", "weekday"]):
            ours = (
                f"{results[0][k].statistic:.8f}",
                f"{pvalues[:, k].mean():.4f}",
                pvalues[:, k].std(ddof=1),
            )
            row(
                name,
                method,
                *ours,
                *(f"{real_data.BIKESHARE[key][k]}" for key in ("statistic", method)),
            )
