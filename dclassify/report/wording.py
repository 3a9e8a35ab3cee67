"""How figures and the names of measures are written, in text, pages and pictures alike."""

import math
from collections.abc import Sequence
from typing import Any

from dclassify.report.labels import shortened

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


def heading_of(name: Any) -> str:
    """The heading of a column of ours: a measure's title, or else the name as words."""
    return _TITLES.get(name, str(name).replace("_", " ").capitalize())


def figure(value: float) -> str:
    """A measure, to four decimals or about as many digits."""
    if math.isnan(value):
        return UNDEFINED
    size = abs(value)
    if 0 < size < 1e-3 or size >= 1e12:
        return f"{value:.2e}"
    return f"{value:,.{4 if size < 10 else 2 if size < 1e4 else 0}f}"


def share_text(share: float) -> str:
    return f"{100 * share:.3g}%" if share < 0.01 else f"{share:.0%}"


def counted(number: int, one: str, many: str = "") -> str:
    """Such as "1 leaf" or "1,200 leaves"."""
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def predicting(targets: Sequence[str], n_rows: int | None) -> str:
    """What a report is about."""
    more = f" and {len(targets) - 5} more" if targets[5:] else ""
    rows = "" if n_rows is None else f" on {counted(n_rows, 'row')}"
    return f"Predicting {', '.join(shortened(targets[:5], 60))}{more}{rows}"


def amount(value: float) -> str:
    """A count of rows, or a sum of their weights."""
    return f"{value:,.0f}" if value % 1 == 0 or value >= 100 else f"{value:.3g}"
