"""Test statistics: prepared once from (y, Z), then scored on blocks of copies of x."""

from ._base import Problem, Scorer, Statistic
from ._choose import choose_statistic
from ._covariances import prior_share
from ._gcm import GCM
from ._holdout import HoldoutLoss
from ._kernel import HSIC, DistanceCorrelation
from ._outcome import Outcome
from ._saddlepoint import StudentisedSum, tail_probability
from ._terms import RowSums
from ._tilting import IndependentRows, PermutedRows

__all__ = [
    "GCM",
    "HSIC",
    "DistanceCorrelation",
    "HoldoutLoss",
    "IndependentRows",
    "Outcome",
    "PermutedRows",
    "Problem",
    "RowSums",
    "Scorer",
    "Statistic",
    "StudentisedSum",
    "choose_statistic",
    "prior_share",
    "tail_probability",
]
