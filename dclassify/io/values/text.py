"""Cells as text: what counts as empty, and the one spelling of a category."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

PADDING = " \t\r\n\0\x1a\xa0\u2007\u202f\u200b\u3000\ufeff"
SPREADSHEET_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!")

# "NA" may be Namibia and "None" a level, so among words only these stand for a missing value.
MISSING_WORDS = ("?", "NULL", "\\N", *SPREADSHEET_ERRORS)
MISSING_VALUES = (
    *MISSING_WORDS,
    *("NA", "N/A", "n/a", "na", "n.a.", "N.A.", "<NA>", "NaN", "nan", "NAN", "NaT"),
    *("null", "Null", "None", "none", "-", "--", "\u2013", "\u2014", ".", ".."),
)

# A spreadsheet would run a text that opens so. CSV results have an apostrophe before it, and before
# a text that already looks guarded, so that taking one off always gives the text back.
OPENS_FORMULA = "'*(?:\\s*[=+\\-@\uff1d\uff0b\uff0d\uff20]|[\t\r])"
FORMULA_GUARD = f"^'({OPENS_FORMULA})"

_NUMERAL = re.compile(r"[+-]?\d+(\.\d*)?([eE][+-]?\d{1,3})?", re.ASCII)


def tidy(text: str) -> str:
    """Remove the differences that nobody sees: padding, kinds of space, line end and accent."""
    text = text.strip(PADDING).replace("\xa0", " ").replace("\r\n", "\n")
    return unicodedata.normalize("NFC", text)


def blank_out(cells: pa.Array, marks: Sequence[str]) -> pa.Array:
    """The cells with null for each that is one of `marks`."""
    marked = pc.is_in(cells, pa.array(marks, cells.type))
    return pc.if_else(marked, None, cells) if marked.true_count else cells


def matches(cells: pa.Array, pattern: str) -> pa.Array:
    """Whether each whole cell fits the pattern."""
    return pc.match_substring_regex(cells, f"^(?:{pattern})$")


def per_distinct(read: Callable[[pa.Array], pa.Array], cells: pa.Array) -> pa.Array:
    """Apply a costly reading once to each distinct value."""
    coded = cells.dictionary_encode()
    return read(coded.dictionary).take(coded.indices)


def without_formula_guard(cells: pa.Array) -> pa.Array:
    """Without that apostrophe, and without the ="007" by which exports keep leading zeros."""
    if pc.starts_with(cells, '="').true_count:
        cells = pc.replace_substring_regex(cells, '^="([^"]*)"$', r"\1")
    if not pc.starts_with(cells, "'").true_count:
        return cells
    return pc.replace_substring_regex(cells, FORMULA_GUARD, r"\1")


def read_words(cells: pa.Array) -> pa.Array:
    """Tidy the cells that need it, which are usually none."""
    unusual = pc.match_substring_regex(cells, r"[^\x20-\x7e]").fill_null(False)
    if not unusual.true_count:
        return cells
    tidied = per_distinct(_each(tidy), cells.filter(unusual))
    return pc.replace_with_mask(cells, unusual, tidied)


def read_codes(cells: pa.Array) -> pa.Array:
    """Numbers meant as categories, among which 12.0 and 12 are the same."""
    return pc.replace_substring_regex(read_words(cells), r"^(-?\d+)\.0+$", r"\1")


def read_booleans(cells: pa.Array) -> pa.Array:
    """True or false in any letter case, and null for anything else."""
    return pc.index_in(pc.ascii_lower(cells), pa.array(["false", "true"])).cast(pa.bool_())


def read_levels(cells: pa.Array, levels: Sequence[str]) -> pa.Array:
    """Spell each cell as the model spells that level.

    On its way through a spreadsheet 007 becomes 7 and True becomes TRUE. A cell that is no level
    is matched to the only level with the same meaning, and is otherwise left as it is.
    """
    known = set(levels)
    meanings = Counter(map(_meaning, levels))
    by_meaning = {_meaning(level): level for level in levels if meanings[_meaning(level)] == 1}

    def spell(cell: str) -> str:
        return cell if cell in known else by_meaning.get(_meaning(cell), tidy(cell))

    return per_distinct(_each(spell), cells)


def _meaning(text: str) -> object:
    text = re.sub(FORMULA_GUARD, r"\1", tidy(text))  # older models have it in their levels
    if _NUMERAL.fullmatch(text):
        return Decimal(text)
    return text.lower() if text.lower() in ("true", "false") else text


def _each(spell: Callable[[str], str]) -> Callable[[pa.Array], pa.Array]:
    return lambda cells: pa.array([spell(cell) for cell in cells.to_pylist()], pa.string())
