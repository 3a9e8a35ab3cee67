"""The estimator edge: input becomes a Table, and output takes the caller's form."""

from dclassify.base.catalog import find_model, model_names, public_estimators
from dclassify.base.classifier import Classifier, Prediction
from dclassify.base.foreign import as_learner
from dclassify.base.learner import Learner, train
from dclassify.base.parameters import check_choice, check_integer, check_number, warn_if_set
from dclassify.base.predictor import Predictor
from dclassify.base.regressor import Regressor

__all__ = [
    "Classifier",
    "Learner",
    "Prediction",
    "Predictor",
    "Regressor",
    "as_learner",
    "check_choice",
    "check_integer",
    "check_number",
    "find_model",
    "model_names",
    "public_estimators",
    "train",
    "warn_if_set",
]
