"""Bagging: members that each learn from a bootstrap draw of the whole table."""

from dclassify.ensemble.bagging.estimators import BaggingClassifier, BaggingRegressor

__all__ = ["BaggingClassifier", "BaggingRegressor"]
