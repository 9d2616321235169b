"""Stable vector autoregressions with instruments and hidden confounders."""

from typing import Any

import numpy as np
from sklearn.utils import Bunch

from .._random import RandomState, draw_seed, stream
from .._tables import check_count, check_memory

_MAX_RADIUS = 0.9


def make_instrumental_var(
    n_samples: int = 1000,
    *,
    n_instruments: int = 1,
    n_features: int = 1,
    n_hidden: int = 1,
    transition: Any = None,
    noise: Any = 1.0,
    random_state: RandomState = None,
) -> Bunch:
    """Simulate a stationary VAR in which instruments drive X, and X drives y.

    Each series depends on its own past, and hidden series drive both X and y.

    Parameters
    ----------
    n_samples : int, default=1000
    n_instruments, n_features, n_hidden : int, default=1
        The numbers of instruments, columns of X and hidden series.
    transition : array-like of shape (n_series, n_series) or (order, n_series, n_series), optional
        A in S[t] = A S[t-1] + noise, or one such matrix per lag, with S ordered as instruments,
        hidden series, X, y. By default its non-zero entries are drawn uniformly from
        +-[0.1, 0.9], until the spectral radius is at most 0.9. Blocks too large for that to
        happen are scaled down to it.
    noise : float or array-like of shape (n_series,), default=1.0
        The standard deviations of the independent normal innovations.
    random_state : int, RandomState or Generator, optional

    Returns
    -------
    Bunch
        With ``X``, ``y``, ``instruments`` and ``hidden``, whose rows are times; ``coef``, the
        effect of X[t-1] on y[t]; and ``transition``.

    Examples
    --------
    >>> data = make_instrumental_var(500, n_instruments=3, n_features=2, random_state=0)
    >>> data.X.shape, data.instruments.shape, data.coef.shape
    ((500, 2), (500, 3), (2,))
    """
    n_samples = check_count(n_samples, "n_samples")
    sizes = [
        check_count(n_instruments, "n_instruments"),
        check_count(n_hidden, "n_hidden", 0),
        check_count(n_features, "n_features"),
        1,
    ]
    n_series, seed = sum(sizes), draw_seed(random_state)
    check_memory(80 * n_series**2, f"A VAR of {n_series:,} series", "Ask for fewer.")
    if transition is None:
        transition = _draw_transition(sizes, stream(seed, 0))
    transition = np.array(transition, float)
    if transition.ndim > 3 or transition.shape[-2:] != (n_series, n_series):
        raise ValueError(
            f"transition must be {n_series} by {n_series}, for {n_instruments} instrument(s), "
            f"{n_hidden} hidden series, {n_features} feature(s) and y, not {transition.shape}."
        )
    noise = np.asarray(noise, float)
    if noise.shape not in ((), (n_series,)) or not (np.isfinite(noise) & (noise >= 0)).all():
        raise ValueError(f"noise must be 1 or {n_series} non-negative numbers, not {noise}.")
    matrices = transition.reshape(-1, n_series, n_series)
    states = _simulate(matrices, noise, n_samples, stream(seed, 1))
    instruments, hidden, X, y = np.split(states, np.cumsum(sizes)[:-1], axis=1)
    coef = matrices[0, -1, -1 - n_features : -1].copy()
    return Bunch(
        X=X, y=y[:, 0], instruments=instruments, hidden=hidden, coef=coef, transition=transition
    )


def _radius(matrices: np.ndarray) -> np.ndarray:
    return np.abs(np.linalg.eigvals(matrices)).max(axis=-1, initial=0)


def _draw_transition(sizes: list[int], rng: np.random.Generator) -> np.ndarray:
    def entries(*shape: int) -> np.ndarray:
        return rng.uniform(0.1, 0.9, shape) * rng.choice([-1, 1], shape)

    roles = np.repeat(range(4), sizes)
    drives = np.array([[0, 0, 0, 0], [0, 0, 0, 0], [1, 1, 0, 0], [0, 1, 1, 0]])
    transition = entries(len(roles), len(roles)) * drives[np.ix_(roles, roles)]
    # The matrix is block triangular, so each diagonal block can be made stable on its own.
    for role, size in enumerate(sizes):
        blocks = entries(1 if size < 2 or size > 5 else 8 ** (size - 1) + 50, size, size)
        radii = _radius(blocks)
        first = np.argmax(radii <= _MAX_RADIUS)
        shrink = _MAX_RADIUS / max(radii[first], _MAX_RADIUS)
        transition[np.ix_(roles == role, roles == role)] = blocks[first] * shrink
    return transition


def _simulate(
    matrices: np.ndarray, noise: np.ndarray, n_samples: int, rng: np.random.Generator
) -> np.ndarray:
    from scipy.linalg import solve_discrete_lyapunov

    order, n_series, _ = matrices.shape
    size = order * n_series
    check_memory(24 * size * n_samples, f"{n_samples:,} rows of this VAR", "Ask for fewer.")
    companion = np.eye(size, k=-n_series)
    companion[:n_series] = np.hstack(list(matrices))
    if not np.isfinite(companion).all() or _radius(companion) >= 1:
        raise ValueError("transition must be finite and stable: all eigenvalues below 1 in size.")
    variances = np.zeros(size)
    variances[:n_series] = noise**2
    spread, axes = np.linalg.eigh(solve_discrete_lyapunov(companion, np.diag(variances)))
    states = np.zeros((n_samples, size))
    states[:, :n_series] = rng.standard_normal((n_samples, n_series)) * noise
    states[0] = axes @ (np.sqrt(np.maximum(spread, 0)) * rng.standard_normal(size))
    # Each pass doubles the number of past innovations that a row has summed.
    reach, power = 1, companion
    while reach < n_samples and np.abs(power).max() > 1e-17:
        states[reach:] += states[:-reach] @ power.T
        reach, power = 2 * reach, power @ power
    return states[:, :n_series]
