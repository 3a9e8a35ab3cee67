"""A part: consecutive rows of the caller's input, in the caller's types."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from dclassify.data import cells
from dclassify.data.schema import Schema, require_columns
from dclassify.data.types import Floats

Features: TypeAlias = pd.DataFrame | np.ndarray  # an array only if it is all numbers

WEIGHT = "sample_weight"


class Part(NamedTuple):
    features: Features
    target: pd.DataFrame | None
    sides: dict[str, pd.Series]  # per-row values that are not features: weights, groups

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
        return Part(self.features[keep], target, sides)


@dataclass(frozen=True)
class Roles:
    """The columns of a frame that are not features."""

    target: tuple[Any, ...] = ()
    sides: Mapping[str, Any] = field(default_factory=dict)

    @property
    def columns(self) -> list[Any]:
        return list(dict.fromkeys([*self.target, *self.sides.values()]))


def make_part(rows: Any, roles: Roles, target: Any = None, **sides: Any) -> Part:
    """A part from a frame or array, and the target and sides that are not columns of it."""
    for name, values in {"the target": target, **sides}.items():
        if values is not None and len(values) != len(rows):
            raise ValueError(
                f"The table and {name} have inconsistent numbers of samples: "
                f"{len(rows)} and {len(values)}."
            )
    sides = {name: pd.Series(np.asarray(values), name=name) for name, values in sides.items()}
    sides.update({name: rows[column] for name, column in roles.sides.items()})
    if roles.target:
        target = rows[list(roles.target)]
    elif target is not None:
        target = _as_target(target)
    return Part(
        as_features(rows.drop(columns=roles.columns) if roles.columns else rows), target, sides
    )


def as_features(rows: Any) -> Features:
    if isinstance(rows, pd.DataFrame) or rows.dtype.kind in "fiub":
        return rows
    return pd.DataFrame(rows)


def _as_target(values: Any) -> pd.DataFrame:
    if isinstance(values, pd.Series):
        return values.to_frame("target" if values.name is None else values.name)
    if isinstance(values, pd.DataFrame):
        return values
    if values.ndim == 1 or values.shape[1] == 1:
        return pd.DataFrame({"target": values.reshape(len(values))})
    return pd.DataFrame(values).add_prefix("target_")


def has_names(features: Any) -> bool:
    return any(isinstance(name, str) for name in getattr(features, "columns", ()))


def names_of(features: Any) -> list[str]:
    if has_names(features):
        return [str(name) for name in features.columns]
    return [f"x{position}" for position in range(features.shape[1])]


def column_at(features: Features, position: int, name: str) -> pd.Series:
    if isinstance(features, np.ndarray):
        return pd.Series(features[:, position], name=name, copy=False)
    return features.iloc[:, position].rename(name)


def locate(features: Any, schema: Schema, owner: str = "the model") -> list[int]:
    """Where the schema's columns are: by name if both sides have names, else by position."""
    if schema.named and has_names(features):
        names = names_of(features)
        require_columns(schema.names, names)
    else:
        names = list(schema.inputs)
        if features.shape[1] != len(names):
            raise ValueError(
                f"X has {features.shape[1]} features, but {owner} is expecting {len(names)} "
                "features as input."
            )
    position_of = {name: position for position, name in enumerate(names)}
    return [position_of[name] for name in schema.names]


def encode_features(features: Features, schema: Schema) -> list[np.ndarray]:
    """The schema's columns as 2-D panels, side by side. They are views where that is possible."""
    positions = locate(features, schema)
    if isinstance(features, np.ndarray) and all(c.kind == "number" for c in schema.columns):
        runs = np.split(positions, np.flatnonzero(np.diff(positions) != 1) + 1)
        panels = [features[:, run[0] : run[-1] + 1] for run in runs]
    else:
        panels = [
            cells.encode(column_at(features, position, column.name), column)[:, None]
            for position, column in zip(positions, schema.columns, strict=True)
        ]
    first = 0
    for panel in panels:
        if panel.dtype.kind == "f" and np.isinf(panel).any():
            name = schema.names[first + int(np.isinf(panel).any(axis=0).argmax())]
            raise infinite_value(name)
        first += panel.shape[1]
    return panels


def infinite_value(name: str) -> ValueError:
    return ValueError(f"Column {name!r} holds infinity. Replace it, or make it missing (NaN).")
