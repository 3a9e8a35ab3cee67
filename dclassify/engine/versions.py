"""Making sure that the scheduler and the workers run the client's version of dclassify."""

import asyncio
from collections.abc import Callable, Mapping
from typing import Any

import dclassify
from dclassify.engine.link import Link
from dclassify.engine.protocol import ClusterError

# A worker that takes longer has most likely just died. If not, it is asked again.
ANSWER_SECONDS = 3.0


def check_scheduler(link: Link) -> None:
    """The scheduler unpickles every task, so it needs the package too."""
    version, _ = link.ask(lambda: link.client.run_on_scheduler(_probe()))
    _require({"the scheduler": version})


def check_workers(link: Link, names: Mapping[str, Any]) -> dict[str, str]:
    """The identities of those that answer, by address. `names` has their names."""

    async def ask(address: str) -> dict[str, Any]:
        call = link.client.run(_probe(), workers=[address], on_error="ignore")
        try:
            return await asyncio.wait_for(call, ANSWER_SECONDS)
        except TimeoutError:
            return {}

    replies = link.ask(lambda: asyncio.gather(*map(ask, sorted(names)))) if names else []
    answers = {address: answer for reply in replies for address, answer in reply.items()}
    _require({f"worker {names[at]} at {at}": version for at, (version, _) in answers.items()})
    return {address: identity for address, (_, identity) in answers.items()}


def _probe() -> Callable[..., tuple[str | None, str | None]]:
    def probe(dask_worker: Any = None) -> tuple[str | None, str | None]:  # nested: sent as code
        try:
            version = __import__("dclassify").__version__
        except (ImportError, AttributeError):
            version = None
        return version, getattr(dask_worker, "id", None)

    return probe


def _require(versions: Mapping[str, str | None]) -> None:
    faults = [
        f"{who} has {version or 'no dclassify'}"
        for who, version in versions.items()
        if version != dclassify.__version__
    ]
    if faults:
        raise ClusterError(
            f"The whole cluster needs dclassify {dclassify.__version__}, but {'; '.join(faults)}."
        )
