"""What the caller has settled about a table. Whatever is left open is worked out from the files."""

import codecs
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from dclassify.io.conventions import Trained

SEPARATOR_NAMES = {"\\t": "\t", "tab": "\t", "space": " ", "comma": ",", "semicolon": ";"}


@dataclass
class ReadOptions:
    """The keyword arguments of `read_table`, checked, with single values made into tuples."""

    sep: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    encoding: str | None = None
    header_row: int | None = None
    header: bool | None = None
    missing: Any = None
    sheet: str | int | None = None
    categorical: Any = ()
    numeric: Any = ()
    ignore: Any = ()
    schema: Trained | None = None
    storage_options: Mapping[str, Any] | None = None
    may_have_units: bool = True  # in a row below the header

    def __post_init__(self) -> None:
        self.categorical = _texts(self.categorical)
        self.numeric = _texts(self.numeric)
        self.ignore = _texts(self.ignore)
        if self.missing is not None:
            self.missing = tuple(mark.strip() for mark in _texts(self.missing))
        if self.sep is not None:
            self.sep = SEPARATOR_NAMES.get(self.sep, self.sep)
            if len(self.sep.encode()) != 1 or self.sep in '"\r\n':
                raise ValueError(f"--sep takes one ASCII character, tab or space: {self.sep!r}.")
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"--decimal takes '.' or ',', not {self.decimal!r}.")
        if self.date_order not in (None, "dmy", "mdy"):
            raise ValueError(f"--date-order takes dmy or mdy, not {self.date_order!r}.")
        if self.header_row is not None and self.header_row < 1:
            raise ValueError(f"--header-row counts from 1, so it cannot be {self.header_row}.")
        if self.encoding is not None:
            _check_encoding(self.encoding)


def _texts(values: Any) -> tuple[str, ...]:
    if values is None:
        return ()
    return (str(values),) if isinstance(values, str | int | float) else tuple(map(str, values))


def _check_encoding(name: str) -> None:
    try:
        codecs.decode(b"", name) + ""
    except (LookupError, TypeError):
        raise ValueError(
            f"--encoding {name!r} is not a known text encoding. Try cp1252, utf-16 or shift_jis."
        ) from None
