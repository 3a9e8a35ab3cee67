"""How a training table was written. A model keeps that, and later tables are read by it."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dclassify.io.values.dates import read_dates
from dclassify.io.values.numbers import without_marks, without_unit
from dclassify.io.values.spellings import SPELLINGS
from dclassify.io.values.text import MISSING_VALUES, PADDING, blank_out
from dclassify.records import stored_as

_ATTRIBUTE = "dclassify"


class TrainedColumn(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def kind(self) -> str: ...
    @property
    def levels(self) -> tuple[str, ...]: ...


class Trained(Protocol):
    """What the readers need to know of a model's schema."""

    @property
    def named(self) -> bool: ...
    @property
    def inputs(self) -> tuple[str, ...]: ...
    @property
    def input_columns(self) -> Sequence[TrainedColumn]: ...
    @property
    def target_names(self) -> tuple[str, ...]: ...
    @property
    def classes(self) -> np.ndarray: ...
    @property
    def reading(self) -> "Conventions | None": ...


@stored_as("io.Conventions")
@dataclass(frozen=True)
class Conventions:
    """The defaults describe an ordinary table, of which nothing needs to be remembered."""

    missing: tuple[str, ...] | None = None  # the user's marks for a missing value
    sep: str | None = None  # of the text files
    headerless: tuple[str, ...] = ()  # the columns in order, if the files did not name them
    spellings: tuple[tuple[str, str], ...] = ()  # a column, and how its values are spelled
    units: tuple[tuple[str, str], ...] = ()  # a column, and its unit; "" for a currency

    def apply(self, frame: pd.DataFrame, schema: Trained) -> pd.DataFrame:
        """A frame's cells as they would have been read from the training file."""
        kinds = {column.name: column.kind for column in schema.input_columns}
        kinds |= {
            name: "category" if len(schema.classes) else "number" for name in schema.target_names
        }
        spellings, units = dict(self.spellings), dict(self.units)
        frame = frame.copy(deep=False)
        for name in kinds.keys() & set(frame.columns):
            if self.missing or name in spellings or name in units:
                how = (kinds[name], spellings.get(name), units.get(name, ""))
                frame[name] = self._read(frame[name], *how)
        return frame

    def _read(self, column: pd.Series, kind: str, spelling: str | None, unit: str) -> pd.Series:
        marks = self.missing or ()
        if column.dtype.kind in "iu" and kind == "time" and (column > 19000000).all():
            column = column.astype("str")  # as in 20240131
        if column.dtype.kind in "iuf":
            kept = without_marks(pa.array(column), marks, "," if spelling == "," else ".")
            return column.mask(kept.is_null().to_numpy(zero_copy_only=False))
        if pd.api.types.infer_dtype(column) != "string":
            return column.mask(column.isin(marks))
        cells = pc.utf8_trim(pa.array(column.to_numpy(object, na_value=None), pa.string()), PADDING)
        if kind == "category":
            return column.mask(blank_out(cells, marks).is_null().to_numpy(zero_copy_only=False))
        cells = blank_out(cells, ["", *MISSING_VALUES, *marks])
        if kind == "time":
            read = read_dates(cells, spelling or "iso")
        else:
            read = SPELLINGS[spelling or "."](without_unit(cells, unit))
        if read.null_count > cells.null_count:  # another spelling, which the caller will judge
            return column.mask(column.isin(marks))
        return without_marks(read, marks, spelling or ".").to_pandas().set_axis(column.index)


def describe_reading(conventions: Conventions, categories: Sequence[str]) -> dict[str, str]:
    """The `attrs` of a frame that was read. They are text, which pandas can compare and save."""
    if conventions == Conventions() and not categories:
        return {}
    return {_ATTRIBUTE: json.dumps({**asdict(conventions), "categories": list(categories)})}


def conventions_of(frame: Any) -> Conventions | None:
    """How a frame from `read_table` was written, or None if in no unusual way."""
    fields = {name: _tuples(value) for name, value in _description(frame).items()}
    fields.pop("categories", None)
    return None if (found := Conventions(**fields)) == Conventions() else found


def declared_categories(frame: Any) -> list[str]:
    """The columns that a flag or their file declared as categories, whatever they look like."""
    return list(_description(frame).get("categories", ()))


def _description(frame: Any) -> dict[str, Any]:
    attrs = getattr(getattr(frame, "_meta", frame), "attrs", {})
    return dict(json.loads(attrs.get(_ATTRIBUTE, "{}")))


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value
