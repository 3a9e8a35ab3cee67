"""What the client and the workers send each other.

A call carries a pickled action, which the worker runs as `action(table)`. Our own pickles keep
arrays aligned and writable, which Dask's transfer does not.
"""

import pickle
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import cloudpickle

from dclassify.engine.jobs.context import TABLE, Capacity, Notice, warn
from dclassify.engine.jobs.requests import ClusterError, unless_failed

MAX_DEATHS = 8  # of workers in a row on the same work, before the work is blamed

Sizes = dict[str, int]  # the number of items, by workspace
Additions = dict[str, tuple[int, bytes]]  # by workspace, a position and the items from there on


class Version(NamedTuple):
    """Orders the work on a table. A worker stops and refuses work that is older than the newest."""

    restarts: int  # how often a stretch was started again; each time, workers drop their workspaces
    placement: int | None = None  # the number of a round's placement; None for longer work


@dataclass(frozen=True)
class Placement:
    """Which worker visits which blocks. Every worker named holds its share."""

    number: int
    shares: dict[str, tuple[int, ...]]  # by address, in the order of the blocks; none is empty
    threads: dict[str, int]  # of all the workers that take work, by address
    capacity: Capacity

    @cached_property
    def holders(self) -> list[str]:
        return list(self.shares)


class PeerLost(Exception):
    """Work must be done again. `address` names the worker that failed it, if one did."""

    def __init__(self, address: str | None) -> None:
        super().__init__(address)
        self.address = address


class Reply(NamedTuple):
    value: Any  # or a Failure
    notices: list[Notice]


def read_reply(reply: bytes) -> Any:
    """The value that a worker returned. Its warnings and its error are raised here."""
    value, notices = pickle.loads(reply)
    for notice in notices:
        warn(*notice)
    return unless_failed(value)


@dataclass(frozen=True)
class Packed:
    """A pickled value that may mention workspaces. `peers.unpack` brings those up to date first."""

    value: bytes
    sizes: Sizes
    additions: Additions

    @classmethod
    def of(cls, value: Any, known: Sizes | None = None) -> "Packed":
        """With the items that the receiver is not `known` to have. Else it asks for them."""
        sizes = {key: len(space) for key, space in list(TABLE.get().workspaces.items())}
        additions = {} if known is None else items_between(known, sizes)
        return cls(cloudpickle.dumps(value), sizes, additions)


def items_between(old: Sizes, new: Sizes) -> Additions:
    spaces = TABLE.get().workspaces
    return {
        key: (start, cloudpickle.dumps(spaces[key][start:stop]))
        for key, stop in new.items()
        if (start := old.get(key, 0)) < stop
    }


def append_items(additions: Additions) -> None:
    """Items that are there already are skipped, and so are those that would leave a gap."""
    spaces = TABLE.get().workspaces
    for key, (start, items) in additions.items():
        if start <= len(spaces[key]):
            spaces[key].items += pickle.loads(items)[len(spaces[key]) - start :]


def workers_keep_dying() -> ClusterError:
    return ClusterError(
        "Workers keep dying during the same work, most likely for lack of memory. Give them more, "
        "or give the table smaller partitions. If none died, they cannot reach each other."
    )
