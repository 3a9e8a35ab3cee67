"""`dclassify predict`: the result table of a saved model, a partition at a time."""

import sys
from collections.abc import Sequence
from typing import Any

import click

from dclassify.cli.shared import (
    Cluster,
    Reader,
    check_writable,
    cluster_options,
    function_option,
    load_model,
    note,
    reading_options,
    unmatched_option,
)


@click.command()
@click.argument("model_path", metavar="MODEL")
@click.argument("data")
@click.option("--out", metavar="PATH", help=".csv, .parquet or .xlsx. Else CSV on standard output.")
@click.option("--keep", multiple=True, metavar="COLUMN", help="Copy to the result. Repeatable.")
@click.option("--keep-all", is_flag=True, help="Copy every column of DATA to the result.")
@unmatched_option
@function_option
@click.option("--members", is_flag=True, help="Add the columns of an integration's members.")
@click.option("--reasons", type=click.IntRange(1), metavar="N", help="Add each row's main reasons.")
@click.option("--label", metavar="LABEL", help="Give the reasons for this class, in every row.")
@click.option("--background", metavar="DATA", help="Usual rows, if reasons are sampled.")
@reading_options
@cluster_options
def command(
    model_path: str,
    data: str,
    out: str | None,
    keep: Sequence[str],
    keep_all: bool,
    unmatched: str | None,
    functions: Sequence[str],
    members: bool,
    reasons: int | None,
    label: str | None,
    background: str | None,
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
        check_writable(out, data, model_path, *([background] if background else []))
        table_suffix(out)
    if not reasons and (label is not None or background):
        raise click.UsageError("--label and --background go with --reasons N.")
    model = load_model(model_path, functions, unmatched)
    if not hasattr(model, "predict_table"):
        raise click.UsageError(f"{model_path} is a {type(model).__name__}, which does not predict.")
    if members and not hasattr(model, "members_"):
        raise click.UsageError(f"--members is for integrations, and {model_path} is not one.")
    options = {"members": True} if members else {}
    with cluster.connect():
        frame = reader.read(data, model.schema_)
        kept = find_columns(keep, list(frame.columns), "--keep")
        result = model.predict_table(frame, keep=keep_all or kept, **options)
        if reasons:
            usual = reader.read(background, model.schema_) if background else None
            result = _beside(result, dc.reasons(model, frame, reasons, label, background=usual))
        if out:
            write_table(result, out)
            note(f"Wrote {frame.divisions[-1] + 1:,} rows to {out}.")
        else:
            write_csv(result, sys.stdout.buffer)


def _beside(result: Any, reasons: Any) -> Any:
    import dask.dataframe as dd

    kept = {name: f"{name} (input)" for name in reasons.columns}
    return dd.concat([result.rename(columns=kept), reasons], axis=1)
