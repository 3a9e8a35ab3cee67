"""What the values of a column say about its type, piece by piece.

Every cell of every piece is looked at, so a type that shows only late is not missed. Only counts
and a few examples cross the network.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from dclassify.io.readers.pieces import Cells, Piece
from dclassify.io.values.dates import read_clock_times, read_dates
from dclassify.io.values.numbers import CURRENCY, GLANCE, read_numbers, read_plain_numbers
from dclassify.io.values.text import MISSING_VALUES, blank_out, matches, read_booleans

SPELLINGS: dict[str, Callable[[pa.Array], pa.Array]] = {
    ".": partial(read_numbers, decimal="."),
    ",": partial(read_numbers, decimal=","),
    "dmy": partial(read_dates, order="dmy"),
    "mdy": partial(read_dates, order="mdy"),
    "boolean": read_booleans,
    "clock": read_clock_times,
}
DECIMALS, DATE_ORDERS = (".", ","), ("dmy", "mdy")
EXACT_DOUBLES, INT64_LIMIT = 2.0**53, 2.0**63

_TOTAL = r"(?i:(?:grand |sub)?totals?|sum|average):?"
_WITH_UNIT = r"-?\d[\d.,]* ?[^\d\s]{1,5}"
_THOUSANDS = r"[+-]?[1-9]\d{0,2}\.\d{3}(?:[eE].*)?"


@dataclass(frozen=True)
class Example:
    """A cell, and the way back to it."""

    value: str
    piece: Piece
    record: int

    @property
    def place(self) -> str:
        return self.piece.locate(self.record)


@dataclass
class Evidence:
    """Counts are of distinct values within pieces, so one frequent stray word counts little.

    `fits` and `misfits` are by spelling; a spelling with no misfit reads the whole column.
    `doubt` is a value that two spellings read differently. `traits` are listed in `_traits`.
    """

    distinct: int = 0
    fits: dict[str, int] = field(default_factory=dict)
    misfits: dict[str, Example] = field(default_factory=dict)
    doubt: Example | None = None
    traits: set[str] = field(default_factory=set)
    currencies: set[str] = field(default_factory=set)

    def absorb(self, later: "Evidence") -> None:
        """Add the evidence of a later piece, keeping the earliest examples."""
        self.distinct += later.distinct
        for spelling, count in later.fits.items():
            self.fits[spelling] = self.fits.get(spelling, 0) + count
        self.misfits = later.misfits | self.misfits
        self.doubt = self.doubt or later.doubt
        self.traits |= later.traits
        self.currencies |= later.currencies

    def fitting(self, spellings: Sequence[str]) -> list[str]:
        """Those of the spellings that read every value."""
        return [spelling for spelling in spellings if spelling not in self.misfits]


@dataclass
class Findings:
    """The evidence of one piece."""

    n_rows: int
    columns: dict[str, Evidence]
    remarks: list[str]


def examine(piece: Piece, names: Sequence[str], missing: Sequence[str]) -> Findings:
    """Read a piece and weigh the named columns. `missing` adds to the usual marks."""
    cells = piece.read()
    columns = {name: _weigh(name, cells, piece, missing) for name in names}
    return Findings(len(cells.records), columns, [*cells.remarks, *_totals(cells, piece)])


def _totals(cells: Cells, piece: Piece) -> list[str]:
    """A remark if the last row, and no other, is headed as a spreadsheet's sum is."""
    first = next(iter(cells.columns.values()))
    if not (
        len(first) and pa.types.is_string(first.type) and matches(first[-1:], _TOTAL).true_count
    ):
        return []
    if pc.equal(first, first[-1]).true_count > 1:
        return []
    return [
        f"{piece.locate(int(cells.records[-1]))} begins with {first[-1].as_py()!r}, and was read "
        "as a row. If it sums up the others, remove it."
    ]


def _weigh(name: str, cells: Cells, piece: Piece, missing: Sequence[str]) -> Evidence:
    written = cells.columns[name].cast(pa.string())
    column = blank_out(written, [*MISSING_VALUES, *missing])

    def example(values: pa.Array, where: pa.Array) -> Example:
        value = values[pc.index(where, True).as_py()]
        return Example(value.as_py(), piece, int(cells.records[pc.index(column, value).as_py()]))

    evidence = Evidence()
    if column.null_count:
        evidence.traits.add("marks" if column.null_count > written.null_count else "gaps")
    values = _telling_values(column.drop_null())
    evidence.distinct = len(values)
    if not len(values):
        return evidence
    readings = _read_every_way(values)
    for spelling, read in readings.items():
        evidence.fits[spelling] = len(read) - read.null_count
        if read.null_count:
            evidence.misfits[spelling] = example(values, read.is_null())
    for one, other in (DECIMALS, DATE_ORDERS):
        if evidence.fits[one] and evidence.fits[other]:
            differs = pc.not_equal(readings[one], readings[other])
            evidence.doubt = example(values, differs) if differs.true_count else evidence.doubt
    evidence.traits |= _traits(values, readings)
    evidence.currencies = _currencies(values)
    return evidence


def _telling_values(values: pa.Array) -> pa.Array:
    """The distinct values, or just the first few if those settle a column of plain decimals."""
    first = values[:GLANCE].unique()
    settled = (
        len(first) > GLANCE // 2
        and matches(first, r"-?(?:0\.\d*[1-9]|\d+\.(?:\d?|\d{3,})[1-9])").true_count
        and read_plain_numbers(values) is not None
    )
    return first if settled else values.unique()


def _read_every_way(values: pa.Array) -> dict[str, pa.Array]:
    """Numbers, dates, booleans and times exclude each other, which spares most of the attempts."""
    readings: dict[str, pa.Array] = dict.fromkeys(SPELLINGS, pa.nulls(len(values)))
    if (plain := read_plain_numbers(values)) is not None:
        pointed = pc.match_substring(values, ".")
        if not pointed.true_count or matches(values.filter(pointed), _THOUSANDS).false_count:
            return readings | {".": plain, ",": pc.if_else(pointed, None, plain)}
    for family in (DECIMALS, ("boolean",), DATE_ORDERS, ("clock",)):
        readings |= {spelling: SPELLINGS[spelling](values) for spelling in family}
        if any(readings[spelling].null_count == 0 for spelling in family):
            break
    return readings


def _traits(values: pa.Array, readings: dict[str, pa.Array]) -> set[str]:
    digits = pc.ascii_is_decimal(pc.ascii_ltrim(values, "-"))
    padded = pc.and_(pc.starts_with(values, "0"), pc.not_equal(values, "0"))
    percentages = pc.match_substring(values, "%")
    found = {
        "percentages": percentages.true_count,
        "leading zeros": pc.and_(padded, digits).true_count,
        "not only digits": digits.false_count,
        "units": readings["."].null_count and not matches(values, _WITH_UNIT).false_count,
    }
    for decimal in DECIMALS:
        numbers = readings[decimal]
        if numbers.null_count < len(numbers):
            largest = pc.max(pc.abs(numbers)).as_py()
            found[f"fractions{decimal}"] = pc.not_equal(pc.floor(numbers), numbers).true_count
            above_one = pc.and_not(pc.greater(pc.abs(numbers), 1), percentages)
            found[f"bare above one{decimal}"] = above_one.true_count
            found[f"long{decimal}"] = largest >= EXACT_DOUBLES
            found[f"huge{decimal}"] = largest >= INT64_LIMIT
    return {trait for trait, present in found.items() if present}


def _currencies(values: pa.Array) -> set[str]:
    signs = pc.extract_regex(values, f"(?P<sign>{CURRENCY})").drop_null()
    return set(signs.field("sign").unique().to_pylist())
