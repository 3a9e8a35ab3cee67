"""From a plan and the user's constraints to the rules that every tree follows."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from dclassify.base import check_choice
from dclassify.data.schema import Schema, require_columns, split_calendar_name
from dclassify.data.types import Floats, Integers, Mask
from dclassify.ensemble.gradient.features import Features
from dclassify.ensemble.gradient.layout import MAX_LEAVES, Rules
from dclassify.ensemble.gradient.plan import Plan

MAX_INTERACTING = {"no_interactions": 1, "pairwise": 2}
MAX_SPLITS_PER_STEP = 64
CELLS_PER_STEP = 2**21  # of the histograms that one pass counts


def monotone_signs(constraint: Any, schema: Schema) -> Floats:
    """By input: 1 where the answer must rise with it, -1 where it must fall, or 0."""
    signs = np.zeros(len(schema.inputs))
    if constraint is None:
        return signs
    if not isinstance(constraint, Mapping | pd.Series):
        if np.ndim(constraint) != 1 or len(constraint) != len(signs):
            raise ValueError(
                "monotonic_cst must be a dict by column, or have a value for each of the "
                f"{len(signs)} columns."
            )
        constraint = dict(enumerate(constraint))
    for column, sign in constraint.items():
        check_choice("Each value of monotonic_cst", sign, [-1, 0, 1])
        signs[_position("monotonic_cst", column, schema)] = sign
    if signs.any() and schema.n_classes > 2:
        raise ValueError("monotonic_cst needs two classes or a numeric target.")
    for column, sign in zip(schema.columns, signs[_inputs(schema)], strict=True):
        if sign and column.kind == "category":
            raise ValueError(
                f"monotonic_cst names {column.name!r}, a category, which has no order."
            )
    return signs


def interaction_groups(constraint: Any, schema: Schema) -> tuple[Mask, int]:
    """Groups by inputs, and the most inputs on one path. Inputs in no group form one more."""
    if constraint is None or isinstance(constraint, str):
        check_choice("interaction_cst", constraint, [None, *MAX_INTERACTING])
        return np.zeros((0, len(schema.inputs)), np.bool_), MAX_INTERACTING.get(str(constraint), 0)
    if not np.iterable(constraint) or any(
        isinstance(group, str) or not np.iterable(group) for group in constraint
    ):
        raise ValueError(f"interaction_cst must be a list of lists of columns, not {constraint!r}.")
    groups = np.zeros((len(list(constraint)) + 1, len(schema.inputs)), np.bool_)
    for marks, group in zip(groups, constraint, strict=False):
        marks[[_position("interaction_cst", column, schema) for column in group]] = True
    groups[-1] = ~groups.any(axis=0)
    return groups, 0


def make_rules(
    plan: Plan,
    features: Features,
    schema: Schema,
    n_rows: int,
    signs: Floats,
    interactions: tuple[Mask, int],
) -> Rules:
    inputs = _inputs(schema)[features.sources]
    offsets = np.append(0, np.cumsum(features.n_bins))
    groups, max_interacting = interactions
    # A part of a date, such as its month, would break a constraint on the date. It is not used.
    is_part = ~np.isin(schema.names, schema.inputs)[features.sources]
    limits = (plan.max_leaves or MAX_LEAVES, 2**plan.depth_limit, n_rows // plan.min_leaf)
    return Rules(
        offsets=offsets,
        is_category=np.append(features.n_levels > 0, np.zeros(len(features.derived), np.bool_)),
        monotone=signs[inputs],
        is_usable=~(is_part & (signs[inputs] != 0)),
        sources=inputs,
        groups=np.ascontiguousarray(groups[:, inputs]),
        max_interacting=max_interacting,
        min_leaf=plan.min_leaf,
        max_leaves=max(2, int(min(limits))),
        best_first=plan.max_leaves is not None,
        splits_per_step=int(np.clip(CELLS_PER_STEP // offsets[-1], 1, MAX_SPLITS_PER_STEP)),
    )


def _inputs(schema: Schema) -> Integers:
    """The input behind each of the schema's columns."""
    places = {name: place for place, name in enumerate(schema.inputs)}
    names = (name if name in places else split_calendar_name(name)[0] for name in schema.names)
    return np.array([places[name] for name in names], np.int64)


def _position(parameter: str, column: Any, schema: Schema) -> int:
    if isinstance(column, str):
        require_columns([column], schema.inputs)
        return schema.inputs.index(column)
    if not isinstance(column, Integral) or not 0 <= int(column) < len(schema.inputs):
        raise ValueError(
            f"{parameter} names the column {column!r}. Give a name, or a position from 0 to "
            f"{len(schema.inputs) - 1}."
        )
    return int(column)
