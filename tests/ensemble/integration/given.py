"""Fitted members whose answers are the columns of a table, so that a test can choose them."""

import numpy as np

from dclassify.base import Classifier, Prediction, Regressor
from dclassify.data.schema import Column, Schema, Target


class GivenLabels(Classifier):
    class_weight = None

    def __init__(self, column=0):
        self.column = column

    def _predict(self, block):
        labels = block.values[:, self.column].astype(np.int32)
        return Prediction(labels, np.eye(self.schema_.n_classes)[labels])


class GivenValues(Regressor):
    def __init__(self, column=0):
        self.column = column

    def _predict(self, block):
        return block.values[:, self.column]


def given(n_members, n_classes=0):
    names = tuple(f"x{column}" for column in range(n_members))
    target = Target(("target",), np.arange(n_classes) if n_classes else None)
    schema = Schema(tuple(Column(name, "number") for name in names), names, False, target)
    members = [(GivenLabels if n_classes else GivenValues)(at) for at in range(n_members)]
    for member in members:
        member._adopt(schema)
    return list(zip(names, members, strict=True))


def noisy_labels(n_rows, n_members, n_classes=3, seed=0):
    random = np.random.default_rng(seed)
    y = random.integers(n_classes, size=n_rows)
    hardness = random.uniform(0, 2, (n_rows, 1))
    wrong = random.random((n_rows, n_members)) < hardness * np.linspace(0.15, 0.35, n_members)
    return (y[:, None] + wrong * random.integers(1, n_classes, wrong.shape)) % n_classes, y


def noisy_values(n_rows, n_members, seed=0):
    random = np.random.default_rng(seed)
    y, shared = random.normal(size=(2, n_rows))
    noise = random.standard_t(4, (n_rows, n_members)) * np.linspace(0.5, 2, n_members)
    return (y + 0.3 * shared)[:, None] + noise + np.linspace(-1, 1, n_members), y
