"""The learners that a portfolio may hold, by name. scenarios/portfolio.py chooses among them."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from dclassify.balls import SupportBallMachine, SupportBallRegressor
from dclassify.bayes import NaiveBayesClassifier
from dclassify.data.schema import Schema
from dclassify.ensemble.bagging import BaggingClassifier, BaggingRegressor
from dclassify.ensemble.gradient import GradientBoostingClassifier, GradientBoostingRegressor
from dclassify.neighbors import KNeighborsClassifier, KNeighborsRegressor
from dclassify.networks import (
    NeuralNetworkClassifier,
    NeuralNetworkRegressor,
    RBFNetworkClassifier,
    RBFNetworkRegressor,
)
from dclassify.svm import SVC, SVR
from dclassify.trees import DecisionTreeClassifier, DecisionTreeRegressor


class Recipe(NamedTuple):
    """`None` stands for a task that the learner cannot do."""

    classifier: Any
    regressor: Any
    most_rows: float = math.inf  # beyond which it takes too long, or its model is too large
    most_classes: float = math.inf

    def learner(self, schema: Schema, n_rows: int) -> Any:
        """For such a table, or None."""
        if n_rows > self.most_rows or schema.n_classes > self.most_classes:
            return None
        return self.classifier if schema.n_classes else self.regressor


def _family(
    classifier: Callable[..., Any], regressor: Callable[..., Any], **limits: float
) -> Callable[..., Recipe]:
    return lambda **shared: Recipe(classifier(**shared), regressor(**shared), **limits)


def _forest(**tree: Any) -> Recipe:
    classifier = BaggingClassifier(DecisionTreeClassifier(**tree), voting="soft", calibration=None)
    return Recipe(classifier, BaggingRegressor(DecisionTreeRegressor(**tree)), most_rows=100_000)


def _svm(classifier: SVC, regressor: SVR | None) -> Recipe:
    return Recipe(classifier, regressor, most_rows=25_000, most_classes=100)


_boosting = _family(GradientBoostingClassifier, GradientBoostingRegressor)
# On many rows, shallow trees go on gaining for thousands of rounds.
_shallow_boosting = _family(
    GradientBoostingClassifier, GradientBoostingRegressor, most_rows=100_000
)
_network = _family(NeuralNetworkClassifier, NeuralNetworkRegressor)
_neighbours = _family(KNeighborsClassifier, KNeighborsRegressor, most_rows=100_000)

CANDIDATES = {
    "gradient boosting": _boosting(),
    "boosted small trees": _shallow_boosting(max_leaf_nodes=4, splitter="best"),
    "boosted large trees": _boosting(max_leaf_nodes=128, min_samples_leaf=1, splitter="best"),
    "boosted random cuts": _boosting(max_leaf_nodes=64, min_samples_leaf=1, splitter="random"),
    "boosted few columns": _boosting(max_features="sqrt", min_samples_leaf=10, subsample=0.6),
    "boosted stumps": _shallow_boosting(max_depth=1, splitter="random", learning_rate=0.3),
    "random forest": _forest(max_features="sqrt"),
    "SVM": _svm(SVC(scale="learned"), SVR(scale="learned")),
    "SVM, high cost": _svm(SVC(C=10, scale="learned"), None),
    "support ball machine": Recipe(
        SupportBallMachine(max_balls=2000, refit=True, probability=True),
        SupportBallRegressor(max_balls=2000, refit=True),
        most_classes=100,
    ),
    "network": _network(),
    "network, little decay": _network(weight_decay=0.02),
    "RBF network": Recipe(
        RBFNetworkClassifier(scale="learned"), RBFNetworkRegressor(scale="learned")
    ),
    "nearest neighbours": _neighbours(n_neighbors=10, weights="distance", scale="learned"),
    "Bayes": Recipe(NaiveBayesClassifier(), None),
}
