"""Numbers as people write them: 1,234.5 or 1.234,5 or 1 234,5, (12) and 12- for -12, $12, 12%."""

import re
import unicodedata
from collections.abc import Collection, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from dclassify.io.values.text import blank_out, matches, per_distinct

CURRENCY = (
    r"(?:[A-Z]{0,3}\p{Sc}|USD|EUR|GBP|CHF|JPY|CNY|INR|BRL|CAD|AUD|SEK|NOK|DKK|PLN|MXN|ZAR|HKD|SGD"
    r"|NZD|Rs\.?|Rp|kr\.?|Kč|zł)"
)
GLANCE = 64
# A column of amounts soon shows a value that is no version, such as 1.05 or 250.
VERSION = r"(?:\d\d?|20\d\d)(?:\.(?:0|[1-9]\d?))?"

_MULTIPLES = {"k": 3, "m|mn|million": 6, "b|bn|billion": 9}


def read_numbers(cells: pa.Array, decimal: str) -> pa.Array:
    """Each cell as a double, or null if it is no number with this decimal mark."""
    if decimal == "." and (plain := read_plain_numbers(cells)) is not None:
        return plain
    return per_distinct(lambda distinct: _read_dressed(distinct, decimal), cells)


def read_plain_numbers(cells: pa.Array) -> pa.Array | None:
    """The cells as doubles if all are spelled as programs spell them: the quick, usual case."""
    try:
        cells[:GLANCE].cast(pa.float64())  # a failing cast is slow, so fail on a few
        return cells.cast(pa.float64())
    except pa.ArrowInvalid:
        return None


def twin_versions(versions: Collection[str]) -> tuple[str, str] | None:
    """Two versions that would be one number, such as 1.1 and 1.10. People write 1.5 both ways."""
    short = [each for each in versions if each[-2:] in (".1", ".2", ".3", ".4")]
    return min(((each, f"{each}0") for each in short if f"{each}0" in versions), default=None)


def without_unit(cells: pa.Array, unit: str) -> pa.Array:
    """The cells without a unit that follows their numbers."""
    if unit in ("", "%"):  # a percent sign is part of its number
        return cells
    return pc.replace_substring_regex(cells, rf"(\d) ?\Q{unit}\E$", r"\1")


def without_marks(values: pa.Array, missing: Sequence[str], decimal: str) -> pa.Array:
    """Null for each marked value. Among numbers, the mark -999 also stands for -999.0."""
    if not missing:
        return values
    if pa.types.is_string(values.type):
        return blank_out(values, missing)
    if not (pa.types.is_floating(values.type) or pa.types.is_integer(values.type)):
        return values
    marks = read_numbers(pa.array(missing, pa.string()), decimal).drop_null()
    if pa.types.is_floating(values.type):  # -999.9 has another value in single precision
        marks = marks.cast(values.type).cast(pa.float64())
    return pc.if_else(pc.is_in(values.cast(pa.float64(), safe=False), marks), None, values)


def _read_dressed(cells: pa.Array, decimal: str) -> pa.Array:
    text = _in_ascii(cells)
    if pc.match_substring_regex(text, r"\p{Sc}.*[A-Za-z]$").true_count:  # $1.5M
        for letters, exponent in _MULTIPLES.items():
            text = pc.replace_substring_regex(
                text, rf"(\p{{Sc}}.*\d) ?(?i:{letters})$", rf"\1e{exponent}"
            )
    text = _with_leading_sign(text)
    text = pc.if_else(matches(text, _number_pattern(decimal)), text, None)
    thousands = "," if decimal == "." else "."
    text = pc.replace_substring_regex(text, f"[{thousands} ']", "")
    text = pc.replace_substring(pc.replace_substring(text, "%", "e-2"), ",", ".")
    return text.cast(pa.float64())


def _number_pattern(decimal: str) -> str:
    mark = re.escape(decimal)
    groupings = [rf"[1-9]\d{{0,2}}(?:[{gap}]\d{{3}})+" for gap in ",. '" if gap != decimal]
    if decimal == ".":
        groupings.append(r"[1-9]\d?(?:,\d\d)+,\d{3}")  # lakhs and crores
    digits = rf"(?:\d+|{'|'.join(groupings)})(?:{mark}\d*)?|{mark}\d+"
    return rf"[+-]?(?:(?:{digits})(?:[eE][+-]?\d+| ?%)?|(?i:inf|infinity))"


def _in_ascii(cells: pa.Array) -> pa.Array:
    """Replace full-width digits, typographic minus signs and apostrophes, and narrow spaces."""
    unusual = pc.match_substring_regex(cells, r"[\x{FF01}-\x{FF5E}]")
    if unusual.true_count:
        narrow = [unicodedata.normalize("NFKC", cell) for cell in cells.filter(unusual).to_pylist()]
        cells = pc.replace_with_mask(cells, unusual, pa.array(narrow, pa.string()))
    if pc.string_is_ascii(cells).false_count:
        for pattern, plain in (("[\u2212\u2013]", "-"), ("\u2019", "'"), (r"\p{Zs}", " ")):
            cells = pc.replace_substring_regex(cells, pattern, plain)
    return cells


def _with_leading_sign(cells: pa.Array) -> pa.Array:
    cells = pc.replace_substring_regex(cells, r"^\((.+)\)$|^(.+)-$", r"-\1\2")
    return pc.replace_substring_regex(cells, f"^([+-]?){CURRENCY} ?| ?{CURRENCY}$", r"\1")
