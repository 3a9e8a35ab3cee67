"""Why a model answers as it does: for each row, and over a whole table."""

from dclassify.explanation.contributions import explain, reasons
from dclassify.explanation.dependence import partial_dependence
from dclassify.explanation.importance import permutation_importance
from dclassify.explanation.report import explanation_report

__all__ = [
    "explain",
    "explanation_report",
    "partial_dependence",
    "permutation_importance",
    "reasons",
]
