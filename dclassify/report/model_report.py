"""The report of a fitted model: its description, its own tables, and how its training went."""

from functools import partial
from typing import Any

import pandas as pd
from sklearn.utils.validation import check_is_fitted

from dclassify.data.cells import printable
from dclassify.report.document import Grid, Pictures, Report, Section, label_cell
from dclassify.report.training_plots import plot_history, plot_importances
from dclassify.report.wording import figure, title_of

CURVES_DRAWN = 2


def model_report(model: Any) -> Report:
    """The `Report` of a fitted model: its description, and its tables of rounds, rules and such."""
    check_is_fitted(model)
    subject, *lines = model.describe().splitlines()
    schema = model.schema_
    headlines = {}
    if hasattr(model, "held_out_score_"):
        headlines[f"{title_of(model.measure_)}, held out"] = figure(model.held_out_score_)
    headlines["Columns"] = f"{schema.n_columns:,}"
    if schema.n_classes:
        headlines["Classes"] = f"{schema.n_classes:,}"
    tables = {title: _with_index(table) for title, table in _tables_of(model).items()}
    sections = [
        Section(
            title,
            table.attrs.get("explanation", ""),
            [*_pictures(model, title, table), Grid.of(table, printable)],
        )
        for title, table in tables.items()
    ]
    notes = model._cautions() if hasattr(model, "_cautions") else []
    shown = [[label_cell(line)] for line in lines if line not in notes]
    description = Grid([], shown, kind="lines")
    return Report(
        title=type(model).__name__,
        subject=printable(subject, 300),
        headlines=headlines,
        notes=notes,
        sections=[Section("Description", "", [description]), *sections],
        sheets={**tables, "Description": pd.DataFrame({"Description": lines})},
    )


def _tables_of(model: Any) -> dict[str, pd.DataFrame]:
    tables: dict[str, pd.DataFrame] = dict(model._tables())
    if len(history := getattr(model, "history_", ())):
        tables.setdefault("Rounds", history)
    if (importances := getattr(model, "feature_importances_", None)) is not None:
        names = model.schema_.inputs
        table = pd.DataFrame({"column": names, "importance": importances})
        ranked = table.sort_values("importance", ascending=False, kind="stable", ignore_index=True)
        tables.setdefault("Importances", ranked)
    return tables


def _with_index(table: pd.DataFrame) -> pd.DataFrame:
    """A named index is part of the table, and an unnamed one is not."""
    return table.reset_index(drop=not any(table.index.names))


def _pictures(model: Any, title: str, table: pd.DataFrame) -> list[Pictures]:
    if title == "Importances":
        bars = partial(plot_importances, table["importance"], table["column"])
        return [Pictures([bars], (11, 1 + 0.28 * min(len(table), 20)))]
    if title == "Rounds" and len(table) > 1:
        if hasattr(model, "plot_history"):
            return [Pictures([model.plot_history], (11, 3.6))]
        history = table.set_index(table.columns[0])
        measures = history.select_dtypes("float").dropna(axis=1, how="all").columns[:CURVES_DRAWN]
        return [Pictures([partial(plot_history, history, name) for name in measures], (5.5, 3.6))]
    return []
