"""The experiments of Thams, Nielsen, Weichwald and Peters (arXiv:2203.06056).

python -m benchmarks.papers_iv FOLDER [runs]
"""

import sys
import warnings
from pathlib import Path

import numpy as np

from cptlearn.datasets import make_instrumental_var
from cptlearn.iv import IVRegression, TimeSeriesIV, WeakInstrumentWarning
from cptlearn.plotting import get_axes

from . import published_iv_weights

# The paper's estimators are told the lags.
KNOWN = {"order": 1, "instrument_lag": 1, "seasonal": None, "trend": 0}
ESTIMATORS = {
    "CIV given I, X, Y": TimeSeriesIV("civ", **KNOWN),
    "CIV given I": TimeSeriesIV("civ", past="instruments", **KNOWN),
    "NIV, 1 lag": TimeSeriesIV("niv", n_instrument_lags=1, **KNOWN),
    "NIV, 3 lags": TimeSeriesIV("niv", n_instrument_lags=3, **KNOWN),
}
PUBLISHED = {
    100: [0.096, 0.228, 0.353, 0.038],
    1000: [0.0070, 0.018, 0.016, 0.0026],
    10_000: [0.00071, 0.0018, 0.00098, 0.00022],
}
PUBLISHED_BY_GAP = {0: 1.41, 0.1: 0.056, 0.5: 0.0028, 1: 0.00072}


def _estimate(estimator, X, y, instruments):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", WeakInstrumentWarning)
        return estimator.fit(X, y, instruments=instruments).coef_


def table_errors(n, n_matrices):
    """Per matrix, the mean squared error over ten series.

    The columns are each estimator, naive IV, and each estimator under the published weights.
    """
    sizes = {"n_instruments": 3, "n_features": 2}
    errors = np.zeros((n_matrices, 2 * len(ESTIMATORS) + 1))
    for run, row in enumerate(errors):
        rng = np.random.default_rng(run)
        matrix = make_instrumental_var(1, **sizes, random_state=rng).transition
        for _ in range(10):
            data = make_instrumental_var(n, **sizes, transition=matrix, random_state=rng)
            found = [_estimate(e, data.X, data.y, data.instruments) for e in ESTIMATORS.values()]
            found.append(_estimate(IVRegression(), data.X[1:-1], data.y[2:], data.instruments[:-2]))
            found += published_iv_weights.estimates(data.X, data.y, data.instruments)
            row += ((found - data.coef) ** 2).sum(axis=1) / 10
    return errors


def gap_errors(gap, n_matrices, n=50_000):
    """Squared errors of NIV with one instrument, when X's eigenvalues are `gap` apart."""
    errors = np.zeros(n_matrices)
    for run in range(n_matrices):
        rng = np.random.default_rng(run)
        matrix = make_instrumental_var(1, n_features=2, random_state=rng).transition
        matrix[2:4, 2:4] = np.diag([-0.6, -0.6 + gap])
        data = make_instrumental_var(n, n_features=2, transition=matrix, random_state=rng)
        found = _estimate(ESTIMATORS["NIV, 3 lags"], data.X, data.y, data.instruments)
        errors[run] = ((found - data.coef) ** 2).sum()
    return errors


def median_bounds(errors, z=1.96):
    """A distribution-free confidence interval for the median."""
    margin = min(z / 2 / np.sqrt(len(errors)), 0.5)
    return np.quantile(errors, [0.5 - margin, 0.5 + margin])


def _cell(errors):
    low, high = median_bounds(errors)
    return f"{np.median(errors):.2g} ({low:.2g} to {high:.2g})"


def reproduce(folder: Path, runs: float = 1.0) -> None:
    n_matrices = max(round(1000 * runs), 5)
    left, right = get_axes(columns=2)
    print("| n | estimator | cptlearn | with the published weights | published |")
    errors = {n: table_errors(n, n_matrices) for n in PUBLISHED}
    for n, published in PUBLISHED.items():
        cells = [_cell(column) for column in errors[n].T]
        for j, name in enumerate(ESTIMATORS):
            print(f"| {n:,} | {name} | {cells[j]} | {cells[5 + j]} | {published[j]} |")
        print(f"| {n:,} | naive IV | {cells[4]} | | |", flush=True)
    for j, name in enumerate([*ESTIMATORS, "naive IV"]):
        left.loglog(list(errors), [np.median(e[:, j]) for e in errors.values()], label=name)
    for j in range(len(ESTIMATORS)):
        left.plot(list(PUBLISHED), [row[j] for row in PUBLISHED.values()], "o", color=f"C{j}")
    left.set(xlabel="n", ylabel="median squared error", title="Lines: cptlearn. Dots: published")
    left.legend(fontsize="small")

    print("\n| gap | median squared error (95% interval) | published |\n|--:|--:|--:|")
    by_gap = {gap: gap_errors(gap, n_matrices) for gap in PUBLISHED_BY_GAP}
    for gap, theirs in PUBLISHED_BY_GAP.items():
        print(f"| {gap} | {_cell(by_gap[gap])} | {theirs} |")
    right.semilogy(list(by_gap), [np.median(e) for e in by_gap.values()])
    right.plot(list(by_gap), list(PUBLISHED_BY_GAP.values()), "o", color="C0")
    right.set(xlabel="gap between X's eigenvalues", title="NIV, one instrument, n = 50,000")
    left.figure.savefig(Path(folder) / "iv_errors.png", dpi=80)


if __name__ == "__main__":
    reproduce(Path(sys.argv[1]), *map(float, sys.argv[2:]))
