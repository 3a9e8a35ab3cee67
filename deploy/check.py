"""Check the deployment files that cannot be run without a container engine, a queue or a cloud.

Nothing is started, and no connection is opened. docs/deploy/README.md lists the tools to install.
"""

import inspect
import os
import re
import runpy
import shlex
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from unittest import mock

import kubernetes_validate
import yaml
from dask_cloudprovider.aws import EC2Cluster
from dask_cloudprovider.generic.vmcluster import VMCluster
from dask_jobqueue.slurm import SLURMJob
from distributed import Nanny, Scheduler, Worker
from distributed.cli import dask_scheduler, dask_worker

HERE = Path(__file__).parent
KUBERNETES = "1.33"


def check_dockerfile():
    subprocess.run([Path(sys.executable).with_name("hadolint"), HERE / "Dockerfile"], check=True)


def check_compose():
    command = ["docker-compose", "-f", HERE / "compose.yaml", "--profile=client", "config", "-q"]
    subprocess.run(command, check=True, env=os.environ | {"DATA": str(HERE)})


def check_kubernetes():
    """The operator's own fields by its definitions, and all that it embeds by Kubernetes'."""
    cluster, policy = yaml.safe_load_all((HERE / "kubernetes.yaml").read_text())
    package = Path(find_spec("dask_kubernetes").origin).parent
    templates = yaml.safe_load((package / "operator/customresources/templates.yaml").read_text())
    embedded = [policy]
    for role, command in (("scheduler", dask_scheduler.main), ("worker", dask_worker.main)):
        given = cluster["spec"][role]
        definition = templates["definitions"][f"dask.k8s.api.v1.Dask{role.title()}"]
        assert set(definition["required"]) <= set(given) <= set(definition["properties"])
        for field, kind in (("spec", "Pod"), ("service", "Service")):
            if field in given:
                header = {"apiVersion": "v1", "kind": kind, "metadata": {"name": role}}
                embedded.append(header | {"spec": given[field]})
        flags = given["spec"]["containers"][0]["args"][2:]
        flags = [re.sub("=/tls/.*", f"={__file__}", flag) for flag in flags]  # files must exist
        with mock.patch("distributed.preloading._import_module"):  # it is only in the image
            command.make_context(role, flags)
    for resource in embedded:
        kubernetes_validate.validate(resource, KUBERNETES, strict=True)


def check_slurm():
    """The job script is made, and its worker command is one that Dask accepts."""
    with mock.patch("dask_jobqueue.SLURMCluster") as stand_in:
        script = runpy.run_path(HERE / "slurm.py")
    script["make_cluster"](script["parse"](["--interface=lo", "train"]))
    given = stand_in.call_args.kwargs
    assert given.pop("security")
    assert set(given.pop("scheduler_options")) <= set(inspect.signature(Scheduler).parameters)
    job = SLURMJob("tls://127.0.0.1:8786", name="worker", **given).job_script()
    with mock.patch("distributed.preloading._import_module"):
        dask_worker.main.make_context("worker", shlex.split(job.splitlines()[-1])[3:])


def check_ec2():
    """Every option is one that dask-cloudprovider or Dask takes."""
    with mock.patch("dask_cloudprovider.aws.EC2Cluster") as stand_in:
        script = runpy.run_path(HERE / "ec2.py")
    required = ["image", "region", "vpc", "subnet", "security-group", "role"]
    script["make_cluster"](script["parse"]([*(f"--{flag}=x" for flag in required), "train"]))
    given = stand_in.call_args.kwargs
    for options, classes in (
        (given, (EC2Cluster, VMCluster)),
        (given["scheduler_options"], (Scheduler,)),
        (given["worker_options"], (Nanny, Worker)),
    ):
        known = {name for each in classes for name in inspect.signature(each.__init__).parameters}
        assert set(options) <= known, set(options) - known


if __name__ == "__main__":
    for check in (check_dockerfile, check_compose, check_kubernetes, check_slurm, check_ec2):
        check()
        print(f"Passed: {check.__name__}")
