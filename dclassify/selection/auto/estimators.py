"""The automatic classifier and regressor."""

import math
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from dclassify.base import Classifier, Prediction, Predictor, Regressor, check_choice, check_number
from dclassify.base.state import require, require_array
from dclassify.data.block import Block
from dclassify.data.cells import printable
from dclassify.data.folds import Folds, as_folds
from dclassify.data.schema import listing
from dclassify.data.table import Rows
from dclassify.data.types import Floats
from dclassify.engine import Job, warn
from dclassify.ensemble.integration.members import check_fits, with_seed
from dclassify.evaluation.calibration import apply_softmax
from dclassify.selection.auto import leaks
from dclassify.selection.auto.blend import Blend, Blender
from dclassify.selection.auto.candidates import CANDIDATES
from dclassify.selection.auto.fits import outputs_of
from dclassify.selection.auto.portfolio import PORTFOLIOS
from dclassify.selection.auto.race import Effort, Entry, Race
from dclassify.selection.scoring import Scoring
from dclassify.store import Checkpointed, open_checkpoint

EFFORTS = {
    "quick": Effort(n_candidates=3, n_finalists=3, screening_rows=5_000, most_rows=100_000),
    "normal": Effort(n_candidates=10, n_finalists=5, screening_rows=20_000, most_rows=1_000_000),
    "best": Effort(n_candidates=99, n_finalists=10, screening_rows=50_000, most_rows=10_000_000),
}
FITTING_TIME = 0.92  # the share of a time limit that the fits may take; the rest is for the blend
SMALL_TABLE_ROWS, LARGE_TABLE_ROWS = 1_000, 200_000


class AutoModel(Checkpointed, Predictor):
    model_name = "auto"

    effort: str
    time_limit: float | None
    scoring: Any
    cv: Any
    pos_label: Any = None

    estimators_: dict[str, list[Any]]
    calibrations_: dict[str, Floats]
    blend_: Blend
    results_: pd.DataFrame
    columns_: pd.DataFrame

    _started: float | None = None  # when `fit` was called, since reading the table takes time too

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, **options: Any) -> Any:
        """Learn from a table, with the arguments of every learner."""
        self._started = time.time()
        try:
            return super().fit(X, y, sample_weight, **options)
        finally:
            del self._started

    @property
    def weights_(self) -> pd.Series:
        check_is_fitted(self)
        return pd.Series(self.blend_.weights, list(self.estimators_), name="weight")

    @property
    def feature_importances_(self) -> Floats:
        return self.columns_["importance"].to_numpy()

    @property
    def leaks_(self) -> list[str]:
        return self.columns_.index[self.columns_["explained_alone"] >= leaks.GIVES_AWAY].tolist()

    def _scoring(self) -> Scoring:
        classification = self._task == "classification"
        usual = "log_loss" if classification else "rmse"
        scoring = Scoring.of(self.scoring or usual, classification, self.pos_label)
        if len(scoring.measures) > 1:
            raise ValueError("scoring is one measure: the one that the blend is made for.")
        if scoring.measures[scoring.main] in ("coverage", "interval_width"):
            raise ValueError("The blend gives no intervals. Put it inside an IntervalRegressor.")
        return scoring

    def _check_parameters(self) -> None:
        check_choice("effort", self.effort, list(EFFORTS))
        check_number("time_limit", self.time_limit, above=0, also=[None])
        if self.time_limit is not None and self.effort != "normal":
            raise ValueError("Give effort or time_limit, not both: each says how much work to do.")
        if isinstance(self.cv, Iterator):  # it could be read only once
            self.cv = list(self.cv)
        self._folds(0)
        self._scoring()

    def _sides(self) -> dict[str, Any]:
        return self._folds(0)._sides()

    def _folds(self, n_rows: int) -> Folds:
        """A small table cannot spare a fifth, and a large one is fitted on few of its folds."""
        if self.cv is not None:
            return as_folds(self.cv)
        is_small = n_rows < SMALL_TABLE_ROWS and self.effort != "quick"
        return Folds(max(2, min(n_rows, 10 if is_small or n_rows > LARGE_TABLE_ROWS else 5)))

    def _portfolio(self) -> tuple[str, ...]:
        return PORTFOLIOS[self.schema_.task]

    def _learn(self, rows: Rows) -> Job[None]:
        started = self._started or time.time()
        deadline = started + FITTING_TIME * (self.time_limit or math.inf)
        effort = EFFORTS["best" if self.time_limit else self.effort]
        # Fits are named by what they are, so a job of more effort builds on one of less.
        free = self.get_params(deep=False).keys() - {"random_state", "class_weight"}
        checkpoint = yield from open_checkpoint(self, rows, self._seed(), free)
        n_rows = (yield from rows.totals()).n_rows
        cv = self._folds(n_rows)
        # Of folds in time, the last has the most rows to learn from.
        folds = (yield from cv._plan(rows, checkpoint.seed))[::-1]
        blender = Blender(rows.schema, (yield from self._scoring().for_table(rows)))
        explained = yield from leaks.explained_alone(rows)
        entries = self._entries(n_rows, checkpoint.seed)[: effort.n_candidates]
        identities = list(map(cv._identity, folds))
        race = Race(rows, folds, identities, blender, effort, checkpoint, deadline)
        finalists, held_out = yield from race.run(entries)
        blend = yield from blender.fit(held_out)
        members = list(compress(finalists, blend.weights))
        yield from race.refit(members)
        self._keep(members, blend)
        self.measure_, self.positive_class_ = blender.scoring.main, blender.scoring.positive_class
        self.held_out_score_ = yield from blender.estimate(held_out)
        self.n_held_out_ = len(held_out.actual)
        self.results_ = blender.scoring.labelled(self._leaderboard(entries, blender.scoring))
        self.columns_ = pd.DataFrame(
            {"importance": _importances(entries, len(explained)), "explained_alone": explained},
            pd.Index(rows.schema.inputs, name="column"),
        )
        for line in self._cautions():
            warn(line)

    def _entries(self, n_rows: int, seed: int) -> list[Entry]:
        learners = {
            name: CANDIDATES[name].learner(self.schema_, n_rows) for name in self._portfolio()
        }
        return [
            Entry(name, with_seed(each, seed))
            for name, each in learners.items()
            if each is not None
        ]

    def _keep(self, kept: list[Entry], blend: Blend) -> None:
        self.blend_ = replace(blend, weights=blend.weights[blend.weights > 0])
        self.estimators_ = {entry.name: entry.models() for entry in kept}
        self.calibrations_ = {e.name: e.calibration for e in kept if e.calibration is not None}
        for models in self.estimators_.values():
            for model in models:
                model._adopt(self.schema_)  # models from workers came with copies of it

    def _leaderboard(self, entries: list[Entry], scoring: Scoring) -> pd.DataFrame:
        """Those that went furthest come first, since only their scores are on the same rows."""
        table = pd.DataFrame(
            {
                "candidate": [entry.name for entry in entries],
                "score": [math.nan if entry.error else entry.score for entry in entries],
                "weight": [self.weights_.get(entry.name, 0.0) for entry in entries],
                "folds": [len(entry.fits) for entry in entries],
                "row_share": [max(entry.shares.values(), default=0.0) for entry in entries],
                "fit_seconds": [entry.seconds for entry in entries],
                "error": pd.Series([entry.error for entry in entries], dtype="str"),
            }
        )
        keys = table["score"] * scoring.sign, table["folds"], table["row_share"]
        order = np.lexsort([-key.where(table["score"].notna()) for key in keys])
        return table.iloc[order].set_axis(pd.RangeIndex(1, len(table) + 1, name="rank"))

    def _cautions(self) -> list[str]:
        failed = self.results_.dropna(subset="error")
        lines = [
            f"Left out {row.candidate}, which failed: {row.error}" for row in failed.itertuples()
        ]
        if self.leaks_:
            lines.append(
                f"The target can be read off {listing(self.leaks_)} alone. If that is not known "
                "when you predict, leave it out with ignore= or --ignore, and train again."
            )
        return lines

    def _mixed(self, block: Block) -> Floats:
        names = list(self.estimators_)
        return self.blend_.mix(lambda member: self._mean_of_folds(names[member], block))

    def _mean_of_folds(self, name: str, block: Block) -> Floats:
        outputs = (outputs_of(model, block) for model in self.estimators_[name])
        if self.schema_.n_classes:
            outputs = (apply_softmax(each, self.calibrations_[name]) for each in outputs)
        return np.asarray(sum(outputs)) / len(self.estimators_[name])

    def _check_state(self) -> None:
        n_classes = self.schema_.n_classes
        require(isinstance(self.estimators_, dict) and isinstance(self.blend_, Blend), "the blend")
        self.blend_.check(len(self.estimators_), n_classes)
        require(len(self.columns_) == len(self.schema_.inputs), "columns_")
        for name, models in self.estimators_.items():
            require(len(models), "the fold models")
            if n_classes:
                require_array("calibrations_", self.calibrations_[name], float, [n_classes + 1])
            for model in models:
                check_fits(model, self.schema_)
                require(model.schema_.columns == self.schema_.columns, "a member's columns")

    def _tables(self) -> dict[str, pd.DataFrame]:
        board = self.results_.rename(columns={"score": self.measure_}).dropna(axis=1, how="all")
        board.attrs["explanation"] = (
            "Each candidate's score alone, on held-out rows. One with fewer folds, or a smaller "
            "share of the rows, was dropped early, and its score is from that stage."
        )
        columns = self._ranked_columns().reset_index()
        columns.attrs["explanation"] = (
            "Each column's importance in gradient boosting, and the share of the target that it "
            "explains with no other column."
        )
        return {"Leaderboard": board, "Importances": columns}

    def _ranked_columns(self) -> pd.DataFrame:
        return self.columns_.sort_values("importance", ascending=False, kind="stable")

    def _describe(self) -> list[str]:
        about = "" if self.positive_class_ is None else f" for {printable(self.positive_class_)}"
        how = ", weighted by class" if getattr(self, "class_weight", None) is not None else ""
        main = self._ranked_columns().query("importance > 0")["importance"].head(5)
        lines = [
            f"Expected {self.measure_}{about} on new rows: {self.held_out_score_:.4g} "
            f"(from {self.n_held_out_:,} held-out predictions{how})",
            f"Blend of {len(self.estimators_)} of {len(self.results_)} candidates:",
            *(
                f"  {row.weight:4.0%} {row.candidate} (alone {row.score:.4g})"
                for row in self.results_.query("weight > 0").itertuples()
            ),
            "Main columns: "
            + (", ".join(f"{printable(c)} {share:.0%}" for c, share in main.items()) or "none"),
        ]
        if self.time_limit is not None:
            lines.append("With a time limit, another run or cluster can give another model.")
        return lines + self._cautions()


def _importances(entries: list[Entry], n_inputs: int) -> Floats:
    """Those of the first candidate that has any, which is gradient boosting unless it failed."""
    for models in (entry.models() for entry in entries):
        if models and hasattr(models[0], "feature_importances_"):
            return np.mean([model.feature_importances_ for model in models], axis=0)
    return np.zeros(n_inputs)


class AutoClassifier(AutoModel, Classifier):
    """Try a portfolio of learners on shared folds, and blend those that help.

    Parameters
    ----------
    effort : "quick", "normal" or "best". It fixes the work, so the model is the same on any cluster
    time_limit : seconds for `fit`, in place of `effort`. The model then depends on the machine
    scoring : the one measure that the blend is made for, as for `cross_validate`; by default the
        log loss. For a measure of labels, such as "f1", the labels follow it too
    pos_label : the positive class, as for `evaluate`
    cv : the folds, as for `cross_validate`; by default 5, or 10 for a small or a large table
    checkpoint : a folder that keeps finished fits, which any later run on these rows reuses
    class_weight : None, "balanced" or a dict by class
    random_state : seeds the folds and the candidates

    Attributes
    ----------
    results_ : the leaderboard: each candidate's held-out score, its weight, how far it got, and the
        reason if it failed
    weights_, estimators_ : each member's weight, and its fold models, by name. With folds in time
        it has one model, fitted on all the rows
    held_out_score_, measure_ : the score to expect on new rows, and the name of its measure
    columns_ : each column's importance, and the share of the target that it explains alone
    leaks_ : the columns that give the target away
    """

    def __init__(
        self,
        effort: str = "normal",
        *,
        time_limit: float | None = None,
        scoring: Any = None,
        pos_label: Any = None,
        cv: Any = None,
        checkpoint: Any = None,
        class_weight: Any = None,
        random_state: Any = 0,
    ) -> None:
        self.effort = effort
        self.time_limit = time_limit
        self.scoring = scoring
        self.pos_label = pos_label
        self.cv = cv
        self.checkpoint = checkpoint
        self.class_weight = class_weight
        self.random_state = random_state

    def _predict(self, block: Block) -> Prediction:
        probabilities = self._mixed(block)
        return Prediction(self.blend_.labels(probabilities), probabilities)


class AutoRegressor(AutoModel, Regressor):
    """Try a portfolio of learners on shared folds, and blend those that help.

    The parameters and attributes are those of `AutoClassifier`. The default measure is the RMSE.
    """

    def __init__(
        self,
        effort: str = "normal",
        *,
        time_limit: float | None = None,
        scoring: Any = None,
        cv: Any = None,
        checkpoint: Any = None,
        random_state: Any = 0,
    ) -> None:
        self.effort = effort
        self.time_limit = time_limit
        self.scoring = scoring
        self.cv = cv
        self.checkpoint = checkpoint
        self.random_state = random_state

    def _predict(self, block: Block) -> Floats:
        return self._mixed(block)
