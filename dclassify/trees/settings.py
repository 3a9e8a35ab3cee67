"""The parameters that steer growth, and their checks."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from numbers import Integral
from typing import Any

import numpy as np

from dclassify.base import check_choice, check_integer, check_number
from dclassify.data.bins import MAX_BINS, Bins
from dclassify.data.block import Block
from dclassify.data.schema import listing
from dclassify.data.types import Floats, Mask

RowFractions = Callable[[Block], Floats]  # the fraction of each row that a tree is grown on


@dataclass(frozen=True)
class Settings:
    """The estimators describe each of these. `criterion` is checked by the statistic's owner."""

    criterion: str = "gini"
    max_depth: int | None = None
    min_samples_split: int | float = 2
    min_samples_leaf: int | float = 1
    min_weight_fraction_leaf: float = 0.0
    min_impurity_decrease: float = 0.0
    max_leaf_nodes: int | None = None
    max_features: int | float | str | None = None
    max_branches: int = 2
    branch_penalty: float = 1.0
    max_bins: int = MAX_BINS
    fine_tails: bool = True
    missing: str = "learn"
    level_penalty: float = 1.0
    rare_levels: str = "group"
    left_out: tuple[int, ...] = ()  # the positions of columns; only the editor sets this

    @classmethod
    def of(cls, estimator: Any) -> "Settings":
        names = (field.name for field in fields(cls) if field.name != "left_out")
        given = {name: getattr(estimator, name) for name in names}
        # NumPy's narrow integers would overflow in the sizes that are worked out from them.
        given |= {name: int(each) for name, each in given.items() if isinstance(each, np.integer)}
        return cls(**given)

    def check(self) -> None:
        check_integer("max_depth", self.max_depth, at_least=0, also=[None])
        _check_count_or_share("min_samples_split", self.min_samples_split, 2)
        _check_count_or_share("min_samples_leaf", self.min_samples_leaf, 1)
        fraction = self.min_weight_fraction_leaf
        check_number("min_weight_fraction_leaf", fraction, at_least=0, at_most=0.5)
        check_number("min_impurity_decrease", self.min_impurity_decrease, at_least=0)
        check_integer("max_leaf_nodes", self.max_leaf_nodes, at_least=2, also=[None])
        _check_count_or_share("max_features", self.max_features, 1, (None, "sqrt", "log2"))
        check_integer("max_branches", self.max_branches, at_least=2)
        check_number("branch_penalty", self.branch_penalty, at_least=0)
        check_integer("max_bins", self.max_bins, at_least=2, at_most=MAX_BINS)
        check_choice("fine_tails", self.fine_tails, [True, False])
        check_choice("missing", self.missing, ["learn", "blend"])
        check_number("level_penalty", self.level_penalty, at_least=0)
        check_choice("rare_levels", self.rare_levels, ["group", "pool"])

    @property
    def learns_missing(self) -> bool:
        return self.missing == "learn"

    def can_split(self, bins: Bins) -> Mask:
        """By column."""
        varies = (bins.n_bins > 1) | (bins.has_missing & self.learns_missing)
        varies[list(self.left_out)] = False
        return varies

    def columns_per_split(self, n_columns: int) -> int:
        wanted: Any = self.max_features
        if wanted is None or n_columns == 0:
            return n_columns
        if isinstance(wanted, str):
            wanted = {"sqrt": math.sqrt, "log2": math.log2}[wanted](n_columns)
        elif not isinstance(wanted, Integral):
            wanted *= n_columns
        return min(max(1, int(wanted)), n_columns)


def as_rows(limit: int | float, n_rows: int) -> int:
    """A size limit, given as a count or a share, as a count. Past all rows, more adds nothing."""
    count = int(limit) if isinstance(limit, Integral) else math.ceil(limit * n_rows)
    return min(count, n_rows + 2)


def as_target_weights(given: Any, names: Sequence[str]) -> Floats | None:
    """`target_weights`, given in the targets' order or as a dict by name, as an array."""
    if given is None:
        return None
    if isinstance(given, Mapping):
        for name in given:
            check_choice("Each key of target_weights", name, names)
        given = [given.get(name, 1.0) for name in names]
    if np.ndim(given) != 1 or len(given) != len(names):
        raise ValueError(f"target_weights must have a number for each of {listing(names)}.")
    for weight in given:
        check_number("Each of target_weights", weight, at_least=0)
    if not any(given):
        raise ValueError("target_weights are all zero. Give at least one target a weight.")
    return np.array(given, dtype=np.float64)


def _check_count_or_share(name: str, value: Any, least: int, also: tuple[Any, ...] = ()) -> None:
    try:
        if isinstance(value, Integral):
            check_integer(name, value, at_least=least)
        else:
            check_number(name, value, above=0, at_most=1, also=also)
    except ValueError:
        others = "".join(f" or {other!r}" for other in also)
        raise ValueError(
            f"{name} must be a whole number (at least {least}) or a share (above 0 and at most "
            f"1.0){others}, not {value!r}."
        ) from None
