"""`dclassify describe`: what a model file holds, or how a table is understood."""

import zipfile
from typing import Any

import click

from dclassify.cli.shared import (
    Cluster,
    Reader,
    check_writable,
    cluster_options,
    json_option,
    print_json,
    print_table,
    reading_options,
    report_option,
    write_model_report,
)

EXAMPLES, EXAMPLE_CHARACTERS = 3, 20
TYPES = {"b": "boolean", "M": "date", "m": "time", **dict.fromkeys("iuf", "number")}


@click.command()
@click.argument("path", metavar="MODEL_OR_DATA")
@json_option
@report_option
@reading_options
@cluster_options
def command(path: str, as_json: bool, report: str | None, reader: Reader, cluster: Cluster) -> None:
    """Describe a model file, or show how a table is read.

    For a table it lists each column's type, missing cells and values.
    """
    if _is_model(path):
        _describe_model(path, as_json, report)
        return
    if report:
        raise click.UsageError(f"--report is for a model file, and {path} is not one.")
    with cluster.connect():
        survey = reader.survey(path)
        columns = _summarise(survey)
    facts = {"rows": sum(survey.lengths), **survey.facts}
    if as_json:
        print_json({**facts, "columns": columns})
    else:
        click.echo("".join(f"{name.capitalize()}: {fact}\n" for name, fact in facts.items()))
        print_table(columns)


def _is_model(path: str) -> bool:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if "model.json" in archive.namelist():
                return True
    return path.lower().endswith(".dcm")


def _describe_model(path: str, as_json: bool, report: str | None) -> None:
    import dclassify as dc

    if report:
        check_writable(report, path)
    model = dc.load(path)
    write_model_report(model, report)
    schema = model.schema_
    if not as_json:
        click.echo(model.describe())
        if schema.provenance:
            click.echo(schema.provenance)
        return
    print_json(
        {
            "model": type(model).__name__,
            "parameters": model.get_params(),
            "target": schema.target_names,
            "classes": schema.classes,
            "columns": [{"column": column.name, "type": column.kind} for column in schema.columns],
            "provenance": schema.provenance and vars(schema.provenance),
        }
    )


def _summarise(survey: Any) -> Any:
    """A row per column: its type, missing cells, and its range or first values."""
    import dask
    import pandas as pd

    parts = dask.compute(*map(dask.delayed(_glance), survey.frame().to_delayed()))
    rows = []
    for name, reading in survey.readings.items():
        values = pd.concat([part[name][1] for part in parts])
        kind = TYPES.get(values.dtype.kind, "category")
        rows.append(
            {
                "column": name,
                "type": kind,
                "missing": sum(part[name][0] for part in parts),
                "values": _show_values(values, kind),
                "note": reading.reason,
            }
        )
    return pd.DataFrame(rows)


def _glance(frame: Any) -> dict[str, tuple[int, Any]]:
    """Per column, the number of missing cells and the few values worth showing."""
    glances = {}
    for name, column in frame.items():
        present = column.dropna()
        if column.dtype.kind in "iufmM" and len(present):
            telling = present.iloc[[present.argmin(), present.argmax()]]
        else:
            telling = present.astype("str").drop_duplicates().head(EXAMPLES + 1)
            telling = present.loc[telling.index]
        glances[name] = (len(column) - len(present), telling)
    return glances


def _show_values(values: Any, kind: str) -> str:
    if values.empty:
        return ""
    if kind == "number":
        return f"{values.min():.10g} to {values.max():.10g}"
    if kind in ("date", "time"):
        ends = (str(end).removeprefix("0 days ") for end in (values.min(), values.max()))
        return " to ".join(end.removesuffix(" 00:00:00") for end in ends)
    distinct = values.astype("str").drop_duplicates().tolist()
    shown = [repr(text[:EXAMPLE_CHARACTERS]) for text in distinct[:EXAMPLES]]
    return ", ".join(shown + ["..."] * (len(distinct) > EXAMPLES))
