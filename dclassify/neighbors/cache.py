"""The indexes that this process keeps between predictions, within a bound on memory.

An index lives no longer than its model. When memory is short, other models give theirs up first.
A model that fills it alone keeps the indexes it has: every search goes through its segments in the
same order, so a new one would only push out the one that is needed next.
"""

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from dclassify.engine import settings
from dclassify.neighbors.index import Index
from dclassify.neighbors.levels import LevelIndex

AnyIndex = Index | LevelIndex


@dataclass
class _Kept:
    indexes: dict[Hashable, AnyIndex] = field(default_factory=dict)
    nbytes: int = 0
    building: threading.Lock = field(default_factory=threading.Lock)


_BY_OWNER: WeakKeyDictionary[object, _Kept] = WeakKeyDictionary()
_LOCK = threading.Lock()


def cached_index(owner: object, name: Hashable, build: Callable[[], AnyIndex]) -> AnyIndex:
    """The index of that name, built by the first thread that asks for it if it can be kept."""
    with _LOCK:
        kept = _BY_OWNER.setdefault(owner, _Kept())
    with kept.building:
        if name not in kept.indexes and _make_room(kept):
            kept.indexes[name] = build()
            kept.nbytes += kept.indexes[name].nbytes
    return kept.indexes.get(name) or build()


def _make_room(kept: _Kept) -> bool:
    """Drop the other owners' indexes, the latest first, until there is room for one more."""
    limit = settings.memory() * settings.GATHER_SHARE
    with _LOCK:
        others = [(owner, each) for owner, each in _BY_OWNER.items() if each is not kept]
        held = kept.nbytes + sum(each.nbytes for _, each in others)
        while held >= limit and others:
            owner, each = others.pop()
            held -= each.nbytes
            del _BY_OWNER[owner]
    return held < limit
