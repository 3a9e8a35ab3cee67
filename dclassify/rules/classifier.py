"""Prediction by rules that are mined from a table or read from a rule table."""

from os import PathLike
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from dclassify.base import (
    Classifier,
    Prediction,
    check_choice,
    check_integer,
    check_number,
    warn_if_set,
)
from dclassify.base.classifier import per_class
from dclassify.base.state import require, require_array
from dclassify.data.block import Block
from dclassify.data.schema import MAX_LEVELS
from dclassify.data.table import Rows
from dclassify.data.types import Codes, Floats, Integers
from dclassify.discrete.coding import check_discretizer, learn_coding
from dclassify.discrete.tally import Tally, start_tally
from dclassify.engine import Job, warn
from dclassify.rules.bitsets import NO_RULE
from dclassify.rules.counting import measured
from dclassify.rules.files import read_lines, write_rule_table
from dclassify.rules.mining import Limits, mine
from dclassify.rules.probabilities import (
    Reliability,
    automatic_smoothing,
    count_reliability,
    smoothed,
    spread,
)
from dclassify.rules.ruleset import MEASURES, RuleSet
from dclassify.rules.table import implied_schema, parse_rules, rule_table

RuleTable: TypeAlias = str | PathLike[str] | pd.DataFrame

UNDECIDED = -1
RULES_DESCRIBED = 20
MINING_PARAMETERS = (
    *("min_support", "min_confidence", "max_length", "max_candidates", "prune"),
    *("discretizer", "n_bins", "missing"),
)


class RuleClassifier(Classifier):
    """Classifies by rules of the form "if these conditions hold, then this class".

    Parameters
    ----------
    rules : None mines the rules. A rule table (a CSV or Excel file, or a DataFrame) is used as it
        is, and `fit` counts only the measures that it leaves empty.
    min_support : the least share of all weight that meets a rule's premise and conclusion. "auto"
        asks for 1% of the rule's class, and at least 4 rows or half the class.
    min_confidence : the least share of a premise's weight that has the rule's class.
    max_length : the most conditions in a rule, or None for no limit. "auto" tries all rules of up
        to 4, as far as `max_candidates` allows, and grows longer ones for classes that lack rules.
    combine : "max" follows the most confident matching rule. "mean" scores each class by the
        support-weighted mean confidence of its matching rules.
    unmatched : a row that meets no rule gets the "default" class, or stays "undecided".
    default_class : a label, or None for the heaviest class.
    prune : drop the rules that decide no training row rightly, or fall short of `min_confidence`
        on the rows that they decide. "auto" prunes if `min_support` is "auto", so a stated support
        gives every rule that reaches it.
    discretizer, n_bins : how numeric columns are cut, as for `NaiveBayesClassifier`.
    max_candidates : the most candidate rules of one length. Past it, mining stops with advice.
    missing : "learn" lets a rule test that a value is missing, in the columns where that tells
        the class. With "ignore", a missing value meets no condition.
    smoothing : `predict_proba` adds this many rows, in the class shares, to the training rows
        that a rule decides. "auto" is 24 over the number of classes, and at least 2.
    encoding : of a rule table in a text file, if it is not UTF-8.
    class_weight : None, "balanced" or a dict by class.
    """

    model_name = "rules"
    _added_parameters: ClassVar[dict[str, Any]] = {"missing": "ignore", "smoothing": 0}

    rule_set_: RuleSet
    class_prior_: Floats
    reliability_: Reliability
    n_conditions_: int  # in all the rules, by which loading notices a premise that was cut short

    def __init__(
        self,
        rules: RuleTable | None = None,
        *,
        min_support: float | str = "auto",
        min_confidence: float = 0.5,
        max_length: int | str | None = "auto",
        combine: str = "max",
        unmatched: str = "default",
        default_class: Any = None,
        prune: bool | str = "auto",
        discretizer: str = "gini",
        n_bins: int | str = "auto",
        max_candidates: int = 10_000_000,
        missing: str = "learn",
        smoothing: float | str = "auto",
        encoding: str | None = None,
        class_weight: Any = None,
    ) -> None:
        self.rules = rules
        self.min_support = min_support
        self.min_confidence = min_confidence
        self.max_length = max_length
        self.combine = combine
        self.unmatched = unmatched
        self.default_class = default_class
        self.prune = prune
        self.discretizer = discretizer
        self.n_bins = n_bins
        self.max_candidates = max_candidates
        self.missing = missing
        self.smoothing = smoothing
        self.encoding = encoding
        self.class_weight = class_weight

    @classmethod
    def from_rules(cls, rules: RuleTable, target: str | None = None, **parameters: Any) -> Self:
        """A model that is ready to predict, from a rule table alone. Its labels are text.

        `target` names their column: by default as the table's heading does, or else "target".
        """
        model = cls(rules, **parameters)
        model._check_parameters()
        warn_if_set(model, [*MINING_PARAMETERS, "class_weight"], "on a rule table alone")
        lines = read_lines(rules, model.encoding)
        model._adopt(implied_schema(lines, target or lines[0].target or "target"))
        found = parse_rules(lines, model.schema_)
        if np.isnan(found.confidences).any():
            raise ValueError(
                "A rule table alone needs rules that each have a confidence. Fill them in, or have "
                "them counted with RuleClassifier(rules).fit(data, target)."
            )
        weights = np.ones(model.schema_.n_classes)
        np.fmax.at(
            weights, found.conclusions, found.measures[:, MEASURES.index("conclusion_count")]
        )
        model.rule_set_, model.class_prior_ = found.ranked(), weights / weights.sum()
        model._keep_stated_reliability()
        model._default_code()
        return model

    @property
    def rules_(self) -> pd.DataFrame:
        """The rule table, best-ranked rule first: a line for each condition of each rule."""
        return rule_table(self.rule_set_, self.schema_)

    def write_rules(self, path: str | PathLike[str]) -> None:
        """Write `rules_` as a .csv, .tsv or .xlsx file, to edit and give as `rules`."""
        check_is_fitted(self)
        write_rule_table(self.rules_, path)

    def _check_parameters(self) -> None:
        if not isinstance(self.rules, str | PathLike | pd.DataFrame | None):
            raise ValueError(f"rules must be None, a path or a DataFrame, not {self.rules!r}.")
        check_number("min_support", self.min_support, at_least=0, at_most=1, also=["auto"])
        check_number("min_confidence", self.min_confidence, at_least=0, at_most=1)
        check_integer("max_length", self.max_length, at_least=1, also=["auto", None])
        check_choice("combine", self.combine, ["max", "mean"])
        check_choice("unmatched", self.unmatched, ["default", "undecided"])
        check_choice("prune", self.prune, ["auto", True, False])
        check_discretizer(self.discretizer, self.n_bins)
        check_integer("max_candidates", self.max_candidates, at_least=1)
        check_choice("missing", self.missing, ["learn", "ignore"])
        check_number("smoothing", self.smoothing, at_least=0, also=["auto"])

    def _upgrade_state(self) -> None:
        self._keep_stated_reliability()

    def _keep_stated_reliability(self) -> None:
        self._keep(Reliability.stated(self.rule_set_, self.class_prior_))

    def _keep(self, reliability: Reliability) -> None:
        self.reliability_, self.n_conditions_ = reliability, int(self.rule_set_.lengths.sum())

    def _check_state(self) -> None:
        self.rule_set_.check(self.schema_)
        require(self.rule_set_.lengths.sum() == self.n_conditions_, "the number of conditions")
        for shares in (self.class_prior_, self.reliability_.unmatched_shares):
            require_array("the class shares", shares, np.float64, [self.schema_.n_classes])
        for by_rule in (self.reliability_.right_shares, self.reliability_.n_rows):
            require_array("the rules' reliability", by_rule, np.float64, [len(self.rule_set_)])

    def _learn(self, rows: Rows) -> Job[None]:
        if self.unmatched == "undecided":
            warn_if_set(self, ["default_class"], "while unmatched rows stay undecided")
        if not isinstance(self.rules, str | PathLike):
            warn_if_set(self, ["encoding"], "without a rule file")
        tally = yield from start_tally(rows)
        self.class_prior_ = tally.totals.class_weights / tally.totals.weight
        self._default_code()
        found = self._mined(tally) if self.rules is None else self._given(self.rules, tally)
        self.rule_set_ = yield from found
        self._keep((yield from count_reliability(tally, self.rule_set_)))

    def _given(self, table: RuleTable, tally: Tally) -> Job[RuleSet]:
        warn_if_set(self, MINING_PARAMETERS, "on rules that are given")
        lines = read_lines(table, self.encoding)
        if (target := lines[0].target) in self.schema_.inputs:
            raise ValueError(f"The rule table predicts {target!r}. Give that column as the target.")
        return (yield from measured(tally, parse_rules(lines, self.schema_))).ranked()

    def _mined(self, tally: Tally) -> Job[RuleSet]:
        coding = yield from learn_coding(
            tally.in_rows(), self.discretizer, self.n_bins, MAX_LEVELS + 1, self.missing == "learn"
        )
        prune = self.min_support == "auto" if self.prune == "auto" else bool(self.prune)
        wanted = (self.min_support, self.min_confidence, self.max_length, self.max_candidates)
        rules = yield from mine(tally, coding, Limits(*wanted, prune))
        if not len(rules):
            warn("No rule was found, so no row will match. Lower min_support or min_confidence.")
        return rules

    def _default_code(self) -> int:
        if self.default_class is None:
            return int(self.class_prior_.argmax())
        return int(per_class("default_class", {self.default_class: 1}, self.classes_, 0.0).argmax())

    def _labels(self, block: Block) -> Codes:
        return self._conclusions(self._decide(block)[0])

    def _predict(self, block: Block) -> Prediction:
        deciding, scores = self._decide(block)
        rules, reliability, prior = self.rule_set_, self.reliability_, self.class_prior_
        smoothing = (
            automatic_smoothing(len(prior)) if isinstance(self.smoothing, str) else self.smoothing
        )
        labels = np.append(rules.conclusions, prior.argmax())[deciding]
        if scores is None:
            confidences = reliability.right_shares if smoothing else rules.confidences
            scores = spread(np.append(confidences, 0.0)[deciding], labels, len(prior))  # type: ignore[arg-type]
        scores[deciding == NO_RULE] = reliability.unmatched_shares if smoothing else prior
        prediction = Prediction(self._conclusions(deciding), scores, "confidence")
        if not smoothing:
            return prediction
        n_rows = np.append(reliability.n_rows, reliability.n_unmatched)[deciding]
        shares = smoothed(prediction.probabilities, n_rows, prior, smoothing, labels)  # type: ignore[arg-type]
        return Prediction(prediction.labels, shares)

    def _decide(self, block: Block) -> tuple[Integers, Floats | None]:
        """Each row's deciding rule and, under "mean", each class's mean confidence."""
        self._check_parameters()  # those of prediction may be set after fitting
        rules, n_classes = self.rule_set_, self.schema_.n_classes
        if self.combine == "max":
            return rules.first_matches(block.values), None
        matches = rules.class_matches(block.values, n_classes)
        means = rules.class_means(block.values, n_classes)
        winners = np.where(matches == NO_RULE, -1.0, means).argmax(axis=1)
        return matches[np.arange(len(block)), winners], means

    def _conclusions(self, deciding: Integers) -> Codes:
        unmatched = self._default_code() if self.unmatched == "default" else UNDECIDED
        return np.append(self.rule_set_.conclusions, np.int32(unmatched))[deciding]

    def _result_columns(self, block: Block) -> dict[str, Any]:
        deciding, confidences = self._decide(block)
        rules, labels = self.rule_set_, self._conclusions(deciding)
        if confidences is None:
            matches = rules.class_matches(block.values, self.schema_.n_classes)
            confidences = np.append(rules.confidences, 0.0)[matches]
        used, places = np.unique(deciding, return_inverse=True)
        texts = [None if at == NO_RULE else rules.premise_text(at, self.schema_) for at in used]
        scores = confidences[np.arange(len(block)), labels]
        return {
            **self._score_columns(Prediction(labels, confidences, "confidence")),
            "score": np.where(deciding == NO_RULE, np.nan, scores),
            "rule": pd.array(rules.numbers, "Int64").take(deciding, allow_fill=True),
            "premise": pd.array(texts, "str")[places],
        }

    def _tables(self) -> dict[str, pd.DataFrame]:
        return {"Rules": self.rules_}

    def _describe(self) -> list[str]:
        rules = self.rule_set_
        lines = [
            f"  {rules.numbers[at]}: if {rules.premise_text(at, self.schema_)} "
            f"then {self.classes_[rules.conclusions[at]]} "
            f"(confidence {rules.confidences[at]:.3f}, support {rules.supports[at]:.3g})"
            for at in range(min(len(rules), RULES_DESCRIBED))
        ]
        more = [f"  and {len(rules) - len(lines):,} more"] if len(rules) > len(lines) else []
        default = f"Default class: {self.classes_[self._default_code()]}"
        return [f"Rules: {len(rules):,}", *lines, *more, default]
