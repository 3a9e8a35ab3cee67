"""A job's growing state, mirrored on the workers."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from dclassify.engine.jobs.context import TABLE


class Workspace:
    """An append-only list, such as the model so far, and a scope for per-row caches.

    A request that mentions a workspace carries only its key. Each item travels to each worker once,
    so items must not change after they are appended.
    """

    def __init__(self, key: str) -> None:
        self.key = key
        self.items: list[Any] = []

    def append(self, item: Any) -> None:
        self.items.append(item)

    def __getitem__(self, index: Any) -> Any:
        return self.items[index]

    def __len__(self) -> int:
        return len(self.items)

    def __reduce__(self) -> tuple[Any, ...]:
        return _find, (self.key,)


def _find(key: str) -> Workspace:
    return TABLE.get().workspaces[key]


@contextmanager
def workspace() -> Iterator[Workspace]:
    """Open a workspace. On leaving, it and all that was cached under it are dropped everywhere."""
    table = TABLE.get()
    space = Workspace(uuid.uuid4().hex)
    table.workspaces[space.key] = space
    try:
        yield space
    finally:
        table.workspaces.pop(space.key, None)
        table.store.forget(space.key)
