"""Does the law fit, did the chain mix, and did the copies move?"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtrc, kolmogorov, ndtri

from .._parallel import serial_blas
from .._random import RandomState, draw_seed, stream
from .._tables import check_count, complete_rows, read_labels
from ..conditional import Design, check_conditional, dependent_rows, law_from_own_rows
from ..distributions import Distribution
from ..results import FitDiagnostics, MixingDiagnostics, MovementDiagnostics
from ..sampling import (
    StarSampler,
    block_sizes,
    check_sampler_options,
    encode_possible,
    make_schedule,
    match_law,
)
from ._engine import model_seed
from ._functions import read_inputs

_BINS = 8
_MOST_PAIRED = 40


class _Setting(NamedTuple):
    law: Distribution
    values: np.ndarray
    design: Design
    rng: np.random.Generator


def _set_up(
    x: Any, z: Any, conditional: Any, random_state: RandomState, groups: Any, strata: Any = None
) -> _Setting:
    """Find the law that a test of these rows would use."""
    x, z = read_inputs(x, z, None, conditional, groups=groups, strata=strata)
    complete_rows({"x": x.values})
    check_count(len(x), "The number of rows", 3)
    seed = draw_seed(random_state)
    design = Design(z, None if strata is None else read_labels(strata, "strata"))
    if isinstance(conditional, Distribution):
        law = match_law(conditional, len(x))
    else:
        codes = dependent_rows(z, x, None if groups is None else read_labels(groups, "groups"))
        with serial_blas():
            law = law_from_own_rows(
                check_conditional(conditional), design, x, codes, model_seed(seed)
            ).law
    return _Setting(law, encode_possible(law, x), design, stream(seed, 6))


def diagnose_fit(
    x: Any,
    z: Any = None,
    *,
    conditional: Any = None,
    groups: Any = None,
    random_state: RandomState = None,
) -> FitDiagnostics:
    """Check a conditional model on rows that it was not trained on.

    If the law is right, the probability integral transforms of x are uniform, whatever Z is. The
    checks take the rows as independent, so they are too strict when `groups` are correlated.

    Parameters
    ----------
    x : array-like of shape (n,)
        The variable whose law is checked.
    z, conditional, groups, random_state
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
    law, values, design, rng = _set_up(x, z, conditional, random_state, groups)
    try:
        upper, lower = law.cdf(law.decode(values)), law.cdf_below(law.decode(values))
    except NotImplementedError as error:
        raise ValueError(f"{error} Check one column of x at a time, with a full law.") from error
    pit = lower + rng.random(len(upper)) * (upper - lower)
    n, ordered = len(pit), np.sort(pit)
    distance = max((np.arange(1, n + 1) / n - ordered).max(), (ordered - np.arange(n) / n).max())
    scores = ndtri(pit.clip(1e-6, 1 - 1e-6))
    structure, against = _structure(scores, design)
    return FitDiagnostics(
        pit=pit,
        calibration_distance=float(distance),
        calibration_pvalue=float(kolmogorov(distance * np.sqrt(n))),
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


def _sampler(
    setting: _Setting, n_sweeps: int | str, pairing: str
) -> tuple[StarSampler, Distribution]:
    check_sampler_options(n_sweeps, pairing)
    moments = setting.law.with_moments(setting.values)
    guide = moments if pairing == "auto" else None
    sampler = StarSampler(
        setting.values,
        setting.law,
        guide,
        n_sweeps=n_sweeps,
        strata=setting.design.strata,
        rng=setting.rng,
    )
    return sampler, moments


def _correlations(copies: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """Correlate features of shape (k, n, size) with the data's, as the mean over features."""
    copies, observed = (f - f.mean(axis=1, keepdims=True) for f in (copies, observed))
    lengths = np.linalg.norm(copies, axis=1) * np.linalg.norm(observed, axis=1)
    products = (copies * observed).sum(axis=1)
    return np.divide(products, lengths, out=np.ones_like(products), where=lengths > 0).mean(axis=0)


def diagnose_mixing(
    x: Any,
    z: Any = None,
    *,
    conditional: Any = None,
    n_sweeps: int = 50,
    n_chains: int = 20,
    pairing: str = "auto",
    strata: Any = None,
    random_state: RandomState = None,
) -> MixingDiagnostics:
    """Trace chains that start at the data, sweep by sweep, as in Berrett et al. (2020).

    Too few sweeps cost power, and never validity.

    Parameters
    ----------
    x, z, conditional
        As in `conditional_permutation_test`.
    n_sweeps : int, default=50
        The length of the trace.
    n_chains : int, default=20
        The number of chains.
    pairing, strata, random_state
        As in `conditional_permutation_test`.

    Returns
    -------
    MixingDiagnostics

    Examples
    --------
    >>> from cptlearn import diagnose_mixing
    >>> from cptlearn.datasets import make_confounded
    >>> x, _, z = make_confounded(random_state=0)
    >>> diagnose_mixing(x, z, random_state=0).sweeps_needed <= 10
    True
    """
    n_sweeps, n_chains = check_count(n_sweeps, "n_sweeps"), check_count(n_chains, "n_chains")
    law, values, design, rng = setting = _set_up(x, z, conditional, random_state, None, strata)
    sampler, moments = _sampler(setting, "auto", pairing)
    n = values.shape[1]
    codes = np.zeros(n, np.intp) if design.strata is None else design.strata
    schedule = make_schedule(
        moments if pairing == "auto" else None, codes, n_sweeps, rng, tiled=False
    )
    indices = np.repeat(np.arange(n, dtype=np.uint32)[:, None], n_chains, axis=1)
    observed, trace = values[:, :, None], []
    for steps in [[], *([pairs] for pairs in schedule)]:
        copies = values[:, sampler.advance(indices, rng, steps)]
        trace.append(
            [
                [law.log_density(law.decode(copy)).sum() for copy in copies.transpose(2, 0, 1)],
                _correlations(moments.features(copies), moments.features(observed)),
                _correlations(moments.residuals(copies), moments.residuals(observed)),
            ]
        )
    log_density, correlation, residual = np.array(trace).transpose(1, 0, 2)
    return MixingDiagnostics(log_density, correlation, residual, sampler.n_sweeps)


def diagnose_movement(
    x: Any,
    z: Any = None,
    *,
    conditional: Any = None,
    n_resamples: int = 99,
    n_sweeps: int | str = "auto",
    pairing: str = "auto",
    strata: Any = None,
    random_state: RandomState = None,
) -> MovementDiagnostics:
    """Measure how far the permutation test's copies are from the data, and so its power.

    Parameters
    ----------
    x, z, conditional
        As in `conditional_permutation_test`.
    n_resamples : int, default=99
        The number of copies.
    n_sweeps, pairing, strata, random_state
        As in `conditional_permutation_test`.

    Returns
    -------
    MovementDiagnostics

    Examples
    --------
    >>> from cptlearn import Gaussian, diagnose_movement
    >>> stuck = diagnose_movement([0.1, 50.0, 99.8], conditional=Gaussian([0, 50, 100], 1))
    >>> stuck.share_moved, stuck.has_power
    (0.0, False)
    """
    n_resamples = check_count(n_resamples, "n_resamples")
    _, values, _, rng = setting = _set_up(x, z, conditional, random_state, None, strata)
    sampler, moments = _sampler(setting, n_sweeps, pairing)
    observed, correlations = values[:, :, None], []
    residuals, moved = moments.residuals(observed), np.zeros(values.shape[1])
    for size in block_sizes(values.shape[1], n_resamples):
        copies = sampler.draw(rng, size)
        moved += (copies != observed).any(axis=0).sum(axis=1) / n_resamples
        correlations.append(_correlations(moments.residuals(copies), residuals))
    total = moments.features(observed).var(axis=1)
    unexplained = np.mean(residuals.var(axis=1) / np.where(total > 0, total, np.inf))
    return MovementDiagnostics(
        moved, float(np.concatenate(correlations).mean()), float(unexplained)
    )
