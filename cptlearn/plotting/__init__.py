"""Displays of plain arrays. matplotlib is imported only when something is drawn."""

from ._axes import get_axes, literal
from ._diagnostics import FitDisplay, MixingDisplay, MovementDisplay
from ._null import NullDistributionDisplay

__all__ = [
    "FitDisplay",
    "MixingDisplay",
    "MovementDisplay",
    "NullDistributionDisplay",
    "get_axes",
    "literal",
]
