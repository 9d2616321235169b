"""Coverage of the default 95% intervals for instrumental variables.

Run ``python -m benchmarks.validity_iv [table ...] [--runs FRACTION]``, which writes the manual's
tables.
"""

import warnings
from functools import partial

import numpy as np

from benchmarks.panel_designs import PANELS
from benchmarks.tables import main, publish, scaled_runs
from cptlearn.datasets import make_instrumental_var
from cptlearn.iv import IVRegression, TimeSeriesIV, WeakInstrumentWarning


def transition(strength=1.0, effect=0.8, own=(0.5, 0.5, 0.4, 0.5), confounding=0.8):
    """A VAR(1) in (I, H, X, Y)."""
    matrix = np.diag(own)
    matrix[2, 0], matrix[2:, 1], matrix[3, 2] = strength, confounding, effect
    return matrix


def var(rng, matrices, n=1000, **sizes):
    """A design gives `fit`'s arguments and the true effect of the first regressor."""
    data = make_instrumental_var(n, transition=matrices, random_state=rng, **sizes)
    return {"X": data.X, "y": data.y, "instruments": data.instruments}, data.coef[0]


def driven(inputs, matrix):
    """Run a VAR(1) on given innovations, whose last two axes are time and (I, H, X, Y)."""
    states, reach = inputs.copy(), 1
    while reach < inputs.shape[-2]:
        states[..., reach:, :] += states[..., :-reach, :] @ np.linalg.matrix_power(matrix, reach).T
        reach *= 2
    states = states[..., 100:, :].reshape(-1, 4)
    return {"X": states[:, 2:3], "y": states[:, 3], "instruments": states[:, 0]}, matrix[3, 2]


def shared(rng, shape, n=1000):
    """Instrument and confounder both follow a function of time."""
    inputs = rng.normal(size=(n + 100, 4))
    inputs[:, :2] += shape(np.arange(n + 100.0))[:, None]
    return driven(inputs, transition())


def heavy_tails(rng):
    inputs = rng.standard_t(4, size=(1100, 4))
    inputs[2:, 3] *= np.abs(inputs[:-2, 0])
    return driven(inputs, transition())


def random_walks(rng):
    return driven(rng.normal(size=(1100, 4)), transition(own=(1, 1, 0.4, 0.5)))


def panel(rng, n_series, length):
    """Several series, each with levels of its own that instrument and confounder share."""
    inputs = rng.normal(size=(n_series, length + 100, 4))
    inputs[..., :2] += rng.normal(size=(n_series, 1, 1))
    data, effect = driven(inputs, transition())
    return data | {"groups": np.repeat(np.arange(n_series), length)}, effect


def control(rng):
    """An observed series drives the instrument and, a step later, the confounder."""
    inputs, series = rng.normal(size=(1100, 4)), rng.normal(size=1101)
    inputs[:, :2] += np.column_stack([series[1:], series[:-1]])
    data, effect = driven(inputs, transition())
    return data | {"given": series[101:]}, effect


def gaps(rng):
    data, effect = var(rng, transition(), 1050)
    times = np.sort(rng.choice(1050, 1000, replace=False))
    return {name: values[times] for name, values in data.items()} | {"times": times}, effect


def instant_instrument(rng):
    data, effect = var(rng, transition(), 1001)
    return {"X": data["X"][1:], "y": data["y"][1:], "instruments": data["instruments"][:-1]}, effect


def two_regressors(rng, strength=1.0):
    matrix = np.diag([0.5, -0.3, 0.2, 0.5, 0.4, -0.2, 0.5])
    matrix[4:6, :3] = strength * np.array([[1, 0.2, 0.5], [-0.3, 1, 0.5]])
    matrix[4:, 3], matrix[6, 4:6] = 0.8, (0.8, -0.6)
    return var(rng, matrix, n_instruments=3, n_features=2)


def random_matrix(rng, **sizes):
    return var(rng, None, **sizes)


def second_lag(own, effect=0.0):
    matrix = np.diag(own)
    matrix[3, 2] = effect
    return matrix


def with_transition(*matrices, n=1000):
    return partial(var, matrices=np.array(matrices), n=n)


def yesterday(rng):
    matrices = np.zeros((24, 4, 4))
    matrices[0], matrices[-1] = transition(own=(0.4,) * 4), second_lag([0.4, 0.4, 0, 0.4])
    return var(rng, matrices)


SERIES = {
    "strong instrument": with_transition(transition()),
    "strong, 3 instruments and 2 regressors": two_regressors,
    "strong, no effect": with_transition(transition(effect=0.0)),
    "strong, small effect": with_transition(transition(effect=0.1, own=(0.5, 0.5, 0.4, 0.8))),
    "weak instrument": with_transition(transition(0.1, confounding=2)),
    "middling instrument": with_transition(transition(0.4, confounding=2)),
    "weak, 3 instruments and 2 regressors": partial(two_regressors, strength=0.15),
    "useless instrument": with_transition(transition(0.0, confounding=2)),
    "AR(2) series": with_transition(transition(), second_lag([0.3, 0.3, -0.3, 0.3])),
    "lags 1 and 24": yesterday,
    "faint second lags": with_transition(transition(), second_lag([0.1, 0.1, 0.1, 0.1])),
    "a year of hours, shared daily cycle": partial(
        shared, shape=lambda t: np.sin(t * np.pi / 12), n=8760
    ),
    "shared spike every 24 steps": partial(shared, shape=lambda t: 4.0 * (t % 24 == 7)),
    "shared cycle of 52.18 steps": partial(
        shared, shape=lambda t: 2 * np.sin(t * 2 * np.pi / 52.18)
    ),
    "shared curved trend": partial(shared, shape=lambda t: 3 * (t / 1000) ** 2),
    "shared jump in level": partial(shared, shape=lambda t: 2.0 * (t > 500)),
    "shared season with sharp edges": partial(
        shared, shape=lambda t: 2.0 * (t % 365 < 100), n=1500
    ),
    "shared irregular regimes": partial(shared, shape=lambda t: 2.0 * (np.sin(t**1.5 / 1500) > 0)),
    "persistent series (0.9)": with_transition(transition(own=(0.9, 0.9, 0.4, 0.9))),
    "random walks": random_walks,
    "heavy tails, unequal variance": heavy_tails,
    "X also acts at lag 2": with_transition(transition(), second_lag([0.0] * 4, 0.5)),
    "instrument acts at once": instant_instrument,
    "a control with a lagged effect": control,
    "5% of rows missing": gaps,
    "10 series of 100": partial(panel, n_series=10, length=100),
    "100 series of 10": partial(panel, n_series=100, length=10),
    "random matrices": random_matrix,
    "100 rows": with_transition(transition(), n=100),
}


def rows(rng, first_stage, k=1, n=1000, n_nuisance=0, n_groups=None):
    """Independent rows, or groups, with near-total confounding and unequal variance."""
    groups = np.arange(n) % (n_groups or n)
    instruments, hidden = rng.normal(size=(n, k))[groups], rng.normal(size=n)[groups]
    hidden *= np.sqrt(0.5 + 0.5 * instruments[:, 0] ** 2)
    slope = np.sqrt(first_stage / (n_groups or n))
    x = slope * instruments.sum(axis=1) + hidden + 0.3 * rng.normal(size=n)
    data = {"X": x[:, None], "y": x + hidden + 0.3 * rng.normal(size=n), "instruments": instruments}
    if n_nuisance:
        data["nuisance"] = (
            slope * (instruments[:, 0] - instruments[:, 1]) + hidden + rng.normal(size=n)
        )
        data["y"] += data["nuisance"]
    return data | ({"groups": groups} if n_groups else {}), 1.0


def rare_instrument(rng):
    instrument, hidden = np.arange(1000) < 5, rng.normal(size=1000)
    x = 10 * instrument + hidden + rng.normal(size=1000)
    return {"X": x[:, None], "y": x + hidden, "instruments": instrument}, 1.0


ROWS = {
    "strong instrument": partial(rows, first_stage=500),
    "first-stage F near 10": partial(rows, first_stage=20),
    "useless instrument": partial(rows, first_stage=0),
    "10 weak instruments": partial(rows, first_stage=2, k=10),
    "4 weak instruments, a nuisance regressor": partial(rows, first_stage=6, k=4, n_nuisance=1),
    "an instrument that is on in 5 rows": rare_instrument,
    "20 groups": partial(rows, first_stage=100, n_groups=20),
}


def coverage(estimator, design, runs):
    """Count the runs whose interval, or Anderson-Rubin test, keeps the truth; give the widths."""
    hits, kept, widths = 0, 0, []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", WeakInstrumentWarning)
        for run in range(runs):
            data, effect = design(np.random.default_rng(run))
            low, high = estimator.fit(**data).conf_int()[0]
            hits += low <= effect <= high
            kept += estimator.anderson_rubin_test(effect, feature=0).pvalue > 0.05
            widths.append(high - low)
    return hits, kept, float(np.median(widths))


def _cells(estimator, design, runs):
    try:
        hits, kept, width = coverage(estimator, design, runs)
    except ValueError as error:
        if "too many and too short" not in str(error):
            raise
        return ["refused", "", ""]
    return [f"{hits / runs:.1%}", f"{width:.2g}", f"{kept / runs:.1%}"]


def series(scale):
    runs, methods = len(scaled_runs(1000, scale)), (TimeSeriesIV("niv"), TimeSeriesIV("civ"))
    table = (
        [name, *(cell for method in methods for cell in _cells(method, design, runs))]
        for name, design in SERIES.items()
    )
    publish("iv_series", ["design", "NIV", "width", "AR", "CIV", "width", "AR"], table)


def regression(scale):
    runs, designs = len(scaled_runs(1000, scale)), ROWS | PANELS
    table = ([name, *_cells(IVRegression(), design, runs)] for name, design in designs.items())
    publish("iv_regression", ["design", "`IVRegression`", "width", "AR"], table)


if __name__ == "__main__":
    main([series, regression], __doc__)
