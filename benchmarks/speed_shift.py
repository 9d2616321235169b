"""Time the tools for a distribution shift beside their peers.

Run ``python -m benchmarks.speed_shift [entry point ...]``.
"""

import sys
from functools import partial

import numpy as np
from scipy import stats
from sklearn.datasets import make_classification
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.metrics import mean_squared_error
from sklearn.model_selection import cross_val_predict, cross_validate

import cptlearn
from cptlearn.datasets import make_covariate_shift, make_dormant_independence

from . import detection_designs, difference_designs, ratio_designs
from .harness import Case, main
from .shift_designs import dormant, normal_ratio, slope_test

MSE = "neg_mean_squared_error"


def _choices(weights, size, count):
    rng, shares = np.random.default_rng(0), weights / weights.sum()
    return [rng.choice(len(shares), size, replace=False, p=shares) for _ in range(count)]


def _samplers():
    for n, size, count in [
        (1000, 30, 100),
        (10**5, 2000, 1),
        (10**6, 20_000, 1),
        (10**6, 20_000, 20),
    ]:
        yield Case(
            "sample_distinct",
            f"{count} x {size:,} of {n:,} Pareto weights",
            (np.random.default_rng(0).pareto(1.1, n),),
            lambda w, size=size, count=count: cptlearn.sample_distinct(w, size, count),
            "NumPy choice (inexact)",
            lambda w, size=size, count=count: _choices(w, size, count),
        )
    yield Case(
        "level_bound",
        "m = 1,000",
        (),
        lambda: cptlearn.level_bound(10**7, 1000, 2),
        containers=False,
    )


def _plain_mean_test(values, weights):
    mean = np.average(values, weights=weights)
    return stats.norm.sf(abs(mean) * weights.sum() / np.linalg.norm(weights * (values - mean)))


def _plain_correlation_test(x, y, weights):
    x, y = (v - np.average(v, weights=weights) for v in (x, y))
    return _plain_mean_test(x * y, weights)


def _plain_resampling(table):
    weights = dormant(len(table)).known_ratio(table)
    return [slope_test(table[rows]) for rows in _choices(weights, int(len(table) ** 0.5), 40)]


def _plain_intervention(table):
    mean = cross_val_predict(LinearRegression(), table[:, 1:2], table[:, 2])
    return normal_ratio(table[:, 2], 0, 1, mean, np.std(table[:, 2] - mean))


def _tests(n):
    table, size, design = make_dormant_independence(n, random_state=0), f"n = {n:,}", dormant(n)
    x, y, weights = table[:, 0], table[:, 3], design.known_ratio(table)
    plain = "NumPy Wald test"
    yield Case(
        "weighted_mean_test",
        size,
        (y, weights),
        lambda y, w: cptlearn.weighted_mean_test(y, cptlearn.Weights.known(w)),
        plain,
        _plain_mean_test,
    )
    yield Case(
        "weighted_correlation_test",
        size,
        (x, y, weights),
        lambda x, y, w: cptlearn.weighted_correlation_test(x, y, cptlearn.Weights.known(w)),
        plain,
        _plain_correlation_test,
    )
    yield Case(
        "weight_diagnostics", size, (weights,), lambda w: cptlearn.weight_diagnostics(w).tail_index
    )
    tester = cptlearn.WeightedResamplingTest(
        lambda rows: slope_test(np.asarray(rows)),
        lambda rows: design.known_ratio(np.asarray(rows)),
        resample_size="sqrt",
    )
    yield Case(
        "WeightedResamplingTest",
        f"{size}, 40 resamples",
        (table,),
        lambda t: tester.fit(t).test(t),
        "NumPy choice (inexact)",
        _plain_resampling,
    )
    intervention, logged = cptlearn.InterventionRatio(2, [1]), cptlearn.PropensityRatio()
    yield Case(
        "InterventionRatio",
        size,
        (table,),
        lambda t: intervention.fit(t).weights(t),
        "cross_val_predict, linear only",
        _plain_intervention,
    )
    propensities = np.random.default_rng(0).uniform(0.1, 1, (n, 1))
    yield Case("PropensityRatio", size, (propensities,), lambda t: logged.fit(t).weights(t))


def _density_ratios():
    for n in (500, 5000, 50_000):
        data = ratio_designs.simulate("nonlinear", np.random.default_rng(0), n)[:2]
        peer = ("densratio", ratio_designs.densratio_weights) if n <= 5000 else ()
        yield Case("DensityRatio", f"2 x {n:,} x 5", data, ratio_designs.ours, *peer)
        if n <= 5000:
            yield Case(
                'DensityRatio(method="kernel")',
                f"2 x {n:,} x 5",
                data,
                lambda *data: ratio_designs.ours(*data, method="kernel"),
            )


def _comparisons(n, boosted):
    data, models = make_covariate_shift(n, random_state=0), [Ridge(), LinearRegression()]
    if boosted:
        models.append(HistGradientBoostingRegressor(max_iter=15))
    size = f"n = {n:,}, {len(models)} models"
    yield Case(
        "compare_models",
        f"{size}, known ratio",
        (data.X, data.y, data.weights),
        lambda X, y, weights: (
            cptlearn.compare_models(
                models, X, y, ratio=cptlearn.Weights.known(weights), scoring=MSE
            ).table
        ),
        "cross_validate",
        lambda X, y, _: [cross_validate(model, X, y, scoring=MSE) for model in models],
    )
    if boosted:
        return
    yield Case(
        "compare_models",
        f"{size}, estimated ratio",
        (data.X, data.y, data.X_target),
        lambda X, y, target: (
            cptlearn.compare_models(models, X, y, X_target=target, scoring=MSE).table
        ),
    )
    model = Ridge().fit(data.X, data.y)
    scorer = cptlearn.shift_scorer(MSE, lambda X: np.exp(0.7 * np.asarray(X)[:, 0]))
    yield Case(
        "shift_scorer",
        f"n = {n:,}",
        (data.X, data.y),
        lambda X, y: scorer(model, X, y),
        "mean_squared_error",
        lambda X, y: mean_squared_error(y, model.predict(X), sample_weight=np.exp(0.7 * X[:, 0])),
        containers=False,
    )


def _areas(n=5000):
    X, y = make_classification(n, 10, n_informative=5, n_classes=4, random_state=0)
    models = [LogisticRegression(), LinearDiscriminantAnalysis()]

    def compare(X, y, scoring):
        ratio = cptlearn.Weights.known(np.exp(X[:, 0] / 5))
        return cptlearn.compare_models(models, X, y, ratio=ratio, scoring=scoring).table

    for scoring in ("roc_auc_ovr", "roc_auc_ovo"):
        yield Case(
            "compare_models",
            f"n = {n:,}, 4 classes, {scoring}",
            (X, y),
            partial(compare, scoring=scoring),
            "the same with accuracy",
            partial(compare, scoring="accuracy"),
            containers=False,
        )


def _differences():
    for learners in ("forests", "linear"):
        yield Case(
            "weighted_difference_test",
            "NHEFS, with both ratios fitted",
            difference_designs.read_nhefs(),
            difference_designs.treatment_effect,
            f"DoubleML IRM, {learners}",
            partial(difference_designs.double_ml, learners),
            containers=False,
        )


def _detection(n=10_000, width=30):
    rng = np.random.default_rng(0)
    data = rng.normal(size=(n, width)), rng.normal(0.1 * np.eye(width)[0], size=(n, width))
    size = f"2 x {n:,} x {width}"
    ours = partial(detection_designs.any_shift_pvalue, rng=rng)
    for name, peer in (
        ("boosted trees", detection_designs.classifier_pvalue),
        ("MMD, 199 permutations", detection_designs.mmd_pvalue),
    ):
        yield Case("detect_shift", f"{size}, no drivers", data, ours, name, partial(peer, rng=rng))
    whole = partial(cptlearn.detect_shift, random_state=0)
    yield Case("detect_shift", f"{size}, with drivers", data, whole, containers=False)


def cases():
    yield from _detection()
    yield from _areas()
    yield from _differences()
    yield from _samplers()
    for n in (1000, 100_000):
        yield from _tests(n)
    yield from _density_ratios()
    for n, boosted in [(500, False), (5000, True), (100_000, False)]:
        yield from _comparisons(n, boosted)


if __name__ == "__main__":
    main(case for case in cases() if case.name in sys.argv[1:] or not sys.argv[1:])
