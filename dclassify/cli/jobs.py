"""`dclassify jobs`: what runs on a cluster, and cancelling it."""

import click

from dclassify.cli.shared import json_option, print_json, print_table
from dclassify.cli.shared.cluster import tls_options
from dclassify.cli.shared.messages import note


@click.command()
@click.option("--scheduler", metavar="ADDRESS", required=True, help="The Dask cluster.")
@click.option("--cancel", metavar="ID", help="Stop this job. Its checkpoint is kept.")
@tls_options
@json_option
def command(scheduler: str, cancel: str | None, as_json: bool, **tls: str | None) -> None:
    """List the jobs on a cluster, or cancel one."""
    import pandas as pd

    from dclassify.engine.cluster.listing import cancel_job, list_jobs
    from dclassify.engine.connection import join
    from dclassify.engine.jobs.progress import duration

    with join(scheduler, {}, **tls) as client:
        if cancel is not None:
            cancel_job(client, cancel)
            note(f"Cancelled {cancel}.")
            return
        jobs = list_jobs(client)
    if as_json:
        print_json(jobs)
    elif not jobs:
        note("No jobs are running.")
    else:
        table = pd.DataFrame(jobs)
        table = table.assign(time=table["seconds"].map(duration), workers=table["workers"].map(len))
        print_table(table[["id", "name", "owner", "time", "workers", "status"]])
