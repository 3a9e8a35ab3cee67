"""Making sure that the scheduler and the workers run the client's Python and dclassify.

Functions travel as bytecode, which crashes another version of Python. So the versions are asked for
with functions of the standard library, which travel by name.
"""

import pkgutil
import platform
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, NamedTuple

from distributed import Client

import dclassify
from dclassify.engine.jobs.requests import ClusterError


class Versions(NamedTuple):
    python: str
    dclassify: str | None


async def of_scheduler(client: Client) -> Versions:
    return await _ask(client.run_on_scheduler)


async def of_worker(client: Client, address: str) -> Versions:
    run_there = partial(client.run, workers=[address])

    async def run(*call: Any) -> Any:
        return (await run_there(*call))[address]

    return await _ask(run)


async def _ask(run: Callable[..., Awaitable[Any]]) -> Versions:
    python = await run(platform.python_version)
    try:
        return Versions(python, await run(pkgutil.resolve_name, "dclassify:__version__"))
    except (ImportError, AttributeError):
        return Versions(python, None)


def require(who: str, found: Versions) -> None:
    ours = ".".join(platform.python_version_tuple()[:2])
    if not found.python.startswith(f"{ours}."):
        raise ClusterError(
            f"The whole cluster needs Python {ours}, as the client has, but {who} has "
            f"{found.python}."
        )
    if found.dclassify != dclassify.__version__:
        raise ClusterError(
            f"The whole cluster needs dclassify {dclassify.__version__}, but {who} has "
            f"{found.dclassify or 'no dclassify'}."
        )
