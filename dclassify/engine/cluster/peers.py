"""The calls that workers make to each other.

A pass spreads along a binomial tree: a worker hands half of those that it must reach to one of
them, then half of the rest, and so on. Summaries are merged on the way back. So among W workers
none sends or receives more than log2(W) messages a round.
"""

import concurrent.futures
import pickle
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

from dclassify.engine.cluster import internals
from dclassify.engine.cluster.internals import Answer
from dclassify.engine.cluster.messages import (
    Additions,
    Packed,
    PeerLost,
    Placement,
    Sizes,
    Version,
    append_items,
    items_between,
    read_reply,
)
from dclassify.engine.cluster.table import CHECK_SECONDS, WorkerTable
from dclassify.engine.jobs.context import stop_if_cancelled
from dclassify.engine.jobs.merging import MergeTree, Span
from dclassify.engine.jobs.requests import Gather, Pass
from dclassify.engine.jobs.workspaces import Workspace
from dclassify.engine.local.threads import parallel_map


class Calls:
    """A worker's open calls to the peers of one placement. Iterate for their (label, value)."""

    def __init__(self, table: WorkerTable, placement: int, version: Version | None = None) -> None:
        self._table, self._placement = table, placement
        self._header = {"token": table.token, "version": version and tuple(version)}
        self._open: dict[Answer, tuple[str, Any]] = {}

    def start(self, address: str, action: Any, label: Any = None) -> None:
        worker = self._table.worker
        call = internals.call_from_worker(worker, address, pickle.dumps(action), **self._header)
        self._open[internals.run_on_loop(worker, call)] = (address, label)

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        while self._open:
            for answer in self._wait():
                address, label = self._open.pop(answer)
                if answer.exception() is not None or answer.result() is None:
                    raise PeerLost(address)
                yield label, read_reply(answer.result())

    def close(self) -> None:
        while self._open:
            self._open.popitem()[0].cancel()

    def _wait(self) -> set[Answer]:
        stop_if_cancelled()
        for address, _ in self._open.values():
            if self._table.lost_at.get(address, 0) > self._placement:
                raise PeerLost(address)
        with self._table.cores.resting():
            return concurrent.futures.wait(self._open, CHECK_SECONDS, "FIRST_COMPLETED").done


def ask(table: WorkerTable, placement: int, address: str, action: Any) -> Any:
    with closing(Calls(table, placement)) as calls:
        calls.start(address, action)
        return next(iter(calls))[1]


def note_losses(addresses: list[str], placement: int, table: WorkerTable) -> None:
    """The client says whom not to wait for. A call to a frozen worker would never end."""
    table.lost_at |= dict.fromkeys(addresses, placement)


# Workspaces.


def unpack(
    table: WorkerTable, packed: Packed, source: str, placement: int, closes: bool = True
) -> Any:
    """The value, once the workspaces are up to date. Missing items are fetched from `source`."""
    spaces = table.state.workspaces
    with table.mirroring:
        if closes:
            table.drop_workspaces(table.mirrored - packed.sizes.keys())
        for key in packed.sizes.keys() - spaces.keys():  # all first: an item may mention another
            spaces[key] = Workspace(key)
            table.mirrored.add(key)
        append_items(packed.additions)
        sizes = {key: len(spaces[key]) for key in packed.sizes}
        if any(sizes[key] < size for key, size in packed.sizes.items()):
            append_items(ask(table, placement, source, partial(_send_items, sizes, packed.sizes)))
        return pickle.loads(packed.value)


def _send_items(old: Sizes, new: Sizes, table: WorkerTable) -> Additions:
    if any(len(table.state.workspaces.get(key, ())) < size for key, size in new.items()):
        raise PeerLost(table.worker.address)
    return items_between(old, new)


# Blocks.


def copy_blocks(shares: Mapping[str, Iterable[int]], placement: int, table: WorkerTable) -> None:
    """Fetch those blocks of other workers' shares that are not here yet."""
    if len(table.held) == table.layout.n_blocks:
        return
    own = table.worker.address
    with table.copying:
        # Each worker starts at the one after itself, so that they do not all ask the same.
        for address in sorted(shares, key=lambda address: (address <= own, address)):
            for block in shares[address]:
                if block not in table.held:
                    table.add_blocks(ask(table, placement, address, partial(_send_block, block)))


def _send_block(block: int, table: WorkerTable) -> dict[Any, Any]:
    table.require([block])
    return {key: table.state.store.get(key) for key in list(table.keys_of[block])}


# Passes.


def reduce_passes(
    table: WorkerTable,
    passes: list[Pass],
    packed: Packed,
    version: Version,
    placement: Placement,
    is_new: bool,
    others: range,
) -> list[MergeTree]:
    """The summaries of this worker's share, and of the holders at the places `others`."""
    own = table.worker.address
    with closing(Calls(table, placement.number, version)) as calls:
        while others:
            others, half = others[: len(others) // 2], others[len(others) // 2 :]
            # A placement names every worker, so it travels only with its first pass.
            sent = (packed, own, version, placement if is_new else None, half[1:])
            calls.start(placement.holders[half[0]], partial(_join_passes, *sent))
        table.require(share := placement.shares.get(own, ()))
        trees = table.executor.visit(passes, share)
        for _, spans_by_pass in calls:
            for tree, spans in zip(trees, spans_by_pass, strict=True):
                for span in spans:
                    tree.add(span)
    return trees


def _join_passes(
    packed: Packed,
    caller: str,
    version: Version,
    new: Placement | None,
    others: range,
    table: WorkerTable,
) -> list[list[Span]]:
    placement = table.announced = new or table.announced
    if placement is None or placement.number != version.placement:
        raise PeerLost(table.worker.address)
    passes = unpack(table, packed, caller, placement.number)
    trees = reduce_passes(table, passes, packed, version, placement, new is not None, others)
    return [tree.spans() for tree in trees]


# Gathers.


def gather_from_copy(
    packed: Packed, lead: str, version: Version, placement: Placement, table: WorkerTable
) -> list[Any]:
    """Finish gathers on this worker's own copy of the whole table."""
    gathers = unpack(table, packed, lead, placement.number)
    copy_blocks(placement.shares, placement.number, table)
    return table.executor.serve_gathers(gathers)


def gather_from_peers(
    packed: Packed, lead: str, version: Version, placement: Placement, table: WorkerTable
) -> list[Any]:
    """Finish gathers here, with the pieces that every worker takes of its share."""
    gathers: list[Gather] = unpack(table, packed, lead, placement.number)
    own, takes = table.worker.address, [each.take for each in gathers]
    sent = replace(Packed.of(takes), sizes=packed.sizes)
    with closing(Calls(table, placement.number, version)) as calls:
        for address, share in placement.shares.items():
            if address != own:
                calls.start(address, partial(_send_pieces, sent, own, placement.number, share))
        found = _take(takes, placement.shares.get(own, ()), table)
        for _, more in calls:
            found |= more
    by_block = [found[block] for block in sorted(found)]
    return parallel_map(
        lambda place: gathers[place].finished([pieces[place] for pieces in by_block]),
        range(len(gathers)),
    )


def _send_pieces(
    takes: Packed, caller: str, placement: int, blocks: Sequence[int], table: WorkerTable
) -> dict[int, list[Any]]:
    return _take(unpack(table, takes, caller, placement), blocks, table)


def _take(takes: list[Any], blocks: Sequence[int], table: WorkerTable) -> dict[int, list[Any]]:
    table.require(blocks)
    return dict(zip(blocks, table.executor.take(takes, blocks), strict=True))
