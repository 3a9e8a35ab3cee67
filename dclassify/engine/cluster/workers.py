"""The client's view of the workers: who is there, who is well, and who holds the table open."""

import concurrent.futures
import logging
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import cloudpickle
import dask
from distributed import KilledWorker

from dclassify.engine import settings
from dclassify.engine.cluster import internals, peers, table, versions
from dclassify.engine.cluster.demand import Demand
from dclassify.engine.cluster.internals import Answer
from dclassify.engine.cluster.listing import Listing
from dclassify.engine.cluster.messages import PeerLost
from dclassify.engine.cluster.scheduler import (
    CANCELLATIONS,
    POLL_SECONDS,
    REMEDY,
    Connection,
    Pending,
)
from dclassify.engine.jobs.requests import BlockLayout, ClusterError

REFRESH_SECONDS = 1.0
JOINING_SECONDS = 2.0  # that work waits for the other workers, once the first is ready
PAUSE_SECONDS = 2.0  # a shorter pause ends sooner than the worker's blocks could move
PATIENCE_SECONDS = 15.0  # before saying that there are no workers
LEAVING = ("closing", "closing_gracefully", "closed", "failed")
FIRST_IN_QUEUE = 2**30  # a priority

logger = logging.getLogger("dclassify")


@dataclass(eq=False)
class WorkerState:
    address: str
    name: str
    threads: int
    memory: int
    pending: Pending  # its version check, and then the task that holds the table open
    holding: Answer | None = None  # that task's end
    is_checked: bool = False
    is_open: bool = False
    is_paused: bool = False
    is_frozen: bool = False
    last_seen: float = 0.0  # its latest heartbeat, by the scheduler's clock
    heard_at: float = field(default_factory=time.monotonic)
    paused_at: float | None = None
    share: list[int] = field(default_factory=list)  # its blocks in passes, longest held first
    held: set[int] = field(default_factory=set)  # the blocks that it is known to have whole
    parts_of: defaultdict[int, set[int]] = field(default_factory=lambda: defaultdict(set))

    def __str__(self) -> str:
        return f"worker {self.name} at {self.address}"


class Workers:
    """The workers that a fit may use: all, or those that Dask's annotations allow."""

    def __init__(self, connection: Connection, listing: Listing | None = None) -> None:
        self.connection, self._listing = connection, listing
        self.demand = Demand(connection)
        self.by_address: dict[str, WorkerState] = {}
        self.reachable: list[WorkerState] = []  # they have the table open, and answer calls
        self.active: list[WorkerState] = []  # those of them that are given work
        self.n_changes = 0  # to those two lists. It numbers the placements
        self._layout: bytes | None = None
        self._n_listed = 0
        self._refreshed = -REFRESH_SECONDS
        self._timeout = settings.worker_timeout()
        self._annotations = dask.get_annotations()
        found = connection.ask(partial(versions.of_scheduler, connection.client))
        versions.require("the scheduler", found)  # it unpickles every task

    def open_table(self, layout: BlockLayout) -> None:
        self._layout = cloudpickle.dumps(layout)
        for worker in self.by_address.values():
            if worker.is_checked:
                self._hold(worker)

    def wait(self, seconds: float = POLL_SECONDS) -> None:
        """Handle the next answers, if any come soon, and notice changes among the workers."""
        self.connection.handle_events(seconds)
        self.refresh()

    def check_versions(self) -> None:
        """Name any worker that is there now and has another version."""
        self.refresh(now=True)
        self._wait_briefly(lambda worker: worker.is_checked)

    def wait_for(self, is_ready: Callable[[WorkerState], bool]) -> None:
        """Wait until some worker is ready, and then briefly for the others."""
        self.refresh()
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not any(map(is_ready, self.by_address.values())):
            if time.monotonic() > deadline:
                logger.warning("The cluster has no worker free for this job. Waiting for one.")
                deadline = float("inf")
            self.wait()
            self.refresh(now=not self.by_address)
        self._wait_briefly(is_ready)

    def _wait_briefly(self, is_ready: Callable[[WorkerState], bool]) -> None:
        deadline = time.monotonic() + JOINING_SECONDS
        while time.monotonic() < deadline and not all(
            is_ready(each) or each.paused_at for each in self.by_address.values()
        ):
            self.wait()

    def fit_for_tasks(self) -> set[str] | None:
        """Where tasks that need no open table may run, or None for anywhere."""
        known = [each for each in self.by_address.values() if each.is_checked]
        well = [each for each in known if not (each.is_frozen or each.is_paused)] or known
        is_everyone = len(well) == self._n_listed and "workers" not in self._annotations
        return None if is_everyone else {each.address for each in well}

    def refresh(self, now: bool = False) -> None:
        self.connection.check()
        if not now and time.monotonic() < self._refreshed + REFRESH_SECONDS:
            return
        listed = self.connection.ask(partial(internals.list_workers, self.connection.client))
        self._refreshed, self._n_listed = time.monotonic(), len(listed)
        found = {at: info for at, info in listed.items() if self._may_use(at, info)}
        for address in self.by_address.keys() - found.keys():
            if (worker := self._forget(address)).is_open:
                logger.warning("Lost %s. Its work goes to the others.", worker)
        for address, info in found.items():
            self._examine(self.by_address.get(address) or self._add(address, info), info)
        self._review()
        if self._listing is not None:
            self._listing.update([worker.name for worker in self.by_address.values()])
        self.demand.signal(sum(info["nthreads"] for info in found.values()))

    def suspect(self, address: str | None, placement: int) -> None:
        """Work under that placement failed. A worker that is still alive comes back as new."""
        self.refresh(now=True)
        if placement == self.n_changes:
            if address in self.by_address:
                worker = self._forget(address)
                logger.info("A call to %s failed. Its blocks are placed again.", worker)
                self._refreshed = -REFRESH_SECONDS
            self._review(always=True)

    def result_of_task(self, answer: Answer) -> Any:
        """It raises `PeerLost` if Dask has given the task up because its workers died."""
        try:
            return answer.result()
        except KilledWorker:
            raise PeerLost(None) from None
        except CANCELLATIONS as error:
            time.sleep(POLL_SECONDS)
            self.refresh(now=True)  # raises if it is the scheduler that is lost
            raise ClusterError(
                "Dask cancelled a task: the job was cancelled, the scheduler was restarted, or "
                f"scattered data was lost with its worker. {REMEDY}"
            ) from error
        except Exception as error:
            if isinstance(error, OSError):  # the connection's, or that of a file which it read
                time.sleep(POLL_SECONDS)
            self.check_versions()  # a newcomer's other version may be the cause
            raise

    def finish(self) -> None:
        """End the workers' tasks in good order, so that the cluster can be closed at once."""
        with suppress(ClusterError):  # the scheduler is lost
            for worker in self.reachable:
                call = self.connection.call(worker.address, table.finish)
                worker.pending.add(call, lambda answer: None)
            ends = [worker.holding for worker in self.reachable if worker.holding]
            concurrent.futures.wait(ends, POLL_SECONDS)
        self.release_all()

    def release_all(self) -> None:
        """Every worker stops its work and drops what it holds."""
        for address in list(self.by_address):
            self._forget(address)
        self.reachable, self.active = [], []
        self.n_changes += 1
        self._refreshed = -REFRESH_SECONDS
        self.demand.withdraw()

    def _may_use(self, address: str, info: dict[str, Any]) -> bool:
        named = self._annotations.get("workers")
        if named is not None and not self._annotations.get("allow_other_workers"):
            names = {str(each) for each in ([named] if isinstance(named, str | int) else named)}
            if not names & {address, address.partition("://")[2], info["host"], str(info["name"])}:
                return False
        needs = self._annotations.get("resources") or {}
        has_enough = all(info["resources"].get(name, 0) >= need for name, need in needs.items())
        return has_enough and info["status"] not in LEAVING

    def _add(self, address: str, info: dict[str, Any]) -> WorkerState:
        connection, memory = self.connection, settings.memory(info["memory_limit"])
        worker = WorkerState(
            address, str(info["name"]), info["nthreads"], memory, Pending(connection)
        )
        self.by_address[address] = worker

        def checked(answer: Answer) -> None:
            if answer.exception() is not None:  # it has most likely just died
                logger.info("Cannot ask %s for its versions: %r", worker, answer.exception())
                self._forget(address)
                return
            try:
                versions.require(str(worker), answer.result())
            except ClusterError:
                self._forget(address)  # so that the next job on this table checks it again
                raise
            worker.is_checked = True
            if self._layout is not None:
                self._hold(worker)

        check = connection.start(partial(versions.of_worker, connection.client, address))
        worker.pending.add(check, checked)
        return worker

    def _hold(self, worker: WorkerState) -> None:
        connection, key = self.connection, self.connection.new_key("rounds")

        def ended(answer: Answer) -> None:
            self._forget(worker.address)
            self._review()
            if answer.cancelled() or not isinstance(answer.exception(), KilledWorker):
                self.result_of_task(answer)

        def look() -> None:
            run = partial(connection.client.run, table.is_held, connection.token, key)
            worker.pending.add(connection.start(partial(run, workers=[worker.address])), looked)

        def looked(answer: Answer) -> None:
            if answer.exception() is not None:
                self._forget(worker.address)
            elif answer.result()[worker.address]:
                worker.is_open = True
                self._review()
            else:
                look()

        # Resources that it claimed would be kept from the tasks that do the work.
        with connection.submitting([worker.address], resources={}) as client:
            arguments = (connection.token, self._layout, worker.memory)
            hold = client.submit(table.hold_table, *arguments, key=key, priority=FIRST_IN_QUEUE)
        worker.holding = worker.pending.add(hold, ended)
        look()

    def _forget(self, address: str) -> WorkerState:
        worker = self.by_address.pop(address)
        worker.pending.close()
        return worker

    def _examine(self, worker: WorkerState, info: dict[str, Any]) -> None:
        now = time.monotonic()
        if info["last_seen"] != worker.last_seen:
            if worker.is_frozen:
                # It may only have been in a long call that keeps the GIL, which must get to end.
                self._timeout *= 2
                logger.warning("Heard from %s again.", worker)
            worker.last_seen, worker.heard_at, worker.is_frozen = info["last_seen"], now, False
        elif not worker.is_frozen and now > worker.heard_at + self._timeout:
            worker.is_frozen = True
            logger.warning(
                "No heartbeat from %s for %g s. Its work goes to the others.", worker, self._timeout
            )
        worker.paused_at = (worker.paused_at or now) if info["status"] == "paused" else None
        is_paused = worker.paused_at is not None and now > worker.paused_at + PAUSE_SECONDS
        if is_paused and not worker.is_paused:
            logger.warning(
                "Dask has paused %s for lack of memory. Its work goes to the others.", worker
            )
        worker.is_paused = is_paused

    def _review(self, always: bool = False) -> None:
        """If no worker is well, the job waits for those that it has."""
        opened = [each for each in self.by_address.values() if each.is_open]
        opened.sort(key=lambda each: (each.name, each.address))
        reachable = [each for each in opened if not each.is_frozen] or opened
        active = [each for each in reachable if not each.is_paused] or reachable
        if not always and (reachable, active) == (self.reachable, self.active):
            return
        lost = [each.address for each in set(self.reachable) - set(reachable)]
        self.reachable, self.active = reachable, active
        self.n_changes += 1
        for worker in reachable if lost else ():
            note = partial(peers.note_losses, lost, self.n_changes)
            worker.pending.add(self.connection.call(worker.address, note), lambda answer: None)
