"""Boosting by SAMME: each member learns from weights that stress the rows missed so far."""

import operator
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Self

import numpy as np

from dclassify.base import Prediction, Predictor, check_number
from dclassify.base.classifier import per_class
from dclassify.base.state import require, require_array
from dclassify.data.block import Block
from dclassify.data.table import Rows, Totals
from dclassify.data.types import Codes, Floats
from dclassify.engine import Job, Workspace, progress, summarise, together, workspace
from dclassify.ensemble import history
from dclassify.ensemble.boosting.reweighting import Round, Rule, Rules, Step, Update
from dclassify.ensemble.boosting.rounds import COMPLETE, Booster, is_chance
from dclassify.ensemble.calibration import HeldOutAnswers, HeldOutVotes, VotingClassifier
from dclassify.ensemble.voting import Votes
from dclassify.store.checkpoint import Checkpoint
from dclassify.store.codec import MissingFunction
from dclassify.trees import DecisionTreeClassifier

DEFAULT_DEPTH = 6

# Members of a smaller table can learn it by heart, so their votes on it look surer than they are.
LARGE_TABLE_ROWS = 50_000
HELD_OUT_SHARE = 0.2
FEWEST_ROWS_TO_HOLD_OUT = 40


class BoostingClassifier(VotingClassifier):
    """A weighted vote of classifiers that are trained one after another.

    Parameters
    ----------
    estimator : any classifier, or None for a decision tree of depth 6
    n_estimators : the most rounds; `stop_reason_` says why there are fewer
    learning_rate : a factor on each member's weight
    update_coefficient : how strongly a row's weight reacts, from -1 (never) through 0 (SAMME) to 1
        (twice as much); a number, a dict by class or a column's name
    weight_update : a function of a step that returns the rows' new weights
    member_output : a function of a step that returns the member's value per row and class
    calibration : "auto" fits the votes' probabilities on held-out rows; None gives their shares
    warm_start : whether `fit` adds rounds to the fitted model
    checkpoint : a folder that keeps finished rounds, from which the same job resumes
    class_weight : None, "balanced" or a dict by class
    random_state : seeds the members

    A step has the arrays `predictions` and `probabilities`, in training also `labels` and
    `weights`, and the round's `number`, `error` and `alpha`. Classes are places in `step.classes`.
    """

    model_name = "boosting"

    estimator_weights_: Floats
    estimator_errors_: Floats
    stop_reason_: str
    update_: Update  # that of the last round
    earlier_updates_: list[tuple[Any, ...]]  # plain, so that `load` tells their functions apart

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int = 100,
        *,
        learning_rate: float = 1.0,
        update_coefficient: float | Mapping[Any, float] | str = 0.0,
        weight_update: Callable[[Step], Any] | None = None,
        member_output: Callable[[Step], Any] | None = None,
        calibration: str | None = "auto",
        warm_start: bool = False,
        checkpoint: Any = None,
        class_weight: Any = None,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.update_coefficient = update_coefficient
        self.weight_update = weight_update
        self.member_output = member_output
        self.calibration = calibration
        self.warm_start = warm_start
        self.checkpoint = checkpoint
        self.class_weight = class_weight
        self.random_state = random_state

    def _default_member(self) -> Predictor:
        return DecisionTreeClassifier(max_depth=DEFAULT_DEPTH)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number("learning_rate", self.learning_rate, above=0)
        given = self.update_coefficient
        if not isinstance(given, str):
            for value in given.values() if isinstance(given, Mapping) else [given]:
                check_number("update_coefficient", value, at_least=-1, at_most=1)
        for name in ("weight_update", "member_output"):
            if not (getattr(self, name) is None or callable(getattr(self, name))):
                raise ValueError(f"{name} must be a function or None, not {getattr(self, name)!r}.")

    def _sides(self) -> dict[str, Any]:
        given = [update.update_coefficient for update in self._updates()]
        return super()._sides() | {_side(each): each for each in given if isinstance(each, str)}

    def _updates(self) -> list[Update]:
        """Earlier rounds keep their rule, so training goes on from the weights that it reached."""
        present = Update(1, self.update_coefficient, self.weight_update)
        if not self._continues():
            return [present]
        earlier = [*(Update(*each) for each in self.earlier_updates_), self.update_]
        last = self.update_
        if isinstance(last.weight_update, MissingFunction) and last.weight_update.stands_for(
            self.weight_update
        ):
            last = earlier[-1] = last._replace(weight_update=self.weight_update)
        if present[1:] == last[1:]:
            return earlier
        return [*earlier, present._replace(first=len(self.estimators_) + 1)]

    def _keep_updates(self, updates: list[Update]) -> None:
        *earlier, self.update_ = (each for each in updates if each.first <= len(self.estimators_))
        self.earlier_updates_ = [tuple(each) for each in earlier]

    def _upgrade_state(self) -> None:
        self._keep_updates([Update(1, self.update_coefficient, self.weight_update)])

    def _check_state(self) -> None:
        super()._check_state()
        for name in ("estimator_weights_", "estimator_errors_"):
            require_array(name, getattr(self, name), np.float64, [len(self.estimators_)])
        require((self.earlier_updates_ or [self.update_])[0][0] == 1, "update_")

    def _learn(self, rows: Rows) -> Job[None]:
        checkpoint = yield from self._open_checkpoint(rows)
        totals = yield from rows.totals()
        watched = yield from history.watch(rows, totals.n_rows)
        earlier, updates = self._rounds() if self._continues() else [], self._updates()
        if earlier and is_chance(earlier[0].error, totals):
            # That member was kept only so that there was a model.
            earlier, updates = [], [updates[-1]._replace(first=1)]
        known = self._with_checkpointed(earlier, checkpoint)
        sample, votes = Block.of(watched.values), Votes(len(watched), rows.schema.n_classes)
        records, seen = [], []
        with workspace() as space, progress(self.n_estimators, "boosting", "round") as bar:

            def record(round: Round) -> None:
                if round.number > len(known) and not is_chance(round.error, totals):
                    piece = (round.member, round.error, round.alpha)
                    checkpoint.save(self._piece_name(round.number - 1), piece)
                seen.append(HeldOutAnswers(None, self._vote(votes, round, sample), round.alpha))
                counts = history.tally(
                    rows.schema, watched.target, votes.answers(), watched.weights
                )
                figures = history.figures(rows.schema, counts)
                own = {"member_error": round.error, "member_weight": round.alpha}
                records.append({"accuracy": figures["accuracy"]} | own | figures)
                bar.show(history.progress_note(rows.schema, figures))
                bar.update()

            space.append((yield from self._rules(rows, updates)))
            booster = self._booster(self.n_estimators, rows, totals, space)
            self.stop_reason_ = yield from booster.run(known, record)
        rounds: list[Round] = space[1:]
        past = self.history_ if earlier else None
        self.history_ = history.extended(past, records[len(earlier) :])
        self.estimators_ = [round.member for round in rounds]
        self.estimator_errors_ = np.array([round.error for round in rounds])
        self.estimator_weights_ = np.array([round.alpha for round in rounds])
        self._keep_updates(updates)
        self._adopt(rows.schema)
        votes_seen = HeldOutVotes(watched.target, watched.weights, rows.schema.n_classes, seen)
        if not self.calibration or self.member_output or any(u.weight_update for u in updates):
            self._calibrate(None)
        elif totals.n_rows >= FEWEST_ROWS_TO_HOLD_OUT and self._may_overfit(totals.n_rows):
            self._calibrate((yield from together([self._held_out_votes(rows)]))[0] or votes_seen)
        else:
            self._calibrate(votes_seen)

    def _with_checkpointed(self, earlier: list[Round], checkpoint: Checkpoint) -> list[Round]:
        known = list(earlier)
        while (
            len(known) < self.n_estimators and (name := self._piece_name(len(known))) in checkpoint
        ):
            known.append(Round(len(known) + 1, *checkpoint.load(name)))
        return known

    def _booster(self, n_rounds: int, rows: Rows, totals: Totals, space: Workspace) -> Booster:
        return Booster(
            self._member(), n_rounds, self.learning_rate, self.seed_, rows, totals, space
        )

    def _may_overfit(self, n_rows: int) -> bool:
        errors = 1 - self.history_["accuracy"].to_numpy()
        return n_rows < LARGE_TABLE_ROWS or errors[-1] <= errors[0] / 10

    def _held_out_votes(self, rows: Rows) -> Job[HeldOutVotes | None]:
        """Boost a second time without some of the rows, and collect the votes on those."""
        training, testing = rows.hold_out(HELD_OUT_SHARE, self.seed_)
        totals, n_held_out = (yield from training.totals()), (yield from testing.totals()).n_rows
        if not n_held_out:
            return None
        watched = yield from history.watch(testing, n_held_out)
        sample, answers = Block.of(watched.values), []

        def record(round: Round) -> None:
            answers.append(HeldOutAnswers(None, round.member._labels(sample), round.alpha))

        with workspace() as space:
            space.append((yield from self._rules(training, self._updates())))
            yield from self._booster(len(self.estimators_), training, totals, space).run([], record)
        return HeldOutVotes(watched.target, watched.weights, rows.schema.n_classes, answers)

    def _rules(self, rows: Rows, updates: list[Update]) -> Job[Rules]:
        rules = []
        for first, given, function in updates:
            coefficients = yield from self._coefficients(given)
            rules.append(Rule(first, rows.weighting, coefficients, function))
        return Rules(tuple(rules))

    def _coefficients(self, given: Any) -> Job[Any]:
        if isinstance(given, Mapping):
            given = tuple(per_class("update_coefficient", given, self.classes_, 0.0).tolist())
        elif isinstance(given, str):
            n_bad = yield from summarise(partial(_count_outside, _side(given)), operator.add)
            if n_bad:
                raise ValueError(
                    f"The update_coefficient column {given!r} must hold numbers from -1 to 1, "
                    f"but {n_bad:,} of its rows do not."
                )
            given = _side(given)
        return given

    def _rounds(self) -> list[Round]:
        figures = (self.estimator_errors_.tolist(), self.estimator_weights_.tolist())
        each = zip(self.estimators_, *figures, strict=True)
        return [Round(number, *fields) for number, fields in enumerate(each, start=1)]

    def _vote(self, votes: Votes, round: Round, block: Block) -> Codes:
        """Add a member's output to `votes`, and return its labels."""
        if self.member_output is None:
            votes.add(labels := round.member._labels(block), weight=round.alpha)
            return labels
        output = np.asarray(self.member_output(step := Step(round, block)), dtype=np.float64)
        if output.shape != votes.totals.shape or not np.isfinite(output).all():
            raise ValueError("member_output must return a finite value for each row and class.")
        votes.totals += output
        return step.predictions

    def _predict(self, block: Block) -> Prediction:
        votes = Votes(len(block), self.schema_.n_classes)
        if self.member_output is None:
            votes.add_all(self.estimators_, block, self.estimator_weights_.tolist())
            return self._calibrated(votes.outcome())
        for round in self._rounds():
            self._vote(votes, round, block)
        return Prediction.from_scores(votes.totals, "votes")

    def _result_columns(self, block: Block) -> dict[str, Any]:
        prediction = self._predict(block)
        shares = self._by_class("probability", prediction.probabilities)
        return self._score_columns(prediction) | shares

    def _prefix(self, n_estimators: int) -> Self:
        smaller = super()._prefix(n_estimators)
        smaller.estimator_weights_ = self.estimator_weights_[:n_estimators]
        smaller.estimator_errors_ = self.estimator_errors_[:n_estimators]
        smaller._keep_updates([*(Update(*each) for each in self.earlier_updates_), self.update_])
        if len(smaller.estimators_) == n_estimators and smaller.estimator_errors_[-1] > 0:
            smaller.stop_reason_ = COMPLETE
        return smaller

    def _describe(self) -> list[str]:
        accuracy = f"Training accuracy: {self.history_['accuracy'].iloc[-1]:.4f}"
        stop = [] if self.stop_reason_ == COMPLETE else [f"Stopped early: {self.stop_reason_}"]
        return [*super()._describe(), accuracy, *stop]


def _side(column: str) -> str:
    return f"update_coefficient {column}"


def _count_outside(side: str, block: Block) -> int:
    return int(np.count_nonzero(~(np.abs(block.side(side)) <= 1)))
