"""Simulators for testing, and for comparing models, under a distribution shift."""

import numpy as np
from scipy.special import expit
from sklearn.utils import Bunch

from .._random import RandomState, draw_seed, stream
from .._tables import check_choice, check_count


def make_dormant_independence(
    n_samples: int = 1000, *, effect: float = 0.0, random_state: RandomState = None
) -> np.ndarray:
    """Simulate the Verma graph, whose one constraint is no conditional independence.

    With H hidden and standard normal noises e: X1 = e, X2 = X1 + H + e, X3 = X2 + 2e and
    X4 = effect * X1 + X3 + H + e. If `effect` is 0, X1 and X4 would be independent were X3 drawn
    without regard to X2.

    Parameters
    ----------
    n_samples : int, default=1000
        The number of rows.
    effect : float, default=0
        The direct effect of X1 on X4.
    random_state : int, RandomState or Generator, optional
        The source of randomness.

    Returns
    -------
    ndarray of shape (n_samples, 4)
        The columns X1 to X4.

    Examples
    --------
    >>> from cptlearn.datasets import make_dormant_independence
    >>> make_dormant_independence(100, random_state=0).shape
    (100, 4)
    """
    shape = 5, check_count(n_samples, "n_samples")
    hidden, x1, *noise = stream(draw_seed(random_state), 0x5F1).standard_normal(shape)
    x2 = x1 + hidden + noise[0]
    x3 = x2 + 2 * noise[1]
    return np.column_stack([x1, x2, x3, effect * x1 + x3 + hidden + noise[2]])


def make_covariate_shift(
    n_samples: int = 1000,
    n_target: int | None = None,
    *,
    shift: float = 0.7,
    task: str = "regression",
    random_state: RandomState = None,
) -> Bunch:
    """Simulate a source and a target that differ in X, and agree on y given X.

    X is three standard normals, and in the target the first has mean `shift`. The signal is
    f = X0 + X1 + max(X0, 0)^2 / 2, so it bends where the target has more of its rows.

    Parameters
    ----------
    n_samples, n_target : int
        The number of source rows, and of target rows (by default as many).
    shift : float, default=0.7
        The move in the first column's mean.
    task : {"regression", "classification"}, default="regression"
        Whether y is f plus standard normal noise, or 1 with log odds f.
    random_state : int, RandomState or Generator, optional
        The source of randomness.

    Returns
    -------
    Bunch
        With ``X``, ``y``, ``X_target``, ``y_target``, and the true ratio at X as ``weights``.

    Examples
    --------
    >>> from cptlearn.datasets import make_covariate_shift
    >>> make_covariate_shift(500, 50, random_state=0).X_target.shape
    (50, 3)
    """
    check_choice(task, "task", ("regression", "classification"))
    n = check_count(n_samples, "n_samples")
    n_target = n if n_target is None else check_count(n_target, "n_target")
    rng = stream(draw_seed(random_state), 0x5F2)
    X = rng.standard_normal((n + n_target, 3))
    X[n:, 0] += shift
    signal = X[:, 0] + X[:, 1] + X[:, 0].clip(0) ** 2 / 2
    if task == "regression":
        y = signal + rng.standard_normal(len(X))
    else:
        y = (rng.random(len(X)) < expit(signal)).astype(int)
    weights = np.exp(shift * X[:n, 0] - shift**2 / 2)
    return Bunch(X=X[:n], y=y[:n], X_target=X[n:], y_target=y[n:], weights=weights)
