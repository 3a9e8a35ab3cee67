"""What the classifier and the regressor share: fitting, continuing, raw scores and checks."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from dclassify.base import Predictor
from dclassify.base.state import require, require_array
from dclassify.data.block import Block
from dclassify.data.folds import Folds
from dclassify.data.schema import listing
from dclassify.data.table import Rows, Table
from dclassify.data.types import Floats
from dclassify.data.weightings import Weighting
from dclassify.engine import Job, on_lead
from dclassify.ensemble import history
from dclassify.ensemble.gradient import constraints
from dclassify.ensemble.gradient.boosting import boost
from dclassify.ensemble.gradient.conversion import gains_by_column, to_forest, to_rounds
from dclassify.ensemble.gradient.features import Features, find_features
from dclassify.ensemble.gradient.losses import Loss
from dclassify.ensemble.gradient.plan import AUTO, Plan, Shape, check_parameters, make_plan
from dclassify.ensemble.gradient.samples import SampledRows, read_eval_set, sample_to_stop_on
from dclassify.ensemble.gradient.sites import Problem
from dclassify.store.checkpoint import Checkpointed, open_checkpoint
from dclassify.trees.forest import Forest

# A job may be resumed with other values of these.
_FREE_PARAMETERS = ("n_estimators", "warm_start")
STAGED_CELLS = 2**23  # of the answers that one pass over the input gives for several rounds


class GradientBoosting(Checkpointed, Predictor):
    """A row's raw scores are `baseline_ + tree_weight_ *` the sum of its leaves in `forest_`."""

    model_name = "gradient-boosting"
    _predicts_with_blas = False

    loss: str
    n_estimators: Any
    max_bins: Any
    monotonic_cst: Any
    interaction_cst: Any
    n_folds: Any
    warm_start: bool
    random_state: Any

    forest_: Forest
    loss_: Loss
    features_: Features
    n_folds_: int
    gains_: Floats
    history_: pd.DataFrame
    seed_: int

    # These are set only during `fit`.
    _eval_set: Any = None
    _evaluation: SampledRows | None = None

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        eval_set: Any = None,
        **options: Any,
    ) -> Self:
        """Learn from a table, with the arguments of every learner.

        `eval_set` is a tuple (X, y) or (X, y, sample_weight) of other rows. Training then stops on
        their loss, and no training row is held out.
        """
        self._eval_set = eval_set
        try:
            return super().fit(X, y, sample_weight, **options)
        finally:
            del self._eval_set
            self.__dict__.pop("_evaluation", None)

    @property
    def n_estimators_(self) -> int:
        """The rounds in the model."""
        return len(self.forest_) // self._trees_per_round

    @property
    def baseline_(self) -> Floats:
        """Each output's raw score before the first tree."""
        shift, factor = self.loss_.score_units
        return shift + factor * self.loss_.start

    @property
    def tree_weight_(self) -> float:
        """The factor that turns a leaf's value into raw score."""
        return self.loss_.score_units[1] / self.n_folds_

    @property
    def feature_importances_(self) -> Floats:
        """Each input's share of the gains of all splits."""
        check_is_fitted(self)
        return self.schema_.per_input(self.gains_) / (self.gains_.sum() or 1.0)

    def plot_history(self, measure: str | None = None, ax: Any = None) -> Any:
        """Plot a column of `history_`, or by default the training and held-out losses together."""
        from dclassify.report import plot_history

        check_is_fitted(self)
        names = [measure] if measure else list(self.history_.columns)
        for number, name in enumerate(names):
            ax = plot_history(self.history_, name, ax)
            ax.lines[-1].set(color=f"C{number}", label=name.replace("_", " "))
        if names[1:]:
            ax.set_ylabel("Loss")
            ax.legend()
        return ax

    def plot_importances(self, top: int = 20, ax: Any = None) -> Any:
        """Plot the `top` largest of `feature_importances_`."""
        from dclassify.report import plot_importances

        return plot_importances(self.feature_importances_, self.schema_.inputs, top, ax)

    # What a subclass writes.

    def _find_loss(self, rows: Rows) -> Job[Loss]:
        """The loss with its starting scores. It refuses a target that the loss cannot have."""
        raise NotImplementedError

    def _check_target(self, target: np.ndarray) -> None:
        """Refuse values that the loss cannot have."""

    # Training.

    def _check_parameters(self) -> None:
        check_parameters(self)
        if not self._continues():
            return
        if self.n_estimators != AUTO and self.n_estimators < self.n_estimators_:
            raise ValueError(
                f"n_estimators is {self.n_estimators}, but the model has {self.n_estimators_} "
                "rounds already, and warm_start only adds to them."
            )
        for name, fixed in {"n_folds": self.n_folds_, "max_bins": self._max_bins}.items():
            if getattr(self, name) not in (AUTO, fixed):
                raise ValueError(f"Continued training must keep {name}={fixed}.")

    def _continues(self) -> bool:
        return self.warm_start and hasattr(self, "forest_")

    def _open_table(self, *arguments: Any, **options: Any) -> Table:
        table = super()._open_table(*arguments, **options)
        try:
            if self._continues() and (
                new := table.schema.classes[self.schema_.n_classes :].tolist()
            ):
                raise ValueError(
                    f"The table has new classes ({listing(new)}), for which the model has no "
                    "trees. Train a new model instead of continuing this one."
                )
            if self._eval_set is not None:
                self._evaluation = read_eval_set(self._eval_set, table.schema)
                self._check_target(self._evaluation.target)
        except BaseException:
            table.close()
            raise
        return table

    def _train_stopping_on(self, rows: Rows, held_out: Rows) -> Job[Self]:
        """`_train`, with other rows of the same table in the place of an `eval_set`."""
        self._evaluation = yield from sample_to_stop_on(held_out)
        try:
            return (yield from self._train(rows))
        finally:
            del self._evaluation

    def _learn(self, rows: Rows) -> Job[None]:
        continues = self._continues()
        inherits = continues and not isinstance(self.random_state, Integral)
        seed = self.seed_ if inherits else self._seed()
        checkpoint = yield from open_checkpoint(self, rows, seed, _FREE_PARAMETERS)
        self.seed_ = seed if inherits else checkpoint.seed
        problem = yield from self._pose(rows)
        earlier = (
            to_rounds(self.forest_, self.features_, self._trees_per_round) if continues else []
        )
        rounds, losses = yield from boost(problem, earlier, checkpoint, self._piece_name(problem))
        table = pd.DataFrame(losses, columns=["training_loss", "validation_loss"])
        records = table.dropna(axis=1, how="all").to_dict("records")
        self.history_ = history.extended(
            self.history_[: len(earlier)] if earlier else None, records
        )
        gains = gains_by_column(rounds[len(earlier) :], problem.features)
        self.gains_ = self.gains_ + gains if continues else gains
        self.loss_, self.features_ = problem.loss, problem.features
        self.n_folds_ = problem.plan.n_members
        self.forest_ = to_forest(rounds, problem.features, len(problem.loss.start))

    def _pose(self, rows: Rows) -> Job[Problem]:
        schema, n_rows = rows.schema, (yield from rows.totals()).n_rows
        signs = constraints.monotone_signs(self.monotonic_cst, schema)
        interactions = constraints.interaction_groups(self.interaction_cst, schema)
        loss = yield from self._find_loss(rows)
        shape = Shape(n_rows, schema.n_columns, len(loss.start))
        n_folds = self.n_folds_ if self._continues() else None
        plan = make_plan(self, shape, self._evaluation is not None, n_folds)
        if self._continues():
            if (type(loss), loss.parameters) != (type(self.loss_), self.loss_.parameters):
                raise ValueError("Continued training must keep the loss and its parameters.")
            loss, features = self.loss_, self.features_
        else:
            find = partial(find_features, rows, loss, plan.max_bins, self.seed_)
            features = yield from on_lead(find, quick=True)
        rules = constraints.make_rules(plan, features, schema, n_rows, signs, interactions)
        held_out, evaluation = (yield from self._hold_out(rows, plan)), None
        if (given := self._evaluation) is not None:
            weights = np.tile(-given.weights.astype(np.float32), (plan.n_members, 1))
            evaluation = features.encode(Block.of(given.values), False), given.target, weights
        fixed = plan, loss, features, rules, self.seed_, n_rows
        return Problem(*fixed, rows.weighting, held_out, evaluation)

    def _hold_out(self, rows: Rows, plan: Plan) -> Job[tuple[Weighting, ...]]:
        if plan.n_members > 1:
            folds = yield from Folds(plan.n_members)._plan(rows, self.seed_)
            return tuple(fold.test for fold in folds)
        share = plan.held_out_share
        return (rows.hold_out(share, self.seed_)[1].weighting,) if share else ()

    def _piece_name(self, problem: Problem) -> str:
        """Rounds in a checkpoint go with a plan, an `eval_set` and the model that is continued."""
        digest = hashlib.sha256(repr((replace(problem.plan, n_rounds=0), self.seed_)).encode())
        past = [self.history_.to_numpy()] if self._continues() else []
        for array in (*past, *(problem.evaluation or ())):
            digest.update(array.tobytes())
        return f"rounds-{digest.hexdigest()[:12]}"

    # The fitted model.

    @property
    def _trees_per_round(self) -> int:
        return self.n_folds_ * len(self.loss_.start)

    @property
    def _max_bins(self) -> int:
        return self.features_.bins.max_bins

    def _raw_scores(self, block: Block) -> Floats:
        sums = np.zeros((len(block), len(self.loss_.start)))
        self.forest_.add(block, sums)
        return self.baseline_ + self.tree_weight_ * sums

    def _stages(self, X: Any, finish: Callable[[Floats], np.ndarray]) -> Iterator[Any]:
        """`finish` of the answers after each round. A pass over `X` serves many rounds."""
        table = self._input(X)
        width = len(self.loss_.start) + 1
        is_lazy = hasattr(table, "dask")
        step = 1 if is_lazy else max(1, STAGED_CELLS // (max(1, len(table)) * width))
        for first in range(0, self.n_estimators_, step):
            rounds = range(first, min(first + step, self.n_estimators_))
            found = self._apply(table, partial(self._staged, finish, rounds, not is_lazy))
            yield from [found] if is_lazy else np.moveaxis(found, 1, 0)

    def _staged(
        self, finish: Callable[[Floats], np.ndarray], rounds: range, is_stacked: bool, block: Block
    ) -> np.ndarray:
        forest, n_added, stages = self.forest_.packed, 0, []
        codes, sums = forest.encode(block), np.zeros((len(block), len(self.loss_.start)))
        for number in rounds:
            trees = range(n_added, (number + 1) * self._trees_per_round)
            forest.add(codes, sums, trees)
            stages.append(finish(self.loss_.answer(self.baseline_ + self.tree_weight_ * sums)))
            n_added = trees.stop
        return np.stack(stages, axis=1) if is_stacked else stages[0]

    def _check_state(self) -> None:
        super()._check_state()
        loss, forest, features = self.loss_, self.forest_, self.features_
        require(isinstance(loss, Loss) and isinstance(forest, Forest), "the kind of a record")
        require_array("start", loss.start, np.float64, [loss.n_outputs(self.schema_.n_classes)])
        require(np.isfinite([*loss.start, *loss.score_units, *loss.parameters]).all(), "the loss")
        require_array("gains_", self.gains_, np.float64, [self.schema_.n_columns])
        forest.check(self.schema_.n_levels, len(loss.start))
        require(isinstance(self.n_folds_, int) and self.n_folds_ > 0, "n_folds_")
        require(len(forest) % self._trees_per_round == 0, "the number of trees")
        require(len(self.history_) >= self.n_estimators_, "history_")
        features.check(self.schema_.n_columns)
        features.check_forest(forest)

    def _describe(self) -> list[str]:
        n_leaves = (len(self.forest_.column) / len(self.forest_) + 1) / 2
        folds = f", for each of {self.n_folds_} fold models" if self.n_folds_ > 1 else ""
        last = self.history_.iloc[self.n_estimators_ - 1].dropna()
        ranked = sorted(zip(-self.feature_importances_, self.schema_.inputs, strict=True))
        shares = ", ".join(f"{name} {-share:.1%}" for share, name in ranked[:10] if share)
        return [
            f"Rounds: {self.n_estimators_:,} of {len(self.history_):,} trained{folds}",
            f"Trees: {len(self.forest_):,}, with {n_leaves:.1f} leaves on average",
            *(f"{name.replace('_', ' ').capitalize()}: {loss:.4g}" for name, loss in last.items()),
            f"Importance: {shares or 'none'}",
        ]
