"""What the values of a column say about its type, piece by piece.

Every cell of every piece is looked at, so a type that shows only late is not missed. Only counts
and a few examples cross the network.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from dclassify.io.readers.pieces import Cells, Piece
from dclassify.io.values.dates import ISO_MOMENT
from dclassify.io.values.numbers import CURRENCY, GLANCE, VERSION, read_plain_numbers, without_unit
from dclassify.io.values.spellings import DATE_ORDERS, DECIMALS, SPELLINGS
from dclassify.io.values.text import MISSING_VALUES, blank_out, matches

EXACT_DOUBLES, INT64_LIMIT = 2.0**53, 2.0**63
MOST_UNITS = 8

_LETTER = "[A-Za-z°µÀ-\u2030\u2100-\ud7ff]"  # roughly; Arrow takes 10 ms to compile the exact class
_UNIT = rf"(?:{_LETTER}|/)[^\d\s]{{0,7}}(?: [a-z]{{1,4}})?|[ck]?m[23]"
_WITH_UNIT = rf"^-?\p{{Sc}}?\d[\d.,]* ?(?P<unit>{_UNIT})$"
_THOUSANDS = r"[+-]?[1-9]\d{0,2}\.\d{3}(?:[eE].*)?"
_LIKE_DATE = (  # in any spelling or language, known or not
    r"(?:[\d:]+ |[^\d ]+day,? )?(?:(?:19|20)\d\d(?:-W\d\d|[-/. ][01]\d[-/. ][0-3]\d)"
    rf"|[0-3]?\d(?:[-/. ][0-3]?\d[-/. ]|\.?[- ](?:de )?{_LETTER}+\.?[- ](?:de )?)(?:19|20)\d\d)"
    r"(?:[ T]\d\d?(?:[:.h]\d\d.{0,30}| ?[AaPp][Mm])?)?"
)
# Traits that one value is enough for, and those that it takes away.
_ANY_MATCHES = {
    "leading zeros": r"0\d+(?:[eE]\d+)?",
    "exponents that no program writes": r"\d\d+[eE]\d+",
    "percentages": r".*%.*",
    "commas": r".*,.*",
    "units and fractions": rf"-?[\d.,]*\d[.,]\d+ ?{_LETTER}.*|\p{{Sc}}.*",
    "several units of time": r"\d+ ?[dhm][a-z]*,? ?\+?\d.*",
}
_ALL_MATCH = {
    "not only digits": r"-?\d+",
    "not only codes": r"\d+E\d+|\+\d{9,}",  # rooms such as 2E4, and telephone numbers
    "not only groups of three": r"\d{3}(?:[ .]\d{3}){2,}|\d\d?(?:\.[12]\d\d){3}",  # or IPv4
    "not only plain": rf"[+-]?\d*\.?\d*(?:[eE][+-]?\d+)?|{ISO_MOMENT}",
    "not only like dates": _LIKE_DATE,
    "not only versions": VERSION,
}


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
    units: Counter[str] = field(default_factory=Counter)  # the words that follow numbers
    versions: set[str] = field(default_factory=set)  # of the pieces that hold nothing else

    def absorb(self, later: "Evidence") -> None:
        """Add the evidence of a later piece, keeping the earliest examples."""
        self.distinct += later.distinct
        for spelling, count in later.fits.items():
            self.fits[spelling] = self.fits.get(spelling, 0) + count
        self.misfits = later.misfits | self.misfits
        self.doubt = self.doubt or later.doubt
        self.traits |= later.traits
        self.currencies |= later.currencies
        self.units += later.units
        self.versions |= later.versions

    def fitting(self, spellings: Sequence[str]) -> list[str]:
        """Those of the spellings that read every value."""
        return [spelling for spelling in spellings if spelling not in self.misfits]


@dataclass
class Findings:
    """The evidence of one piece."""

    n_rows: int
    columns: dict[str, Evidence]
    remarks: list[str]


def examine(
    piece: Piece, kinds: Mapping[str, str | None], units: Mapping[str, str], missing: Sequence[str]
) -> Findings:
    """Read a piece and weigh the columns in `kinds`. `missing` adds to the usual marks."""
    cells = piece.read(kinds)
    columns = {
        name: _weigh(name, cells, piece, kind, units.get(name, ""), missing)
        for name, kind in kinds.items()
    }
    return Findings(len(cells.records), columns, cells.remarks)


def _weigh(
    name: str, cells: Cells, piece: Piece, kind: str | None, unit: str, missing: Sequence[str]
) -> Evidence:
    written = cells.columns[name].cast(pa.string())
    column = without_unit(blank_out(written, [*MISSING_VALUES, *missing]), unit)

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
    are_words = not pc.match_substring_regex(values, "[0-9\uff10-\uff19]|(?i:inf)").true_count
    readings = _read_every_way(values, kind, are_words)
    for spelling, read in readings.items():
        evidence.fits[spelling] = len(read) - read.null_count
        if read.null_count:
            evidence.misfits[spelling] = example(values, read.is_null())
    if are_words:
        evidence.traits.update(_ALL_MATCH)
        return evidence
    for one, other in (DECIMALS, DATE_ORDERS):
        if evidence.fits[one] and evidence.fits[other]:
            differs = pc.not_equal(readings[one], readings[other])
            evidence.doubt = example(values, differs) if differs.true_count else evidence.doubt
    evidence.traits |= _traits(values, readings)
    if "not only versions" not in evidence.traits:
        evidence.versions = set(values.to_pylist())
    if "not only plain" in evidence.traits:
        evidence.currencies = set(_extracted(values, f"(?P<sign>{CURRENCY})"))
    if readings["."].null_count and readings[","].null_count:
        evidence.units = Counter(dict(_extracted(values, _WITH_UNIT).most_common(MOST_UNITS)))
    return evidence


def _telling_values(values: pa.Array) -> pa.Array:
    """The distinct values, or just the first few if those settle a column of plain decimals."""
    first = values[:GLANCE].unique()
    settled = (
        len(first) > GLANCE // 2
        and matches(first, r"-?(?:0\.\d*[1-9]|\d+\.(?:\d?|\d{3,})[1-9])").true_count
        and matches(first, VERSION).false_count
        and read_plain_numbers(values) is not None
    )
    return first if settled else values.unique()


def _read_every_way(values: pa.Array, kind: str | None, are_words: bool) -> dict[str, pa.Array]:
    """Numbers, dates, booleans and times exclude each other, which spares most of the attempts."""
    readings: dict[str, pa.Array] = dict.fromkeys(SPELLINGS, pa.nulls(len(values)))
    if are_words:
        return readings | {"boolean": SPELLINGS["boolean"](values)}
    if kind != "time" and (plain := read_plain_numbers(values)) is not None:
        pointed = pc.match_substring(values, ".")
        if not pointed.true_count or matches(values.filter(pointed), _THOUSANDS).false_count:
            return readings | {".": plain, ",": pc.if_else(pointed, None, plain)}
    for family in (DECIMALS, ("boolean",), (*DATE_ORDERS, "ymd"), ("clock", "duration")):
        readings |= {spelling: SPELLINGS[spelling](values) for spelling in family}
        if kind != "time" and any(readings[spelling].null_count == 0 for spelling in family):
            break
    return readings


def _traits(values: pa.Array, readings: dict[str, pa.Array]) -> set[str]:
    found = {name: matches(values, form).true_count for name, form in _ANY_MATCHES.items()}
    found |= {name: matches(values, form).false_count for name, form in _ALL_MATCH.items()}
    if (
        not readings["ymd"].null_count
        and matches(values, r"\d\d[-/]\d\d[-/]\d\d(?: .*)?").true_count
    ):
        # In 24-01-31, the year is the field that varies less than the day.
        first, last = (len(pc.utf8_slice_codeunits(values, at, at + 2).unique()) for at in (0, 6))
        found["year first"] = first < last
    percentages = pc.match_substring(values, "%")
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


def _extracted(values: pa.Array, pattern: str) -> Counter[str]:
    """How often the pattern's one group takes each text."""
    (texts,) = pc.extract_regex(values, pattern).drop_null().flatten()
    return Counter(texts.to_pylist())
