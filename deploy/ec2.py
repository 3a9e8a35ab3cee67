"""Run a dclassify command on EC2 instances, which are started for it and ended after it.

    python deploy/ec2.py --image REGISTRY/dclassify:0.2.0 --region eu-west-1 --vpc vpc-... \\
        --subnet subnet-... --security-group sg-... --role dclassify -- train s3://bucket/table/ ...

Run it inside the VPC: the instances are reached at private addresses, over TLS with a key made for
this run. They read S3 by their role, so no credentials are sent to them.
"""

import argparse

from dask_cloudprovider.aws import EC2Cluster
from distributed import Client

from dclassify.cli import main as dclassify

PRIVATE_PAGES = {"dashboard_address": "127.0.0.1:0"}


def parse(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--image", required=True, help="built from deploy/Dockerfile")
    parser.add_argument("--region", required=True)
    parser.add_argument("--vpc", required=True)
    parser.add_argument("--subnet", required=True)
    # Without one, dask-cloudprovider makes a group that is open to the whole internet.
    parser.add_argument("--security-group", required=True, help="admits its members and this host")
    parser.add_argument("--role", required=True, help="an instance profile that can read the data")
    parser.add_argument("--ami", help="an Ubuntu image; by default one is looked up")
    parser.add_argument("--workers", type=int, default=4)
    parser.add_argument("--instance-type", default="m7a.2xlarge")
    parser.add_argument("--disk", type=int, default=200, help="GB, for blocks beyond memory")
    parser.add_argument("command", nargs="+", help="the arguments of dclassify, after --")
    return parser.parse_args(arguments)


def make_cluster(options):
    return EC2Cluster(
        region=options.region,
        vpc=options.vpc,
        subnet_id=options.subnet,
        security_groups=[options.security_group],
        use_private_ip=True,
        iam_instance_profile={"Name": options.role},
        ami=options.ami,
        instance_type=options.instance_type,
        filesystem_size=options.disk,
        docker_image=options.image,
        n_workers=options.workers,
        security=True,
        scheduler_options=PRIVATE_PAGES,
        worker_options={"preload": "/opt/dclassify/workers/preload.py", **PRIVATE_PAGES},
    )


def main():
    options = parse()
    with make_cluster(options) as cluster, Client(cluster):
        dclassify(options.command, prog_name="dclassify")


if __name__ == "__main__":
    main()
