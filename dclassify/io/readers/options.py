"""What the caller, and a model's training, have settled about a table. The files tell the rest."""

import codecs
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from dclassify.io.conventions import Conventions, Trained
from dclassify.io.readers.filters import parse_filters

SEPARATOR_NAMES = {"\\t": "\t", "tab": "\t", "space": " ", "comma": ",", "semicolon": ";"}


@dataclass
class ReadOptions:
    """The keyword arguments of `read_table`, checked, with single values made into tuples."""

    sep: str | None = None
    quote: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    encoding: str | None = None
    header_row: int | None = None
    header: bool | None = None
    missing: Any = None
    sheet: str | int | None = None
    categorical: Any = ()
    numeric: Any = ()
    dates: Any = ()
    ignore: Any = ()
    columns: Any = ()
    filters: Any = ()
    schema: Trained | None = None
    storage_options: Mapping[str, Any] | None = None
    expected: Sequence[str] = ()  # names by which the header is known; by default the model's
    may_have_units: bool = True  # in a row below the header

    def __post_init__(self) -> None:
        for flag in ("categorical", "numeric", "dates", "ignore", "columns"):
            setattr(self, flag, _texts(getattr(self, flag)))
        self.filters = parse_filters(self.filters)
        self.trained = (self.schema and self.schema.reading) or Conventions()
        if self.schema and self.schema.named:
            self.expected = [column.name for column in self.schema.input_columns]
        if self.missing is not None or self.trained.missing is not None:
            marks = (*_texts(self.missing), *(self.trained.missing or ()))
            self.missing = tuple(dict.fromkeys(mark.strip() for mark in marks))
        self._check()

    def _check(self) -> None:
        if self.sep is not None:
            self.sep = SEPARATOR_NAMES.get(self.sep, self.sep)
            if len(self.sep.encode()) != 1 or self.sep in '"\r\n':
                raise ValueError(f"--sep takes one ASCII character, tab or space: {self.sep!r}.")
        if self.quote not in (None, "double", "single", "none"):
            raise ValueError(f"--quote takes double, single or none, not {self.quote!r}.")
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"--decimal takes '.' or ',', not {self.decimal!r}.")
        if self.date_order not in (None, "dmy", "mdy", "ymd"):
            raise ValueError(f"--date-order takes dmy, mdy or ymd, not {self.date_order!r}.")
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
