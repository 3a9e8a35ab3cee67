"""`dclassify explain`: which columns a saved model relies on, and how."""

from collections.abc import Sequence

import click

from dclassify.cli.shared import (
    Cluster,
    Reader,
    Targets,
    check_writable,
    cluster_options,
    function_option,
    json_option,
    load_model,
    note,
    print_json,
    print_table,
    reading_options,
    report_option,
)
from dclassify.cli.shared.measures import pos_label_option


@click.command()
@click.argument("model_path", metavar="MODEL")
@click.argument("data")
@click.option("--target", multiple=True, metavar="COLUMN", help="If not named as in training.")
@click.option("--weight", metavar="COLUMN", help="Row weights.")
@click.option("--scoring", metavar="MEASURE", help="By default roc_auc or rmse.")
@pos_label_option
@click.option(
    "--top", type=click.IntRange(1), default=6, metavar="N", help="Columns to plot in the report."
)
@function_option
@json_option
@report_option
@reading_options
@cluster_options
def command(
    model_path: str,
    data: str,
    target: Sequence[str],
    weight: str | None,
    scoring: str | None,
    pos_label: str | None,
    top: int,
    functions: Sequence[str],
    as_json: bool,
    report: str | None,
    reader: Reader,
    cluster: Cluster,
) -> None:
    """Rank a saved model's columns by how much worse it does when each is shuffled.

    DATA has the true answers. The report adds how the prediction depends on the main columns. For
    the reasons of single rows, use `predict --reasons`.
    """
    if report:
        check_writable(report, data, model_path)
    from dataclasses import replace

    import dclassify as dc
    from dclassify.explanation.report import report_on

    model = load_model(model_path, functions)
    model = getattr(model, "best_estimator_", model)
    if not hasattr(model, "predict_table") or (schema := model.schema_).target is None:
        raise click.UsageError(f"{model_path} predicts no target, so it cannot be explained.")
    if target:  # so that the labels are read as the model's own
        schema = replace(schema, target=replace(schema.target, names=tuple(target)))
    with cluster.connect():
        frame = reader.read(data, schema)
        names, weight = Targets(schema.target_names, weight).find(frame)
        importances = dc.permutation_importance(
            model, frame, names, weight, scoring=scoring, pos_label=pos_label
        )
        measure, ranking = importances.columns.name, importances.reset_index()
        if as_json:
            print_json({"measure": measure, "importances": ranking})
        else:
            click.echo(f"How much worse {measure} gets when a column is shuffled\n")
            print_table(ranking)
        if report:
            report_on(model, frame, importances, top).save(report)
            note(f"Wrote {report}.")
