"""Many binary trees in flat arrays, and the one predictor that ensembles of trees share."""

from dclassify.trees.forest.model import LEAF, Forest, Lookup

__all__ = ["LEAF", "Forest", "Lookup"]
