"""`dclassify predict`: the result table of a saved model, a partition at a time."""

import sys
from collections.abc import Iterator, Sequence
from typing import Any

import click

from dclassify.cli.shared import (
    Cluster,
    Reader,
    check_writable,
    cluster_options,
    note,
    reading_options,
)


@click.command()
@click.argument("model_path", metavar="MODEL")
@click.argument("data")
@click.option("--out", metavar="PATH", help=".csv, .parquet or .xlsx. Else CSV on standard output.")
@click.option("--keep", multiple=True, metavar="COLUMN", help="Copy to the result. Repeatable.")
@click.option(
    "--unmatched",
    type=click.Choice(["children", "node", "undecided"]),
    help="What trees do with a row that matches no branch.",
)
@click.option("--members", is_flag=True, help="Add the columns of an integration's members.")
@reading_options
@cluster_options
def command(
    model_path: str,
    data: str,
    out: str | None,
    keep: Sequence[str],
    unmatched: str | None,
    members: bool,
    reader: Reader,
    cluster: Cluster,
) -> None:
    """Predict each row of a table with a saved model.

    The result has the prediction and a score per class, in the order of the rows. If DATA has the
    target's column, it also has the actual value.
    """
    import dclassify as dc
    from dclassify.io.readers.names import find_columns
    from dclassify.io.writers import table_suffix, write_csv, write_table

    if out:
        check_writable(out, data, model_path)
        table_suffix(out)
    model = dc.load(model_path)
    if not hasattr(model, "predict_table"):
        raise click.UsageError(f"{model_path} is a {type(model).__name__}, which does not predict.")
    if unmatched:
        _set_unmatched(model, unmatched)
    if members and not hasattr(model, "members_"):
        raise click.UsageError(f"--members is for integrations, and {model_path} is not one.")
    options = {"members": True} if members else {}
    with cluster.connect():
        frame = reader.read(data, model.schema_)
        result = model.predict_table(
            frame, keep=find_columns(keep, list(frame.columns), "--keep"), **options
        )
        if out:
            write_table(result, out)
            note(f"Wrote {frame.divisions[-1] + 1:,} rows to {out}.")
        else:
            write_csv(result, sys.stdout.buffer)


def _set_unmatched(model: Any, mode: str) -> None:
    trees = [part for part in _parts(model) if "unmatched" in part.get_params(deep=False)]
    if mode != "undecided":  # rules have the parameter too, but no nodes
        trees = [part for part in trees if "max_depth" in part.get_params(deep=False)]
    if not trees:
        raise click.UsageError(f"--unmatched {mode} is for trees, and this model has none.")
    for tree in trees:
        tree.set_params(unmatched=mode)


def _parts(value: Any) -> Iterator[Any]:
    """A model and every model inside it."""
    if isinstance(value, list | tuple):
        for item in value:
            yield from _parts(item)
    elif hasattr(value, "get_params"):
        yield value
        yield from _parts(list(vars(value).values()))
