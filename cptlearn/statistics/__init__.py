"""Test statistics: prepared once from (y, Z), then scored on blocks of copies of x."""

from ._base import Problem, Scorer, Statistic
from ._choose import choose_statistic
from ._gcm import GCM
from ._holdout import HoldoutLoss
from ._kernel import HSIC, DistanceCorrelation
from ._outcome import Outcome

__all__ = [
    "GCM",
    "HSIC",
    "DistanceCorrelation",
    "HoldoutLoss",
    "Outcome",
    "Problem",
    "Scorer",
    "Statistic",
    "choose_statistic",
]
