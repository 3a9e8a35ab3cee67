"""A tree as text, rules, a picture and a workbook. The estimators import these when asked."""

LISTED_LEVELS = 12  # of a condition, unless more are asked for
