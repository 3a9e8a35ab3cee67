"""Model integration: a vote or sum of unlike models, weighted by a linear program."""

from dclassify.ensemble.integration.estimators import IntegrationClassifier, IntegrationRegressor
from dclassify.ensemble.integration.highs import SolverError

__all__ = ["IntegrationClassifier", "IntegrationRegressor", "SolverError"]
