"""Naive Bayes, plain and tree-augmented.

`coding` makes every column discrete (with `cuts`), `links` scores the pairs of columns, `forest`
picks the links, `network` holds the tables and `inference` predicts. All counts go through `tally`.
"""

from dclassify.bayes.classifier import NaiveBayesClassifier

__all__ = ["NaiveBayesClassifier"]
