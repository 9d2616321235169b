"""Displays of plain arrays. matplotlib is imported only when something is drawn."""

from ._axes import get_axes, literal
from ._diagnostics import FitDisplay, MixingDisplay, MovementDisplay
from ._null import NullDistributionDisplay
from ._screen import QQDisplay, VolcanoDisplay

__all__ = [
    "FitDisplay",
    "MixingDisplay",
    "MovementDisplay",
    "NullDistributionDisplay",
    "QQDisplay",
    "VolcanoDisplay",
    "get_axes",
    "literal",
]
