"""Dates and times in their common spellings. A time with a zone is converted to UTC."""

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dclassify.io.values.text import matches, per_distinct

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH_NUMBERS = {name: str(number) for number, name in enumerate(MONTHS, 1)}
_MONTH_NUMBERS |= {"q1": "1", "q2": "4", "q3": "7", "q4": "10"}
# Hours from UTC. Names with several meanings, such as CST and IST, are not here.
_ZONES = dict(edt=-4, est=-5, cdt=-5, mdt=-6, mst=-7, pdt=-7, pst=-8, cet=1, cest=2, jst=9)  # noqa: C408

_YEAR, _ANY_YEAR = r"(?P<year>\d{4})", r"(?P<year>\d{4}|\d\d)"
_MONTH, _DAY = r"(?P<month>\d\d?)", r"(?P<day>\d\d?)"
_MONTH_NAME = rf"(?P<month>{'|'.join(MONTHS)})[a-z]{{0,6}}\.?"
# With no day beside it, "Marathon 2024" must not pass for March.
_EXACT_MONTH_NAME = rf"(?P<month>{'|'.join(MONTHS)})(?:r?uary|ch|il|e|y|ust|t|t?ember|ober)?\.?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_ORDINAL = "(?:st|nd|rd|th)?"
_CLOCK = r"(?P<hour>\d\d?)(?P<minutes>:[0-5]\d)(?P<seconds>:[0-5]\d(?:[.,]\d+)?)? ?(?P<half>[ap]m)?"
_ZONE = rf" ?(?:z|utc|gmt)?(?P<zone>[+-]\d\d(?::?\d\d)?|{'|'.join(_ZONES)})?"

_UNAMBIGUOUS = (
    rf"{_YEAR}[-/._年] ?{_MONTH}[-/._月] ?{_DAY}日?",
    rf"{_DAY}\. ?{_MONTH}\. ?{_YEAR}",
    r"(?P<day>\d\d)\.(?P<month>\d\d)\.(?P<year>\d\d)",
    rf"{_WEEKDAY}{_DAY}{_ORDINAL}\.?[-/ ]?{_MONTH_NAME}[-/, ]*{_ANY_YEAR}",
    rf"{_WEEKDAY}{_MONTH_NAME}[- ]{_DAY}{_ORDINAL}[-, ]+{_ANY_YEAR}",
    r"(?P<year>(?:19|20)\d\d)[-/](?P<month>\d\d)(?P<day>)",
    r"(?P<month>\d\d)[-/](?P<year>(?:19|20)\d\d)(?P<day>)",
    rf"{_YEAR}[- ]?(?P<month>q[1-4])(?P<day>)",
    rf"(?P<month>q[1-4])[-/ ]{_YEAR}(?P<day>)",
    rf"{_YEAR}[- ]{_EXACT_MONTH_NAME}(?P<day>)",
    rf"{_EXACT_MONTH_NAME}-(?P<year>\d\d)(?P<day>)",  # Excel's form for a month
    rf"{_EXACT_MONTH_NAME}[- ]{_YEAR}(?P<day>)",
    rf"{_YEAR}[-/ ]{_MONTH_NAME}[-/ ]{_DAY}",
)
_SPELLINGS = {
    "iso": _UNAMBIGUOUS,
    "dmy": (*_UNAMBIGUOUS, f"{_DAY}/{_MONTH}/{_ANY_YEAR}", f"{_DAY}-{_MONTH}-{_ANY_YEAR}"),
    "mdy": (*_UNAMBIGUOUS, f"{_MONTH}/{_DAY}/{_ANY_YEAR}", f"{_MONTH}-{_DAY}-{_ANY_YEAR}"),
    "ymd": (rf"(?P<year>\d\d)[-/.]{_MONTH}[-/.]{_DAY}", *_UNAMBIGUOUS),
}
# Forms that are put into one of those above: 20240131T093000, SAS's 31JAN2024:09:30:00, Db2's
# 09.30.00, and what C's ctime() writes.
_REWRITTEN = {
    r"^((?:19|20)\d\d)(\d\d)(\d\d)$": r"\1-\2-\3",
    r"^(\d{4})(\d\d)(\d\d)[t ](\d\d):?(\d\d):?(\d\d)": r"\1-\2-\3t\4:\5:\6",
    r"(\d{4}):(\d\d:)": r"\1 \2",
    r"^(.{8,})[- ](\d\d)\.(\d\d)\.(\d\d)": r"\1 \2:\3:\4",
    r"^([a-z]{3} [a-z]{3}) +(\d\d?) ([\d:]{8})( \S+)? (\d{4})$": r"\1 \2 \5 \3\4",
}
_DURATION = (
    r"(?:\d+ ?(?:d|days?) ?)?(?:\d+ ?(?:h|hrs?|hours?) ?)?(?:\d+ ?(?:m|mins?|minutes?) ?)?"
    r"(?:\d+(?:\.\d+)? ?(?:s|secs?|seconds?))?|(?:-?\d+ days?,? \+?)?\d+:\d\d:\d\d(?:\.\d+)?"
)
_COULD_BE_DATE = (
    r"(?i).{0,20}\d.{0,20}[-/., 月_a-z].{0,12}\d.{0,30}|[a-z.]{3,9}[- ]\d+|\d{4}[- ][a-z.]+|\d{8}"
)
ISO_MOMENT = r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?)?"
FIRST_YEAR_OF_1900S = 69  # the POSIX rule for two-digit years


def read_dates(cells: pa.Array, order: str) -> pa.Array:
    """Each cell as a timestamp, or null. `order` is "dmy", "mdy" or "ymd", or "iso" for none."""
    if not matches(cells, ISO_MOMENT).false_count:
        return _from_iso(cells)
    return per_distinct(lambda distinct: _from_iso(_to_iso(distinct, order)), cells)


def read_clock_times(cells: pa.Array) -> pa.Array:
    """Each cell such as 9:30 or 2:15:07 PM as the time since midnight, or null."""
    parts = pc.extract_regex(pc.ascii_lower(cells), f"^{_CLOCK}$")
    valid = parts.is_valid()
    if not valid.true_count:
        return pa.nulls(len(cells), pa.duration("us"))
    found = pa.array(_clock(_frame(parts.filter(valid))), pa.string())
    texts = pc.replace_with_mask(pa.nulls(len(cells), pa.string()), valid, found)
    return pa.array(pd.to_timedelta(texts.to_pandas()).dt.as_unit("us"))


def read_durations(cells: pa.Array) -> pa.Array:
    """Each cell such as 2h 50m or 1 day, 2:50:00 as a length of time, or null."""
    texts = pc.if_else(matches(cells, _DURATION), cells, None)
    texts = pc.replace_substring_regex(texts, r"(hr|min|sec)s", r"\1")
    texts = pc.replace_substring_regex(texts, r"d\b|d(\d)", r"D\1")
    return pa.array(pd.to_timedelta(texts.to_pandas(), errors="coerce").dt.as_unit("us"))


def _from_iso(texts: pa.Array) -> pa.Array:
    moments = pd.to_datetime(texts.to_pandas(), format="ISO8601", errors="coerce", utc=True)
    return pa.array(moments.dt.tz_localize(None).dt.as_unit("us"))


def _to_iso(cells: pa.Array, order: str) -> pa.Array:
    iso = pa.nulls(len(cells), pa.string())
    cells = pc.if_else(matches(cells, _COULD_BE_DATE), pc.ascii_lower(cells), None)
    for form, plain in _REWRITTEN.items():
        cells = pc.replace_substring_regex(cells, form, plain)
    for spelling in _SPELLINGS[order]:
        if cells.null_count == len(cells):
            break
        parts = pc.extract_regex(cells, rf"^{spelling}(?:(?:t|,? +| at ){_CLOCK}{_ZONE})?$")
        found = parts.is_valid()
        if found.true_count:
            iso = pc.replace_with_mask(iso, found, _join(_frame(parts.filter(found))))
            cells = pc.if_else(found, None, cells)
    return iso


def _frame(parts: pa.StructArray) -> pd.DataFrame:
    return pa.Table.from_struct_array(parts).to_pandas()


def _join(parts: pd.DataFrame) -> pa.Array:
    year = parts["year"]
    in_1900s = year >= str(FIRST_YEAR_OF_1900S)
    year = year.where(year.str.len() == 4, ("19" + year).where(in_1900s, "20" + year))
    month = parts["month"].replace(_MONTH_NUMBERS)
    day = year + "-" + month.str.zfill(2) + "-" + parts["day"].replace("", "1").str.zfill(2)
    zone = parts["zone"].replace({name: f"{hours:+03}" for name, hours in _ZONES.items()})
    return pa.array(day + "T" + _clock(parts) + zone, pa.string())


def _clock(parts: pd.DataFrame) -> pd.Series:
    hour = parts["hour"].replace("", "0").astype(int)
    hour = hour.where(parts["half"] == "", hour % 12 + 12 * (parts["half"] == "pm"))
    minutes = parts["minutes"].replace("", ":00")
    seconds = parts["seconds"].replace("", ":00").str.replace(",", ".")
    return hour.astype("str").str.zfill(2) + minutes + seconds
