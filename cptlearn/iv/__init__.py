"""Instrumental variables, for independent rows and for time series."""

from ._graph import CIVConditions, civ_conditions
from ._identifiability import Identifiability, var_identifiability
from ._regression import IVRegression
from ._results import ConfidenceSet, IVSummary, IVTest, WeakInstrumentWarning
from ._time_series import TimeSeriesIV

__all__ = [
    "CIVConditions",
    "ConfidenceSet",
    "IVRegression",
    "IVSummary",
    "IVTest",
    "Identifiability",
    "TimeSeriesIV",
    "WeakInstrumentWarning",
    "civ_conditions",
    "var_identifiability",
]
