"""The experiments of Thams, Saengkyongam, Pfister and Peters, beside their published rates."""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy.special import stdtr

from cptlearn import conditional_permutation_test, sample_distinct
from cptlearn.shift._draws import heuristic_size, proportional_odds

from .shift_designs import (
    DESIGNS,
    dormant,
    hsic_test,
    independence,
    normal_ratio,
    print_table,
    slope_test,
)

SIZES = (31, 100, 316, 1000, 1778, 3162)
PUBLISHED_SIZES = {0: (0.047, 0.05, 0.051, 0.065, 0.166, 0.724), 0.4: (0.31, 0.782, 0.998, 1, 1, 1)}
# Resampling with HSIC, KCI and the CPT, by the power k and the effect t.
PUBLISHED_INDEPENDENCE = {
    (2, 0): (0.06, 0.048, 0.084),
    (1, 1): (0.902, 1, 1),
    (2, 1): (0.582, 0.204, 0.012),
}
# The fixed rule and the heuristic, by n and the effect t.
PUBLISHED_DORMANT = {
    (100, 0): (0.054, 0.172),
    (100, 0.3): (0.066, 0.292),
    (1000, 0): (0.048, 0.066),
    (1000, 0.3): (0.126, 0.412),
    (10_000, 0): (0.078, 0.042),
    (10_000, 0.3): (0.222, 0.838),
}


def draw(law, weights, size, rng, count=1):
    """Draw by one of our laws, or "in sequence" as the authors' code does for large sizes."""
    shares = weights / weights.sum()
    if law == "in sequence":  # Exponential clocks ring in the order of such draws.
        return np.argpartition(rng.standard_exponential((count, len(shares))) / shares, size - 1)[
            :, :size
        ]
    odds = proportional_odds(shares, size) if law == "proportional" else shares
    return sample_distinct(odds, size, count, random_state=rng)


def size_experiment(folder, n_runs):
    design, laws, rows = DESIGNS["size"], ("in sequence", "distinct", "proportional"), []
    figure, axes = plt.subplots(1, 2, figsize=(8, 3), layout="constrained", sharey=True)
    for ax, (effect, published) in zip(axes, PUBLISHED_SIZES.items(), strict=True):
        rng, rates = np.random.default_rng(1), np.zeros((len(laws), len(SIZES)))
        for _ in range(n_runs):
            table = design.simulate(rng, design.n, effect)
            weights = design.known_ratio(table)
            rates += [
                [slope_test(table[draw(law, weights, m, rng)[0]]) <= 0.05 for m in SIZES]
                for law in laws
            ]
        rows.append([f"{effect}", "published", *published])
        for law, rate in zip(laws, rates / n_runs, strict=True):
            rows.append([f"{effect}", law, *rate])
            ax.semilogx(SIZES, rate, label=law)
        ax.plot(SIZES, published, "ko", markersize=4, label="published")
        ax.set(title=f"t = {effect}", xlabel="resample size m")
    axes[0].set_ylabel("rejection rate")
    axes[0].legend()
    figure.savefig(folder / "shift_resample_size.png", dpi=90)
    print_table(["t", "draws", *(f"m = {m:,}" for m in SIZES)], rows)


def grow(law, table, weights, fit, rng):
    def pvalues(size, count):
        return np.array([fit(table[rows]) for rows in draw(law, weights, size, rng, count)])

    return heuristic_size(len(table), len(table), pvalues)


def independence_experiment(n_runs):
    from causallearn.utils.cit import CIT

    def edge_is_cut(rows):
        return slope_test(np.column_stack([rows[:, 0] ** 2, rows[:, 1]]))

    rows, sizes = [], (20, 30, 40)
    for (power, effect), published in PUBLISHED_INDEPENDENCE.items():
        rng, design, outcomes = np.random.default_rng(2), independence(power), []
        for _ in range(n_runs):
            table = design.simulate(rng, design.n, effect)
            weights, (x, z, y) = design.known_ratio(table), table.T
            grown = grow("distinct", table, weights, edge_is_cut, rng)
            resamples = [draw("distinct", weights, grown, rng)]
            resamples += [draw("in sequence", weights, m, rng) for m in sizes]
            pvalues = [hsic_test(table[resample[0]]).pvalue for resample in resamples]
            pvalues.append(CIT(table, "kci")(0, 2, [1]))
            pvalues.append(
                conditional_permutation_test(x, y, z, n_resamples=299, random_state=rng).pvalue
            )
            outcomes.append([grown, *(np.array(pvalues) <= 0.05)])
        grown, heuristic, *fixed, kci, cpt = np.mean(outcomes, axis=0)
        rows.append(
            [
                f"{power}, {effect}",
                published[0],
                f"{heuristic:.3f} (m = {grown:.0f})",
                *fixed,
                published[1],
                kci,
                published[2],
                cpt,
            ]
        )
    fixed = [f"m = {m}" for m in sizes]
    print_table(
        [
            "k, t",
            "published",
            "heuristic",
            *fixed,
            "KCI, published",
            "KCI",
            "CPT, published",
            "CPT",
        ],
        rows,
    )


def _authors_fit(centre):
    """The authors' test of fit: that X2 on X3, with no intercept, has X3's mean as its slope."""

    def pvalue(rows):
        x, y = rows[:, 2], rows[:, 1]
        slope = x @ y / (x @ x)
        error = np.sqrt(np.sum((y - slope * x) ** 2) / (len(x) - 1) / (x @ x))
        return 2 * stdtr(len(x) - 1, -abs(slope - centre) / error)

    return pvalue


def dormant_experiment(n_runs):
    rows = []
    for (n, effect), published in PUBLISHED_DORMANT.items():
        rng, outcomes = np.random.default_rng(3), []
        for _ in range(n_runs if n < 10_000 else n_runs // 2):
            table = dormant(n).simulate(rng, n, effect)
            x2, x3 = table[:, 1], table[:, 2]
            fitted = x2 * (x2 @ x3) / (x2 @ x2)
            weights = normal_ratio(x3, x3.mean(), 1, fitted, np.std(x3 - fitted))
            plans = [
                ("distinct", int(n**0.45)),
                ("in sequence", grow("in sequence", table, weights, _authors_fit(x3.mean()), rng)),
                (
                    "distinct",
                    grow("distinct", table, weights, lambda r: slope_test(r[:, 1:3]), rng),
                ),
            ]
            outcomes.append(
                [slope_test(table[draw(law, weights, m, rng)[0]]) <= 0.05 for law, m in plans]
            )
        fixed, *heuristics = np.mean(outcomes, axis=0)
        rows.append([f"{n:,}", f"{effect}", published[0], fixed, published[1], *heuristics])
    print_table(
        [
            "n",
            "t",
            "m = n^0.45, published",
            "ours",
            "heuristic, published",
            "in sequence",
            "distinct",
        ],
        rows,
    )


def reproduce(folder: Path, runs: float = 1.0) -> None:
    """Print the three tables, and save the figure of the first in `folder`."""
    size_experiment(folder, max(2, round(1000 * runs)))
    independence_experiment(max(2, round(400 * runs)))
    dormant_experiment(max(2, round(800 * runs)))


if __name__ == "__main__":
    reproduce(Path(sys.argv[1]), float(sys.argv[2]) if len(sys.argv) > 2 else 1.0)
