"""Judging a fitted model on a table: confusion tables, measures and curves."""

from dclassify.evaluation.confusion import Confusion, count_confusion
from dclassify.evaluation.measures import Measure, default_measures, find_measure

__all__ = ["Confusion", "Measure", "count_confusion", "default_measures", "find_measure"]
