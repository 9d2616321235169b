"""Designs in which x matters, and the tests that the default is compared with on them."""

import numpy as np

import cptlearn as cpt
from cptlearn.datasets import make_confounded


def strong_confounding(runs, unequal, n_resamples=199):
    """Power with a known law whose mean varies 100 times more than its noise.

    Gives that of the default sampler, of Algorithm 1 with 50 sweeps, and of the CRT.
    """
    tests = [
        (cpt.conditional_permutation_test, {}),
        (cpt.conditional_permutation_test, {"pairing": "uniform", "n_sweeps": 50}),
        (cpt.conditional_randomization_test, {}),
    ]
    hits = np.zeros(3)
    for k in range(runs):
        z, w, u, v = np.random.default_rng(k).normal(size=(4, 1000))
        law = cpt.Gaussian(100 * z, np.exp(w / 3) if unequal else 1.0)
        x, y = law.mean + law.std * u, 0.09 * u + v
        options = {"conditional": law, "statistic": "residual_correlation", "random_state": k}
        hits += [
            t(x, y, n_resamples=n_resamples, **options, **more).pvalue <= 0.05 for t, more in tests
        ]
    return hits / runs


def default_and_oracle(test, confounder, runs, **options):
    """Power at an effect of 0.15: with no options, and given the true regressions."""
    hits = np.zeros(2)
    for k in range(runs):
        x, y, z, g = make_confounded(
            confounder=confounder, effect=0.15, return_mean=True, random_state=k
        )
        hits[0] += test(x, y, z, random_state=k, **options).pvalue <= 0.05
        # With both means taken out, the model has only the noise's spread and shape left to learn.
        spread = np.exp(z[:, 1] / 2) if confounder == "heteroskedastic" else 1.0
        noise = make_confounded(10**4, confounder=confounder, return_mean=True, random_state=0)
        law = cpt.Gaussian(g, spread)
        if confounder in ("heavy_tailed", "skewed"):
            law = cpt.LocationScale(g, (noise[0] - noise[3]).std(), noise[0] - noise[3])
        hits[1] += test(x, y - g, conditional=law, random_state=k, **options).pvalue <= 0.05
    return hits / runs


def hidden_dependence(rng, through, effect=1.0):
    """y depends on x's residual only through its square, or only in y's spread."""
    x, y, z, g = make_confounded(confounder="square", return_mean=True, random_state=rng)
    u, v = x - g, y - g
    y = y + 0.3 * effect * (u**2 - 1) if through == "square" else g + v * np.exp(0.4 * effect * u)
    return {"x": x, "y": y, "z": z}
