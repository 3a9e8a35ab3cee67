"""Pictures of training and of choosing a model. Each function returns the axes it drew on."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from dclassify.report.drawing import (
    BLUE,
    COLUMN_INCHES,
    GREY,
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
from dclassify.report.wording import heading_of, share_text

_PER_CLASS = ("precision", "recall", "decision_rate")


def plot_history(history: pd.DataFrame, measure: str = "accuracy", ax: Axes | None = None) -> Axes:
    """Plot a column of an ensemble's `history_` by round.

    A `measure` of "precision", "recall" or "decision_rate" gives a line for each class.
    """
    if "round" in history:
        history = history.set_index("round")
    rates = [rate for rate in _PER_CLASS if _of_classes(history, rate)]
    others = [name for name in history if not str(name).startswith(tuple(f"{r}_" for r in rates))]
    require(measure, [*rates, *others], "measure of this history")
    columns = _of_classes(history, measure) if measure in rates else [measure]
    keys = texts([str(name).removeprefix(f"{measure}_") for name in columns], KEY_ROOM)
    ax = prepare(ax, size_with_legend(keys))
    marker = "o" if len(history) <= 20 else None
    lines = [
        ax.plot(history.index, history[name], color=colour, marker=marker, markersize=3)[0]
        for name, colour in zip(columns, colours(len(columns)), strict=True)
    ]
    if measure in rates:
        add_legend(ax, lines, keys)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel=text(history.index.name or "round").capitalize(), ylabel=_title(measure))
    return ax


def plot_importances(
    importances: ArrayLike,
    names: Iterable[Any] | None = None,
    top: int = 20,
    ax: Axes | None = None,
) -> Axes:
    """Plot the `top` largest `importances` as bars. A Series needs no `names`."""
    every = pd.Series(importances, dtype=float)
    if names is not None:
        every = every.set_axis(list(names))
    shown = every.nlargest(top)
    ax = labelled_rows(ax, shown.index)
    ax.barh(range(len(shown)), shown, color=BLUE, height=0.7)
    part = f" ({len(shown)} of {len(every):,} columns)" if len(shown) < len(every) else ""
    ax.set_xlabel(f"Importance{part}")
    return ax


def plot_sweep(
    results: pd.DataFrame, measure: str = "score", top: int = 20, ax: Axes | None = None
) -> Axes:
    """Plot the `top` candidates of a `Sweep`'s `results_`: their folds' scores, mean and spread.

    `measure` names the score.
    A candidate that a halving search dropped is marked with the share of the rows that it had.
    """
    shown = results.dropna(subset="score").head(top)
    ax = labelled_rows(ax, shown["candidate"], inches=10)
    _dots(ax, shown["score"], shown["std"], shown[fold_columns(shown)])
    if len(shown):
        ax.plot(shown["score"].iloc[0], 0, "o", color=ORANGE, markersize=7, zorder=4)
    if "row_share" in shown and (shown["row_share"] < 1).any():
        beside = ax.secondary_yaxis("right")
        beside.set_yticks(range(len(shown)), shown["row_share"].map(share_text))
        beside.tick_params(length=0)
        beside.spines["right"].set_visible(False)
        beside.set_ylabel("Rows used")
    ax.set_xlabel(_title(measure))
    return ax


def plot_folds(
    folds: pd.DataFrame, measures: Iterable[str] | None = None, ax: Axes | None = None
) -> Axes:
    """Plot a table from `cross_validate`: the folds, mean and spread of all or some `measures`."""
    shown = folds[measure_columns(folds) if measures is None else list(measures)]
    ax = labelled_rows(ax, map(heading_of, shown))
    _dots(ax, shown.mean(), shown.std(), shown.T)
    return ax


def fold_columns(results: pd.DataFrame) -> list[str]:
    return list(results.filter(regex=r"^fold_\d+$"))


def measure_columns(folds: pd.DataFrame) -> list[str]:
    """The columns of a cross-validation that hold measures, not fold numbers, sizes or times."""
    return [name for name in folds.select_dtypes("float") if not str(name).endswith("seconds")]


def _of_classes(history: pd.DataFrame, rate: str) -> list[str]:
    return [name for name in history if str(name).startswith(f"{rate}_")]


def _title(measure: str) -> str:
    return text(heading_of(measure))


def labelled_rows(ax: Axes | None, labels: Iterable[Any], inches: float = 7) -> Axes:
    """Axes with a row for each label. The labels may take up half of the picture's width."""
    labels = list(labels)
    ax = prepare(ax, (inches, 1 + 0.28 * len(labels)), grid="x")
    room = int(ax.figure.bbox.width / ax.figure.dpi / 2 / COLUMN_INCHES)
    ax.set_yticks(range(len(labels)), texts(labels, room))
    ax.set_ylim(max(len(labels), 1) - 0.4, -0.6)
    return ax


def _dots(ax: Axes, means: pd.Series, spreads: pd.Series, folds: pd.DataFrame) -> None:
    rows = np.arange(len(means))
    each = folds.to_numpy(dtype=float)
    ax.plot(each.ravel(), rows.repeat(each.shape[1]), "|", color=GREY, markersize=7)
    ax.errorbar(means, rows, xerr=spreads.fillna(0), fmt="o", color=BLUE, markersize=5, zorder=3)
