"""Pictures of an evaluation. Each function draws on `ax`, or on new axes, and returns them."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.ticker import PercentFormatter

from dclassify.evaluation.tables import EvaluationTables
from dclassify.report.drawing import (
    BLUE,
    COLUMN_INCHES,
    GREY,
    INK,
    KEY_ROOM,
    ORANGE,
    add_legend,
    colours,
    prepare,
    require,
    size_with_legend,
    text,
    texts,
)
from dclassify.report.labels import width
from dclassify.report.wording import amount

MOST_CLASSES = 50
CURVE_STEPS = 400

_AXES = {
    "roc": ("ROC", "False positive rate", "True positive rate"),
    "cumulative": ("Cumulative", "Share of rows, best scores first", "Share of the class found"),
    "lift": ("Lift", "Share of rows, best scores first", "Times better than chance"),
    "precision_recall": ("Precision and recall", "Recall", "Precision"),
    "reliability": ("Reliability", "Predicted probability", "Share of rows in the class"),
}


def plot_curves(
    evaluation: EvaluationTables,
    kind: str = "roc",
    classes: Iterable[Any] | None = None,
    ax: Axes | None = None,
    legend: bool = True,
) -> Axes:
    """One kind of curve for each of `classes`, by default the 50 largest."""
    require(kind, _AXES, "curve")
    drawable = curve_colours(evaluation, classes)
    keys = texts(drawable, KEY_ROOM)
    if kind == "roc":
        areas = evaluation.per_class["roc_auc"].to_dict()
        keys = [
            f"{key}  (AUC {areas[label]:.3f})" for key, label in zip(keys, drawable, strict=True)
        ]
    ax = prepare(ax, size_with_legend(keys))
    curves = getattr(evaluation, "cumulative" if kind == "lift" else kind)
    if curves.empty:
        raise ValueError("This model gives no probabilities, so it has no reliability curve.")
    lines = []
    for number, (label, colour) in enumerate(drawable.items()):
        curve = curves[curves.index == label]
        x, y = (
            (curve.iloc[:, :2] if kind == "reliability" else thinned(curve).iloc[:, 1:])
            .to_numpy()
            .T
        )
        if kind == "lift":
            shares = np.linspace(0, 1, CURVE_STEPS + 1)[1:]
            x, y = shares, np.interp(shares, x, y) / shares
        thickness = 1.8 if len(drawable) <= 8 else 1.1
        lines += ax.plot(x, y, color=colour, linewidth=thickness, gid=f"curve-{kind}-{number}")
    if kind != "precision_recall":
        ax.plot(
            [0, 1], [1, 1] if kind == "lift" else [0, 1], color=GREY, linewidth=1, dashes=(4, 3)
        )
    title, across, up = _AXES[kind]
    ax.set(title=title, xlabel=across, ylabel=up, xlim=(-0.01, 1))
    ax.set_ylim(0, None if kind == "lift" else 1.01)
    for axis in [ax.xaxis] if kind == "lift" else [ax.xaxis, ax.yaxis]:
        axis.set_major_formatter(PercentFormatter(1))
    if legend and lines:
        add_legend(ax, lines, keys)
    return ax


def curve_colours(
    evaluation: EvaluationTables, classes: Iterable[Any] | None = None
) -> dict[Any, str]:
    """The classes to draw, each with its colour."""
    scored = evaluation.roc.index.unique()
    per_class = evaluation.per_class.iloc[: len(scored)].dropna(subset="roc_auc")
    if classes is None:
        chosen = per_class.index[_largest(per_class["support"].to_numpy())].tolist()
    else:
        chosen = list(classes) if pd.api.types.is_list_like(classes) else [classes]
        for label in chosen:
            require(label, per_class.index.tolist(), "class with a curve")
    return dict(zip(chosen, colours(len(chosen)), strict=True))


def thinned(curve: pd.DataFrame) -> pd.DataFrame:
    """Points of a curve whose line stays within 1 / CURVE_STEPS of it on both axes."""
    moves = np.abs(np.diff(curve.iloc[:, 1:3].to_numpy(), axis=0, prepend=0))
    steps = np.floor(np.nansum(moves, axis=1).cumsum() * CURVE_STEPS)
    changes = np.diff(steps, prepend=-1, append=-1) != 0
    return curve[changes[1:] | changes[:-1]]


def plot_confusion(
    evaluation: EvaluationTables, values: str = "confusion", ax: Axes | None = None
) -> Axes:
    """A heat map of the "confusion", "recall" or "precision" table of the 50 largest classes."""
    require(values, ("confusion", "recall", "precision"), "table")
    table, shades = shaded_confusion(evaluation, values)
    across = texts(table.columns, KEY_ROOM)  # the rows' classes, and then any others
    side = 3 + 0.22 * len(table) + COLUMN_INCHES * max(map(width, across))
    ax = prepare(ax, (side + 0.5, side), grid=None)
    ax.imshow(shades, aspect="auto", interpolation="nearest")
    slant: Any = (
        {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
        if sum(map(width, across)) > 40
        else {}
    )
    ax.set_xticks(range(len(across)), across, **slant)
    ax.set_yticks(range(len(table)), across[: len(table)])
    ax.set(title=values.capitalize(), xlabel="Predicted", ylabel="Actual")
    ax.spines[:].set_visible(False)
    for row, column in np.argwhere(table.to_numpy() > 0):
        ax.text(
            column,
            row,
            confusion_cell(table.iat[row, column], values),
            color="white" if is_dark(shades[row, column]) else INK,
            fontsize=10 if len(table) <= 10 else 7,
            ha="center",
            va="center",
        )
    return ax


def shaded_confusion(evaluation: EvaluationTables, values: str) -> tuple[pd.DataFrame, np.ndarray]:
    """The table of the largest classes, and a colour per cell: blue if right, orange if wrong."""
    shares = evaluation.precision if values == "precision" else evaluation.recall
    rows = _largest(evaluation.confusion.sum(axis=1).to_numpy())
    columns = np.append(rows, np.arange(*shares.shape))
    # The square root lets rare mistakes show beside a strong diagonal.
    depth = np.sqrt(np.nan_to_num(shares.iloc[rows, columns].to_numpy()))[..., None]
    right = (rows[:, None] == columns)[..., None]
    shades = 1 - depth * (1 - np.where(right, to_rgb(BLUE), to_rgb(ORANGE)))
    return getattr(evaluation, values).iloc[rows, columns], shades.clip(0, 1)


def confusion_cell(value: float, values: str) -> str:
    if values == "confusion":
        return amount(value)
    return "<1%" if value < 0.005 else ">99%" if 0.995 <= value < 1 else f"{value:.0%}"


def is_dark(shade: np.ndarray) -> bool:
    return bool(shade @ [0.3, 0.59, 0.11] < 0.56)


def plot_predictions(
    evaluation: EvaluationTables, target: str | None = None, ax: Axes | None = None
) -> Axes:
    """Predicted against actual values, for the evaluation's sample of rows."""
    name, actual, predicted = _sampled(evaluation, target)
    ax = prepare(ax)
    ax.plot(actual, predicted, "o", color=BLUE, markersize=3.5, markeredgewidth=0, alpha=0.45)
    if len(actual):
        ends = [actual.min(), actual.max()]
        ax.plot(ends, ends, color=GREY, linewidth=1, dashes=(4, 3))
    ax.set(title=name, xlabel="Actual", ylabel="Predicted")
    return ax


def plot_errors(
    evaluation: EvaluationTables, target: str | None = None, ax: Axes | None = None
) -> Axes:
    """A histogram of prediction less actual value, for the evaluation's sample of rows."""
    name, actual, predicted = _sampled(evaluation, target)
    ax = prepare(ax, grid="y")
    errors = predicted - actual
    reach = np.abs(errors).max(initial=0) or 1.0
    ax.hist(errors, bins=41, range=(-reach, reach), color=BLUE, rwidth=0.9)
    ax.set(title=f"Errors of {name}", xlabel="Predicted less actual", ylabel="Rows")
    return ax


def _sampled(
    evaluation: EvaluationTables, target: str | None
) -> tuple[str, np.ndarray, np.ndarray]:
    name = evaluation.targets[0] if target is None else target
    require(name, evaluation.targets, "target")
    sample = evaluation.sample
    actual, predicted = sample[sample.index == name].to_numpy().T
    decided = np.isfinite(predicted)
    return text(name), actual[decided], predicted[decided]


def _largest(supports: np.ndarray) -> np.ndarray:
    return np.sort(np.argsort(-supports, kind="stable")[:MOST_CLASSES])
