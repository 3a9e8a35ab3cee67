"""The models to beat: they ignore the features, and give the majority class or the mean."""

import operator
from functools import partial

import numpy as np
from sklearn.utils import Tags

from dclassify.base import Classifier, Prediction, Regressor
from dclassify.data.block import Block
from dclassify.data.table import Rows
from dclassify.data.types import Floats
from dclassify.engine import Job, summarise


class MajorityClass(Classifier):
    label = "baseline (majority class)"
    class_weight = None

    def _learn(self, rows: Rows) -> Job[None]:
        totals = yield from rows.totals()
        self.shares_ = totals.class_weights / totals.weight

    def _predict(self, block: Block) -> Prediction:
        return Prediction.from_scores(np.tile(self.shares_, (len(block), 1)))


class MeanValue(Regressor):
    label = "baseline (mean)"

    def _learn(self, rows: Rows) -> Job[None]:
        sums = yield from summarise(partial(_weighted_sums, rows), operator.add)
        self.mean_ = sums / (yield from rows.totals()).weight

    def _predict(self, block: Block) -> Floats:
        return np.full((len(block), *np.shape(self.mean_)), self.mean_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def _weighted_sums(rows: Rows, block: Block) -> Floats:
    return rows.weights(block) @ block.target
