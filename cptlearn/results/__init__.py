"""Result objects, the p-value rules, and the corrections for many tests."""

from ._corrections import CORRECTIONS, adjust, rejects, threshold
from ._deferred import Deferred
from ._diagnostics import FitDiagnostics, MixingDiagnostics, MovementDiagnostics
from ._effect import Slope
from ._independence import IndependenceResult
from ._pvalue import ALTERNATIVES, TIE_TOLERANCE, is_extreme, monte_carlo_pvalue
from ._report import Report, format_fields, format_table

__all__ = [
    "ALTERNATIVES",
    "CORRECTIONS",
    "TIE_TOLERANCE",
    "Deferred",
    "FitDiagnostics",
    "IndependenceResult",
    "MixingDiagnostics",
    "MovementDiagnostics",
    "Report",
    "Slope",
    "adjust",
    "format_fields",
    "format_table",
    "is_extreme",
    "monte_carlo_pvalue",
    "rejects",
    "threshold",
]
