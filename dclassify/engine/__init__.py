"""Where work runs: local threads or a Dask cluster. The engine knows nothing of learning."""

from dclassify.engine.bars import progress
from dclassify.engine.connection import connect, open_engine
from dclassify.engine.context import Capacity, capacity, stop_if_cancelled, warn
from dclassify.engine.jobs import (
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
from dclassify.engine.local import Engine
from dclassify.engine.protocol import ClusterError, Job
from dclassify.engine.shelf import Shelf
from dclassify.engine.threads import on_threads, parallel_map, thread_shares
from dclassify.engine.workspaces import Workspace, workspace

BlockStore = Shelf

__all__ = [
    "BlockStore",
    "Capacity",
    "ClusterError",
    "Engine",
    "Job",
    "Shelf",
    "Workspace",
    "accumulate",
    "capacity",
    "connect",
    "gather",
    "in_few_rounds",
    "iterate",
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
