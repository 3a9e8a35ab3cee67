"""Run a dclassify command on workers that are SLURM jobs.

    python deploy/slurm.py --interface ib0 --jobs 8 -- train table/ --target label ...

The scheduler runs here, on the given interface. All connections use TLS, with a key made for this
run. The nodes must see this folder and this Python at the same paths.
"""

import argparse
import shlex
from pathlib import Path

import dask
import yaml
from dask_jobqueue import SLURMCluster
from distributed import Client

from dclassify.cli import main as dclassify

WORKERS = Path(__file__).resolve().parents[1] / "workers"


def parse(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--interface", required=True, help="that this host shares with the nodes")
    parser.add_argument("--jobs", type=int, default=4, help="each is one worker")
    parser.add_argument("--cores", type=int, default=8, help="of each job")
    parser.add_argument("--memory", default="32GB", help="of each job")
    parser.add_argument("--walltime", default="04:00:00", help="a job that ends is replaced")
    parser.add_argument("--queue")
    parser.add_argument("--account")
    parser.add_argument("--scratch", help="a disk on each node, for blocks beyond memory")
    parser.add_argument("command", nargs="+", help="the arguments of dclassify, after --")
    return parser.parse_args(arguments)


def make_cluster(options):
    return SLURMCluster(
        job_name="dclassify",
        queue=options.queue,
        account=options.account,
        cores=options.cores,
        processes=1,
        memory=options.memory,
        walltime=options.walltime,
        local_directory=options.scratch,
        interface=options.interface,
        security=True,
        death_timeout=900,  # the first worker may have to compile the kernels
        scheduler_options={"dashboard_address": "127.0.0.1:0"},
        job_script_prologue=[f"export DASK_CONFIG={shlex.quote(str(WORKERS / 'dask.yaml'))}"],
        worker_extra_args=[
            f"--preload={shlex.quote(str(WORKERS / 'preload.py'))}",
            "--dashboard-address=127.0.0.1:0",
        ],
    )


def main():
    options = parse()
    dask.config.update(dask.config.config, yaml.safe_load((WORKERS / "dask.yaml").read_text()))
    with make_cluster(options) as cluster, Client(cluster):
        cluster.adapt(minimum_jobs=options.jobs, maximum_jobs=options.jobs)
        dclassify(options.command, prog_name="dclassify")


if __name__ == "__main__":
    main()
