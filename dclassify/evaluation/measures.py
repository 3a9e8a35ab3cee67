"""Every measure by name: which way is better, what must be tallied for it, and how it is read."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import partial
from itertools import product
from operator import attrgetter
from typing import Any, get_args

from dclassify.data.schema import suggestion
from dclassify.evaluation.confusion import Average, Confusion, Rate
from dclassify.evaluation.ranking import Rankings
from dclassify.evaluation.residuals import Residuals


class Tally(StrEnum):
    """What a pass over the rows can add up."""

    CONFUSION = "confusion"
    LOSSES = "losses"
    RANKINGS = "rankings"
    RESIDUALS = "residuals"
    INTERVALS = "intervals"


@dataclass(frozen=True)
class Measure:
    """A figure that `read` takes from one tally."""

    name: str
    tally: Tally
    read: Callable[[Any], float]
    higher_is_better: bool = True


def _rates() -> Iterable[Measure]:
    rates: tuple[Rate, ...] = get_args(Rate)
    averages: tuple[Average, ...] = ("usual", "macro", "micro", "weighted")
    for how, rate in product(averages, rates):
        name = rate if how == "usual" else f"{rate}_{how}"
        yield Measure(name, Tally.CONFUSION, partial(Confusion.average, name=rate, how=how))


def _of_confusion(*names: str) -> Iterable[Measure]:
    return (Measure(name, Tally.CONFUSION, attrgetter(name)) for name in names)


_CLASSIFICATION = (
    *_of_confusion("accuracy", "balanced_accuracy", "average_accuracy"),
    *_rates(),
    *_of_confusion("kappa", "mcc"),
    Measure("undecided", Tally.CONFUSION, attrgetter("undecided_share"), higher_is_better=False),
    *_of_confusion("decided_accuracy"),
    *(
        Measure(name, Tally.RANKINGS, partial(Rankings.average, name=name))
        for name in ("roc_auc", "average_precision")
    ),
    *(
        Measure(name, Tally.LOSSES, attrgetter(name), higher_is_better=False)
        for name in ("log_loss", "brier")
    ),
)
_REGRESSION = (
    *(
        Measure(name, Tally.RESIDUALS, partial(Residuals.overall, name=name), name == "r2")
        for name in ("rmse", "mae", "max_error", "r2", "mse")
    ),
    Measure("undecided", Tally.RESIDUALS, attrgetter("undecided_share"), higher_is_better=False),
    Measure("coverage", Tally.INTERVALS, attrgetter("coverage")),
    Measure("interval_width", Tally.INTERVALS, attrgetter("width"), higher_is_better=False),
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


def all_tallies(classification: bool) -> set[Tally]:
    return {each.tally for each in all_measures(classification).values()}


def own_name(name: str) -> str:
    """Our name for a measure of scikit-learn's, whatever its sign."""
    return _SCIKIT_LEARN_NAMES.get(name, name)


def default_measures(classification: bool) -> tuple[str, ...]:
    """Measures that every model can give. The first is the one to rank by."""
    if classification:
        return ("accuracy", "balanced_accuracy", "precision", "recall", "f1")
    return ("rmse", "mae", "max_error", "r2")


def find_measure(name: str, classification: bool) -> Measure:
    """The measure with this name, ours or scikit-learn's."""
    known = all_measures(classification)
    if measure := known.get(own_name(name)):
        if name.startswith("neg_"):
            negated = partial(_negate, measure.read)
            return Measure(name, measure.tally, negated)
        return replace(measure, name=name)
    task = "classification" if classification else "regression"
    guess = suggestion(name, known)
    raise ValueError(f"{name!r} is not a measure of {task}.{guess} Choose from {', '.join(known)}.")


def _negate(read: Callable[[Any], float], tally: Any) -> float:
    return -read(tally)
