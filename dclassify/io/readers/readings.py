"""A `Reading` says how one column is read, and applies that to the cells of any piece."""

from dataclasses import dataclass
from typing import Any

import pandas as pd
import pyarrow as pa

from dclassify.io.values.numbers import without_marks, without_unit
from dclassify.io.values.spellings import DECIMALS, SPELLINGS
from dclassify.io.values.stored_types import as_text, is_compound
from dclassify.io.values.text import (
    MISSING_VALUES,
    MISSING_WORDS,
    blank_out,
    read_codes,
    read_levels,
    read_words,
)

MASKED_DTYPES = (pd.BooleanDtype, pd.Int64Dtype, pd.UInt64Dtype)
DESCRIPTIONS = {
    ",": "decimal comma",
    "dmy": "day before month",
    "mdy": "month before day",
    "ymd": "year first",
    "clock": "time of day",
}


@dataclass(frozen=True)
class Reading:
    """`spelling` is a key of `SPELLINGS`, or "words", "codes", "levels", "digits" or "stored".

    `dtype` is the same in every partition. `reason` is for people. `is_shown` says that the column
    or a flag chose this decimal mark or date order, where another table might use the other.
    """

    spelling: str
    dtype: Any = "str"
    levels: tuple[str, ...] = ()
    reason: str = ""
    is_shown: bool = False
    unit: str = ""
    stored: pa.DataType | None = None  # the type that holds the stored values of all files

    def apply(self, cells: pa.Array, missing: tuple[str, ...] | None) -> pd.Series:
        """The cells as a column. `missing` are the user's marks for a missing value."""
        if self.stored is not None:
            values = without_marks(self._widened(cells), missing or (), ".")
        elif self.spelling in ("words", "codes", "levels"):
            values = self._read_text(as_text(cells), missing)
        else:
            values = self._read_values(as_text(cells), missing or ())
        is_masked = isinstance(dtype := pd.api.types.pandas_dtype(self.dtype), MASKED_DTYPES)
        mapper = {"types_mapper": lambda _: dtype} if is_masked else {}
        return values.to_pandas(**mapper).astype(dtype)

    def _widened(self, cells: pa.Array) -> pa.Array:
        if is_compound(self.stored):
            return cells
        return cells.cast(self.stored, safe=not pa.types.is_floating(self.stored))

    def _read_text(self, cells: pa.Array, missing: tuple[str, ...] | None) -> pa.Array:
        usual = [mark for mark in MISSING_WORDS if mark not in self.levels]
        cells = blank_out(cells, usual if missing is None else missing)
        if self.spelling == "levels":
            return read_levels(cells, self.levels)
        return read_codes(cells) if self.spelling == "codes" else read_words(cells)

    def _read_values(self, cells: pa.Array, missing: tuple[str, ...]) -> pa.Array:
        cells = without_unit(blank_out(cells, [*MISSING_VALUES, *missing]), self.unit)
        if self.spelling == "digits":
            return cells.cast(pa.int64())
        values = SPELLINGS[self.spelling](cells)
        if self.spelling in DECIMALS:
            return without_marks(values, missing, self.spelling)
        return values
