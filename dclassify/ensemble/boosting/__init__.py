"""AdaBoost: each member learns from weights that stress the rows missed so far."""

from dclassify.ensemble.boosting.classifier import BoostingClassifier

__all__ = ["BoostingClassifier"]
