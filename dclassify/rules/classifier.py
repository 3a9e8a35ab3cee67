"""Prediction by rules that are mined from a table or read from a rule table."""

from dataclasses import replace
from os import PathLike
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from dclassify.base import Classifier, Prediction, check_choice, check_integer, check_number
from dclassify.base.classifier import per_class
from dclassify.data.block import Block
from dclassify.data.schema import MAX_LEVELS
from dclassify.data.table import Rows
from dclassify.data.types import Floats, Integers
from dclassify.discrete.coding import check_discretizer, learn_coding
from dclassify.discrete.tally import Tally, start_tally
from dclassify.engine import Job, warn
from dclassify.rules.bitsets import NO_RULE
from dclassify.rules.counting import count_premises
from dclassify.rules.mining import Limits, mine
from dclassify.rules.ruleset import MEASURES, RuleSet, measures_of

RuleTable: TypeAlias = str | PathLike[str] | pd.DataFrame

UNDECIDED = -1
RULES_DESCRIBED = 20


class RuleClassifier(Classifier):
    """Classifies by rules of the form "if these conditions hold, then this class".

    Parameters
    ----------
    rules : None mines the rules. A rule table (a CSV or Excel file, or a DataFrame) is used as it
        is, and `fit` counts only the measures that it leaves empty.
    min_support : the least share of all weight that meets a rule's premise and conclusion. "auto"
        asks for 1% of the rule's class, and at least 4 rows or half the class.
    min_confidence : the least share of a premise's weight that has the rule's class.
    max_length : the most conditions in a rule, or None for no limit. "auto" goes up to 4, as far
        as `max_candidates` allows.
    combine : "max" follows the most confident matching rule. "mean" scores each class by the
        support-weighted mean confidence of its matching rules.
    unmatched : a row that meets no rule gets the "default" class, or stays "undecided".
    default_class : a label, or None for the heaviest class.
    prune : drop the rules that decide no training row rightly, or fall short of `min_confidence`
        on the rows that they decide. "auto" prunes if `min_support` is "auto", so a stated support
        gives every rule that reaches it.
    discretizer, n_bins : how numeric columns are cut, as for `NaiveBayesClassifier`.
    max_candidates : the most candidate rules of one length. Past it, mining stops with advice.
    class_weight : None, "balanced" or a dict by class.
    """

    model_name = "rules"

    rule_set_: RuleSet
    class_prior_: Floats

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
        self.class_weight = class_weight

    @classmethod
    def from_rules(cls, rules: RuleTable, target: str = "target", **parameters: Any) -> Self:
        """A model that is ready to predict, from a rule table alone. Its labels are text."""
        from dclassify.rules.files import read_lines
        from dclassify.rules.table import implied_schema, parse_rules

        model = cls(rules, **parameters)
        model._check_parameters()
        lines = read_lines(rules)
        model._adopt(implied_schema(lines, target))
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
        model._default_code()
        return model

    @property
    def rules_(self) -> pd.DataFrame:
        """The rule table, best-ranked rule first: a line for each condition of each rule."""
        from dclassify.rules.table import rule_table

        return rule_table(self.rule_set_, self.schema_)

    def write_rules(self, path: str | PathLike[str]) -> None:
        """Write `rules_` as a .csv, .tsv or .xlsx file, to edit and give as `rules`."""
        from dclassify.rules.files import write_rule_table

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

    def _learn(self, rows: Rows) -> Job[None]:
        tally = yield from start_tally(rows)
        self.class_prior_ = tally.totals.class_weights / tally.totals.weight
        self._default_code()
        if self.rules is not None:
            self.rule_set_ = yield from _given_rules(self.rules, tally)
            return
        coding = yield from learn_coding(tally, self.discretizer, self.n_bins, MAX_LEVELS + 1)
        prune = self.min_support == "auto" if self.prune == "auto" else bool(self.prune)
        wanted = (self.min_support, self.min_confidence, self.max_length, self.max_candidates)
        self.rule_set_ = yield from mine(tally, coding, Limits(*wanted, prune))
        if not len(self.rule_set_):
            warn("No rule was found, so no row will match. Lower min_support or min_confidence.")

    def _default_code(self) -> int:
        if self.default_class is None:
            return int(self.class_prior_.argmax())
        return int(per_class("default_class", {self.default_class: 1}, self.classes_, 0.0).argmax())

    def _predict(self, block: Block) -> Prediction:
        return self._decide(block)[0]

    def _decide(self, block: Block) -> tuple[Prediction, Integers]:
        """The prediction, and each row's deciding rule."""
        self._check_parameters()  # those of prediction may be set after fitting
        rules, n_classes = self.rule_set_, self.schema_.n_classes
        if self.combine == "max":
            deciding = rules.first_matches(block.values)
            scores = _confidence_scores(rules, deciding, n_classes)
        else:
            deciding, scores = rules.class_means(block.values, n_classes)
        default = self._default_code()
        scores[deciding == NO_RULE] = self.class_prior_
        unmatched = default if self.unmatched == "default" else UNDECIDED
        labels = np.append(rules.conclusions, np.int32(unmatched))[deciding]
        return Prediction(labels, scores, "confidence"), deciding

    def _result_columns(self, block: Block) -> dict[str, Any]:
        prediction, deciding = self._decide(block)
        rules, matched = self.rule_set_, deciding != NO_RULE
        used, places = np.unique(deciding, return_inverse=True)
        texts = [None if at == NO_RULE else rules.premise_text(at, self.schema_) for at in used]
        scores = prediction.scores[np.arange(len(block)), prediction.labels]
        if self.combine == "max":
            scores = np.append(rules.confidences, np.nan)[deciding]
        return {
            **self._score_columns(prediction),
            "score": np.where(matched, scores, np.nan),
            "rule": pd.array(rules.numbers, "Int64").take(deciding, allow_fill=True),
            "premise": pd.array(texts, "str")[places],
        }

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


def _given_rules(table: RuleTable, tally: Tally) -> Job[RuleSet]:
    from dclassify.rules.files import read_lines
    from dclassify.rules.table import parse_rules

    rules = parse_rules(read_lines(table), tally.rows.schema)
    blank = np.isnan(rules.measures)
    if blank.any():
        # A padded premise has no last condition, so its first one is repeated there.
        premises = np.column_stack([rules.premises, rules.premises[:, 0]])
        counts = tally.as_weight((yield from count_premises(tally, rules.conditions, premises)))
        own = counts[np.arange(len(rules)), rules.conclusions]
        classes = tally.totals.class_weights[rules.conclusions]
        counted = measures_of(own, counts.sum(axis=1), classes, tally.totals.weight)
        rules = replace(rules, measures=np.where(blank, counted, rules.measures))
    return rules.ranked()


def _confidence_scores(rules: RuleSet, deciding: Integers, n_classes: int) -> Floats:
    """The rule's confidence for its class, which stays ahead; the others share the rest."""
    ahead = min(1.0, 1.001 / n_classes)
    confidences = np.maximum(np.append(rules.confidences, 0.0)[deciding], ahead)
    scores = np.repeat((1 - confidences[:, None]) / max(1, n_classes - 1), n_classes, axis=1)
    scores[np.arange(len(deciding)), np.append(rules.conclusions, 0)[deciding]] = confidences
    return scores
