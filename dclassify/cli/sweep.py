"""`dclassify sweep`: compare the candidates of a sweep file, and save the best."""

from typing import Any

import click

from dclassify.cli.shared import (
    Cluster,
    Reader,
    check_writable,
    cluster_options,
    json_option,
    note,
    note_resumption,
    print_json,
    print_table,
    reading_options,
    report_option,
    save_model,
)
from dclassify.cli.shared.measures import pos_label_option, show_positive_class
from dclassify.cli.shared.sweep_file import SweepFile


@click.command()
@click.argument("path", metavar="FILE")
@click.option("--data", metavar="DATA", help="The table, in place of the file's.")
@click.option("--out", metavar="MODEL", help="Refit the best candidate, and save it.")
@click.option("--integrated", metavar="MODEL", help="Save the integration of the best few.")
@click.option("--checkpoint", metavar="PATH", help="Save progress here, and resume from it.")
@pos_label_option
@json_option
@report_option
@reading_options
@cluster_options
def command(
    path: str,
    data: str | None,
    out: str | None,
    integrated: str | None,
    checkpoint: str | None,
    pos_label: str | None,
    as_json: bool,
    report: str | None,
    reader: Reader,
    cluster: Cluster,
) -> None:
    """Cross-validate the models and grids of a TOML file, and rank them."""
    file = SweepFile.read(path)
    data = data or file.address("data")
    if not data:
        raise click.UsageError(f'{path} names no table. Add data = "...", or give --data.')
    if integrated and "integrate" not in file.entries:
        raise click.UsageError(f"--integrated needs a line such as integrate = 3 in {path}.")
    outputs = [each for each in (out, integrated, report) if each]
    for place, output in enumerate(outputs):
        check_writable(output, data, path, *outputs[:place])
    tasks = file.tasks()
    with cluster.connect():
        problem = file.targets().pose(file.reader(reader).read(data), tasks)
        sweep = file.build(problem.task, list(problem.frame.columns))
        sweep.set_params(refit=bool(out), checkpoint=checkpoint or file.address("checkpoint"))
        if pos_label is not None:
            sweep.set_params(pos_label=pos_label)
        note_resumption(sweep, "fits")
        sweep.fit(problem.frame, problem.target, sample_weight=problem.weight)
        _show(sweep, as_json)
        for name, model_path in {"best_estimator_": out, "integration_": integrated}.items():
            if model_path:
                save_model(getattr(sweep, name), model_path, data)
                note(f"Saved {model_path}.")
    if report:
        sweep.report().save(report)
        note(f"Wrote {report}.")


def _show(sweep: Any, as_json: bool) -> None:
    results = sweep.results_.reset_index()
    members = sweep.integration_.members_.reset_index() if sweep.integrate else None
    if as_json:
        best = {"best_score": sweep.best_score_, "best_params": sweep.best_params_}
        measure = {"measure": sweep.measure_, "positive_class": sweep.positive_class_}
        print_json({**measure, **best, "results": results, "integration": members})
        return
    others = list(sweep._scoring().measures)[1:] if sweep.scoring else []
    shown = results.filter(
        ["rank", "score", "std", *others, "row_share", "fit_seconds", "candidate"]
    )
    print_table(shown[results["error"].isna()].rename(columns={"score": sweep.measure_}))
    for failure in results.dropna(subset="error").itertuples():
        click.echo(f"failed: {failure.candidate}: {failure.error}")
    show_positive_class(sweep.results_)
    if members is not None:
        click.echo()
        print_table(members)
