"""Gradient boosting on integer histograms, with a module for each stage."""

from dclassify.ensemble.gradient.estimators import (
    GradientBoostingClassifier,
    GradientBoostingRegressor,
)

__all__ = ["GradientBoostingClassifier", "GradientBoostingRegressor"]
