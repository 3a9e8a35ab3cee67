"""From evidence to a reading for each column: a sure one, or an error that names the flag.

A value that can be read in two ways (1,234 or 01/02/2024) follows the flag, else the rest of its
column, else the table's other columns. It is never guessed silently.
"""

import warnings
from collections.abc import Iterable, Mapping, Sequence

import pyarrow as pa

from dclassify.io.readers.evidence import DATE_ORDERS, DECIMALS, SPELLINGS, Evidence
from dclassify.io.readers.options import ReadOptions
from dclassify.io.readers.readings import DESCRIPTIONS, Reading

MOSTLY, OFTEN = 0.9, 0.5
MANY_VALUES = 20


class Judge:
    """Decides the columns of one table. `sep` is its separator, or None for a workbook."""

    def __init__(
        self, evidence: Mapping[str, Evidence], options: ReadOptions, sep: str | None
    ) -> None:
        self.evidence, self.options, self.sep = evidence, options, sep
        self.decimals = (options.decimal,) if options.decimal else DECIMALS
        self.date_orders = (options.date_order,) if options.date_order else DATE_ORDERS
        self.shown = _shown(evidence.values())

    def infer(self, name: str) -> Reading:
        """The reading of a column about which nothing is known beforehand."""
        evidence = self.evidence[name]
        if not evidence.distinct:
            return Reading("words") if "marks" in evidence.traits else Reading(".", "float64")
        if evidence.fitting(["boolean", "clock"]):
            return self.numbers(name)
        if _holds_codes(evidence):
            return Reading("words", reason="codes with leading zeros")
        if evidence.fitting(self.decimals):
            if "huge." in evidence.traits and "not only digits" not in evidence.traits:
                return Reading("words", reason="codes too long for a number")
            return self.numbers(name)
        if evidence.fitting(self.date_orders):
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
        if not (fitting := evidence.fitting(self.decimals)):
            raise ValueError(self._complaint(name, "numbers", DECIMALS, ""))
        if len(evidence.currencies) > 1:
            raise ValueError(
                f"Column {name!r} mixes the currencies {' and '.join(sorted(evidence.currencies))}."
                f" Convert them to one, or give --ignore {name!r}."
            )
        decimal = self._decimal(name) if len(fitting) > 1 and evidence.doubt else fitting[0]
        if decimal == "," and self.sep and not self.options.decimal and "." in self.shown:
            warnings.warn(
                f"Column {name!r} was read with a decimal comma, though others have a point. "
                f"If it holds lists or codes, give --categorical {name!r}.",
                stacklevel=2,
            )
        traits = evidence.traits
        if {"percentages", f"bare above one{decimal}"} <= traits:
            warnings.warn(
                f"Column {name!r} mixes percentages and plain numbers. It was read as written: "
                "12% as 0.12, and 12 as 12. If all are percentages, give each its sign.",
                stacklevel=2,
            )
        has_gaps = bool(traits & {"gaps", "marks"} or self.options.missing)
        if "long." in traits and not traits & {"huge.", "not only digits"}:
            return Reading("digits", "Int64" if has_gaps else "int64")
        is_whole = not (has_gaps or traits & {f"fractions{decimal}", f"long{decimal}"})
        dtype = "int64" if is_whole else "float64"
        return Reading(decimal, dtype, reason=DESCRIPTIONS.get(decimal, ""))

    def times(self, name: str) -> Reading:
        """The reading of a column that must hold dates."""
        evidence = self.evidence[name]
        if not (fitting := evidence.fitting(self.date_orders)):
            raise ValueError(self._complaint(name, "dates such as 2024-01-31", DATE_ORDERS, ""))
        order = self._date_order(name) if len(fitting) > 1 and evidence.doubt else fitting[0]
        matters = evidence.doubt or len(evidence.fitting(DATE_ORDERS)) == 1
        return Reading(order, "datetime64[us]", reason=DESCRIPTIONS[order] if matters else "")

    def _booleans(self, name: str) -> Reading:
        has_gaps = self.evidence[name].traits & {"gaps", "marks"}
        return Reading("boolean", "boolean" if has_gaps else "bool")

    def _decimal(self, name: str) -> str:
        doubt = self.evidence[name].doubt
        assert doubt is not None
        # The number cells of a workbook say nothing about how its text cells were typed.
        shown = self.shown.intersection(DECIMALS if self.sep else [","])
        if len(shown) == 1:
            return shown.pop()
        if not shown and "." in doubt.value and self.sep != ";":
            return "."
        question = (
            f"{doubt.place}: {doubt.value!r} in column {name!r} may have a decimal mark or a "
            "thousands separator."
        )
        if not shown and self.sep == ",":
            warnings.warn(
                f"{question} Took it for thousands; else give --decimal ','.", stacklevel=2
            )
            return "."
        raise ValueError(f"{question} Give --decimal '.' or --decimal ','.")

    def _date_order(self, name: str) -> str:
        if len(shown := self.shown.intersection(DATE_ORDERS)) == 1:
            return shown.pop()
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
        if "units" in evidence.traits and evidence.distinct > MANY_VALUES:
            warnings.warn(
                f"Column {name!r} was read as categories, as its numbers have letters after them, "
                f"such as {evidence.misfits['.'].value!r}. Remove those, or give {as_text}.",
                stacklevel=2,
            )

    def _complaint(self, name: str, kind: str, rivals: Sequence[str], remedy: str) -> str:
        evidence = self.evidence[name]
        allowed = [spelling for spelling in rivals if spelling in self.decimals + self.date_orders]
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


def _shown(columns: Iterable[Evidence]) -> set[str]:
    """The spellings that some column proves to be in use, as their rival cannot read it."""
    fitting = (column.fitting(rivals) for column in columns for rivals in (DECIMALS, DATE_ORDERS))
    return {spellings[0] for spellings in fitting if len(spellings) == 1}


def _can_read(spelling: str, value: str) -> bool:
    return SPELLINGS[spelling](pa.array([value])).null_count == 0


def _holds_codes(evidence: Evidence) -> bool:
    return "leading zeros" in evidence.traits and not (
        evidence.fitting(["."]) and "fractions." in evidence.traits
    )
