"""Confounded pairs, and tables in which a few columns matter."""

from collections.abc import Callable

import numpy as np

from .._random import RandomState, draw_seed, stream
from .._tables import check_choice, check_count, check_memory

_MEANS: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "linear": lambda a, b: a + b,
    "square": lambda a, b: a**2,
    "sine": lambda a, b: 2 * np.sin(2 * a),
    "product": lambda a, b: a * b,
    "step": lambda a, b: 2.0 * (a > 0),
    "heteroskedastic": lambda a, b: a,
    "heavy_tailed": lambda a, b: a,
    "skewed": lambda a, b: a,
}
CONFOUNDERS = tuple(_MEANS)


def make_confounded(
    n_rows: int = 500,
    *,
    confounder: str = "linear",
    effect: float = 0.0,
    n_confounders: int = 5,
    return_mean: bool = False,
    random_state: RandomState = None,
) -> tuple[np.ndarray, ...]:
    """Simulate x = g(Z) + u and y = g(Z) + v + effect * u, with standard normal Z.

    Parameters
    ----------
    n_rows : int, default=500
        The number of rows.
    confounder : str, default="linear"
        With A and B the first two columns of Z, g is A + B ("linear"), A**2 ("square"),
        2 sin 2A ("sine"), AB ("product") or 2 if A > 0 else 0 ("step"), and u and v are standard
        normal. Or g is A, and they are scaled by exp(B / 2) ("heteroskedastic"), Student's t with
        3 degrees of freedom ("heavy_tailed") or centred log-normal ("skewed").
    effect : float, default=0
        At 0, x is independent of y given Z.
    n_confounders : int, default=5
        The number of columns of Z, at least 2.
    return_mean : bool, default=False
        Also return g(Z), the true regression of both x and y.
    random_state : int, RandomState or Generator, optional
        The seed.

    Returns
    -------
    x, y : ndarray of shape (n_rows,)
    z : ndarray of shape (n_rows, n_confounders)
    g : ndarray of shape (n_rows,), if `return_mean`

    Examples
    --------
    >>> from cptlearn.datasets import make_confounded
    >>> x, y, z = make_confounded(100, confounder="square", random_state=0)
    >>> z.shape
    (100, 5)
    """
    check_choice(confounder, "confounder", CONFOUNDERS)
    shape = check_count(n_rows, "n_rows"), check_count(n_confounders, "n_confounders", 2)
    check_memory(8 * n_rows * n_confounders, "Z", "Ask for fewer rows.")
    rng = stream(draw_seed(random_state), 100)
    z = rng.standard_normal(shape)
    noise = rng.standard_normal((2, n_rows))
    if confounder == "heteroskedastic":
        noise *= np.exp(z[:, 1] / 2)
    elif confounder == "heavy_tailed":
        noise = rng.standard_t(3, (2, n_rows))
    elif confounder == "skewed":
        noise = np.exp(noise) - np.exp(0.5)
    g = _MEANS[confounder](z[:, 0], z[:, 1])
    data = g + noise[0], g + noise[1] + effect * noise[0], z
    return (*data, g) if return_mean else data


def make_sparse_regression(
    n_rows: int = 1000,
    n_features: int = 100,
    *,
    n_signals: int = 20,
    effect: float = 0.15,
    correlation: float = 0.5,
    random_state: RandomState = None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Simulate a linear outcome of a few standard normal columns among many correlated ones.

    Parameters
    ----------
    n_rows, n_features : int, default=1000 and 100
        The table's shape.
    n_signals : int, default=20
        How many columns matter; they are placed at random.
    effect : float, default=0.15
        Their coefficient, with a random sign. The noise is standard normal.
    correlation : float, default=0.5
        Columns k apart have correlation ``correlation**k``.
    random_state : int, RandomState or Generator, optional
        The seed.

    Returns
    -------
    X : ndarray of shape (n_rows, n_features)
    y : ndarray of shape (n_rows,)
    support : ndarray of bool, of shape (n_features,)

    Examples
    --------
    >>> from cptlearn.datasets import make_sparse_regression
    >>> X, y, support = make_sparse_regression(200, 10, n_signals=3, random_state=0)
    >>> int(support.sum())
    3
    """
    shape = check_count(n_features, "n_features"), check_count(n_rows, "n_rows")
    check_memory(8 * n_rows * n_features, "X", "Ask for a smaller table.")
    if check_count(n_signals, "n_signals", 0) > n_features or not -1 < correlation < 1:
        raise ValueError("n_signals must be at most n_features, and correlation between -1 and 1.")
    rng = stream(draw_seed(random_state), 101)
    columns = rng.standard_normal(shape)
    for j in range(1, n_features):
        columns[j] = correlation * columns[j - 1] + np.sqrt(1 - correlation**2) * columns[j]
    support = rng.permutation(n_features) < n_signals
    coefficients = effect * support * rng.choice([-1, 1], n_features)
    return columns.T, coefficients @ columns + rng.standard_normal(n_rows), support
