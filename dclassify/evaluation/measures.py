"""Every measure by name: which way is better, what must be tallied for it, and how it is read."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import partial
from typing import Any

from dclassify.data.schema import suggestion
from dclassify.evaluation.confusion import Average, Confusion, Rate
from dclassify.evaluation.ranking import Rankings
from dclassify.evaluation.residuals import Residuals


class Part(StrEnum):
    """What a pass over the rows can tally."""

    CONFUSION = "confusion"
    LOSSES = "losses"
    RANKINGS = "rankings"
    RESIDUALS = "residuals"


@dataclass(frozen=True)
class Measure:
    """A figure that `read` takes from one part of what was tallied."""

    name: str
    title: str
    part: Part
    read: Callable[[Any], float]
    higher_is_better: bool = True


def _lower(name: str, title: str, part: Part, read: Callable[[Any], float]) -> Measure:
    return Measure(name, title, part, read, higher_is_better=False)


def _rates() -> Iterable[Measure]:
    titles: dict[Rate, str] = {"precision": "Precision", "recall": "Recall", "f1": "F1"}
    averages: tuple[Average, ...] = ("usual", "macro", "micro", "weighted")
    for how in averages:
        for rate, title in titles.items():
            names = (rate, title) if how == "usual" else (f"{rate}_{how}", f"{title}, {how}")
            yield Measure(*names, Part.CONFUSION, partial(Confusion.average, name=rate, how=how))


def _error(name: str, title: str) -> Measure:
    return _lower(name, title, Part.RESIDUALS, partial(Residuals.overall, name=name))


_CLASSIFICATION = (
    Measure("accuracy", "Accuracy", Part.CONFUSION, lambda c: c.accuracy),
    Measure(
        "balanced_accuracy", "Balanced accuracy", Part.CONFUSION, lambda c: c.balanced_accuracy
    ),
    Measure("average_accuracy", "Average accuracy", Part.CONFUSION, lambda c: c.average_accuracy),
    *_rates(),
    Measure("kappa", "Cohen's kappa", Part.CONFUSION, lambda c: c.kappa),
    Measure("mcc", "Matthews correlation", Part.CONFUSION, lambda c: c.mcc),
    _lower("undecided", "Undecided share", Part.CONFUSION, lambda c: c.undecided_share),
    Measure(
        "decided_accuracy", "Accuracy if decided", Part.CONFUSION, lambda c: c.decided_accuracy
    ),
    Measure("roc_auc", "ROC AUC", Part.RANKINGS, partial(Rankings.average, name="roc_auc")),
    Measure(
        "average_precision",
        "Average precision",
        Part.RANKINGS,
        partial(Rankings.average, name="average_precision"),
    ),
    _lower("log_loss", "Log loss", Part.LOSSES, lambda losses: losses.log_loss),
    _lower("brier", "Brier score", Part.LOSSES, lambda losses: losses.brier),
)
_REGRESSION = (
    _error("rmse", "RMSE"),
    _error("mae", "MAE"),
    _error("max_error", "Largest error"),
    Measure("r2", "R²", Part.RESIDUALS, partial(Residuals.overall, name="r2")),
    _error("mse", "MSE"),
    _lower("undecided", "Undecided share", Part.RESIDUALS, lambda r: r.undecided_share),
)
_SCIKIT_LEARN_NAMES = {
    "roc_auc_ovr": "roc_auc",
    "matthews_corrcoef": "mcc",
    "neg_log_loss": "log_loss",
    "neg_brier_score": "brier",
    "neg_root_mean_squared_error": "rmse",
    "neg_mean_squared_error": "mse",
    "neg_mean_absolute_error": "mae",
    "neg_max_error": "max_error",
}


def all_measures(classification: bool) -> dict[str, Measure]:
    return {each.name: each for each in (_CLASSIFICATION if classification else _REGRESSION)}


def default_measures(classification: bool) -> tuple[str, ...]:
    """Measures that every model can give. The first is the one to rank by."""
    if classification:
        return ("accuracy", "balanced_accuracy", "precision", "recall", "f1")
    return ("rmse", "mae", "max_error", "r2")


def find_measure(name: str, classification: bool) -> Measure:
    """The measure with this name, ours or scikit-learn's."""
    known = all_measures(classification)
    if measure := known.get(_SCIKIT_LEARN_NAMES.get(name, name)):
        if name.startswith("neg_"):
            negated = partial(_negate, measure.read)
            return Measure(name, f"Negative {measure.title}", measure.part, negated)
        return replace(measure, name=name)
    task = "classification" if classification else "regression"
    guess = suggestion(name, known)
    raise ValueError(f"{name!r} is not a measure of {task}.{guess} Choose from {', '.join(known)}.")


def title_of(name: Any) -> str:
    """How a measure is headed in text and pictures. Any other name stands as it is."""
    measure = (all_measures(True) | all_measures(False)).get(name)
    return measure.title if measure else str(name)


def _negate(read: Callable[[Any], float], part: Any) -> float:
    return -read(part)
