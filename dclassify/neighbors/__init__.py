"""Exact k nearest neighbours, on rows held in memory or kept as blocks at a path."""

from dclassify.neighbors.estimators import KNeighborsClassifier, KNeighborsRegressor

__all__ = ["KNeighborsClassifier", "KNeighborsRegressor"]
