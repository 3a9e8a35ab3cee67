"""Networks with one hidden layer: trained sigmoid units, or Gaussian units placed by clustering."""

from dclassify.networks.neural import NeuralNetworkClassifier, NeuralNetworkRegressor
from dclassify.networks.rbf import RBFNetworkClassifier, RBFNetworkRegressor

__all__ = [
    "NeuralNetworkClassifier",
    "NeuralNetworkRegressor",
    "RBFNetworkClassifier",
    "RBFNetworkRegressor",
]
