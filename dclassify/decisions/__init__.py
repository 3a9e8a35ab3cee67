"""From a model to a decision: calibrated probabilities, thresholds, costs and intervals."""

from dclassify.decisions.calibration import CalibratedClassifier
from dclassify.decisions.intervals import IntervalRegressor
from dclassify.decisions.out_of_bag import out_of_bag_predict
from dclassify.decisions.thresholds import ThresholdClassifier

__all__ = ["CalibratedClassifier", "IntervalRegressor", "ThresholdClassifier", "out_of_bag_predict"]
