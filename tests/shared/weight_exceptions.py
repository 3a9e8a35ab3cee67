"""Where a whole-number weight is not exactly that many copies of the row, and why."""

_BOOTSTRAP = "each row is drawn at random, and copies draw apart"
_SOLVER = "the solver stops at a tolerance"
_FOLDS = "copies of a row fall into different folds"

TO_SOLVER_TOLERANCE = {
    "SVC": _SOLVER,
    "NuSVC": _SOLVER,
    "SVR": _SOLVER,
    "NuSVR": _SOLVER,
}

NOT_LIKE_REPEATS = {
    "BaggingClassifier": _BOOTSTRAP,
    "BaggingRegressor": _BOOTSTRAP,
    "IntegrationClassifier": _FOLDS,
    "IntegrationRegressor": _FOLDS,
    "Sweep": _FOLDS,
    "KNeighborsClassifier": "a heavy row is one neighbour, and copies are several",
    "KNeighborsRegressor": "a heavy row is one neighbour, and copies are several",
}
