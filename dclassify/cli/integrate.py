"""`dclassify integrate`: combine saved models, with weights learned on a table."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePath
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
    json_option,
    load_models,
    note,
    print_json,
    print_table,
    reading_options,
    save_model,
)


@click.command()
@click.argument("paths", metavar="MODEL...", nargs=-1, required=True)
@click.option("--data", required=True, metavar="DATA", help="A table the models have not seen.")
@click.option("--out", required=True, metavar="MODEL", help="The model file to write.")
@click.option("--target", metavar="COLUMN", help="If not named as in training.")
@click.option("--weight", metavar="COLUMN", help="Row weights.")
@click.option(
    "--method",
    type=click.Choice(["lp", "least_squares", "minimax", "manual"]),
    help="lp by default, or manual with --weights.",
)
@click.option("--weights", metavar="W1,W2...", help="A weight per model, in their order.")
@click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="NAME=VALUE",
    help="A parameter, such as loss=log_loss or under_weight=3. Repeatable.",
)
@click.option("--seed", type=click.IntRange(0), default=0, metavar="N", help="0 by default.")
@function_option
@json_option
@reading_options
@cluster_options
def command(
    paths: Sequence[str],
    data: str,
    out: str,
    target: str | None,
    weight: str | None,
    method: str | None,
    weights: str | None,
    settings: Sequence[str],
    seed: int,
    functions: Sequence[str],
    as_json: bool,
    reader: Reader,
    cluster: Cluster,
) -> None:
    """Combine saved models into one weighted vote or sum, and save it."""
    check_writable(out, data, *paths)
    given = None if weights is None else _numbers(weights)
    import dclassify as dc

    members = load_models(paths, functions)
    kind = dc.IntegrationClassifier if members[0].schema_.n_classes else dc.IntegrationRegressor
    model = kind([], cv="prefit", method=method or ("manual" if given else "lp"), weights=given)
    ModelChoice(settings=settings, seed=seed).adjust(model)
    if model.cv != "prefit" or model.estimators != []:
        raise click.UsageError("The saved models are used as they are. Leave cv and estimators.")
    model.set_params(estimators=list(zip(_names(paths, model), members, strict=True)))
    model._check_parameters()
    schema: Any = model._members_schema()
    if target:  # so that the labels are read as the models' own
        schema = replace(schema, target=replace(schema.target, names=(target,)))
    with cluster.connect():
        frame = reader.read(data, schema)
        column, weight = Targets(schema.target_names, weight).find(frame)
        model.fit(frame, column, sample_weight=weight)
        save_model(model, out, data)
    _show(model, as_json)
    note(f"Saved as {out}.")


def _numbers(text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise click.UsageError(f"--weights takes numbers and commas, not {text!r}.") from None


def _names(paths: Sequence[str], model: Any) -> list[str]:
    """The files' names, changed as little as a member's name requires."""
    names: list[str] = []
    for path in paths:
        stem = name = "_".join(filter(None, PurePath(path).stem.split("_"))) or "model"
        copy = 1
        while name in names or name in model.get_params():
            copy += 1
            name = f"{stem}_{copy}"
        names.append(name)
    return names


def _show(model: Any, as_json: bool) -> None:
    members = model.members_.reset_index()
    if as_json:
        figures = {name: getattr(model, f"{name}_", None) for name in ("nu", "objective", "gap")}
        print_json({"method": model.method, "loss": model.loss, "members": members, **figures})
    else:
        print_table(members)
