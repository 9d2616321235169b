"""Tests of many pairs of an exposure and an outcome, given the same Z."""

from ._function import conditional_associations
from ._result import AssociationResult

__all__ = ["AssociationResult", "conditional_associations"]
