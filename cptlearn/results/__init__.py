"""Result objects, and the one Monte Carlo p-value rule."""

from ._pvalue import ALTERNATIVES, count_extreme, monte_carlo_pvalue
from ._report import Report, format_fields, format_table

__all__ = [
    "ALTERNATIVES",
    "Report",
    "count_extreme",
    "format_fields",
    "format_table",
    "monte_carlo_pvalue",
]
