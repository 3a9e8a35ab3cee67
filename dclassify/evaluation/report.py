"""The report of an evaluation."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import to_hex

from dclassify.data.cells import printable
from dclassify.evaluation import plots, wording
from dclassify.evaluation.tables import EvaluationTables
from dclassify.io.writers.workbook import SHEET_ROWS
from dclassify.report.document import Cell, Grid, Pictures, Report, Section, Tabs, label_cell
from dclassify.report.labels import shortened, width
from dclassify.report.wording import UNDEFINED, amount, figure, heading_of, title_of

TOP_SHARES = (0.01, 0.05, 0.1, 0.2, 0.3, 0.5)
MOST_MISTAKES = 30
MOST_TARGETS = 8
THRESHOLDS_SHOWN = 10
CLASS_ROOM, KEY_ROOM = 26, 40  # for a label in the confusion table, and in the legend
MOST_LEVEL_HEADINGS = 5  # of long labels, which then wrap; more are turned upright
HALF_PAGE = 56  # in columns of text

_TABLES = {"confusion": "Counts", "recall": "Share of actual", "precision": "Share of predicted"}
_TARGET_PLOTS = (plots.plot_predictions, plots.plot_errors)
_RATES = (
    "precision",
    "recall",
    "f1",
    "accuracy",
    "roc_auc",
    "average_precision",
    "share_of_actual",
)


def evaluation_report(evaluation: EvaluationTables, brief: bool = False) -> Report:
    """With `brief`, only the main tables: what a notebook shows."""
    if evaluation.is_classification:
        sections = list(_classification_sections(evaluation, brief))
    else:
        sections = list(_regression_sections(evaluation, brief))
    main = wording.main_measures(evaluation)
    return Report(
        title=wording.heading(evaluation),
        subject=printable(evaluation.model, 300),
        headlines={title_of(name): figure(value) for name, value in main.items()},
        notes=list(wording.notes(evaluation)),
        sections=sections if brief else [*sections, _all_measures(evaluation)],
        sheets={} if brief else dict(_sheets(evaluation)),
    )


def _classification_sections(evaluation: EvaluationTables, brief: bool) -> Iterator[Section]:
    explanation = "Actual down, predicted across. Blue is right, orange is wrong."
    if brief:
        yield Section("Confusion", explanation, [_confusion(evaluation, "confusion")])
        yield _per_class(evaluation)
        return
    tabs = Tabs({title: _confusion(evaluation, values) for values, title in _TABLES.items()})
    counts = tabs.grids["Counts"]
    few = _columns_needed(counts.headings, counts.rows) <= HALF_PAGE
    yield Section("Confusion", explanation, [tabs], narrow=few)
    if few:
        yield _mistakes(evaluation)
    if drawn := plots.curve_colours(evaluation):
        yield _curves(evaluation, drawn)
    if evaluation.positive_class is not None:
        about = f"Giving {printable(evaluation.positive_class)} to rows with at least this score."
        yield Section("Thresholds", about, [_grid(_some_thresholds(evaluation))])
    yield _per_class(evaluation)
    if not few:
        yield _mistakes(evaluation)
    yield Section(
        "Gains",
        "The share of each class that is among the rows with its best scores.",
        [_grid(_gains(evaluation), dict.fromkeys(map(_top, TOP_SHARES), _bar))],
        narrow=not few,
    )


def _confusion(evaluation: EvaluationTables, values: str) -> Grid:
    table, shades = plots.shaded_confusion(evaluation, values)
    across = [printable(label) for label in table.columns]
    short = dict(zip(across, shortened(across, CLASS_ROOM), strict=True))
    rows = []
    for actual, numbers, colours in zip(across, table.to_numpy(), shades, strict=False):
        cells = [
            _shaded(value, values, shade, f"Actual {actual}, predicted {predicted}")
            for value, shade, predicted in zip(numbers, colours, across, strict=True)
        ]
        rows.append([Cell(short[actual], "text", hint=actual), *cells])
    headings = [Cell(""), *(Cell(short[label], hint=label) for label in across)]
    is_long = max(map(width, short.values())) > 3
    upright = (
        is_long
        and len(across) > MOST_LEVEL_HEADINGS
        and _columns_needed(headings, rows) > HALF_PAGE
    )
    kind = "matrix" + " dense" * (len(table) > 10) + " upright" * upright
    n_classes = len(evaluation.classes)
    cut = f"The {len(table)} largest of {n_classes:,} classes. The Excel report has them all."
    return Grid(headings, rows, kind, cut if len(table) < n_classes else "")


def _columns_needed(headings: Sequence[Cell], rows: Sequence[Sequence[Cell]]) -> int:
    """The width of a table whose headings are level."""
    columns = zip(headings, *rows, strict=True)
    return sum(max(4, *(width(cell.text) + 1 for cell in column)) for column in columns)


def _shaded(value: float, values: str, shade: Any, hint: str) -> Cell:
    if not value > 0:
        return Cell("·", "empty")
    kind = "dark" if plots.is_dark(shade) else "number"
    exact = amount(value) if values == "confusion" else f"{value:.2%}"
    style = f"background:{to_hex(shade)}"
    return Cell(plots.confusion_cell(value, values), kind, style, f"{hint}: {exact}")


def _per_class(evaluation: EvaluationTables) -> Section:
    hidden = ["decision_rate", "roc_auc_error", "average_precision_error"]
    table = evaluation.per_class.drop(columns=hidden, errors="ignore").reset_index()
    return Section("Classes", "Each class against all the others.", [_grid(table)])


def _mistakes(evaluation: EvaluationTables) -> Section:
    pairs = evaluation.mistakes.head(min(max(len(evaluation.classes), 6), MOST_MISTAKES))
    if pairs.empty:
        return Section("Commonest mistakes", "No row was given a wrong class.", [], narrow=True)
    explanation = "Which classes are taken for which."
    return Section("Commonest mistakes", explanation, [_grid(pairs)], narrow=True)


def _curves(evaluation: EvaluationTables, drawn: dict[Any, str]) -> Section:
    draw = partial(plots.plot_curves, evaluation, legend=False)
    legend = list(zip(shortened(drawn, KEY_ROOM), drawn.values(), strict=True))
    kinds = ["roc", "cumulative", "lift", "precision_recall"]
    kinds += [] if evaluation.reliability.empty else ["reliability"]
    drawings = [partial(draw, kind) for kind in kinds]
    return Section(
        "Curves",
        "Rows are taken in falling order of a class's score; the dashed line is chance, or in "
        "the reliability curve perfect calibration. "
        "Point at a class, or click it, to pick out its curves.",
        [Pictures(drawings, (3.9, 3.4), legend)],
    )


def _some_thresholds(evaluation: EvaluationTables) -> pd.DataFrame:
    """At even steps of the recall, and where F1 and the cost are best."""
    table = evaluation.thresholds[1:]
    steps = table["recall"].searchsorted(np.linspace(0, 1, THRESHOLDS_SHOWN + 1)[1:])
    best = [table["f1"].fillna(0).argmax(), table.get("cost", table["fn"]).argmin()]
    return table.iloc[np.union1d(np.minimum(steps, len(table) - 1), best)]


def _gains(evaluation: EvaluationTables) -> pd.DataFrame:
    gains = [
        [label, *np.interp(TOP_SHARES, curve["share_of_rows"], curve["share_of_class"])]
        for label, curve in evaluation.cumulative.groupby(level=0, sort=False)
    ]
    return pd.DataFrame(gains, columns=["class", *map(_top, TOP_SHARES)])


def _top(share: float) -> str:
    return f"top {share:.0%}"


def _regression_sections(evaluation: EvaluationTables, brief: bool) -> Iterator[Section]:
    explanation = "Bias is the mean of predicted less actual."
    table = _grid(evaluation.per_target.reset_index())
    yield Section("Targets", explanation, [table])
    if brief:
        return
    n_sampled = len(evaluation.sample) // len(evaluation.targets)
    rows = "All rows" if n_sampled == evaluation.n_rows else f"A sample of {n_sampled:,} rows"
    pictures = [
        Pictures([partial(plot, evaluation, name) for plot in _TARGET_PLOTS], (5.8, 3.8))
        for name in evaluation.targets[:MOST_TARGETS]
    ]
    yield Section("Predictions", f"{rows}, drawn without their weights.", pictures)


def _all_measures(evaluation: EvaluationTables) -> Section:
    cells = [
        [Cell(title_of(name), "text", hint=name), Cell(figure(value))]
        for name, value in evaluation.measures.items()
    ]
    return Section("All measures", "", [Grid([], cells, "pairs")])


def _sheets(evaluation: EvaluationTables) -> Iterator[tuple[str, pd.DataFrame]]:
    yield "Measures", pd.DataFrame(evaluation.measures.items(), columns=["measure", "value"])
    if not evaluation.is_classification:
        yield "Targets", evaluation.per_target.reset_index()
        yield "Sample", evaluation.sample.reset_index()
        return
    yield "Classes", evaluation.per_class.reset_index()
    for values in _TABLES:
        table = getattr(evaluation, values).rename_axis("actual \\ predicted")
        yield values.capitalize(), table.reset_index(allow_duplicates=True)
    yield "Mistakes", evaluation.mistakes.head(SHEET_ROWS - 1)
    yield "Gains", _gains(evaluation)
    if evaluation.positive_class is not None:
        yield "Thresholds", _some_thresholds(evaluation)
    if len(evaluation.reliability):
        yield "Reliability", evaluation.reliability.reset_index()
    if drawn := list(plots.curve_colours(evaluation)):
        yield "ROC", _thinned(evaluation.roc, drawn)
        yield "Precision and recall", _thinned(evaluation.precision_recall, drawn)
        cumulative = _thinned(evaluation.cumulative, drawn)
        lift = cumulative["share_of_class"] / cumulative["share_of_rows"]
        yield "Cumulative and lift", cumulative.assign(lift=lift)


def _thinned(curves: pd.DataFrame, classes: list[Any]) -> pd.DataFrame:
    table = pd.concat([plots.thinned(curves[curves.index == c]) for c in classes]).reset_index()
    return table.assign(threshold=table["threshold"].replace([np.inf, -np.inf], np.nan))


def _grid(frame: pd.DataFrame, formats: dict[str, Any] | None = None) -> Grid:
    usual: dict[str, Any] = {
        **dict.fromkeys(("class", "actual", "predicted"), label_cell),
        **dict.fromkeys(wording.COUNT_COLUMNS, lambda value: Cell(amount(value))),
        **dict.fromkeys(_RATES, _bar),
    }
    return Grid.of(frame, _column_title, usual | (formats or {}))


def _bar(value: float) -> Cell:
    if math.isnan(value):
        return Cell(UNDEFINED)
    return Cell(f"{value:.3f}", "bar", f"--share:{value:.1%}")


def _column_title(name: str) -> str:
    if name in ("tp", "fp", "tn", "fn"):
        return name.upper()
    if name == "weight":
        return "Count"
    return "Undecided" if name == "undecided" else heading_of(name)
