"""`dclassify evaluate`: how well a saved model does on a labelled table."""

from collections.abc import Sequence
from dataclasses import replace

import click

from dclassify.cli.shared import (
    Cluster,
    Reader,
    Targets,
    check_writable,
    cluster_options,
    json_option,
    note,
    print_json,
    reading_options,
    report_option,
)


@click.command()
@click.argument("model_path", metavar="MODEL")
@click.argument("data")
@click.option("--target", multiple=True, metavar="COLUMN", help="If not named as in training.")
@click.option("--weight", metavar="COLUMN", help="Row weights.")
@json_option
@report_option
@reading_options
@cluster_options
def command(
    model_path: str,
    data: str,
    target: Sequence[str],
    weight: str | None,
    as_json: bool,
    report: str | None,
    reader: Reader,
    cluster: Cluster,
) -> None:
    """Measure a saved model on a table that has the true answers."""
    if report:
        check_writable(report, data)
    import dclassify as dc

    model = dc.load(model_path)
    schema = model.schema_
    if schema.target is None or isinstance(model, dc.Birch):
        raise click.UsageError(f"{model_path} predicts no target, so it cannot be evaluated.")
    if inputs := set(target) & set(schema.names):
        raise click.UsageError(f"--target {min(inputs)!r} is a column that the model reads.")
    if target:  # so that the labels are read as the model's own
        schema = replace(schema, target=replace(schema.target, names=tuple(target)))
    with cluster.connect():
        frame = reader.read(data, schema)
        names, weight = Targets(schema.target_names, weight).find(frame)
        evaluation = dc.evaluate(model, frame, names, sample_weight=weight)
    if as_json:
        print_json(evaluation.to_dict())
    else:
        click.echo(evaluation)
    if report:
        evaluation.report().save(report)
        note(f"Wrote {report}.")
