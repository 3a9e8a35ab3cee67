"""`dclassify evaluate`: how well saved models do on a labelled table."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import click

from dclassify.cli.shared import (
    Cluster,
    Reader,
    Targets,
    check_writable,
    cluster_options,
    function_option,
    json_option,
    load_models,
    note,
    print_json,
    reading_options,
    report_option,
    unmatched_option,
)
from dclassify.cli.shared.measures import pos_label_option
from dclassify.cli.shared.models import parse_setting


@click.command()
@click.argument("model_path", metavar="MODEL...", nargs=-1, required=True)
@click.argument("data")
@click.option("--target", multiple=True, metavar="COLUMN", help="If not named as in training.")
@click.option("--weight", metavar="COLUMN", help="Row weights.")
@pos_label_option
@click.option("--costs", metavar="TABLE", help="Actual by predicted, such as '[[0, 1], [5, 0]]'.")
@unmatched_option
@function_option
@json_option
@report_option
@reading_options
@cluster_options
def command(
    model_path: Sequence[str],
    data: str,
    target: Sequence[str],
    weight: str | None,
    pos_label: str | None,
    costs: str | None,
    unmatched: str | None,
    functions: Sequence[str],
    as_json: bool,
    report: str | None,
    reader: Reader,
    cluster: Cluster,
) -> None:
    """Measure a saved model on a table that has the true answers.

    Several models are compared with the first, and each difference comes with an interval.
    """
    if report:
        check_writable(report, data, *model_path)
    if len(set(model_path)) < len(model_path):
        raise click.UsageError("A model is named twice.")
    import dclassify as dc

    models = dict(zip(model_path, load_models(model_path, functions, unmatched), strict=True))
    schema = _schema(models, target)
    with cluster.connect():
        frame = reader.read(data, schema)
        names, weight = Targets(schema.target_names, weight).find(frame)
        judged = models if len(models) > 1 else models[model_path[0]]
        prices = parse_setting(f"costs={costs}")[1]
        evaluation = dc.evaluate(judged, frame, names, weight, pos_label=pos_label, costs=prices)
    if as_json:
        print_json(evaluation.to_dict())
    else:
        click.echo(evaluation)
    if report:
        evaluation.report().save(report)
        note(f"Wrote {report}.")


def _schema(models: dict[str, Any], target: Sequence[str]) -> Any:
    """The schema by which the table is read for all the models."""
    from dclassify import Birch
    from dclassify.ensemble.integration.members import united

    schemas = {path: model.schema_ for path, model in models.items()}
    for path, model in models.items():
        if model.schema_.target is None or isinstance(model, Birch):
            raise click.UsageError(f"{path} predicts no target, so it cannot be evaluated.")
    if len({(s.task, tuple(target) or s.target_names) for s in schemas.values()}) > 1:
        raise click.UsageError("The models must predict one target. If they do, give --target.")
    schema: Any = united(schemas)
    if inputs := set(target) & set(schema.names):
        raise click.UsageError(f"--target {min(inputs)!r} is a column that the model reads.")
    if target:  # so that the labels are read as the model's own
        schema = replace(schema, target=replace(schema.target, names=tuple(target)))
    return schema
