"""Naive Bayes, plain and tree-augmented.

`dclassify.discrete` numbers the columns' values and counts them. `links` scores the pairs of
columns, `forest` picks the links, `network` holds the tables and `inference` predicts.
"""

from dclassify.bayes.classifier import NaiveBayesClassifier

__all__ = ["NaiveBayesClassifier"]
