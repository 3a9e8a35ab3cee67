"""A tree as text, rules, a picture and a workbook. The estimators import these when asked."""
