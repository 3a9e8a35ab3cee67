"""Tasks on their way: each lands with a reply, or is missed because its worker is gone."""

import queue
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from distributed import Future, KilledWorker

from dclassify.engine.link import CANCELLATIONS, POLL_SECONDS, REMEDY, Answer
from dclassify.engine.outpost import Miss
from dclassify.engine.protocol import ClusterError
from dclassify.engine.roster import Roster, Worker

MAX_DEATHS = 8  # of workers in a row on the same work, before the work is blamed


@dataclass(eq=False)
class Flight:
    future: Future
    landed: Callable[[Any], None]
    missed: Callable[[], None]
    worker: Worker | None = None  # if the task is meant for one
    is_running: bool = True


class Flights:
    """Events come from the client's threads, and are handled on the caller's."""

    def __init__(self, roster: Roster) -> None:
        self.roster = roster
        self._open: set[Flight] = set()
        self._events: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()

    def __len__(self) -> int:
        return len(self._open)

    def watch(self, flight: Flight) -> None:
        self._open.add(flight)
        if flight.worker is not None:
            flight.worker.n_busy += 1
            # Its thread can be given the next task while this one's result is being fetched.
            flight.future.add_done_callback(lambda _: self._events.put(partial(_free, flight)))
        self.roster.link.fetch(flight.future).add_done_callback(
            lambda answer: self._events.put(partial(self._land, flight, answer))
        )

    def advance(self) -> None:
        """Wait a moment for an event, and handle it."""
        event = None
        with suppress(queue.Empty):
            event = self._events.get(timeout=POLL_SECONDS)
        if event is not None:
            event()
        self.roster.refresh()
        for flight in list(filter(self._is_orphan, self._open)):
            self._miss(flight)

    def close(self) -> None:
        """Give up the tasks that are still out."""
        while self._open:
            self._open.pop().future.release()
        self._events = queue.SimpleQueue()

    def _land(self, flight: Flight, answer: Answer) -> None:
        if flight not in self._open or self._is_orphan(flight):
            return
        _free(flight)
        reply = self._reply(answer)
        if not isinstance(reply, Miss):
            self._open.remove(flight)
            if flight.worker is None or flight.future is not flight.worker.lease:
                flight.future.release()  # now, and not whenever garbage is collected
            flight.landed(reply)
            return
        self.roster.refresh(now=True)
        if reply.lost and flight.worker is not None:
            self.roster.dismiss(flight.worker)
        if flight.worker in self.roster:
            time.sleep(POLL_SECONDS)  # it is paused, or busy with someone else's work
        self._miss(flight)

    def _reply(self, answer: Answer) -> Any:
        try:
            return answer.result()
        except KilledWorker:
            return Miss(lost=True)
        except CANCELLATIONS as error:
            time.sleep(POLL_SECONDS)
            self.roster.refresh(now=True)  # raises if it is the scheduler that is lost
            raise ClusterError(
                "Dask cancelled a task: the job was cancelled, the scheduler was restarted, or "
                f"scattered data was lost with its worker. {REMEDY}"
            ) from error
        except OSError:  # the connection's, or else that of a file which the task read
            time.sleep(POLL_SECONDS)
            self.roster.refresh(now=True)
            raise
        except Exception:
            self.roster.refresh(now=True)  # names a newcomer with another version, if that is why
            raise

    def _is_orphan(self, flight: Flight) -> bool:
        return flight.worker is not None and flight.worker not in self.roster

    def _miss(self, flight: Flight) -> None:
        self._open.remove(flight)
        flight.future.release()
        flight.missed()


def _free(flight: Flight) -> None:
    if flight.is_running and flight.worker is not None:
        flight.is_running = False
        flight.worker.n_busy -= 1


def workers_keep_dying() -> ClusterError:
    return ClusterError(
        "Workers keep dying during the same task, most likely for lack of memory. "
        "Give them more, or give the table smaller partitions."
    )
