"""A local web page on which to edit a decision tree or a Bayes network."""

from dclassify.explorer.launch import Explorer, explore

__all__ = ["Explorer", "explore"]
