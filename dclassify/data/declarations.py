"""What the user says about the columns: which to ignore, and what kind each is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, get_args

from dclassify.data.inputs import column_names
from dclassify.data.schema import Kind, Schema, listing, require_columns
from dclassify.io.conventions import declared_categories


@dataclass(frozen=True)
class Declarations:
    ignored: frozenset[str]
    kinds: Mapping[str, Kind]
    categories: frozenset[str] = frozenset()  # that a file declared, as a categorical dtype does

    @classmethod
    def of(cls, ignore: Any, kinds: Any) -> "Declarations":
        if not isinstance(kinds, Mapping | None):
            raise ValueError(f"kinds must be a dict, such as {{'zip': 'category'}}, not {kinds!r}.")
        for name, kind in (kinds or {}).items():
            if kind not in get_args(Kind):
                choices = listing(get_args(Kind))
                raise ValueError(f"The kind of {name!r} must be one of {choices}, not {kind!r}.")
        names = [ignore] if isinstance(ignore, str | int) else () if ignore is None else ignore
        return cls(frozenset(map(str, names)), {str(n): kind for n, kind in (kinds or {}).items()})

    def read_options(self) -> dict[str, list[str]]:
        """For `read_table`. An ignored column is read as text, which any cell can be."""
        kinds = {**dict.fromkeys(self.ignored, "category"), **self.kinds}
        options = {"category": "categorical", "number": "numeric", "time": "dates"}
        return {options[kind]: [name for name in kinds if kinds[name] == kind] for kind in options}

    def for_table(self, table: Any, inputs: Sequence[str], known: Schema | None) -> "Declarations":
        """With the names checked. Columns without names are given by position, and become x0..."""
        present = {*inputs, *column_names(table)}

        def find(name: str) -> str:
            name = f"x{name}" if name not in inputs and f"x{name}" in inputs else name
            require_columns([name], [*inputs, *sorted(present)])
            return name

        ignored = frozenset(map(find, sorted(self.ignored)))
        kinds = {find(name): kind for name, kind in self.kinds.items()}
        if ignored >= set(inputs):
            raise ValueError("ignore leaves no column to learn from.")
        for column in known.columns if known else ():
            if column.name in ignored or kinds.get(column.name, column.kind) != column.kind:
                raise ValueError(
                    f"The model already uses column {column.name!r} as a {column.kind}, "
                    "so it cannot be ignored or read as another kind."
                )
        return Declarations(ignored, kinds, frozenset(declared_categories(table)))
