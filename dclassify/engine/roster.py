"""The client's view of the workers, and of what each one holds."""

import time
import uuid
import warnings
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from distributed import Client, Future

import dclassify
from dclassify.engine import settings
from dclassify.engine.protocol import ClusterError

REFRESH_SECONDS = 1.0
PATIENCE_SECONDS = 15.0  # before saying that there are no workers
LEAVING = ("closing", "closing_gracefully", "closed", "failed")


@dataclass(eq=False)
class Worker:
    address: str
    name: str
    threads: int
    memory: int
    token: str = field(default_factory=lambda: uuid.uuid4().hex)
    lease: Future | None = None
    is_open: bool = False
    n_busy: int = 0
    n_deliveries: int = 0
    blocks_by_part: defaultdict[int, set[int]] = field(default_factory=lambda: defaultdict(set))
    arriving: set[int] = field(default_factory=set)  # parts on their way
    stocked: set[range] = field(default_factory=set)  # runs of blocks known to be complete
    mirrored: dict[str, int] = field(default_factory=dict)  # items per workspace


class Roster:
    def __init__(self, client: Client) -> None:
        self.client = client
        self.workers: dict[str, Worker] = {}
        self._refreshed = -REFRESH_SECONDS

    def present(self) -> list[Worker]:
        """The workers in a stable order, after waiting until there is one."""
        self.refresh()
        if not self.workers:
            self._wait_for_a_worker()
        return sorted(self.workers.values(), key=lambda worker: (worker.name, worker.address))

    def refresh(self, now: bool = False) -> None:
        self.check_scheduler()
        if not now and time.monotonic() < self._refreshed + REFRESH_SECONDS:
            return
        found = self.client.scheduler_info(n_workers=-1).get("workers", {})
        found = {address: info for address, info in found.items() if info["status"] not in LEAVING}
        for address in self.workers.keys() - found.keys():
            self.dismiss(self.workers[address])
        for address in self._vetted({a: found[a] for a in found.keys() - self.workers.keys()}):
            info = found[address]
            memory = settings.memory(info["memory_limit"])
            self.workers[address] = Worker(address, str(info["name"]), info["nthreads"], memory)
        self._refreshed = time.monotonic()

    def __contains__(self, worker: Worker | None) -> bool:
        return worker is not None and self.workers.get(worker.address) is worker

    def dismiss(self, worker: Worker) -> None:
        """Let go of what a worker holds. If it is still alive, it comes back as a new one."""
        if worker in self:
            del self.workers[worker.address]
        if worker.lease is not None:
            worker.lease.release()
            worker.lease = None
        self._refreshed = -REFRESH_SECONDS

    def dismiss_all(self) -> None:
        for worker in list(self.workers.values()):
            self.dismiss(worker)

    def check_scheduler(self) -> None:
        if self.client.status != "running":
            raise lost_scheduler()

    def _wait_for_a_worker(self) -> None:
        # A task that waits is what makes an adaptive cluster grow.
        demand = self.client.submit(int, pure=False)
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not self.workers:
            if time.monotonic() > deadline:
                warnings.warn("The cluster has no workers. Waiting for one.", stacklevel=1)
                deadline = float("inf")
            time.sleep(0.1)
            self.refresh(now=True)
        demand.release()

    def _vetted(self, newcomers: dict[str, Any]) -> list[str]:
        """Those that answer. One with another version of dclassify, or none, is an error."""

        def installed_version() -> str | None:  # nested, so that it is sent as code
            try:
                return __import__("dclassify").__version__
            except ImportError:
                return None

        if not newcomers:
            return []
        answers = self.client.run(installed_version, workers=list(newcomers), on_error="ignore")
        faults = [
            f"worker {newcomers[address]['name']} at {address} has {version or 'no dclassify'}"
            for address, version in sorted(answers.items())
            if version != dclassify.__version__
        ]
        if faults:
            raise ClusterError(
                f"Every worker needs dclassify {dclassify.__version__}, but {'; '.join(faults)}."
            )
        return list(answers)


def lost_scheduler() -> ClusterError:
    return ClusterError(
        "The connection to the Dask scheduler was lost, or the job was cancelled there. "
        "Start the job again; with a checkpoint it resumes."
    )
