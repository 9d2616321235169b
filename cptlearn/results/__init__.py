"""Result objects, and the one Monte Carlo p-value rule."""

from ._diagnostics import FitDiagnostics, MixingDiagnostics, MovementDiagnostics
from ._independence import IndependenceResult
from ._pvalue import ALTERNATIVES, TIE_TOLERANCE, is_extreme, monte_carlo_pvalue
from ._report import Report, format_fields, format_table

__all__ = [
    "ALTERNATIVES",
    "TIE_TOLERANCE",
    "FitDiagnostics",
    "IndependenceResult",
    "MixingDiagnostics",
    "MovementDiagnostics",
    "Report",
    "format_fields",
    "format_table",
    "is_extreme",
    "monte_carlo_pvalue",
]
