"""Does the law fit the rows?"""

from typing import Any

import numpy as np
from scipy.special import chdtrc, ndtri

from .._random import RandomState
from ..learning import Design
from ..results import FitDiagnostics
from ._setting import set_up

_BINS = 8
_MOST_PAIRED = 40


def diagnose_fit(
    x: Any,
    z: Any = None,
    *,
    conditional: Any = None,
    groups: Any = None,
    categorical_features: Any = None,
    random_state: RandomState = None,
) -> FitDiagnostics:
    """Check a conditional model on rows that it was not trained on.

    If the law is right, the probability integral transforms of x are uniform, whatever Z is. The
    checks take the rows as independent, so they are too strict when `groups` are correlated.

    Parameters
    ----------
    x : array-like of shape (n,)
        The variable whose law is checked.
    z, conditional, groups, categorical_features, random_state
        As in `conditional_permutation_test`.

    Returns
    -------
    FitDiagnostics

    Examples
    --------
    >>> from cptlearn import GaussianLinear, diagnose_fit
    >>> from cptlearn.datasets import make_confounded
    >>> x, _, z = make_confounded(confounder="square", random_state=0)
    >>> check = diagnose_fit(x, z, conditional=GaussianLinear())
    >>> check.structure_pvalue < 1e-6, check.worst
    (True, 'mean against 0')
    """
    from scipy.stats import kstest

    law, values, design, rng = set_up(
        x, z, conditional, random_state, groups, None, categorical_features
    )
    try:
        upper, lower = law.cdf(law.decode(values)), law.cdf_below(law.decode(values))
    except NotImplementedError as error:
        raise ValueError(f"{error} Check one column of x at a time, with a full law.") from error
    pit = lower + rng.random(len(upper)) * (upper - lower)
    calibration = kstest(pit, "uniform", method="asymp")
    scores = ndtri(pit.clip(1e-6, 1 - 1e-6))
    structure, against = _structure(scores, design)
    return FitDiagnostics(
        pit=pit,
        calibration_distance=float(calibration.statistic),
        calibration_pvalue=float(calibration.pvalue),
        mean_log_density=float(law.log_density(law.decode(values)).mean()),
        structure=structure,
        scores=scores,
        against=against,
    )


def _structure(scores: np.ndarray, design: Design) -> tuple[dict[str, float], np.ndarray]:
    """Test the scores' mean and spread across each column, and their mean on each product."""
    z, tests = design.whole, {}
    targets = {"mean": scores, "spread": np.abs(scores)}
    targets = {name: (t - t.mean()) / (t.std() or 1.0) for name, t in targets.items()}
    for name, column, categories in zip(z.names, z.values.T, z.categories, strict=True):
        if categories is None and not np.isnan(column).all():
            edges = np.nanquantile(column, np.arange(1, _BINS) / _BINS)
            column = np.where(np.isnan(column), np.nan, np.searchsorted(edges, column))
        codes = np.unique(column, return_inverse=True)[1]
        for moment, target in targets.items() if codes.any() else ():
            statistic = (np.bincount(codes, target) ** 2 / np.bincount(codes)).sum()
            tests[f"{moment} against {name}"] = chdtrc(codes.max(), statistic), column
    matrix, source = design.matrix[:, :_MOST_PAIRED], design.source
    squares = ((matrix.T * targets["mean"]) @ matrix) ** 2 / ((matrix**2).T @ matrix**2)
    rivals = source[: len(squares), None] < source[: len(squares)]
    if rivals.any():
        a, b = np.unravel_index((squares * rivals).argmax(), squares.shape)
        pvalue = min(1.0, chdtrc(1, squares[a, b]) * rivals.sum())
        label = f"mean against {z.names[source[a]]} times {z.names[source[b]]}"
        tests[label] = pvalue, matrix[:, a] * matrix[:, b]
    if not tests:
        return {}, np.arange(len(scores))
    ordered = sorted(tests, key=lambda label: tests[label][0])
    names = {f"{moment} against {name}": j for j, name in enumerate(z.names) for moment in targets}
    against = z.values[:, names[ordered[0]]].copy() if ordered[0] in names else tests[ordered[0]][1]
    return {label: float(tests[label][0]) for label in ordered}, against
