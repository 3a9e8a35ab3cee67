"""Bagging: members that each learn from a bootstrap draw of the whole table."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags, get_tags

from dclassify.base import Prediction, Predictor, Regressor, check_choice, check_number
from dclassify.base.state import require
from dclassify.data.block import Block
from dclassify.data.randomness import derive_seed
from dclassify.data.table import Rows, Totals
from dclassify.data.types import Floats
from dclassify.data.weightings import Bootstrap
from dclassify.engine import Job, Workspace, parallel_map, progress, spawn, summarise, workspace
from dclassify.ensemble import history
from dclassify.ensemble.base import Ensemble
from dclassify.ensemble.calibration import (
    CalibratedVotes,
    HeldOutAnswers,
    HeldOutVotes,
    VotingClassifier,
)
from dclassify.ensemble.voting import MeanProbabilities, Means, Poll, Votes
from dclassify.store.checkpoint import Checkpoint
from dclassify.trees import DecisionTreeClassifier, DecisionTreeRegressor

# A draw of this many rows on average is empty once in 10^28 times, so it is not checked.
SURELY_NOT_EMPTY = 64

Draw = tuple[int, float]  # a bootstrap's seed and rate


@dataclass
class Grown:
    member: Predictor
    draw: Draw
    answers: history.Answers | None  # until the history has used them


class _Bagging(Ensemble):
    max_samples: float
    oob_score: bool

    draws_: list[Draw]
    # The members before this one learned from other rows, so any of the present rows may be theirs.
    out_of_bag_from_: int

    def _poll(self) -> type[Poll]:
        raise NotImplementedError

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number("max_samples", self.max_samples, above=0)
        check_choice("oob_score", self.oob_score, [False, True])

    def _learn(self, rows: Rows) -> Job[None]:
        checkpoint = yield from self._open_checkpoint(rows)
        totals = yield from rows.totals()
        watched = yield from history.watch(rows, totals.n_rows)
        earlier = self._drawn_members() if self._continues() else []
        out_of_bag = self._recall_out_of_bag(rows, watched)
        first = len(earlier) - len(out_of_bag.records)
        members = dict(enumerate(earlier))

        def keep(index: int, result: Grown) -> str:
            out_of_bag.add(index - first, result.answers)
            members[index], result.answers = (result.member, result.draw), None
            records = out_of_bag.records
            return history.progress_note(rows.schema, records[-1]) if records else ""

        yield from self._grow(rows, totals, watched, checkpoint, len(earlier), keep)

        past = getattr(self, "history_", None)
        self.history_ = history.extended(past, out_of_bag.records[len(earlier) - first :])
        self.estimators_ = [members[index][0] for index in range(len(members))]
        self.draws_ = [members[index][1] for index in range(len(members))]
        self._adopt(rows.schema)  # members from workers came with copies of it
        if not out_of_bag.records:  # other rows and no new member: the earlier figures stand
            return
        self.out_of_bag_from_ = first
        self._use_out_of_bag(watched, out_of_bag)
        self.__dict__.pop("oob_score_", None)
        if self.oob_score:
            self.oob_score_ = yield from self._out_of_bag_score(rows)

    def _drawn_members(self) -> list[tuple[Predictor, Draw]]:
        return list(zip(self.estimators_, self.draws_, strict=True))

    def _recall_out_of_bag(self, rows: Rows, watched: history.Watched) -> history.OutOfBag:
        """The earlier members' answers, if they learned from these rows in this order.

        Draws follow row numbers. On any other table they give other figures than `history_` has.
        """
        start = partial(history.OutOfBag, rows.schema, watched, self._poll())
        if not self._continues():
            return start()
        replay, first = start(), self.out_of_bag_from_
        recall = partial(_with_answers, self._poll(), rows, watched)
        for index, result in enumerate(parallel_map(recall, self._drawn_members()[first:])):
            replay.add(index, result.answers)
        found, kept = history.extended(None, replay.records), self.history_[first:]
        is_same = found.shape == kept.shape and np.allclose(found, kept, 1e-6, 0, equal_nan=True)
        return replay if is_same else start()

    def _use_out_of_bag(self, watched: history.Watched, out_of_bag: history.OutOfBag) -> None:
        """A classifier calibrates its votes on them."""

    def _upgrade_state(self) -> None:
        self.out_of_bag_from_ = 0

    def _check_state(self) -> None:
        super()._check_state()
        require(0 <= self.out_of_bag_from_ < len(self._drawn_members()), "out_of_bag_from_")

    def _grow(
        self,
        rows: Rows,
        totals: Totals,
        watched: history.Watched,
        stored: Checkpoint,
        first: int,
        keep: Callable[[int, Grown], str],
    ) -> Job[None]:
        """Keep the members from `first` on: from the checkpoint, or else trained in parallel."""
        names = {index: self._piece_name(index) for index in range(first, self.n_estimators)}
        wanted = []
        for index, name in names.items():
            if name in stored:
                keep(index, _with_answers(self._poll(), rows, watched, stored.load(name)))
            else:
                wanted.append(index)
        member, size = self._member(), self._draw_size(totals.n_rows)
        done = self.n_estimators - len(wanted)
        with workspace() as space, progress(self.n_estimators, "bagging", "member", done) as bar:

            def finished(place: int, result: Grown) -> None:
                bar.show(keep(wanted[place], result))
                stored.save(names[wanted[place]], (result.member, result.draw))
                bar.update()

            space.append(watched)
            train = partial(_train_member, member, self._poll(), rows, space, size, totals.weight)
            seeds = (derive_seed(self.seed_, "member", index) for index in wanted)
            yield from spawn([partial(train, seed) for seed in seeds], finished=finished)

    def _draw_size(self, n_rows: int) -> float:
        is_count = isinstance(self.max_samples, Integral) and self.max_samples > 1
        return float(self.max_samples if is_count else self.max_samples * n_rows)

    def _out_of_bag_score(self, rows: Rows) -> Job[float]:
        with workspace() as space:
            for pair in self._drawn_members()[self.out_of_bag_from_ :]:
                space.append(pair)
            visit = partial(_tally_out_of_bag, self._poll(), rows, space)
            figures = history.figures(rows.schema, (yield from summarise(visit, operator.add)))
        return figures["accuracy" if rows.schema.n_classes else "r2"]

    def _outcome(self, block: Block) -> Any:
        poll = self._poll()(len(block), self.schema_.n_outputs)
        poll.add_all(self.estimators_, block)
        return poll.outcome()

    def _prefix(self, n_estimators: int) -> Self:
        smaller = super()._prefix(n_estimators)
        smaller.draws_ = self.draws_[:n_estimators]
        if n_estimators < len(self.estimators_):
            smaller.__dict__.pop("oob_score_", None)  # it would take another pass
        return smaller

    def _describe(self) -> list[str]:
        name = "accuracy" if self.schema_.n_classes else "r2"
        value = getattr(self, "oob_score_", self.history_[name].iloc[-1])
        return super()._describe() + (
            [] if np.isnan(value) else [f"Out-of-bag {name}: {value:.4f}"]
        )


class BaggingClassifier(_Bagging, VotingClassifier):
    """A vote of classifiers that each learn from a bootstrap draw of the rows.

    Parameters
    ----------
    estimator : any classifier, or None for a full tree that tries half the columns at each split
    n_estimators : the number of members
    max_samples : a draw's mean size; a share of the rows, or a count above 1
    voting : "hard" for the majority, or "soft" for the mean of the probabilities
    calibration : "auto" fits a hard vote's probabilities out of bag; None gives its shares
    oob_score : whether to set `oob_score_`, the out-of-bag accuracy on all rows
    warm_start : whether `fit` adds members to the fitted model
    checkpoint : a folder that keeps finished members, from which the same job resumes
    class_weight : None, "balanced" or a dict by class; heavier rows are drawn more often
    random_state : seeds the draws and the members
    """

    model_name = "bagging"

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int = 100,
        *,
        max_samples: float = 1.0,
        voting: str = "hard",
        calibration: str | None = "auto",
        oob_score: bool = False,
        warm_start: bool = False,
        checkpoint: Any = None,
        class_weight: Any = None,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.max_samples = max_samples
        self.voting = voting
        self.calibration = calibration
        self.oob_score = oob_score
        self.warm_start = warm_start
        self.checkpoint = checkpoint
        self.class_weight = class_weight
        self.random_state = random_state

    def _default_member(self) -> Predictor:
        return DecisionTreeClassifier(max_features=0.5)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        self._poll()

    def _poll(self) -> type[Poll]:
        check_choice("voting", self.voting, ["hard", "soft"])  # it may be set after training
        return Votes if self.voting == "hard" else MeanProbabilities

    def _use_out_of_bag(self, watched: history.Watched, out_of_bag: history.OutOfBag) -> None:
        answers = [HeldOutAnswers(*each) for each in out_of_bag.votes]
        held_out = HeldOutVotes(watched.target, watched.weights, self.schema_.n_classes, answers)
        self._calibrate(held_out if self.calibration else None)

    def _predict(self, block: Block) -> Prediction:
        return self._calibrated(self._outcome(block))

    def _result_columns(self, block: Block) -> dict[str, Any]:
        prediction = self._predict(block)
        columns = self._score_columns(prediction)
        if isinstance(prediction, CalibratedVotes):
            columns |= self._by_class("probability", prediction.probabilities)
        return columns


class BaggingRegressor(_Bagging, Regressor):
    """The mean of regressors that each learn from a bootstrap draw of the rows.

    The parameters are those of `BaggingClassifier`, and `oob_score_` is an R squared.
    """

    model_name = "bagging"

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int = 100,
        *,
        max_samples: float = 1.0,
        oob_score: bool = False,
        warm_start: bool = False,
        checkpoint: Any = None,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.max_samples = max_samples
        self.oob_score = oob_score
        self.warm_start = warm_start
        self.checkpoint = checkpoint
        self.random_state = random_state

    def _default_member(self) -> Predictor:
        return DecisionTreeRegressor()

    def _poll(self) -> type[Poll]:
        return Means

    def _predict(self, block: Block) -> Floats:
        values = self._outcome(block)
        return values if values.shape[1] > 1 else values[:, 0]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = get_tags(self._member()).target_tags.multi_output
        return tags


def _train_member(
    member: Predictor,
    poll: type[Poll],
    rows: Rows,
    space: Workspace,
    size: float,
    total_weight: float,
    seed: int,
) -> Job[Grown]:
    for attempt in count():
        draw = (derive_seed(seed, "draw", attempt), max(size, 1.0) / total_weight)
        # A draw's weights are counts, whatever the unit of the user's weights was.
        drawn = replace(rows, weighting=Bootstrap(rows.weighting, *draw), weight_unit=1.0)
        if size >= SURELY_NOT_EMPTY or (yield from drawn.totals()).n_rows:
            break
    fitted = yield from member._seeded(seed)._train(drawn)
    return _with_answers(poll, rows, space[0], (fitted, draw))


def _with_answers(
    poll: type[Poll], rows: Rows, watched: history.Watched, fitted: tuple[Predictor, Draw]
) -> Grown:
    member, draw = fitted
    counts = Bootstrap(rows.weighting, *draw).counts(watched.numbers, watched.weights)
    left_out = np.flatnonzero(counts == 0)
    asked = left_out if len(left_out) else [0]  # a member need not cope with an empty block
    block = Block.of(watched.values.take(asked, axis=0))
    return Grown(member, draw, (left_out, poll.ask(member, block)))


def _tally_out_of_bag(kind: type[Poll], rows: Rows, space: Workspace, block: Block) -> Any:
    weights = rows.weights(block)
    poll = kind(len(block), rows.schema.n_outputs)
    for member, draw in space.items:
        counts = Bootstrap(rows.weighting, *draw).weights(block)
        left_out = np.flatnonzero((counts == 0) & (weights > 0))
        if len(left_out):
            poll.add(poll.ask(member, block.take(left_out)), left_out)
    return history.tally(rows.schema, block.target, poll.answers(), weights)
