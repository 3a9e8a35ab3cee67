"""When and from what a model was trained. It is no part of what the model has learned."""

import os
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import dclassify
from dclassify.io.files import is_address, without_secrets

MOST_ADDRESSES = 5


@dataclass
class Provenance:
    time: str  # when training began, as in 2024-01-31T09:30:00+00:00
    source: str
    n_rows: int
    release: str
    weight: str | None = None  # the column of the row weights, if they were given by name

    @classmethod
    def now(cls, source: str, n_rows: int, sample_weight: Any) -> "Provenance":
        time = datetime.now(UTC).isoformat(timespec="seconds")
        weight = sample_weight if isinstance(sample_weight, str) else None
        return cls(time, source, int(n_rows), dclassify.__version__, weight)

    def __str__(self) -> str:
        return (
            f"Trained at {self.time} on {self.source} ({self.n_rows:,} rows) "
            f"by dclassify {self.release}"
        )


def name_source(data: Any) -> str:
    """A table's addresses without their secrets, or else its library and type."""
    if not is_address(data):
        return f"{type(data).__module__.partition('.')[0]} {type(data).__name__}"
    paths = data if isinstance(data, list | tuple) else [data]
    names = [without_secrets(os.fspath(path)) for path in paths[:MOST_ADDRESSES]]
    n_more = len(paths) - len(names)
    return ", ".join(names) + (f" and {n_more:,} more" if n_more else "")
