"""Feature selection with error control."""

from ._elimination import ConditionalEliminator
from ._importance import conditional_importance
from ._importance_result import ImportanceDisplay, ImportanceResult
from ._scores import conditional_scores
from ._selector import ConditionalSelector
from ._summary import SelectionDisplay, SelectionSummary
from .screen import AssociationResult, conditional_associations

__all__ = [
    "AssociationResult",
    "ConditionalEliminator",
    "ConditionalSelector",
    "ImportanceDisplay",
    "ImportanceResult",
    "SelectionDisplay",
    "SelectionSummary",
    "conditional_associations",
    "conditional_importance",
    "conditional_scores",
]
