"""How well a score ranks one class above the rest: ROC, cumulative and lift curves, and areas.

Only the order of the scores matters, so probabilities, votes, confidences and decision values all
serve. Rows are gathered into groups of falling score, and tied scores share a group.

A small table has a group per distinct score, which is exact. A large one is counted into bins whose
edges are quantiles of a sample; the counts merge by addition and their size does not depend on the
number of rows. Each edge is a bin of its own, so frequent ties stay exact. Every point of a binned
curve lies on the exact curve. Only the order within a bin is lost, which bounds the error.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from dclassify.evaluation.confusion import share

QUANTILES = 1024
RELIABILITY_BANDS = 10


@dataclass(frozen=True)
class Ranking:
    """Groups of rows by falling score, with the weight inside and outside the class."""

    thresholds: np.ndarray  # a group and those before it hold the rows with score >= threshold
    positive: np.ndarray
    negative: np.ndarray
    mixed: np.ndarray  # whether the group may hold different scores

    @classmethod
    def exact(cls, scores: np.ndarray, in_class: np.ndarray, weights: np.ndarray) -> Self:
        thresholds, groups = np.unique(scores, return_inverse=True)
        counts = _count_groups(groups, len(thresholds), in_class, weights)
        return cls._from_rising(thresholds, counts, np.zeros(len(thresholds), bool))

    @classmethod
    def binned(cls, edges: np.ndarray, counts: np.ndarray) -> Self:
        """From the sum of what `count_bins` gave for `edges`."""
        thresholds = np.append(-np.inf, _bin_starts(edges))
        return cls._from_rising(thresholds, counts, np.arange(len(thresholds)) % 2 == 0)

    @classmethod
    def _from_rising(cls, thresholds: np.ndarray, counts: np.ndarray, mixed: np.ndarray) -> Self:
        kept = np.flatnonzero(counts.any(axis=1))[::-1]
        return cls(thresholds[kept], counts[kept, 1], counts[kept, 0], mixed[kept])

    @property
    def defined(self) -> bool:
        """Whether there are rows both inside and outside the class."""
        return bool(self.positive.any() and self.negative.any())

    @property
    def roc_auc(self) -> float:
        if not self.defined:
            return np.nan
        positive, negative = _shares(self.positive), _shares(self.negative)
        return min(float(np.sum(negative * (positive.cumsum() - positive / 2))), 1.0)

    @property
    def roc_auc_error(self) -> float:
        """The most by which `roc_auc` can be off: pairs that share a bin count as half right."""
        if not self.defined:
            return 0.0
        return float(np.sum(_shares(self.positive) * _shares(self.negative) * self.mixed) / 2)

    @property
    def average_precision(self) -> float:
        if not self.positive.any():
            return np.nan
        found = self.positive.cumsum()
        return float(np.sum(_shares(self.positive) * found / (found + self.negative.cumsum())))

    @property
    def average_precision_error(self) -> float:
        """The most by which `average_precision` can be off, whatever the order within bins."""
        if not self.defined:
            return 0.0
        found, wrong = self.positive.cumsum(), self.negative.cumsum()
        best = share(found, found + (wrong - self.negative))
        worst = share(found - self.positive, (found - self.positive) + wrong)
        return float(np.nansum(_shares(self.positive) * (best - np.nan_to_num(worst)) * self.mixed))

    def roc(self) -> pd.DataFrame:
        return self._curve(
            false_positive_rate=_running_share(self.negative),
            true_positive_rate=_running_share(self.positive),
        )

    def cumulative(self) -> pd.DataFrame:
        return self._curve(
            share_of_rows=_running_share(self.positive + self.negative),
            share_of_class=_running_share(self.positive),
        )

    def lift(self) -> pd.DataFrame:
        curve = self.cumulative().iloc[1:]
        lift = curve["share_of_class"] / curve["share_of_rows"]
        return curve[["threshold", "share_of_rows"]].assign(lift=lift)

    def precision_recall(self) -> pd.DataFrame:
        found = self.positive.cumsum()
        precision = np.append(1, found / (found + self.negative.cumsum()))
        return self._curve(recall=_running_share(self.positive), precision=precision)

    def counts(self) -> pd.DataFrame:
        """The confusion table at each threshold."""
        tp, fp = np.append(0, self.positive.cumsum()), np.append(0, self.negative.cumsum())
        return self._curve(tp=tp, fp=fp, fn=tp[-1] - tp, tn=fp[-1] - fp)

    def reliability(self) -> pd.DataFrame:
        """For bands of probability: their mean probability, and their share in the class."""
        probabilities, weights = self.thresholds.clip(0, 1), self.positive + self.negative
        bands = np.minimum(probabilities * RELIABILITY_BANDS, RELIABILITY_BANDS - 1).astype(int)
        promised, found, weight = (
            np.bincount(bands, each) for each in (probabilities * weights, self.positive, weights)
        )
        columns = {"probability": share(promised, weight), "share_in_class": share(found, weight)}
        return pd.DataFrame(columns | {"weight": weight})[weight > 0]

    def _curve(self, **axes: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame({"threshold": np.append(np.inf, self.thresholds), **axes})


@dataclass(frozen=True)
class Rankings:
    """A ranking for each class of the model, in its order."""

    of_class: tuple[Ranking, ...]
    positive: int | None = None

    def average(self, name: str) -> float:
        """The positive class's figure or, without one, the mean of the classes that have rows."""
        judged = self.of_class if self.positive is None else [self.of_class[self.positive]]
        values = [getattr(ranking, name) for ranking in judged if ranking.positive.any()]
        return float(np.mean(values)) if values else np.nan

    def per_class(self) -> pd.DataFrame:
        names = ["roc_auc", "average_precision"]
        if any(ranking.mixed.any() for ranking in self.of_class):
            names += ["roc_auc_error", "average_precision_error"]
        return pd.DataFrame({name: [getattr(r, name) for r in self.of_class] for name in names})


def choose_edges(scores: np.ndarray, in_class: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Quantiles of a sample's scores, inside and outside the class, so a rare class gets bins."""
    levels = np.linspace(0, 1, QUANTILES + 1)
    quantiles = [
        np.quantile(scores[side], levels, weights=weights[side], method="inverted_cdf")
        for side in (in_class, ~in_class)
        if side.any()
    ]
    return np.unique(quantiles)


def count_bins(
    edges: np.ndarray, scores: np.ndarray, in_class: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Weights outside and inside the class. Odd bins are the edges, even bins the gaps."""
    bins = np.searchsorted(_bin_starts(edges), scores, side="right")
    return _count_groups(bins, 2 * len(edges) + 1, in_class, weights)


def _bin_starts(edges: np.ndarray) -> np.ndarray:
    return np.column_stack([edges, np.nextafter(edges, np.inf)]).ravel()


def _count_groups(
    groups: np.ndarray, n_groups: int, in_class: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    counts = np.bincount(2 * groups + in_class, weights, minlength=2 * n_groups)
    return counts.astype(np.float64, copy=False).reshape(n_groups, 2)


def _shares(weights: np.ndarray) -> np.ndarray:
    return weights / weights.sum()


def _running_share(weights: np.ndarray) -> np.ndarray:
    running = np.append(0.0, weights.cumsum())
    return share(running, running[-1])
