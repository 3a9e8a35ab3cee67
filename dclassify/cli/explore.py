"""`dclassify explore`: edit a tree or a Bayes network in the browser."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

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
    note,
    reading_options,
    target_options,
)

NEW_MODELS = {"tree": ("classification", "regression"), "bayes": ("classification",)}


@click.command()
@click.argument("model_path", metavar="MODEL")
@click.argument("data")
@click.option("--out", metavar="MODEL", help="The file that Save writes; by default a new one.")
@click.option("--test", metavar="DATA", help="Show the error on this table too.")
@click.option(
    "--holdout",
    type=click.FloatRange(0, 1, max_open=True),
    default=0.0,
    metavar="SHARE",
    help="Or keep this share of DATA out of the counts, and show the error on it.",
)
@click.option("--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="On 127.0.0.1.")
@click.option("--browser/--no-browser", default=True, help="Open the page, or print its address.")
@function_option
@target_options
@reading_options
@cluster_options
def command(
    model_path: str,
    data: str,
    out: str | None,
    test: str | None,
    functions: Sequence[str],
    targets: Targets,
    reader: Reader,
    cluster: Cluster,
    **options: Any,
) -> None:
    """Edit a decision tree or a Bayes network in the browser.

    MODEL is a model file, or the word tree (for a bare root) or bayes, with --target.
    """
    import dclassify as dc
    from dclassify.explorer.launch import page_for
    from dclassify.explorer.saving import unused_name

    ending = ".dcm" if model_path in NEW_MODELS else "-edited.dcm"
    out = out or unused_name(Path(model_path).stem + ending)
    check_writable(out, data, *filter(None, [test]))
    model = schema = None
    if model_path not in NEW_MODELS:
        model = load_model(model_path, functions)
        page_for(model)
        schema = model.schema_
        if targets.target and set(targets.target) != set(schema.target_names):
            raise click.UsageError(f"{model_path} predicts {', '.join(schema.target_names)}.")
        task = "classification" if schema.n_classes else "regression"
        targets = replace(targets, target=schema.target_names, task=task)
    with cluster.connect():
        problem = targets.pose(reader.read(data, schema), NEW_MODELS.get(model_path, ()))
        if model is None:
            model = ModelChoice(model_path).build(problem.task)
        table = (problem.frame, problem.target, problem.weight)
        note(f"Save writes {out}. Press Finish on the page, or Ctrl-C here, to stop.")
        dc.explore(model, *table, test=test and reader.read(test, schema), out=out, **options)
