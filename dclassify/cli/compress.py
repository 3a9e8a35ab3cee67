"""`dclassify compress`: a table of any size, as a bounded table of balls."""

import sys

import click

from dclassify.cli.shared import (
    Cluster,
    Reader,
    check_writable,
    cluster_options,
    note,
    reading_options,
)

DISTANCES = ["euclidean", "manhattan", "inter_cluster", "intra_cluster", "variance_increase"]


@click.command()
@click.argument("data")
@click.option("--out", metavar="PATH", help=".csv, .parquet or .xlsx. Else CSV on standard output.")
@click.option("--target", metavar="COLUMN", help="Compress each of its classes apart.")
@click.option("--weight", metavar="COLUMN", help="Row weights.")
@click.option(
    "--max-balls", type=click.IntRange(1), metavar="N", help="At most this many; 10,000 by default."
)
@click.option(
    "--threshold",
    type=click.FloatRange(0),
    metavar="R",
    help="The largest radius, after scaling. It grows if --max-balls needs it to.",
)
@click.option("--distance", type=click.Choice(DISTANCES), help="What nearest means.")
@click.option(
    "--scale",
    type=click.Choice(["auto", "robust", "standard", "minmax", "none"]),
    help="Scale numeric columns first. By default, if their spreads differ widely.",
)
@reading_options
@cluster_options
def command(
    data: str,
    out: str | None,
    target: str | None,
    weight: str | None,
    max_balls: int | None,
    threshold: float | None,
    distance: str | None,
    scale: str | None,
    reader: Reader,
    cluster: Cluster,
) -> None:
    """Compress a table into balls with BIRCH.

    The result has a row per ball: its class, count, weight, radius and centre, in DATA's units.
    """
    import dclassify as dc
    from dclassify.io.readers.names import find_column
    from dclassify.io.writers import table_suffix, write_csv, write_table

    if out:
        check_writable(out, data)
        table_suffix(out)
    flags = {"max_balls": max_balls, "threshold": threshold, "distance": distance, "scale": scale}
    birch = dc.Birch().set_params(
        **{
            name: None if flag == "none" else flag
            for name, flag in flags.items()
            if flag is not None
        }
    )
    with cluster.connect():
        frame = reader.read(data)
        target = target and find_column(target, list(frame.columns), "--target")
        weight = weight and find_column(weight, list(frame.columns), "--weight")
        if target and target == weight:
            raise click.UsageError(f"{weight!r} cannot be both --target and --weight.")
        balls = birch.fit(frame, target, sample_weight=weight).balls_
    if out:
        write_table(balls, out)
    else:
        write_csv(balls, sys.stdout.buffer)
    note(f"Wrote {len(balls):,} balls for {balls['count'].sum():,} rows to {out or 'the output'}.")
