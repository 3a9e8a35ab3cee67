"""Rule-based prediction.

`mining` searches the `lattice` of premises, with `counting` passes over `bitsets`. `ruleset` holds
and applies rules; `table` and `files` turn them into the rule table and back. Numeric columns are
cut by `dclassify.discrete`.
"""

from dclassify.rules.classifier import RuleClassifier

__all__ = ["RuleClassifier"]
