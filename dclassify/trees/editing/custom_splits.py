"""Splits at the user's own cuts or groups."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from dclassify.data.bins import MAX_BINS
from dclassify.data.cells import as_seconds, spell
from dclassify.data.schema import Column, listing, suggestion
from dclassify.trees.assembly import SplitRule
from dclassify.trees.kernels.layout import NO_BRANCH


def at_cuts(position: int, column: Column, cuts: Any) -> tuple[SplitRule, int]:
    """The split, and its number of branches."""
    if column.kind == "category":
        raise ValueError(f"{column.name!r} is a category. Split it with groups, not cuts.")
    bounds = np.unique([_bound(cut, column) for cut in _several(cuts)])
    if not 0 < len(bounds) < MAX_BINS:
        raise ValueError(f"Give from 1 to {MAX_BINS - 1} cuts, not {len(bounds)}.")
    return SplitRule(0, 1, position, cuts=bounds), len(bounds) + 1


def in_groups(position: int, column: Column, groups: Any) -> tuple[SplitRule, int]:
    """The split, and how many branches the user named. One more may take the other levels."""
    if column.kind != "category":
        raise ValueError(f"{column.name!r} is a {column.kind}. Split it with cuts, not groups.")
    named = [_several(group) for group in _several(groups)]
    if not named or not all(named):
        raise ValueError("groups must be lists of levels, none of them empty.")
    if len(named) >= MAX_BINS:
        raise ValueError(f"Give at most {MAX_BINS - 1} groups, not {len(named)}.")
    branches = np.full(len(column.levels), NO_BRANCH, np.uint8)
    for branch, group in enumerate(named):
        for level in map(spell, group):
            code = _code(level, column)
            if branches[code] not in (NO_BRANCH, branch):
                raise ValueError(f"The level {level!r} is in two groups.")
            branches[code] = branch
    branches[branches == NO_BRANCH] = len(named)
    return SplitRule(0, 1, position, groups=branches, n_groups=int(branches.max()) + 1), len(named)


def _several(given: Any) -> list[Any]:
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def _code(level: str, column: Column) -> int:
    if level not in column.level_codes:
        hint = suggestion(level, column.levels) or f" Its levels are {listing(column.levels)}."
        raise ValueError(f"{column.name!r} has no level {level!r}.{hint}")
    return column.level_codes[level]


def _bound(cut: Any, column: Column) -> float:
    is_time = column.kind == "time"
    try:
        bound = float(as_seconds(pd.Series([cut]))[0] if is_time else cut)
    except (TypeError, ValueError):
        bound = math.nan
    if not math.isfinite(bound):
        kind = "a date, such as 2024-01-31" if is_time else "a finite number"
        raise ValueError(f"A cut of {column.name!r} must be {kind}, not {cut!r}.")
    return bound
