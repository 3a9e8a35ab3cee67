"""The settings of one fit: the user's parameters, and rules for those that are "auto".

The rules look at the table's shape alone, never at the machine, so the model is the same anywhere.
"""

import math
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from dclassify.base import check_choice, check_integer, check_number
from dclassify.data.bins import MAX_BINS
from dclassify.ensemble.gradient.layout import MAX_LEAVES

AUTO = "auto"
MAX_ROUNDS = 100_000
MAX_FOLDS = 50
MAX_DEPTH = 40
MIN_ROWS_TO_HOLD_OUT = 20
SMALL_TABLE_ROWS = 5000  # up to here, more random trees average into a better model
RATE, MAX_RATE = 0.1, 0.25
RANDOM_CUT_SHARES = {"best": 0.0, "mixed": 0.5, "random": 1.0}


@dataclass(frozen=True)
class Shape:
    n_rows: int
    n_columns: int
    n_outputs: int


@dataclass(frozen=True)
class Plan:
    n_rounds: int
    rate: float
    opens_fast: bool  # the first rounds take longer steps
    patience: int | None  # rounds without improvement that end training
    n_members: int  # fold models, whose scores are averaged
    held_out_share: float  # of a single model
    max_depth: int | None
    max_leaves: int | None
    min_leaf: int
    l2: float
    max_features: float
    subsample: float
    max_bins: int
    random_cuts: float  # the share of the trees

    @property
    def depth_limit(self) -> int:
        return self.max_depth or self.max_leaves or MAX_DEPTH

    def rate_of(self, n_before: int) -> float:
        return max(self.rate, 1 / (n_before + 3)) if self.opens_fast else self.rate


def check_parameters(model: Any) -> None:
    auto, or_none = [AUTO], [AUTO, None]
    check_integer("n_estimators", model.n_estimators, at_least=1, at_most=MAX_ROUNDS, also=auto)
    check_number("learning_rate", model.learning_rate, above=0, at_most=2, also=auto)
    check_integer("max_depth", model.max_depth, at_least=1, at_most=MAX_DEPTH, also=or_none)
    check_integer(
        "max_leaf_nodes", model.max_leaf_nodes, at_least=2, at_most=MAX_LEAVES, also=or_none
    )
    check_integer("min_samples_leaf", model.min_samples_leaf, at_least=1, below=2**53, also=auto)
    check_number("l2_regularization", model.l2_regularization, at_least=0, below=1e30, also=auto)
    if isinstance(model.max_features, Integral):
        check_integer("max_features", model.max_features, at_least=1)
    else:
        words = [*or_none, "sqrt", "log2"]
        check_number("max_features", model.max_features, above=0, at_most=1, also=words)
    check_number("subsample", model.subsample, above=0, at_most=1, also=auto)
    check_integer("max_bins", model.max_bins, at_least=2, at_most=MAX_BINS, also=auto)
    check_choice("splitter", model.splitter, [AUTO, *RANDOM_CUT_SHARES])
    check_choice("early_stopping", model.early_stopping, [AUTO, False, True])
    check_number("validation_fraction", model.validation_fraction, above=0, below=1, also=auto)
    check_integer("n_folds", model.n_folds, at_least=1, at_most=MAX_FOLDS, also=auto)
    check_integer("n_iter_no_change", model.n_iter_no_change, at_least=1, also=auto)
    check_choice("warm_start", model.warm_start, [False, True])
    if model.n_folds not in (AUTO, 1) and model.validation_fraction != AUTO:
        raise ValueError("Give n_folds or validation_fraction: each fold model has its own fold.")
    if not model.early_stopping and model.n_iter_no_change != AUTO:
        raise ValueError("n_iter_no_change has no effect with early_stopping=False. Drop one.")


def make_plan(model: Any, shape: Shape, has_eval_set: bool, n_folds: int | None = None) -> Plan:
    """`n_folds` is that of a model that is continued."""

    def given(name: str, otherwise: Any) -> Any:
        value = getattr(model, name)
        if isinstance(value, Integral):  # NumPy's integers would overflow in 2**depth
            return int(value)
        return otherwise if value == AUTO else value

    n_rows = shape.n_rows
    has_share, has_patience = model.validation_fraction != AUTO, model.n_iter_no_change != AUTO
    is_open_ended = model.n_estimators == AUTO and n_rows >= MIN_ROWS_TO_HOLD_OUT
    stops = given("early_stopping", is_open_ended or has_eval_set or has_share or has_patience)
    holds_out = stops and not has_eval_set
    if has_eval_set and has_share:
        raise ValueError("Give eval_set or validation_fraction, not both.")
    n_members = n_folds or given("n_folds", _n_folds(shape) if holds_out and not has_share else 1)
    share = given("validation_fraction", min(0.1, 1e5 / n_rows) if holds_out else 0.0)
    rate = given("learning_rate", _rate(shape) if stops else RATE)
    is_small = n_rows <= SMALL_TABLE_ROWS
    is_sized = model.max_depth not in (AUTO, None) or model.max_leaf_nodes != AUTO
    max_features = given("max_features", 0.4 if is_small else 0.5)
    return Plan(
        n_rounds=given("n_estimators", 3000 if stops else 100),
        rate=float(rate),
        opens_fast=model.learning_rate == AUTO and not stops,
        patience=given("n_iter_no_change", min(200, max(10, round(2 / rate)))) if stops else None,
        n_members=n_members,
        held_out_share=share if n_members == 1 else 0.0,
        max_depth=given("max_depth", None),
        max_leaves=given("max_leaf_nodes", None if is_sized else _n_leaves(shape)),
        min_leaf=given("min_samples_leaf", 2 if is_small else 3),
        l2=float(given("l2_regularization", 1.0)),
        max_features=_share_of_columns(max_features, shape.n_columns),
        subsample=float(given("subsample", 0.6 if is_small else 0.8)),
        max_bins=given("max_bins", 128 if is_small else MAX_BINS),
        random_cuts=RANDOM_CUT_SHARES.get(model.splitter, 0.8 if is_small else 0.5),
    )


def _n_folds(shape: Shape) -> int:
    """More folds leave each model more rows, and cost little while rows are few."""
    n_scores = shape.n_rows * shape.n_outputs
    return min(shape.n_rows, 8 if n_scores <= 2500 else 5 if n_scores <= 50_000 else 1)


def _rate(shape: Shape) -> float:
    """Many rows make each step surer and each round dearer, so the steps grow."""
    return min(MAX_RATE, RATE * max(1.0, shape.n_rows * shape.n_outputs / 200_000) ** 0.25)


def _n_leaves(shape: Shape) -> int:
    root = math.sqrt(shape.n_rows)
    return int(min(128, max(6, min(root / 2, 24), root / 3)))


def _share_of_columns(max_features: Any, n_columns: int) -> float:
    counts = {None: n_columns, "sqrt": math.sqrt(n_columns), "log2": math.log2(n_columns)}
    if max_features in counts or isinstance(max_features, Integral):
        return min(1.0, max(1, int(counts.get(max_features, max_features))) / n_columns)
    return float(max_features)
