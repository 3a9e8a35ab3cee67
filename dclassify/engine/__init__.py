"""Where work runs: local threads or a Dask cluster. The engine knows nothing of learning."""

from dclassify.engine.connection import check_versions, connect, open_engine
from dclassify.engine.jobs.context import Capacity, capacity, stop_if_cancelled, warn
from dclassify.engine.jobs.deadlines import DeadlinePassed, before
from dclassify.engine.jobs.naming import named
from dclassify.engine.jobs.operations import (
    accumulate,
    gather,
    in_few_rounds,
    iterate,
    on_lead,
    once,
    spawn,
    summarise,
    together,
)
from dclassify.engine.jobs.progress import progress
from dclassify.engine.jobs.requests import ClusterError, Job
from dclassify.engine.jobs.workspaces import Workspace, workspace
from dclassify.engine.local.engine import Engine
from dclassify.engine.local.threads import on_threads, parallel_map, thread_shares
from dclassify.engine.storage.blocks import BlockStore

__all__ = [
    "BlockStore",
    "Capacity",
    "ClusterError",
    "DeadlinePassed",
    "Engine",
    "Job",
    "Workspace",
    "accumulate",
    "before",
    "capacity",
    "check_versions",
    "connect",
    "gather",
    "in_few_rounds",
    "iterate",
    "named",
    "on_lead",
    "on_threads",
    "once",
    "open_engine",
    "parallel_map",
    "progress",
    "spawn",
    "stop_if_cancelled",
    "summarise",
    "thread_shares",
    "together",
    "warn",
    "workspace",
]
