"""The automatic model: a portfolio of learners, raced on shared folds and then blended."""

from dclassify.selection.auto.estimators import AutoClassifier, AutoRegressor

__all__ = ["AutoClassifier", "AutoRegressor"]
