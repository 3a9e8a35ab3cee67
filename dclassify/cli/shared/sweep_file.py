"""A sweep file: TOML that names a table, the folds, and models with their grids."""

import tomllib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from dclassify.cli.shared.functions import function_or_text
from dclassify.cli.shared.messages import suggestion
from dclassify.cli.shared.models import WORDS, ModelChoice
from dclassify.cli.shared.reading import Reader
from dclassify.cli.shared.targets import TASKS, Targets

MAX_BYTES = 2**20

TEXT, TEXTS, WHOLE, NUMBER = "text", "text or a list of texts", "a whole number", "a number"
FLAG, TABLE, TABLES = "true or false", "a table", "one or more [[candidates]] tables"
TIME = "a column's name, or true for the order of the rows"
LABEL, GAP = "a label", 'a number, or a duration such as "7D"'
_TYPES: dict[str, tuple[type, ...]] = {
    TEXT: (str,),
    TEXTS: (str,),
    WHOLE: (int,),
    NUMBER: (int, float),
    FLAG: (bool,),
    TIME: (str, bool),
    LABEL: (str, int, float, bool),
    GAP: (str, int, float),
    TABLE: (dict,),
    TABLES: (),
}
_ITEM_TYPES = {TEXTS: str, TABLES: dict}

_SEARCH_KEYS = {
    "scoring": TEXTS,
    "pos_label": LABEL,
    "search": TEXT,
    "n_iter": WHOLE,
    "factor": NUMBER,
    "integrate": WHOLE,
}
_KEYS = _SEARCH_KEYS | {
    "data": TEXT,
    "target": TEXTS,
    "weight": TEXT,
    "task": TEXT,
    "seed": WHOLE,
    "checkpoint": TEXT,
    "read": TABLE,
    "folds": TABLE,
    "candidates": TABLES,
}
_FOLD_KEYS = {
    "n_folds": WHOLE,
    "repeats": WHOLE,
    "stratified": FLAG,
    "groups": TEXT,
    "time": TIME,
    "gap": GAP,
}
_READ_KEYS = {
    **dict.fromkeys(["sep", "decimal", "date_order", "encoding", "sheet", "quote"], TEXT),
    **dict.fromkeys(["missing", "categorical", "numeric", "ignore"], TEXTS),
    **dict.fromkeys(["dates", "columns", "filters"], TEXTS),
    "header_row": WHOLE,
    "no_header": FLAG,
}
_CANDIDATE_KEYS = {"model": TEXT, "base": TEXTS, "grid": TABLE}


@dataclass(frozen=True)
class SweepFile:
    """The file's entries, whose names and types have been checked."""

    path: str
    entries: dict[str, Any]

    @classmethod
    def read(cls, path: str) -> "SweepFile":
        with Path(path).open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        with _blaming(path):
            entries = _checked(_parse(content), _KEYS, required=("target", "candidates"))
            if entries.get("task", TASKS[0]) not in TASKS:
                raise ValueError(
                    f"No task {entries['task']!r}. {suggestion(entries['task'], TASKS)}"
                )
            for name, keys in {"folds": _FOLD_KEYS, "read": _READ_KEYS}.items():
                with _blaming(f"[{name}]"):
                    entries[name] = _checked(entries.get(name, {}), keys)
            for place, entry in enumerate(entries["candidates"]):
                with _blaming(f"candidate {place + 1}"):
                    entries["candidates"][place] = _checked(entry, _CANDIDATE_KEYS, ("model",))
        return cls(path, entries)

    def address(self, key: str) -> str | None:
        """A path in the file counts from the file's folder."""
        given = self.entries.get(key)
        if given is None or "://" in given:
            return given
        return str(Path(self.path).parent / Path(given).expanduser())

    def reader(self, flags: Reader) -> Reader:
        given = {name: value for name, value in vars(flags).items() if value}
        return Reader(**self.entries["read"] | given)

    def targets(self) -> Targets:
        return Targets(self.entries["target"], self.entries.get("weight"), self.entries.get("task"))

    def tasks(self) -> list[str]:
        """Those that every candidate can do."""
        with _blaming(self.path):
            possible = [choice.tasks() for choice in self._choices()]
        return [task for task in TASKS if all(task in each for each in possible)]

    def build(self, task: str, columns: list[str]) -> Any:
        from dclassify import Folds, Sweep
        from dclassify.io.readers.names import find_column

        with _blaming(self.path):
            folds = dict(self.entries["folds"])
            for key in folds.keys() & {"groups", "time"}:
                if isinstance(folds[key], str):
                    folds[key] = find_column(folds[key], columns, f"[folds] {key}")
            pairs = [self._pair(place, task) for place in range(len(self._choices()))]
            options = {key: self.entries[key] for key in _SEARCH_KEYS if key in self.entries}
            if "scoring" in options:
                options["scoring"] = list(map(self._function_or_text, options["scoring"]))
            sweep = Sweep(pairs, cv=Folds(**folds), random_state=self._seed, **options)
            sweep._check_parameters()
        return sweep

    @property
    def _seed(self) -> int:
        return self.entries.get("seed", 0)

    def _function_or_text(self, text: str) -> Any:
        """In `module:function`, a file beside this one comes before any other module."""
        module, colon, name = text.rpartition(":")
        file = Path(self.path).parent / f"{module.removesuffix('.py')}.py"
        return function_or_text(f"{file}:{name}" if colon and file.is_file() else text)

    def _value(self, given: Any) -> Any:
        if type(given) is not str:
            return given
        return WORDS[given.lower()] if given.lower() in WORDS else self._function_or_text(given)

    def _choices(self) -> list[ModelChoice]:
        entries = self.entries["candidates"]
        return [
            ModelChoice(each["model"], each.get("base", ()), seed=self._seed) for each in entries
        ]

    def _pair(self, place: int, task: str) -> tuple[Any, dict[str, Any]]:
        from dclassify.selection.candidates import as_spaces

        with _blaming(f"candidate {place + 1}"):
            given = self.entries["candidates"][place].get("grid", {})
            pair = self._choices()[place].build(task), dict(_grid(given, self._value))
            as_spaces([pair])
        return pair


@contextmanager
def _blaming(place: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, click.UsageError) as error:
        raise ValueError(f"{place}: {error}") from error


def _parse(content: bytes) -> dict[str, Any]:
    if len(content) > MAX_BYTES:
        raise ValueError("A sweep file is at most 1 MiB. Name the table inside it, as data.")
    try:
        return tomllib.loads(content.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise ValueError("A sweep file is TOML text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        hint = " Put a path with backslashes in single quotes." if b"\\" in content else ""
        raise ValueError(f"This is not valid TOML: {error}.{hint}") from None
    except RecursionError:
        raise ValueError("Its lists or tables are nested too deeply.") from None


def _checked(table: dict[str, Any], kinds: Mapping[str, str], required: Any = ()) -> dict[str, Any]:
    """The table, with a list wherever one is allowed."""
    checked = {}
    for key, value in table.items():
        if key not in kinds:
            misplaced = key in _KEYS and f"Put {key} above the first [table]."
            raise ValueError(f"There is no key {key!r}. {misplaced or suggestion(key, kinds)}")
        kind = kinds[key]
        item_types = set(map(type, value)) if isinstance(value, list) else set()
        if type(value) not in _TYPES[kind] and item_types != {_ITEM_TYPES.get(kind)}:
            raise ValueError(f"{key} must be {kind}, not {repr(value)[:60]}.")
        checked[key] = [value] if kind == TEXTS and isinstance(value, str) else value
    for key in required:
        if key not in checked:
            raise ValueError(f"{key} is missing. It must be {kinds[key]}.")
    return checked


def _grid(
    table: dict[str, Any], read: Callable[[Any], Any], prefix: str = ""
) -> Iterator[tuple[str, Any]]:
    """`estimator.max_depth`, which TOML reads as a nested table, means `estimator__max_depth`."""
    for name, given in table.items():
        if name == "estimator":
            if not isinstance(given, dict):
                raise ValueError("Name an ensemble's member with base, outside the grid.")
            yield from _grid(given, read, f"{prefix}estimator__")
        elif isinstance(given, dict) and name not in ("class_weight", "update_coefficient"):
            yield prefix + name, _distribution(name, given)
        else:
            values = given if isinstance(given, list) else [given]
            yield prefix + name, list(map(read, values))


def _distribution(name: str, table: dict[str, Any]) -> Any:
    from scipy import stats

    match list(table.items()):
        case [("uniform", [int() | float() as low, int() | float() as high])] if (
            -1e300 < low < high < 1e300
        ):
            return stats.uniform(low, high - low)
        case [("log_uniform", [int() | float() as low, int() | float() as high])] if (
            0 < low < high < 1e300
        ):
            return stats.loguniform(low, high)
        case [("integers", [int(low), int(high)])] if -1e15 < low <= high < 1e15:
            return stats.randint(low, high + 1)
    raise ValueError(
        f"The range of {name} must be like {{ uniform = [0, 1] }}, {{ log_uniform = [0.01, 100] }} "
        "or { integers = [2, 20] }, with the lower end first."
    )
