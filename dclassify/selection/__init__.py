"""Choosing among models: cross-validation and sweeps."""

from dclassify.selection.out_of_fold import cross_val_predict
from dclassify.selection.sweep import Sweep
from dclassify.selection.validation import cross_validate

__all__ = ["Sweep", "cross_val_predict", "cross_validate"]
