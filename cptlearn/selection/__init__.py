"""Feature selection with error control."""

from ._elimination import ConditionalEliminator
from ._scores import conditional_scores
from ._selector import ConditionalSelector
from ._summary import SelectionDisplay, SelectionSummary

__all__ = [
    "ConditionalEliminator",
    "ConditionalSelector",
    "SelectionDisplay",
    "SelectionSummary",
    "conditional_scores",
]
