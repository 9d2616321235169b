"""From what a user passes as `statistic` to a `Statistic`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..results import TIE_TOLERANCE
from ._base import Problem, Scorer, Statistic
from ._correlation import Correlation
from ._gcm import GCM
from ._kernel import HSIC, DistanceCorrelation

_NAMED: dict[str, Callable[[], Statistic]] = {
    "gcm": GCM,
    "correlation": partial(Correlation, residual=False),
    "residual_correlation": partial(Correlation, residual=True),
    "hsic": HSIC,
    "dcor": DistanceCorrelation,
}


def choose_statistic(statistic: Any) -> Statistic:
    """Accept a name, a `Statistic`, or a function T(x, y, z)."""
    if isinstance(statistic, Statistic):
        return statistic
    if isinstance(statistic, str) and statistic in _NAMED:
        return _NAMED[statistic]()
    if callable(statistic) and not isinstance(statistic, type):
        return Function(statistic)
    raise ValueError(
        f"statistic must be one of {list(_NAMED)}, a Statistic such as HoldoutLoss(estimator), "
        f"or a function T(x, y, z), not {statistic!r}."
    )


class Function(Statistic):
    """A user's T(x, y, z), called on one copy at a time."""

    def __init__(self, function: Callable) -> None:
        self.function = function

    @property
    def name(self) -> str:
        return getattr(self.function, "__name__", type(self.function).__name__)

    def prepare(self, problem: Problem) -> Scorer:
        y, z = problem.y, problem.z
        for shared in (y, z):
            if isinstance(shared, np.ndarray):
                shared.flags.writeable = False  # Every copy must see the same y and Z.
        score = partial(_score, self.function, problem.law.decode, y, z)
        # Moving x by a few units in the last place shows how large T's rounding error is.
        x = problem.law.decode(problem.reference[..., 0])
        if x.dtype.kind != "f" or (x == x.round()).all():
            return Scorer(score)
        values = [_call(self.function, x * (1 + k * 2.0**-52), y, z) for k in range(4)]
        rounding = 100 * np.ptp(np.nan_to_num(values, posinf=0, neginf=0))
        return Scorer(score, scale=min(rounding / TIE_TOLERANCE, max(1.0, abs(values[0]))))


def _score(function: Callable, decode: Callable, y: Any, z: Any, copies: np.ndarray) -> np.ndarray:
    return np.array([_call(function, x.copy(), y, z) for x in decode(copies.transpose(0, 2, 1))])


def _call(function: Callable, x: np.ndarray, y: Any, z: Any) -> float:
    value = function(x, y, z)
    value = np.asarray(getattr(value, "statistic", value), dtype=float)
    if value.size != 1:
        raise ValueError(f"The statistic must return one number, not shape {value.shape}.")
    return value.item()
