"""The dataclasses and named tuples that a model file may hold, each under a fixed name.

The name and the record's fields are part of the file format, so the class itself can move or be
renamed freely. A new field needs a default that says what earlier files meant.
"""

from collections.abc import Callable
from typing import TypeVar

C = TypeVar("C", bound=type)

RECORDS: dict[str, type] = {}
RECORD_NAMES: dict[type, str] = {}


def stored_as(name: str) -> Callable[[C], C]:
    """A class decorator that lets a record into model files under `name`."""

    def register(record: C) -> C:
        RECORDS[name] = record
        RECORD_NAMES[record] = name
        return record

    return register
