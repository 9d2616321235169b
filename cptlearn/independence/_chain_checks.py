"""Did the chain mix, and did the copies move?"""

from typing import Any

import numpy as np

from .._random import RandomState
from .._tables import check_count
from ..distributions import Distribution
from ..results import MixingDiagnostics, MovementDiagnostics
from ..sampling import StarSampler, block_sizes, check_sampler_options, make_schedule
from ._setting import Setting, set_up


def _sampler(
    setting: Setting, n_sweeps: int | str, pairing: str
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
    categorical_features: Any = None,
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
    pairing, strata, categorical_features, random_state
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
    law, values, design, rng = setting = set_up(
        x, z, conditional, random_state, None, strata, categorical_features, for_swaps=True
    )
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
    categorical_features: Any = None,
    random_state: RandomState = None,
) -> MovementDiagnostics:
    """Measure how far the permutation test's copies are from the data, and so its power.

    Parameters
    ----------
    x, z, conditional
        As in `conditional_permutation_test`.
    n_resamples : int, default=99
        The number of copies.
    n_sweeps, pairing, strata, categorical_features, random_state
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
    _, values, _, rng = setting = set_up(
        x, z, conditional, random_state, None, strata, categorical_features, for_swaps=True
    )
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
