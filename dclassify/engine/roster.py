"""The client's view of the workers, and of what each one holds."""

import time
import uuid
import warnings
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice

from distributed import Future

from dclassify.engine import settings, versions
from dclassify.engine.link import Link
from dclassify.engine.rounds import split

REFRESH_SECONDS = 1.0
PATIENCE_SECONDS = 15.0  # before saying that there are no workers
LEAVING = ("closing", "closing_gracefully", "closed", "failed")

# An adaptive cluster adds a thread for about this many waiting tasks of unknown length.
TASKS_PER_THREAD = 10
MOST_THREADS_WANTED = 256


@dataclass(eq=False)
class Worker:
    address: str
    identity: str  # a new process may come up at the same address
    name: str
    threads: int
    memory: int
    token: str = field(default_factory=lambda: uuid.uuid4().hex)
    lease: Future | None = None
    is_open: bool = False
    n_busy: int = 0
    n_deliveries: int = 0
    share: list[int] = field(default_factory=list)  # its blocks in passes, longest held first
    blocks_by_part: defaultdict[int, set[int]] = field(default_factory=lambda: defaultdict(set))
    arriving: set[int] = field(default_factory=set)  # parts on their way
    stocked: set[Sequence[int]] = field(default_factory=set)  # sets of blocks known to be complete
    mirrored: dict[str, int] = field(default_factory=dict)  # items per workspace


class Roster:
    def __init__(self, link: Link) -> None:
        self.link = link
        self.workers: dict[str, Worker] = {}
        self._refreshed = -REFRESH_SECONDS
        self._demand: list[Future] = []
        versions.check_scheduler(link)

    def present(self) -> list[Worker]:
        """The workers in a stable order, after waiting until there is one."""
        self.refresh()
        if not self.workers:
            self._wait_for_a_worker()
        return sorted(self.workers.values(), key=lambda worker: (worker.name, worker.address))

    def refresh(self, now: bool = False) -> None:
        self.link.check()
        if not now and time.monotonic() < self._refreshed + REFRESH_SECONDS:
            return
        listed = self.link.ask(lambda: self.link.client.scheduler.identity(n_workers=-1))["workers"]
        found = {address: info for address, info in listed.items() if info["status"] not in LEAVING}
        for address in self.workers.keys() - found.keys():
            self.dismiss(self.workers[address])
        names = {address: found[address]["name"] for address in found.keys() - self.workers.keys()}
        for address, identity in versions.check_workers(self.link, names).items():
            threads, limit = found[address]["nthreads"], found[address]["memory_limit"]
            name, memory = str(names[address]), settings.memory(limit)
            self.workers[address] = Worker(address, identity, name, threads, memory)
        self._refreshed = time.monotonic()

    def __contains__(self, worker: Worker | None) -> bool:
        return worker is not None and self.workers.get(worker.address) is worker

    def deal(self, blocks: range) -> list[Worker]:
        """Give each worker its `share`. As few blocks move as can, since moving means reading."""
        workers = self.present()
        quotas = list(map(len, split(blocks, [worker.threads for worker in workers])))
        if quotas != [len(worker.share) for worker in workers]:
            for worker, quota in zip(workers, quotas, strict=True):
                del worker.share[quota:]
            spare = iter(sorted(set(blocks).difference(*(worker.share for worker in workers))))
            for worker, quota in zip(workers, quotas, strict=True):
                worker.share += islice(spare, quota - len(worker.share))
        return workers

    def want(self, threads: int) -> None:
        """Let an adaptive cluster know that the job could keep this many threads busy.

        It goes by waiting tasks, and our work waits on the client. So tasks that no worker can run
        stand in for it.
        """
        if getattr(self.link.client.cluster, "_adaptive", None) is None:
            return
        n_more = TASKS_PER_THREAD * min(threads, MOST_THREADS_WANTED) - len(self._demand)
        if n_more > 0:
            with self.link.submitting() as client:
                key = f"dclassify-demand-{uuid.uuid4().hex}"
                keys = [(key, number) for number in range(n_more)]
                self._demand += client.map(int, range(n_more), key=keys, resources={key: 1})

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
        while self._demand:
            self._demand.pop().release()

    def _wait_for_a_worker(self) -> None:
        with self.link.submitting() as client:
            demand = client.submit(int, key=self.link.new_key())  # wakes an adaptive cluster
        deadline = time.monotonic() + PATIENCE_SECONDS
        try:
            while not self.workers:
                if time.monotonic() > deadline:
                    warnings.warn("The cluster has no workers. Waiting for one.", stacklevel=1)
                    deadline = float("inf")
                time.sleep(0.1)
                self.refresh(now=True)
        finally:
            demand.release()
