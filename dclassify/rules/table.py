"""Between a `RuleSet` and the rule table, which has a line for each condition of each rule."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from dclassify.data.cells import as_seconds, spell
from dclassify.data.schema import (
    CALENDAR_PARTS,
    Column,
    Kind,
    Schema,
    Target,
    listing,
    split_calendar_name,
    suggestion,
)
from dclassify.discrete.wording import time_text
from dclassify.engine import warn
from dclassify.io.values.text import read_levels
from dclassify.rules.bitsets import GAP, NO_CONDITION
from dclassify.rules.files import BOUNDS, OPTIONAL_TESTS, SHARES, Line
from dclassify.rules.ruleset import MAX_RULE_NUMBER, MEASURES, Condition, RuleSet

OTHER_LEVELS = "\0"  # stands for the levels that a rule table does not mention


def rule_table(rules: RuleSet, schema: Schema) -> pd.DataFrame:
    owners, places = np.nonzero(rules.premises != NO_CONDITION)
    cells = [
        (*_name_cells(schema, at), *_test_cells(schema.columns[at], *ends))
        for at, *ends in rules.conditions.listed()
    ]
    conditions = pd.DataFrame(cells, columns=["column", "date_part", "level", *BOUNDS, "missing"])
    unused = [heading for heading in OPTIONAL_TESTS if conditions[heading].isna().all()]
    conditions = conditions.drop(columns=unused)
    table = conditions.iloc[rules.premises[owners, places]].reset_index(drop=True)
    table.insert(0, "rule", rules.numbers[owners])
    table["conclusion"] = schema.classes[rules.conclusions[owners]]
    return table.assign(**dict(zip(MEASURES, rules.measures[owners].T, strict=True)))


def parse_rules(lines: Sequence[Line], schema: Schema) -> RuleSet:
    """The rules, with NaN for each measure that the table leaves empty."""
    reader = _Reader(schema)
    read = []
    for number, own in _by_rule(lines).items():
        found = [reader.condition(line) for line in own]
        rest = (reader.conclusion(_only_line(own, "conclusion")), _measures(own), number)
        if None not in found:
            read.append(([each for each in found if each], *rest))
    if reader.unknown:
        warn(f"{reader.unknown[0]} Rules with such levels match no row, and are left out.")
    premises, conclusions, measures, numbers = zip(*read, strict=True) if read else [()] * 4
    return replace(
        RuleSet.unmeasured(premises, conclusions),
        measures=np.array(measures, np.float64).reshape(-1, len(MEASURES)),
        numbers=np.array(numbers, np.int64),
    )


def implied_schema(lines: Sequence[Line], target: str) -> Schema:
    """The columns, levels and classes that a rule table mentions."""
    kinds: dict[str, Kind] = {}
    levels: dict[str, dict[str, None]] = {}
    tested_for_gaps = dict.fromkeys(_column_name(line) for line in lines if "missing" in line.texts)
    dated = [line for line in lines if "date_part" in line.texts]
    for line in dated:
        kinds |= {line.text("column"): "time", _column_name(line): "number"}
    for line in (line for line in lines if "missing" not in line.texts):
        name = _column_name(line)
        is_time = any(bound in line.texts and bound not in line.numbers for bound in BOUNDS)
        kinds.setdefault(
            name, "category" if "level" in line.texts else "time" if is_time else "number"
        )
        if "level" in line.texts and kinds[name] == "category":
            levels.setdefault(name, {})[line.texts["level"]] = None
    kinds |= {name: "category" for name in tested_for_gaps if name not in kinds}
    columns = tuple(
        # An unknown level would otherwise read as missing.
        Column(name, kind, (*levels.get(name, ()), OTHER_LEVELS), has_other=True)
        if kind == "category" and name in tested_for_gaps
        else Column(name, kind, tuple(levels.get(name, ())))
        for name, kind in kinds.items()
    )
    classes = sorted({line.texts["conclusion"] for line in lines if "conclusion" in line.texts})
    parts = set(map(_column_name, dated))
    inputs = tuple(name for name in kinds if name not in parts)
    return Schema(columns, inputs, True, Target((target,), np.array(classes, object)))


def _name_cells(schema: Schema, position: int) -> tuple[str, str | None]:
    """The input column that a feature comes from, and which part of a date it is, if any."""
    name = schema.columns[position].name
    return (name, None) if name in schema.inputs else split_calendar_name(name)


def _column_name(line: Line) -> str:
    """The schema's name for the feature that a line tests."""
    if (part := line.texts.get("date_part")) is None:
        return line.text("column")
    if part not in CALENDAR_PARTS:
        raise line.error(f"'date_part' must be one of {listing(CALENDAR_PARTS)}, not {part!r}.")
    return f"{line.text('column')} ({part})"


def _test_cells(column: Column, low: float, high: float) -> tuple[Any, ...]:
    """The cells under level, from, to and missing."""
    if math.isinf(low) and math.isinf(high):
        return None, np.nan, np.nan, low == GAP
    if column.kind == "category":
        return column.levels[int(high)], np.nan, np.nan, None
    write = time_text if column.kind == "time" else float
    return None, *(np.nan if math.isinf(end) else write(end) for end in (low, high)), None


def _by_rule(lines: Sequence[Line]) -> dict[int, list[Line]]:
    rules: dict[int, list[Line]] = {}
    for line in lines:
        text, number = line.text("rule"), line.number("rule", math.nan)
        if not (number.is_integer() and 0 <= number < MAX_RULE_NUMBER):
            raise line.error(f"'rule' must be a whole number from 0, not {text!r}.")
        rules.setdefault(int(number), []).append(line)
    return rules


def _only_line(lines: Sequence[Line], heading: str) -> Line:
    """The line that gives a rule's cell. The rule's other lines repeat it or leave it empty."""
    first, *others = [line for line in lines if heading in line.texts] or lines[:1]
    for line in others:
        ours, theirs = (each.numbers.get(heading, each.texts[heading]) for each in (first, line))
        if ours != theirs:
            raise line.error(
                f"rule {line.texts['rule']} has the {heading} {theirs!r} here and {ours!r} on an "
                "earlier line. Make them agree, or give the rules different numbers."
            )
    return first


def _measures(lines: Sequence[Line]) -> list[float]:
    values = []
    for measure in MEASURES:
        line = _only_line(lines, measure)
        value, is_share = line.number(measure, math.nan), measure in SHARES
        if value < 0 or (is_share and value > 1):
            allowed = "between 0 and 1" if is_share else "0 or more"
            raise line.error(f"{measure!r} must be {allowed}, not {line.texts[measure]}.")
        if math.isinf(value) and measure != "conviction":
            raise line.error(f"{measure!r} must be finite, not {line.texts[measure]}.")
        values.append(value)
    return values


class _Reader:
    """Finds the columns, levels and classes that lines name."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._labels = {spell(label): code for code, label in enumerate(schema.classes.tolist())}
        self._positions = {name: at for at, name in enumerate(schema.names)}
        self.unknown: list[str] = []

    def conclusion(self, line: Line) -> int:
        text = line.text("conclusion")
        if (code := _find(text, self._labels)) is None:
            hint = suggestion(text, self._labels) or f" The classes are {listing(self._labels)}."
            raise line.error(f"the conclusion {text!r} is not a class.{hint}")
        return code

    def condition(self, line: Line) -> Condition | None:
        """None if no row of the table has the line's level."""
        position = self._position(line)
        column = self._schema.columns[position]
        has_bound = any(bound in line.texts for bound in BOUNDS)
        if "missing" in line.texts:
            answer = line.texts["missing"].casefold()
            if has_bound or "level" in line.texts or answer not in ("true", "false"):
                raise line.error("'missing' must be true or false, without a level, from or to.")
            return position, GAP if answer == "true" else -math.inf, math.inf
        if column.kind != "category":
            if "level" in line.texts or not has_bound:
                raise line.error(
                    f"{column.name!r} is a {column.kind}. Give from or to, and no level."
                )
            low, high = _bound(line, "from", column), _bound(line, "to", column)
            if not low < high:
                raise line.error("'from' must be below 'to': the condition is from < value <= to.")
            return position, low, high
        if has_bound:
            raise line.error(f"{column.name!r} is a category. Give a level, and no from or to.")
        level = line.text("level")
        if (code := _find(level, column.level_codes)) is not None:
            return position, code - 1.0, float(code)
        if not self.unknown:
            hint = suggestion(level, column.levels)
            self.unknown.append(f"{line.place}: {column.name!r} has no level {level!r}.{hint}")
        return None

    def _position(self, line: Line) -> int:
        name = _column_name(line)
        try:
            return self._positions[name] if name in self._positions else self._schema.position(name)
        except ValueError as error:
            raise line.error(str(error)) from None


def _find(text: str, known: dict[str, int]) -> int | None:
    """The place of a text, also if a spreadsheet has made 7 of 007 or TRUE of True."""
    if text not in known:
        text = read_levels(pa.array([text]), list(known))[0].as_py()
    return known.get(text)


def _bound(line: Line, heading: str, column: Column) -> float:
    if column.kind == "number" or heading not in line.texts:
        return line.number(heading, -math.inf if heading == "from" else math.inf)
    text = line.texts[heading]
    try:
        return float(as_seconds(pd.Series([text]))[0])
    except ValueError:
        raise line.error(
            f"{heading!r} must be a time like 2024-01-31 18:00, not {text!r}."
        ) from None
