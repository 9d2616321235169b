"""Displays of plain arrays. matplotlib is imported only when something is drawn."""

from ._axes import get_axes, literal

__all__ = ["get_axes", "literal"]
