"""`dclassify train`: fit a model to a table, or add to an ensemble, and save it."""

import time
from dataclasses import replace
from typing import Any

import click

from dclassify.cli.shared import (
    Cluster,
    ModelChoice,
    Reader,
    Targets,
    check_writable,
    cluster_options,
    model_options,
    note,
    note_resumption,
    reading_options,
    target_options,
)

TABLE_SUFFIXES = (".csv", ".tsv", ".gz", ".parquet", ".xlsx")


@click.command()
@click.argument("data")
@click.option("--out", required=True, metavar="MODEL", help="The .dcm file to write.")
@target_options
@model_options
@click.option(
    "--continue", "earlier", metavar="MODEL", help="Add to this ensemble; --set n_estimators."
)
@reading_options
@cluster_options
def command(
    data: str,
    out: str,
    targets: Targets,
    choice: ModelChoice,
    earlier: str | None,
    reader: Reader,
    cluster: Cluster,
) -> None:
    """Train a model on a table and save it.

    DATA is a CSV, TSV, Excel or Parquet file, a folder of them, or a quoted glob.
    """
    check_writable(out, data)
    if out.lower().endswith(TABLE_SUFFIXES):
        raise click.UsageError(
            f"--out is the model file, and {out} names a table. End it with .dcm."
        )
    import dclassify as dc

    if earlier:
        model = _reopened(dc.load(earlier), choice)
        targets, tasks = _as_before(targets, model), []
    else:
        model, tasks = None, choice.tasks()
    with cluster.connect():
        started = time.perf_counter()
        problem = targets.pose(reader.read(data, model.schema_ if earlier else None), tasks)
        if earlier:
            _recall_weights(problem, model.schema_)
        else:
            model = choice.build(problem.task)
        note_resumption(model, "members")
        model.fit(problem.frame, problem.target, sample_weight=problem.weight)
        if earlier:
            model.set_params(warm_start=False)
        dc.save(model, out)
    click.echo(model.describe())
    note(f"Trained in {time.perf_counter() - started:.1f} s and saved as {out}.")


def _reopened(model: Any, choice: ModelChoice) -> Any:
    """The ensemble, set to keep its members when it is fitted again."""
    if choice.model or choice.base:
        raise click.UsageError("--continue keeps the kind of model. Leave out --model and --base.")
    if "warm_start" not in model.get_params():
        raise click.UsageError(
            f"--continue is for bagging and boosting, and this model is a {type(model).__name__}."
        )
    size = model.n_estimators
    choice.adjust(model.set_params(warm_start=True, checkpoint=None))
    if isinstance(model.n_estimators, int) and model.n_estimators <= size:
        raise click.UsageError(f"To add members, give --set n_estimators=N with N over {size}.")
    return model


def _as_before(targets: Targets, model: Any) -> Targets:
    schema = model.schema_
    if targets.task not in (None, schema.task):
        raise click.UsageError(f"--continue keeps the task, {schema.task}. Leave out --task.")
    return replace(targets, target=targets.target or schema.target_names, task=schema.task)


def _recall_weights(problem: Any, schema: Any) -> None:
    """A model does not store which column weighted its rows, so a forgotten flag would not show."""
    from dclassify.data.schema import listing

    known = {*schema.inputs, *schema.target_names}
    spare = [name for name in problem.frame._meta.select_dtypes("number") if name not in known]
    if spare and not problem.weight:
        note(
            "The new members weigh all rows alike. If the earlier ones were weighted by a column "
            f"({listing(spare)}), give --weight again."
        )
