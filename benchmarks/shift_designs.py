"""Simulated designs for tests under a shift, shared by the slow tests and the benchmarks."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import expit, stdtr

from cptlearn import (
    DegenerateWeightsError,
    DensityRatio,
    InterventionRatio,
    WeightedResamplingTest,
    Weights,
    conditional_permutation_test,
    weighted_correlation_test,
    weighted_mean_test,
)
from cptlearn.datasets import make_dormant_independence


def slope_test(rows):
    """The least-squares t-test of the last column on the first."""
    x, y = rows[:, 0] - rows[:, 0].mean(), rows[:, -1] - rows[:, -1].mean()
    squared = (x @ y) ** 2 / (x @ x) / (y @ y)
    return 2 * stdtr(len(x) - 2, -np.sqrt((len(x) - 2) * squared / (1 - squared)))


def hsic_test(rows):
    """The HSIC permutation test of the first column and the last."""
    x, y = rows[:, 0], rows[:, -1]
    return conditional_permutation_test(x, y, statistic="hsic", n_resamples=299, random_state=0)


def normal_ratio(z, target_mean, target_std, mean, std):
    return np.exp(((z - mean) / std) ** 2 / 2 - ((z - target_mean) / target_std) ** 2 / 2)


def size_table(rng, n, effect):
    x, u, v = rng.standard_normal((3, n))
    z = x + 2 * u
    return np.column_stack([x, z, effect * x + z + v])


def independence_table(rng, n, effect, power=2):
    x = rng.standard_normal(n) + rng.choice([-2, 2], n)
    z = -(x**2) + 2 * rng.standard_normal(n)
    return np.column_stack([x, z, np.sin(z) + effect * x**power + 2 * rng.standard_normal(n)])


def dormant_table(rng, n, effect):
    return make_dormant_independence(n, effect=effect, random_state=rng)


@dataclass(frozen=True)
class Design:
    """A published experiment, in which the column after `parent` is intervened on."""

    simulate: Callable
    n: int
    effect: float
    parent: int
    conditional_mean: Callable
    target: Callable
    test: Callable = slope_test

    def known_ratio(self, table):
        parent, z = table[:, self.parent], table[:, self.parent + 1]
        return normal_ratio(z, *self.target(z), self.conditional_mean(parent), 2)

    def ratio(self, kind, rng):
        """Give a ratio of the kind "known", "intervention" or "density", and its side data."""
        columns = [self.parent, self.parent + 1]
        if kind == "known":
            return self.known_ratio, {}
        if kind == "intervention":
            return InterventionRatio(columns[1], columns[:1], random_state=rng), {}
        target = self.simulate(rng, self.n, 0)[:, columns]
        target[:, 1] = rng.normal(*self.target(target[:, 1]), self.n)
        return DensityRatio(features=columns, random_state=rng), {
            "X_target": target[: self.n // 10]
        }


def dormant(n):
    return Design(dormant_table, n, 0.3, 1, lambda x: x, lambda z: (z.mean(), 1))


def independence(power):
    simulate = partial(independence_table, power=power)
    return Design(simulate, 150, 1, 0, lambda x: -(x**2), lambda z: (z.mean(), z.std()), hsic_test)


DESIGNS = {
    "size": Design(size_table, 10_000, 0.4, 0, lambda x: x, lambda z: (0, 1)),
    "independence": independence(2),
    "dormant 100": dormant(100),
    "dormant 1,000": dormant(1000),
    "dormant 10,000": dormant(10_000),
}


def default_pvalues(design, kind, null, runs):
    """Give the p-values of default resampling and of the all-rows test; NaN is a refusal."""
    pvalues = np.full((len(runs), 2), np.nan)
    for row, run in zip(pvalues, runs, strict=True):
        rng = np.random.default_rng([design.n, null, run])
        table = design.simulate(rng, design.n, 0 if null else design.effect)
        ratio, side_data = design.ratio(kind, rng)
        tester = WeightedResamplingTest(design.test, ratio, random_state=run).fit(
            table, **side_data
        )
        weights = Weights.known(ratio(table)) if kind == "known" else tester.ratio_.source_weights_
        with suppress(DegenerateWeightsError):
            row[0] = tester.test(table).pvalue
        with suppress(DegenerateWeightsError):
            row[1] = weighted_correlation_test(table[:, 0], table[:, -1], weights).pvalue
    return pvalues


def mean_pvalues(shift, n_target, runs, n=1000):
    """Test a true null on the mean of the very column that is shifted, the hardest case.

    The test is on the side to which missing the tail pushes it. With `n_target`, the ratio is
    estimated. Gives the p-values of default resampling and of the all-rows test.
    """

    def t_test(rows):
        return stdtr(
            len(rows) - 1, (rows[:, 0].mean() - shift) / rows[:, 0].std(ddof=1) * np.sqrt(len(rows))
        )

    pvalues = np.full((len(runs), 2), np.nan)
    for row, run in zip(pvalues, runs, strict=True):
        rng = np.random.default_rng([5, run])
        X, target = rng.standard_normal((n, 2)), rng.normal([shift, 0], size=(n_target or 0, 2))
        ratio = DensityRatio() if n_target else lambda rows: np.exp(shift * rows[:, 0])
        tester = WeightedResamplingTest(t_test, ratio, random_state=run).fit(X, X_target=target)
        weights = tester.ratio_.source_weights_ if n_target else Weights.known(ratio(X))
        with suppress(DegenerateWeightsError):
            row[1] = weighted_mean_test(X[:, 0], weights, shift, alternative="less").pvalue
            row[0] = tester.test(X).pvalue
    return pvalues


def _rare_pair(rng, alternative):
    x, y = rng.random((2, 500)) < 0.05
    return weighted_correlation_test(x, y, Weights.known(np.ones(500)), alternative=alternative)


def _rare_stratum(rng, alternative):
    inside = rng.random(1000) < 0.02
    events = rng.random(1000) < np.where(inside, 0.1, 0.02)
    weights = Weights.known(np.where(inside, 0.3 / 0.02, 0.7 / 0.98))
    return weighted_mean_test(events, weights, 0.044, alternative=alternative)


def _rare_events(rng, alternative):
    weights = Weights.known(rng.lognormal(size=1000))
    return weighted_mean_test(rng.random(1000) < 0.01, weights, 0.01, alternative=alternative)


def _lognormal(sigma, rng, alternative):
    x, noise = rng.standard_normal((2, 1000))
    values, mean = np.exp(x / 2 + sigma * noise), np.exp(0.525 + sigma**2 / 2)
    return weighted_mean_test(values, Weights.known(np.exp(0.8 * x)), mean, alternative=alternative)


def _dose(often_zero, rng, alternative):
    z, u, v = rng.standard_normal((3, 1000))
    dose = np.exp(z / 2 + u)
    if often_zero:
        dose = (rng.random(1000) < expit(z)) * rng.gamma(2, size=1000)
    ratio = InterventionRatio(random_state=rng).fit(np.column_stack([dose, z]))
    return weighted_correlation_test(dose, z + v, ratio.source_weights_, alternative=alternative)


SKEWED = {
    "correlation of two 5% events, equal weights": _rare_pair,
    "events, with a 2% stratum weighted to 30%": _rare_stratum,
    "1% events, lognormal weights": _rare_events,
    "lognormal values that rise with the weights, sigma 1": partial(_lognormal, 1),
    "lognormal values that rise with the weights, sigma 1.5": partial(_lognormal, 1.5),
    "intervention on a dose that is half zeros": partial(_dose, True),
    "intervention on a lognormal dose": partial(_dose, False),
}


def skewed_pvalues(name, alternative, runs):
    """Test a true null on rare or skewed values with every row; NaN is a refusal."""
    pvalues = np.full(len(runs), np.nan)
    for i, run in enumerate(runs):
        with suppress(DegenerateWeightsError):
            pvalues[i] = SKEWED[name](np.random.default_rng([11, run]), alternative).pvalue
    return pvalues


def print_table(header, rows):
    print("\n| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|")
    for row in rows:
        cells = (
            cell if isinstance(cell, str) else "" if np.isnan(cell) else f"{cell:.3f}"
            for cell in row
        )
        print("| " + " | ".join(cells) + " |", flush=True)
