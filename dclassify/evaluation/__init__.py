"""Judging a fitted model on a table: confusion tables, measures and curves."""

from dclassify.evaluation.comparison import Comparison
from dclassify.evaluation.confusion import Confusion, count_confusion
from dclassify.evaluation.edge import evaluate
from dclassify.evaluation.measures import Measure, default_measures, find_measure
from dclassify.evaluation.passes import assess, measure
from dclassify.evaluation.results import Evaluation

__all__ = [
    "Comparison",
    "Confusion",
    "Evaluation",
    "Measure",
    "assess",
    "count_confusion",
    "default_measures",
    "evaluate",
    "find_measure",
    "measure",
]
