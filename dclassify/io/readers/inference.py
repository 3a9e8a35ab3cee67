"""From evidence to a reading for each column: a sure one, or an error that names the flag.

A value that can be read in two ways (1,234 or 01/02/2024) follows the flag, else the rest of its
column, else the model's training file, else the table's other columns. It is never guessed.
"""

import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace

import pyarrow as pa

from dclassify.io.messages import listing
from dclassify.io.readers.evidence import Evidence
from dclassify.io.readers.options import ReadOptions
from dclassify.io.readers.readings import DESCRIPTIONS, Reading
from dclassify.io.values.numbers import twin_versions
from dclassify.io.values.spellings import DATE_ORDERS, DECIMALS, SPELLINGS

MOSTLY, OFTEN = 0.9, 0.5
MANY_VALUES = 20


class Judge:
    """Decides the columns of one table. `sep` is its separator, or None if it is not text."""

    def __init__(
        self, evidence: Mapping[str, Evidence], options: ReadOptions, sep: str | None
    ) -> None:
        self.evidence, self.options, self.sep = evidence, options, sep
        self.decimals = (options.decimal,) if options.decimal else DECIMALS
        self.date_orders = (options.date_order,) if options.date_order else DATE_ORDERS
        self.trained = dict(options.trained.spellings)
        # Columns that a model does not use must not sway how its own are read.
        witnesses = evidence.keys() & set(options.expected) if options.expected else evidence
        self.shown = {name: spelling for name in witnesses if (spelling := self._shown_by(name))}

    def infer(self, name: str) -> Reading:
        """The reading of a column about which nothing is known beforehand."""
        evidence = self.evidence[name]
        if not evidence.distinct:
            return Reading("words") if "marks" in evidence.traits else Reading(".", "float64")
        if evidence.fitting(["boolean", "clock"]) or self._holds_durations(name):
            return self.numbers(name)
        if reason := _why_codes(evidence):
            return Reading("words", reason=reason)
        if evidence.fitting(self.decimals):
            if sign := _sign_of_codes(evidence):
                raise ValueError(
                    f"Column {name!r} holds {sign}, which may be codes or amounts. "
                    f"Give --categorical {name!r} or --numeric {name!r}."
                )
            return self.numbers(name)
        if evidence.fitting(self.date_orders) or "year first" in evidence.traits:
            return self.times(name)
        self._suspect(name)
        return Reading("words")

    def infer_quietly(self, name: str) -> Reading:
        """The reading of a column that is only passed along: text wherever there is doubt."""
        with warnings.catch_warnings(action="error"):
            try:
                return self.infer(name)
            except (ValueError, UserWarning):
                return Reading("words")

    def numbers(self, name: str) -> Reading:
        """The reading of a column that must hold numbers."""
        evidence = self.evidence[name]
        if evidence.distinct and evidence.fitting(["boolean"]):
            return self._booleans(name)
        if evidence.distinct and evidence.fitting(["clock"]):  # a model holds these as seconds
            return Reading("clock", "timedelta64[us]", reason=DESCRIPTIONS["clock"])
        if evidence.distinct and self._holds_durations(name):
            return Reading("duration", "timedelta64[us]", reason="length of time", is_shown=True)
        if not (fitting := evidence.fitting(self.decimals)):
            raise ValueError(self._complaint(name, "numbers", DECIMALS, ""))
        if len(evidence.currencies) > 1:
            raise ValueError(
                f"Column {name!r} mixes the currencies {' and '.join(sorted(evidence.currencies))}."
                f" Convert them to one, or give --ignore {name!r}."
            )
        decimal = self._decimal(name) if len(fitting) > 1 and evidence.doubt else fitting[0]
        self._check_numbers(name, decimal)
        traits = evidence.traits
        has_gaps = bool(traits & {"gaps", "marks"} or self.options.missing)
        if "long." in traits and not traits & {"huge.", "not only digits"}:
            return Reading("digits", "Int64" if has_gaps else "int64")
        is_whole = not (has_gaps or traits & {f"fractions{decimal}", f"long{decimal}"})
        dtype = "int64" if is_whole else "float64"
        is_shown = bool(evidence.doubt) or len(fitting) == 1
        reading = Reading(decimal, dtype, reason=DESCRIPTIONS.get(decimal, ""), is_shown=is_shown)
        return replace(reading, unit="%") if "percentages" in traits else reading

    def times(self, name: str) -> Reading:
        """The reading of a column that must hold dates."""
        evidence, orders = self.evidence[name], self.date_orders
        if self.trained.get(name) == "ymd" and evidence.fitting(["ymd"]) and len(orders) > 1:
            orders = ("ymd",)
        elif "year first" in evidence.traits and len(orders) > 1 and name not in self.trained:
            raise ValueError(
                f"The dates of column {name!r} may begin with a year of two digits. "
                "Give --date-order ymd, dmy or mdy."
            )
        if not (fitting := evidence.fitting(orders)):
            raise ValueError(self._complaint(name, "dates such as 2024-01-31", DATE_ORDERS, ""))
        order = self._date_order(name) if len(fitting) > 1 and evidence.doubt else fitting[0]
        is_shown = bool(evidence.doubt) or len(evidence.fitting(DATE_ORDERS)) < 2
        reason = DESCRIPTIONS[order] if is_shown else ""
        return Reading(order, "datetime64[us]", reason=reason, is_shown=is_shown)

    def _holds_durations(self, name: str) -> bool:
        """A value such as 2h 50m shows that 5m is no length or amount."""
        evidence = self.evidence[name]
        is_shown = (
            "several units of time" in evidence.traits or self.trained.get(name) == "duration"
        )
        return is_shown and bool(evidence.fitting(["duration"]))

    def _check_numbers(self, name: str, decimal: str) -> None:
        traits, options = self.evidence[name].traits, self.options
        is_new = not options.decimal and name not in (*self.trained, *options.numeric)
        if decimal == "," and self.sep == "," and is_new and "." in self.shown.values():
            raise ValueError(
                f"Column {name!r} has commas between digits, though others have a decimal point. "
                f"Give --categorical {name!r} for lists or codes, or --numeric {name!r}."
            )
        was_percent = (name, "%") in options.trained.units and name not in options.numeric
        if f"bare above one{decimal}" in traits and ("percentages" in traits or was_percent):
            where = "" if "percentages" in traits else " in training"
            raise ValueError(
                f"Column {name!r} has percentages{where}, and plain numbers above 1, which could "
                "mean 12% or 1200% by 12. Give each value its percent sign."
            )

    def _booleans(self, name: str) -> Reading:
        has_gaps = self.evidence[name].traits & {"gaps", "marks"}
        return Reading("boolean", "boolean" if has_gaps else "bool")

    def _shown_by(self, name: str) -> str | None:
        """The spelling that a column proves to be in use, as its rival cannot read it."""
        for rivals in (DECIMALS, DATE_ORDERS):
            if len(fitting := self.evidence[name].fitting(rivals)) == 1:
                # The number cells of a workbook say nothing about how its text cells were typed.
                return None if fitting == ["."] and not self.sep else fitting[0]
        return None

    def _choices(self, name: str, rivals: Sequence[str]) -> set[str]:
        """The spellings that speak for a column whose own values cannot tell."""
        shown = {other: each for other, each in self.shown.items() if each in rivals}
        trained = {other: each for other, each in self.trained.items() if each in rivals}
        is_resaved = any(trained.get(other, each) != each for other, each in shown.items())
        if not is_resaved and name in trained:
            return {trained[name]}
        return set(shown.values() if shown else trained.values())

    def _decimal(self, name: str) -> str:
        doubt, choices = self.evidence[name].doubt, self._choices(name, DECIMALS)
        assert doubt is not None
        # Where commas separate the fields, the point is the decimal mark.
        usual = {"."} if self.sep == "," or ("." in doubt.value and self.sep != ";") else set()
        separators = {self.sep, self.options.trained.sep} - {None}
        if len(separators) > 1 and not set(DECIMALS).intersection(self.shown.values()):
            choices |= usual  # it was saved in another way than the training file
        if len(choices := choices or usual) == 1:
            return choices.pop()
        raise ValueError(
            f"{doubt.place}: {doubt.value!r} in column {name!r} may have a decimal mark or a "
            "thousands separator. Give --decimal '.' or --decimal ','."
        )

    def _date_order(self, name: str) -> str:
        if len(choices := self._choices(name, DATE_ORDERS)) == 1:
            return choices.pop()
        doubt = self.evidence[name].doubt
        assert doubt is not None
        raise ValueError(
            f"{doubt.place}: {doubt.value!r} in column {name!r} may have the day or the month "
            "first. Give --date-order dmy or --date-order mdy."
        )

    def _suspect(self, name: str) -> None:
        """Speak up before numbers or dates with a few strays are taken for categories."""
        evidence = self.evidence[name]
        as_text = f"--categorical {name!r}"
        for kind, rivals in (("numbers", DECIMALS), ("dates", DATE_ORDERS)):
            share = max(evidence.fits[spelling] for spelling in rivals) / evidence.distinct
            unlike_codes = kind == "dates" or evidence.traits & {"fractions.", "fractions,"}
            if share >= MOSTLY or (share >= OFTEN and unlike_codes):
                raise ValueError(self._complaint(name, kind, rivals, f", or {as_text}"))
            if share >= OFTEN:
                complaint = self._complaint(name, kind, rivals, f", or confirm with {as_text}")
                warnings.warn(f"{complaint} It was read as categories.", stacklevel=2)
                return
        if evidence.distinct > MANY_VALUES and "not only like dates" not in evidence.traits:
            stray = evidence.misfits[self.date_orders[0]]
            raise ValueError(
                f"{stray.place}: column {name!r} seems to hold dates, but {stray.value[:60]!r} is "
                f"in no known spelling. Write them as 2024-01-31 09:30, or give {as_text}."
            )
        if evidence.distinct > MANY_VALUES and evidence.units.total() >= MOSTLY * evidence.distinct:
            # Seats such as 12A are codes, and so are ranks, but 5K and 12MB are quantities.
            are_codes = all(re.fullmatch(r"[A-Za-z]|st|nd|rd|th", unit) for unit in evidence.units)
            are_codes &= not set("kKmMg").issuperset(evidence.units)
            problem = f"Column {name!r} has numbers followed by {listing(evidence.units, 3)}."
            remedy = f"If they are quantities, convert them to one unit; else give {as_text}."
            if "units and fractions" in evidence.traits or not are_codes:
                raise ValueError(f"{problem} {remedy}")

    def _complaint(self, name: str, kind: str, rivals: Sequence[str], remedy: str) -> str:
        evidence = self.evidence[name]
        allowed = self.decimals if rivals == DECIMALS else self.date_orders
        stray = evidence.misfits[max(allowed, key=lambda spelling: evidence.fits[spelling])]
        problem = (
            f"{stray.place}: column {name!r} should hold {kind}, but has {stray.value[:60]!r}."
        )
        if evidence.fitting(rivals):
            flag = "--decimal" if rivals == DECIMALS else "--date-order"
            return f"{problem} That does not agree with {flag} {allowed[0]!r}."
        if rivals == DATE_ORDERS and evidence.fitting(DECIMALS):
            return f"{problem} If these are a spreadsheet's day numbers, format them as dates."
        if any(_can_read(spelling, stray.value) for spelling in rivals):
            problem += " The column mixes two spellings."
        return f"{problem} Correct it, or give --missing {stray.value[:60]!r}{remedy}."


def sole_unit(evidence: Evidence) -> str | None:
    """The unit of a column of many quantities, such as "74 bhp", that all have the same."""
    if len(evidence.units) != 1 or evidence.distinct <= MANY_VALUES:
        return None
    ((unit, count),) = evidence.units.items()
    # 12A beside 12 is a code, and 5k beside 500 is no 5.
    needs_all = len(unit) == 1 or unit.lower() in ("mn", "bn", "million", "billion", "lakh", "cr")
    is_enough = count == evidence.distinct if needs_all else count >= MOSTLY * evidence.distinct
    return unit if is_enough else None


def _can_read(spelling: str, value: str) -> bool:
    return SPELLINGS[spelling](pa.array([value])).null_count == 0


def _sign_of_codes(evidence: Evidence) -> str | None:
    """What leaves it in doubt whether a column of numbers holds codes."""
    if "not only groups of three" not in evidence.traits and evidence.distinct > 1:
        return "digits in equal groups of three"
    twins = "not only versions" not in evidence.traits and twin_versions(evidence.versions)
    return f"both {twins[0]} and {twins[1]}" if twins else None


def _why_codes(evidence: Evidence) -> str | None:
    """Why a column is not numbers, though each of its values could be one."""
    traits, fits = evidence.traits, evidence.fitting(["."])
    if fits and "fractions." in traits:
        return None
    if "leading zeros" in traits:
        return "codes with leading zeros"
    if fits and ("exponents that no program writes" in traits or "not only codes" not in traits):
        return "codes that look like numbers"
    is_long = fits and "huge." in traits and "not only digits" not in traits
    return "codes too long for a number" if is_long else None
