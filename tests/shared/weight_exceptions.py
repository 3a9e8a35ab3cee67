"""Where a whole-number weight is not exactly that many copies of the row, and why."""

_BOOTSTRAP = "each row is drawn at random, and copies draw apart"
_BATCHES = "copies fall into different mini-batches (full-batch solvers agree to their tolerance)"
_SMOOTHING = "automatic decay counts rows, and clusters depend on the order of the copies"
_RELATIVE = "weights are relative, while more rows outweigh the penalty or the smoothing"
_ROUNDING = "each row is sampled, and its gradient rounded, at random"
_FOLDS = "copies of a row fall into different folds"

NOT_LIKE_REPEATS = {
    "SupportBallMachine": _RELATIVE,
    "SupportBallRegressor": _RELATIVE,
    "SVC": _RELATIVE,
    "NuSVC": _RELATIVE,
    "SVR": _RELATIVE,
    "NuSVR": _RELATIVE,
    "NaiveBayesClassifier": _RELATIVE,
    "RuleClassifier": _RELATIVE,
    "BaggingClassifier": _BOOTSTRAP,
    "BaggingRegressor": _BOOTSTRAP,
    "GradientBoostingClassifier": _ROUNDING,
    "GradientBoostingRegressor": _ROUNDING,
    "IntegrationClassifier": _FOLDS,
    "IntegrationRegressor": _FOLDS,
    "Sweep": _FOLDS,
    "AutoClassifier": _FOLDS,
    "AutoRegressor": _FOLDS,
    "CalibratedClassifier": _FOLDS,
    "ThresholdClassifier": _FOLDS,
    "IntervalRegressor": _FOLDS,
    "Birch": "clusters and their numbers depend on the order of the copies",
    "NeuralNetworkClassifier": _BATCHES,
    "NeuralNetworkRegressor": _BATCHES,
    "RBFNetworkClassifier": _SMOOTHING,
    "RBFNetworkRegressor": _SMOOTHING,
    "KNeighborsClassifier": "a heavy row is one neighbour, and copies are several",
    "KNeighborsRegressor": "a heavy row is one neighbour, and copies are several",
}
