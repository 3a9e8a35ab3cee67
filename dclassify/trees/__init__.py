"""Decision trees for classes and for numbers."""

from dclassify.trees.estimators import DecisionTreeClassifier, DecisionTreeRegressor

__all__ = ["DecisionTreeClassifier", "DecisionTreeRegressor"]
