"""An evaluation in words and figures: for a terminal, for JSON, and for the report to share."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from dclassify.data.cells import printable
from dclassify.data.schema import listing
from dclassify.evaluation.tables import EvaluationTables
from dclassify.report.labels import shortened
from dclassify.report.wording import amount, counted, figure, predicting, title_of

COUNT_COLUMNS = ("support", "tp", "fp", "tn", "fn", "undecided", "weight")
WIDEST_CONFUSION = 12
LONGEST_TABLE = 60

_MAIN = (
    "accuracy",
    "balanced_accuracy",
    "average_accuracy",
    "precision",
    "recall",
    "f1",
    "roc_auc",
    "log_loss",
)
_MAIN_OF_REGRESSION = ("rmse", "mae", "max_error", "r2", "coverage", "interval_width")


def main_measures(evaluation: EvaluationTables) -> dict[str, float]:
    names = (*_MAIN, *_MAIN_OF_REGRESSION, *["undecided"] * (evaluation.measures["undecided"] > 0))
    return {name: evaluation.measures[name] for name in names if name in evaluation.measures}


def heading(evaluation: EvaluationTables) -> str:
    subject = predicting(evaluation.targets, evaluation.n_rows)
    if not evaluation.is_classification:
        return subject
    return f"{subject}, {counted(len(evaluation.classes), 'class', 'classes')}"


def notes(evaluation: EvaluationTables) -> Iterable[str]:
    """What a reader must know to read the figures rightly."""
    if evaluation.is_training_table:
        yield "This is the model's training table, so the figures flatter it. Judge it on new rows."
    undecided = evaluation.measures["undecided"]
    if not evaluation.is_classification:
        if evaluation.targets[1:]:
            yield "The largest error is that of any target. The other measures are means over them."
        if undecided:
            yield f"{undecided:.2%} of the rows are undecided, and are left out of the errors."
        return
    if (positive := evaluation.positive_class) is not None:
        yield f"Precision, recall, F1 and the areas are those of class {printable(positive)}."
    else:
        yield "Precision, recall and F1 are means over the classes."
    commonest = evaluation.confusion.sum(axis=1)
    yield (
        f"Always answering {printable(commonest.idxmax())} would give an accuracy of "
        f"{figure(commonest.max() / commonest.sum())}."
    )
    if undecided:
        yield (
            f"{undecided:.2%} of the rows are undecided and count as missed. "
            f"Accuracy on the others is {figure(evaluation.measures['decided_accuracy'])}."
        )
    if evaluation.costs is not None:
        yield f"The mean cost of a row is {figure(evaluation.mean_cost)}."
    if unseen := evaluation.unseen_classes.tolist():
        yield f"The model was not trained on {listing(unseen)}, so those rows count as missed."
    if error := evaluation.roc_auc_error:
        yield f"Scores were binned for the curves. ROC AUC is off by at most {error:.1e}."


def as_text(evaluation: EvaluationTables) -> str:
    measures = main_measures(evaluation).items()
    blocks = [
        f"{printable(evaluation.model, 100)}\n{heading(evaluation)}",
        "\n".join(f"{title_of(name):<18}{figure(value):>12}" for name, value in measures),
        "\n".join(notes(evaluation)),
    ]
    if evaluation.is_classification:
        shown = ["support", "tp", "fp", "fn", "undecided", "precision", "recall", "f1", "roc_auc"]
        blocks.append(_table(evaluation.per_class.filter(shown)))
        if len(evaluation.classes) <= WIDEST_CONFUSION:
            blocks.append(_table(evaluation.confusion, counts=True))
        elif len(mistakes := evaluation.mistakes):
            pairs = mistakes.head(10).set_index(["actual", "predicted"])
            blocks.append(f"Commonest mistakes\n{_table(pairs)}")
    elif evaluation.targets[1:]:
        blocks.append(_table(evaluation.per_target))
    return "\n\n".join(filter(None, blocks))


def as_data(evaluation: EvaluationTables) -> dict[str, Any]:
    data: dict[str, Any] = {
        "model": evaluation.model,
        "targets": list(evaluation.targets),
        "n_rows": evaluation.n_rows,
        "is_training_table": evaluation.is_training_table,
        "measures": evaluation.measures,
    }
    if not evaluation.is_classification:
        return as_plain(
            data | {"per_target": evaluation.per_target.reset_index().to_dict("records")}
        )
    details = {
        "classes": evaluation.classes.tolist(),
        "positive_class": evaluation.positive_class,
        "unseen_classes": evaluation.unseen_classes.tolist(),
        "confusion": evaluation.confusion.to_numpy().tolist(),
        "per_class": evaluation.per_class.reset_index().to_dict("records"),
        "calibration_error": evaluation.calibration_error,
        "mean_cost": evaluation.mean_cost,
        "roc_auc_error": evaluation.roc_auc_error,
    }
    return as_plain(data | details)


def _table(frame: pd.DataFrame, counts: bool = False) -> str:
    cells = frame.apply(lambda c: c.map(amount if counts or c.name in COUNT_COLUMNS else figure))
    named = cells.rename(
        index=_short_names(frame.index, 30), columns=_short_names(frame.columns, 16)
    )
    with pd.option_context("display.unicode.east_asian_width", True):
        return named.to_string(max_rows=LONGEST_TABLE, sparsify=False)


def _short_names(axis: pd.Index, room: int) -> dict[Any, str]:
    labels = [label for level in range(axis.nlevels) for label in axis.unique(level)]
    return dict(zip(labels, shortened(labels, room), strict=True))


def as_plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: as_plain(each) for key, each in value.items()}
    if isinstance(value, list):
        return [as_plain(each) for each in value]
    if isinstance(value, np.number | np.bool_):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value if isinstance(value, str | int | float | None) else str(value)
