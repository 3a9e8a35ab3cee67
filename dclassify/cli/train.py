"""`dclassify train`: fit a model to a table, or add to an ensemble, and save it."""

import re
from collections.abc import Sequence
from pathlib import Path
from time import perf_counter
from typing import Any
from urllib.parse import urlsplit

import click

from dclassify.cli.shared import (
    Cluster,
    ModelChoice,
    Reader,
    Targets,
    check_writable,
    cluster_options,
    function_option,
    load_model,
    model_options,
    note,
    note_resumption,
    reading_options,
    report_option,
    save_model,
    target_options,
    write_model_report,
)

TABLE_SUFFIXES = (".csv", ".tsv", ".gz", ".parquet", ".xlsx")
MODELS_WITH_FOLDS = ("auto", "calibrated", "threshold", "interval")


@click.command()
@click.argument("data")
@click.option(
    "--out", metavar="MODEL", help="The .dcm file to write; by default a new one named after DATA."
)
@target_options
@model_options
@click.option(
    "--continue", "earlier", metavar="MODEL", help="Add to this ensemble; --set n_estimators."
)
@function_option
@click.option("--groups", metavar="COLUMN", help="Rows that stay in one fold; not a feature.")
@click.option("--time", metavar="COLUMN", help="Orders a model's folds; not a feature.")
@report_option
@reading_options
@cluster_options
def command(
    data: str,
    out: str | None,
    targets: Targets,
    choice: ModelChoice,
    earlier: str | None,
    functions: Sequence[str],
    groups: str | None,
    time: str | None,
    report: str | None,
    reader: Reader,
    cluster: Cluster,
) -> None:
    """Train a model on a table and save it.

    DATA is a CSV, TSV, Excel or Parquet file, a folder of them, or a quoted glob.
    """
    inputs = [data, *choice.files()]
    check_writable(out or _new_model_name(data), *inputs)
    if report:
        check_writable(report, *inputs, *filter(None, [out, earlier]))
    if functions and not earlier:
        raise click.UsageError("--function is for --continue. Use --set NAME=MODULE:FUNCTION.")
    if out and out.lower().endswith(TABLE_SUFFIXES):
        raise click.UsageError(
            f"--out is the model file, and {out} names a table. End it with .dcm."
        )
    from dclassify.io.readers.names import find_column

    if earlier:
        model = _reopened(load_model(earlier, functions), choice)
        targets, tasks = _as_before(targets, model), []
    else:
        model, tasks = None, choice.tasks()
    with cluster.connect():
        started = perf_counter()
        problem = targets.pose(reader.read(data, model.schema_ if earlier else None), tasks)
        flags = {"groups": groups, "time": time}
        columns = list(problem.frame.columns)
        sides = {key: find_column(name, columns, f"--{key}") for key, name in flags.items() if name}
        ignored = list(sides.values())
        if not earlier:
            model = choice.build(problem.task)
            _split_by(model, sides)
        elif not model.schema_.provenance:
            _ask_for_weights(problem, model.schema_, ignored)
        note_resumption(model, "members" if hasattr(model, "n_estimators") else "stages")
        model.fit(problem.frame, problem.target, sample_weight=problem.weight, ignore=ignored)
        if earlier:
            model.set_params(warm_start=False)
        out = out or _new_model_name(data)  # only now, since another run may have taken a name
        save_model(model, out, data)
    click.echo(model.describe())
    note(f"Trained in {perf_counter() - started:.1f} s and saved as {out}.")
    write_model_report(model, report)


def _split_by(model: Any, sides: dict[str, Any]) -> None:
    """Give the groups and the time to each of the nested models that learns from its own folds."""
    from dclassify.data.folds import Folds

    while sides and model is not None:
        if model.model_name in MODELS_WITH_FOLDS and isinstance(model.cv, int | None):
            model.cv = Folds(**sides) if model.cv is None else Folds(model.cv, **sides)
        model = getattr(model, "estimator", None)


def _new_model_name(data: str) -> str:
    """In the working folder: sales.dcm for data/sales.csv.gz, or sales-2.dcm if that is taken."""
    from dclassify.explorer.saving import unused_name

    stem = Path(urlsplit(data).path if "://" in data else data).name.partition(".")[0]
    return unused_name(f"{stem}.dcm" if re.fullmatch(r"\w[\w -]*", stem) else "model.dcm")


def _reopened(model: Any, choice: ModelChoice) -> Any:
    """The ensemble, set to keep its members when it is fitted again."""
    if choice.model or choice.base:
        raise click.UsageError("--continue keeps the kind of model. Leave out --model and --base.")
    if "warm_start" not in model.get_params():
        raise click.UsageError(
            f"--continue is for bagging and boosting, and this model is a {type(model).__name__}."
        )
    size = model.n_estimators if isinstance(model.n_estimators, int) else len(model.history_)
    choice.adjust(model.set_params(warm_start=True, checkpoint=None))
    if isinstance(model.n_estimators, int) and model.n_estimators <= size:
        raise click.UsageError(f"To add members, give --set n_estimators=N with N over {size}.")
    return model


def _as_before(targets: Targets, model: Any) -> Targets:
    schema = model.schema_
    if targets.task not in (None, schema.task):
        raise click.UsageError(f"--continue keeps the task, {schema.task}. Leave out --task.")
    weight = targets.weight
    if weight is None and schema.provenance:
        weight = schema.provenance.weight
    return Targets(targets.target or schema.target_names, weight or None, schema.task)


def _ask_for_weights(problem: Any, schema: Any, ignored: Sequence[str]) -> None:
    """Format 1 does not say which column weighted the rows, so a forgotten flag would not show."""
    from dclassify.data.schema import listing

    known = {*schema.inputs, *schema.target_names, *ignored}
    spare = [name for name in problem.frame._meta.select_dtypes("number") if name not in known]
    if spare and not problem.weight:
        note(
            "The new members weigh all rows alike. If the earlier ones were weighted by a column "
            f"({listing(spare)}), give --weight again."
        )
