"""A `Reading` says how one column is read, and applies that to the cells of any piece."""

import math
from dataclasses import dataclass
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dclassify.io.readers.evidence import DECIMALS, SPELLINGS
from dclassify.io.values.numbers import without_marks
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
    "clock": "time of day",
}


@dataclass(frozen=True)
class Reading:
    """`spelling` is a key of `SPELLINGS`, or "words", "codes", "levels", "digits" or "stored".

    `dtype` is the same in every partition. `reason` is for people.
    """

    spelling: str
    dtype: Any = "str"
    levels: tuple[str, ...] = ()
    reason: str = ""

    def apply(self, cells: pa.Array, missing: tuple[str, ...] | None) -> pd.Series:
        """The cells as a column. `missing` are the user's marks for a missing value."""
        if self.spelling == "stored":
            values = without_marks(cells, missing or (), ".")
        elif self.spelling in ("words", "codes", "levels"):
            values = self._read_text(_as_text(cells), missing)
        else:
            values = self._read_values(_as_text(cells), missing or ())
        is_masked = isinstance(dtype := pd.api.types.pandas_dtype(self.dtype), MASKED_DTYPES)
        return values.to_pandas(types_mapper=lambda _: dtype if is_masked else None).astype(dtype)

    def _read_text(self, cells: pa.Array, missing: tuple[str, ...] | None) -> pa.Array:
        usual = [mark for mark in MISSING_WORDS if mark not in self.levels]
        cells = blank_out(cells, usual if missing is None else missing)
        if self.spelling == "levels":
            return read_levels(cells, self.levels)
        return read_codes(cells) if self.spelling == "codes" else read_words(cells)

    def _read_values(self, cells: pa.Array, missing: tuple[str, ...]) -> pa.Array:
        cells = blank_out(cells, [*MISSING_VALUES, *missing])
        if self.spelling == "digits":
            return cells.cast(pa.int64())
        values = SPELLINGS[self.spelling](cells)
        if self.spelling in DECIMALS:
            return without_marks(values, missing, self.spelling)
        return values


def _as_text(cells: pa.Array) -> pa.Array:
    """Stored values spelled as a schema spells levels: whole numbers without a point."""
    if pa.types.is_boolean(cells.type):
        return pc.if_else(cells, "True", "False")
    if pa.types.is_floating(cells.type):
        coded = cells.dictionary_encode()
        spelled = [_spell_number(number) for number in coded.dictionary.to_pylist()]
        return pa.array(spelled, pa.string()).take(coded.indices)
    return cells.cast(pa.string())


def _spell_number(number: float) -> str | None:
    return None if math.isnan(number) else str(int(number) if number.is_integer() else number)
