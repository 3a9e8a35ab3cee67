"""A part: consecutive rows of the caller's input, in the caller's types."""

import zlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from dclassify.data import cells
from dclassify.data.inputs import column_names, has_names
from dclassify.data.pairing import require_same_length
from dclassify.data.schema import Column, Schema, require_columns, split_calendar_name
from dclassify.data.sparse import SparseRows
from dclassify.data.types import Floats

Features: TypeAlias = pd.DataFrame | np.ndarray | SparseRows  # an array only if it is all numbers

TARGET, WEIGHT, TIME = "target", "sample_weight", "time"
MAX_JOINED_CELLS = 2**23


class Part(NamedTuple):
    features: Features
    target: pd.DataFrame | None
    sides: dict[str, pd.Series]  # per-row values that are not features: weights, groups
    row_names: pd.Index  # for messages

    def weight(self) -> Floats | None:
        if WEIGHT not in self.sides:
            return None
        weight = cells.as_numbers(self.sides[WEIGHT]).astype(np.float64)
        wrong = ~(np.isfinite(weight) & (weight >= 0))
        if wrong.any():
            raise ValueError(
                f"Weights must be finite and not negative, but {self.sides[WEIGHT].name!r} "
                f"holds {weight[wrong][0]}."
            )
        return weight

    def usable(self) -> "Part":
        """Without the rows that have no label or a weight of zero."""
        keep = np.ones(len(self.features), dtype=bool)
        if self.target is not None:
            keep &= self.target.notna().all(axis=1).to_numpy()
        if (weight := self.weight()) is not None:
            keep &= weight > 0
        if keep.all():
            return self
        target = None if self.target is None else self.target[keep]
        sides = {name: side[keep] for name, side in self.sides.items()}
        return Part(self.features[keep], target, sides, self.row_names[keep])

    def digest(self) -> int:
        """A checksum of the cells in their order, which shows whether a source has changed."""
        checksum, frames = 0, [] if self.target is None else [self.target]
        if isinstance(self.features, pd.DataFrame):
            frames.append(self.features)
        else:
            checksum = zlib.crc32(np.ascontiguousarray(self.features).data)
        for values in (*self.sides.values(), *(v for frame in frames for _, v in frame.items())):
            checksum = zlib.crc32(np.ascontiguousarray(_as_digestible(values)).data, checksum)
        return checksum


def _as_digestible(values: pd.Series) -> np.ndarray:
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "fiub":
        return values.to_numpy()
    if values.dtype.kind == "O" and not isinstance(values.dtype, pd.StringDtype):
        return cells.as_keys(values)  # pandas cannot hash lists
    return pd.util.hash_pandas_object(values, index=False).to_numpy()


@dataclass(frozen=True)
class Roles:
    """How rows of the caller's table become a part: which columns are not features, and more."""

    target: tuple[str, ...]
    sides: Mapping[str, str]
    known: Schema | None = None  # of the model, if the table is read as its training table was
    named: bool = False
    # By role, the names of the values that `lazy.absorb_aligned` has added as last columns.
    absorbed: Mapping[str, list[Any]] = field(default_factory=dict)
    missing_labels: Collection[str] = ()

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys([*self.target, *self.sides.values()]))


def make_part(roles: Roles, rows: Any, start: int, beside: Mapping[str, Any]) -> Part:
    """A part from a frame or array, and the target and sides that are not columns of it."""
    beside = dict(beside)
    for role, names in reversed(list(roles.absorbed.items())):
        rows, values = rows.iloc[:, : -len(names)], rows.iloc[:, -len(names) :]
        beside[role] = values.set_axis(names, axis=1) if names[1:] else column_at(values, 0, *names)
    for name, values in beside.items():
        require_same_length(len(rows), len(values), name)
    if roles.named:
        rows = as_trained(rows.set_axis(column_names(rows), axis=1), roles.known)
    target = beside.pop(TARGET, None)
    sides = {name: pd.Series(getattr(v, "array", v), name=name) for name, v in beside.items()}
    sides.update({name: rows[column] for name, column in roles.sides.items()})
    if roles.target:
        target = rows[list(roles.target)]
    elif target is not None:
        target = _as_target(target)
    if roles.missing_labels:
        target = target.apply(cells.without_marks, marks=roles.missing_labels)
    features = as_features(rows.drop(columns=roles.columns) if roles.columns else rows)
    return Part(features, target, sides, row_names_of(rows, start))


def as_trained(rows: Any, schema: Schema | None) -> Any:
    """A frame's cells, read as those of the model's training files were."""
    if schema is None or schema.reading is None or not isinstance(rows, pd.DataFrame):
        return rows
    return schema.reading.apply(rows, schema)


def as_features(rows: Any) -> Features:
    if isinstance(rows, pd.DataFrame) or rows.dtype.kind in "fiub":
        return rows
    return pd.DataFrame(rows)


def row_names_of(rows: Any, start: int) -> pd.Index:
    return rows.index if isinstance(rows, pd.DataFrame) else pd.RangeIndex(start, start + len(rows))


def _as_target(values: Any) -> pd.DataFrame:
    if isinstance(values, pd.Series):
        return values.to_frame("target" if values.name is None else values.name)
    if isinstance(values, pd.DataFrame):
        return values
    if values.ndim == 1 or values.shape[1] == 1:
        return pd.DataFrame({"target": values.reshape(len(values))})
    return pd.DataFrame(values).add_prefix("target_")


def column_at(features: Features, position: int, name: str) -> pd.Series:
    if isinstance(features, pd.DataFrame):
        values = features.iloc[:, position]
        values.name = name  # the Series is a new one, and `rename` would make yet another
        return values
    return pd.Series(np.asarray(features[:, position : position + 1])[:, 0], name=name, copy=False)


def locate(features: Any, schema: Schema, owner: str = "the model") -> list[tuple[int, str | None]]:
    """Each schema column's position in `features`, and the calendar part to take of it, if any.

    Columns are found by name if both sides have names, and else by position.
    """
    names = column_names(features)
    if schema.revision >= 2 and not schema.named and {f"x{n}" for n in names} == {*schema.inputs}:
        names = [f"x{name}" for name in names]  # pandas' default numbers, in any order
    elif not schema.named or not (
        has_names(features, schema.revision) or {c.name for c in schema.input_columns} <= {*names}
    ):
        names = list(schema.inputs)
        if features.shape[1] != len(names):
            raise ValueError(
                f"X has {features.shape[1]} features, but {owner} is expecting {len(names)} "
                "features as input."
            )
    position_of = {name: position for position, name in enumerate(names)}
    inputs = position_of.keys() & schema.inputs
    sources = [(n, None) if n in inputs else split_calendar_name(n) for n in schema.names]
    require_columns([source for source, _ in sources], names)
    return [(position_of[source], part) for source, part in sources]


def encode_features(
    features: Features, schema: Schema, row_names: pd.Index | None = None
) -> list[Any]:
    """The schema's columns as 2-D panels, side by side. They are views where that is possible."""
    places = locate(features, schema)
    positions = [position for position, _ in places]
    panels: list[Any]
    if isinstance(features, pd.DataFrame) or any(c.kind != "number" for c in schema.columns):
        panels = []
        for run in _runs_of_numbers(features, positions, schema):
            (position, part), column = places[run[0]], schema.columns[run[0]]
            if isinstance(features, pd.DataFrame) and run[1:]:
                panels.append(features.iloc[:, position : position + len(run)].to_numpy())
            else:
                values = _encode_column(features, position, part, column, schema.revision)
                panels.append(values[:, None])
    elif isinstance(features, SparseRows):
        panels = [features[:, positions]]
    else:
        runs = np.split(positions, np.flatnonzero(np.diff(positions) != 1) + 1)
        panels = [features[:, run[0] : run[-1] + 1] for run in runs]
    names, first = schema.names, 0
    for panel in panels:
        own = names[first : (first := first + panel.shape[1])]
        require_finite(panel, own, row_names_of(features, 0) if row_names is None else row_names)
    return panels


def _runs_of_numbers(features: Features, positions: list[int], schema: Schema) -> list[list[int]]:
    """The schema's columns, with neighbours of one NumPy type together.

    Taking them at once saves pandas' cost per column. It may copy them, so a large frame's columns
    stay apart.
    """
    if not isinstance(features, pd.DataFrame) or features.size > MAX_JOINED_CELLS:
        return [[index] for index in range(len(positions))]
    dtypes = features.dtypes.tolist()

    def run_of(index: int) -> object:
        dtype = dtypes[positions[index]]
        is_plain = isinstance(dtype, np.dtype) and dtype.kind in "fiub"
        is_number = is_plain and schema.columns[index].kind == "number"
        return (dtype.str, positions[index] - index) if is_number else index

    return [list(run) for _, run in groupby(range(len(positions)), run_of)]


def _encode_column(
    features: Features, position: int, part: str | None, column: Column, revision: int
) -> np.ndarray:
    values = column_at(features, position, column.name)
    if part is not None:
        return cells.calendar_part(cells.as_seconds(values), part)
    if column.kind == "category":
        return cells.as_codes(values, column, revision)
    return cells.as_seconds(values) if column.kind == "time" else cells.as_numbers(values)


def require_finite(panel: Any, names: Sequence[str], row_names: pd.Index) -> None:
    is_sparse = isinstance(panel, SparseRows)
    if panel.dtype.kind == "f" and np.isinf(panel.matrix.data if is_sparse else panel).any():
        rows, columns = (abs(panel.matrix if is_sparse else panel) == np.inf).nonzero()
        raise ValueError(
            f"Column {names[columns[0]]!r} holds infinity in row {row_names[rows[0]]}. "
            "Replace it, or make it missing (NaN)."
        )
