"""How figures and the names of measures are written, in text, pages and pictures alike."""

import math
from typing import Any

UNDEFINED = "\N{EN DASH}"

_RATES = {"precision": "Precision", "recall": "Recall", "f1": "F1"}
_TITLES = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "average_accuracy": "Average accuracy",
    **_RATES,
    **{
        f"{rate}_{how}": f"{title}, {how}"
        for rate, title in _RATES.items()
        for how in ("macro", "micro", "weighted")
    },
    "kappa": "Cohen's kappa",
    "mcc": "Matthews correlation",
    "undecided": "Undecided share",
    "decided_accuracy": "Accuracy if decided",
    "roc_auc": "ROC AUC",
    "average_precision": "Average precision",
    "log_loss": "Log loss",
    "brier": "Brier score",
    "rmse": "RMSE",
    "mse": "MSE",
    "mae": "MAE",
    "max_error": "Largest error",
    "r2": "R²",
    "coverage": "Coverage",
    "interval_width": "Interval width",
}


def title_of(name: Any) -> str:
    """The heading of a measure. Any other name stands as it is."""
    return _TITLES.get(name, str(name))


def figure(value: float) -> str:
    """A measure, to four decimals or about as many digits."""
    if math.isnan(value):
        return UNDEFINED
    size = abs(value)
    if 0 < size < 1e-3 or size >= 1e12:
        return f"{value:.2e}"
    return f"{value:,.{4 if size < 10 else 2 if size < 1e4 else 0}f}"


def amount(value: float) -> str:
    """A count of rows, or a sum of their weights."""
    return f"{value:,.0f}" if value % 1 == 0 or value >= 100 else f"{value:.3g}"
