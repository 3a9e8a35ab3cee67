"""`dclassify cv`: cross-validate a choice of model on a table."""

from collections.abc import Sequence
from typing import Any

import click

from dclassify.cli.shared import (
    Cluster,
    ModelChoice,
    Reader,
    Targets,
    check_writable,
    cluster_options,
    json_option,
    model_options,
    note,
    print_json,
    print_table,
    reading_options,
    report_option,
    target_options,
)
from dclassify.cli.shared.measures import parse_measures, pos_label_option, show_positive_class
from dclassify.cli.shared.models import parse_setting


@click.command()
@click.argument("data")
@target_options
@model_options
@click.option("--folds", type=click.IntRange(2), default=5, show_default=True, metavar="N")
@click.option("--repeats", type=click.IntRange(1), default=1, metavar="N", help="Deal again.")
@click.option("--groups", metavar="COLUMN", help="Keep rows that agree in it in one fold.")
@click.option("--time", metavar="COLUMN", help="Test each fold on rows later than its training.")
@click.option("--gap", metavar="TIME", help="Leave this much out before each test, such as 7D.")
@click.option(
    "--scoring", multiple=True, metavar="MEASURE", help="A name, or module:function. Repeatable."
)
@pos_label_option
@json_option
@report_option
@reading_options
@cluster_options
def command(
    data: str,
    targets: Targets,
    choice: ModelChoice,
    folds: int,
    repeats: int,
    groups: str | None,
    time: str | None,
    gap: str | None,
    scoring: Sequence[str],
    pos_label: str | None,
    as_json: bool,
    report: str | None,
    reader: Reader,
    cluster: Cluster,
) -> None:
    """Estimate by cross-validation how a model does on new rows."""
    if choice.checkpoint:
        raise click.UsageError("--checkpoint is for train. A sweep can checkpoint its folds.")
    if report:
        check_writable(report, data)
    import dclassify as dc
    from dclassify.data.folds import Folds
    from dclassify.io.readers.names import find_column

    tasks, measures = choice.tasks(), parse_measures(scoring)
    with cluster.connect():
        problem = targets.pose(reader.read(data), tasks)
        columns = list(problem.frame.columns)
        plan = Folds(
            folds,
            repeats=repeats,
            groups=groups and find_column(groups, columns, "--groups"),
            time=find_column(time, columns, "--time") if time else False,
            random_state=choice.seed or 0,
            gap=parse_setting(f"gap={gap or 0}")[1],
        )
        model = choice.build(problem.task)
        results = dc.cross_validate(
            model,
            problem.frame,
            problem.target,
            cv=plan,
            scoring=measures,
            pos_label=pos_label,
            sample_weight=problem.weight,
        )
    _show(results, as_json)
    if report:
        from dclassify.report import cross_validation_report

        cross_validation_report(results, model).save(report)
        note(f"Wrote {report}.")


def _show(results: Any, as_json: bool) -> None:
    import pandas as pd

    summary = results.select_dtypes("float").agg(["mean", "std"])
    if as_json:
        print_json({"folds": results.reset_index(), **summary.to_dict("index"), **results.attrs})
    else:
        folds = results[summary.columns].set_axis([f"fold {at}" for at in results.index])
        print_table(pd.concat([folds, summary]), index=True)
        show_positive_class(results)
