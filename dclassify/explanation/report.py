"""The report on what a model relies on: permutation importance and partial dependence."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from dclassify.base import check_integer
from dclassify.data.cells import printable
from dclassify.explanation.dependence import GRID_SIZE, MAX_ROWS, dependence
from dclassify.explanation.importance import permutation_importance
from dclassify.explanation.samples import sample_values
from dclassify.explanation.scores import as_predictor, usual_output

if TYPE_CHECKING:
    from dclassify.report import Report

MOST_CURVES = 8
MOST_BARS = 20


def explanation_report(
    model: Any,
    data: Any,
    target: Any = None,
    sample_weight: Any = None,
    *,
    top: int = 6,
    **options: Any,
) -> "Report":
    """Each column's permutation importance, and the partial dependence on the `top` of them.

    The other parameters are those of `permutation_importance`.
    """
    check_integer("top", top, at_least=1)
    importances = permutation_importance(model, data, target, sample_weight, **options)
    return report_on(as_predictor(model), data, importances, top)


def report_on(model: Any, data: Any, importances: pd.DataFrame, top: int) -> "Report":
    from dclassify.report import Report, plot_importances
    from dclassify.report.document import Grid, Pictures, Section
    from dclassify.report.drawing import colours

    schema, values = model.schema_, sample_values(model, data, MAX_ROWS)
    filled = {
        n: place for place, n in enumerate(schema.names) if np.isfinite(values[:, place]).any()
    }
    names = [name for name in importances.index if name in filled][:top]
    tables = [dependence(model, values, [filled[name]], GRID_SIZE) for name in names]
    ranking, measure = importances.reset_index(), importances.columns.name
    bars = partial(plot_importances, importances["importance"], top=MOST_BARS)
    sections = [
        Section(
            "Permutation importance",
            f"How much worse {measure} gets when a column's values are shuffled among the rows. "
            "Columns that can stand in for each other share their importance.",
            [Pictures([bars], (11, 1 + 0.28 * min(len(ranking), MOST_BARS))), Grid.of(ranking)],
        )
    ]
    if tables:
        drawn = _outputs_to_draw(model, tables)
        ends = pd.concat([table[drawn] for table in tables]).to_numpy()
        plots = [partial(plot_dependence, each[drawn], (ends.min(), ends.max())) for each in tables]
        legend = list(zip(map(printable, drawn), colours(len(drawn)), strict=True))
        text = (
            "The mean prediction if every row had this value, with its other columns as they are."
        )
        pictures = Pictures(plots, (5.5, 3.6), legend if drawn[1:] else ())
        sections.append(Section("Partial dependence", text, [pictures]))
    sheets = {f"Dependence {rank}": _with_index(each) for rank, each in enumerate(tables, 1)}
    return Report(
        title="What the model relies on",
        subject=printable(" ".join(repr(model).split()), 300),
        headlines={"Columns": f"{len(ranking):,}", "Measure": measure},
        notes=[],
        sections=sections,
        sheets={"Importance": ranking, **sheets},
    )


def plot_dependence(table: pd.DataFrame, ends: Sequence[float] = (), ax: Any = None) -> Any:
    """A line for each of the table's columns, or dots for a category. The scale includes `ends`."""
    from matplotlib.dates import ConciseDateFormatter

    from dclassify.report.drawing import colours, prepare, text, texts

    ax = prepare(ax)
    is_category = table.index.dtype.kind not in "fM"
    for (_, scores), colour in zip(table.items(), colours(table.shape[1]), strict=True):
        if is_category:
            ax.plot(scores.to_numpy(), range(len(table)), "o", color=colour, markersize=4)
        else:
            ax.plot(table.index, scores.to_numpy(), "o-", color=colour, markersize=3)
    if is_category:
        ax.set_yticks(range(len(table)), texts(table.index, 24))
        ax.invert_yaxis()
    elif table.index.dtype.kind == "M":
        ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))
    for end in ends:
        ax.update_datalim([(end, end)], updatex=is_category, updatey=not is_category)
    ax.autoscale_view()
    ax.set_title(text(table.index.name), loc="left")
    heading = table.columns[0] if table.shape[1] == 1 else table.columns[0].partition("_")[0]
    (ax.set_xlabel if is_category else ax.set_ylabel)(text(heading))
    return ax


def _outputs_to_draw(model: Any, tables: list[pd.DataFrame]) -> list[str]:
    """The positive one of two classes, and else the outputs that move most."""
    if model.schema_.n_classes == 2:
        return [tables[0].columns[usual_output(model)]]
    movement = pd.DataFrame([table.max() - table.min() for table in tables]).sum()
    return [name for name in movement.index if name in movement.nlargest(MOST_CURVES).index]


def _with_index(table: pd.DataFrame) -> pd.DataFrame:
    name = table.index.name
    return table.reset_index(names=f"{name} (input)" if name in table else name)
