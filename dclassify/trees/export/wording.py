"""A tree's conditions and answers, in the table's own terms."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from dclassify.data.cells import printable, spell
from dclassify.data.schema import Column, Schema
from dclassify.data.types import Integers
from dclassify.discrete.wording import time_text
from dclassify.report.labels import width
from dclassify.trees.export import LISTED_LEVELS
from dclassify.trees.tree import Tree

ROOT = "all rows"


@dataclass(frozen=True)
class Condition:
    """`low < x <= high`, or for a category, x is one of `levels`; or a gap, if `has_missing`."""

    column: Column
    low: float = -math.inf
    high: float = math.inf
    levels: tuple[str, ...] = ()
    has_missing: bool = False

    def __and__(self, other: "Condition") -> "Condition":
        theirs = set(other.levels)
        levels = tuple(level for level in self.levels if level in theirs)
        low, high = max(self.low, other.low), min(self.high, other.high)
        return Condition(self.column, low, high, levels, self.has_missing and other.has_missing)

    def text(self, most_levels: int | None, bracketed: bool = False) -> str:
        name = printable(self.column.name)
        if not (self.levels if self.column.kind == "category" else self.low < self.high):
            return f"{name} is missing"
        text = self._known_text(name, most_levels) + " or missing" * self.has_missing
        return f"({text})" if bracketed and self.has_missing else text

    def _known_text(self, name: str, most_levels: int | None) -> str:
        if self.column.kind == "category":
            shown = [_level_text(level) for level in self.levels[:most_levels]]
            if hidden := len(self.levels) - len(shown):
                shown.append(f"+{hidden:,} more")
            return (
                f"{name} = {shown[0]}" if len(shown) == 1 else f"{name} in {{{', '.join(shown)}}}"
            )
        truths = [each for each in (False, True) if self.low < each <= self.high]
        if self.column.is_boolean and len(truths) == 1:
            return f"{name} = {str(truths[0]).lower()}"
        low, high = (bound_text(bound, self.column) for bound in (self.low, self.high))
        if math.isinf(self.high):
            return f"{name} is known" if math.isinf(self.low) else f"{name} > {low}"
        return f"{name} <= {high}" if math.isinf(self.low) else f"{low} < {name} <= {high}"


@dataclass(frozen=True)
class Wording:
    tree: Tree
    schema: Schema

    def condition(self, node: int) -> Condition:
        """What leads from its parent to a node other than the root."""
        tree, parent = self.tree, int(self.tree.parent[node])
        column, branch = self.schema.columns[tree.column[parent]], node - tree.first_child[parent]
        has_missing = bool(tree.missing_branch[parent] == branch)
        if column.kind != "category":
            low = float(tree.upper[node - 1]) if branch else -math.inf
            return Condition(column, low, float(tree.upper[node]), has_missing=has_missing)
        branches = tree.branch_by_level(parent)
        codes = np.flatnonzero(branches == branch).tolist()
        pooled = column.levels[len(branches) :] if branches[-1] == branch else ()
        levels = (*(column.levels[code] for code in codes), *pooled)
        return Condition(column, levels=levels, has_missing=has_missing)

    def label(self, node: int, most_levels: int | None = LISTED_LEVELS) -> str:
        return self.condition(node).text(most_levels) if node else ROOT

    def brief_label(self, node: int, room: int) -> str:
        """The label with as many levels as fit in `room` columns. Nothing else is left out."""
        if not node:
            return ROOT
        texts = list(map(self.condition(node).text, (8, 5, 3, 2, 1)))
        return next((text for text in texts if width(text) <= room), texts[-1])

    def rules(self) -> Iterator[tuple[int, list[Condition]]]:
        """Each leaf, with one condition for each column on its path."""
        waiting: list[tuple[int, dict[str, Condition]]] = [(0, {})]
        while waiting:
            node, premise = waiting.pop()
            if not self.tree.n_children[node]:
                yield node, list(premise.values())
            for child in reversed(self.tree.children(node)):
                added = self.condition(child)
                name = added.column.name
                waiting.append((child, premise | {name: added & premise.get(name, added)}))

    def answer(self, node: int) -> str:
        """The class with its share, or the means."""
        value, schema = self.tree.value[node], self.schema
        if schema.n_classes:
            return f"{printable(spell(self.predicted(node)))} ({value.max():.1%})"
        if len(value) == 1:
            return f"{value[0]:.6g}"
        pairs = zip(schema.target_names, value, strict=True)
        return ", ".join(f"{printable(name)} {mean:.6g}" for name, mean in pairs)

    def predicted(self, nodes: Any) -> Any:
        return self.schema.classes[self.tree.value[nodes].argmax(axis=-1)]

    def size(self, node: int) -> str:
        """Rows that were divided count as fractions."""
        rows = f"{self.tree.rows[node]:,.1f}".removesuffix(".0")
        return "1 row" if rows == "1" else f"{rows} rows"


def bound_text(bound: float, column: Column) -> str:
    """Exact, so that the printed threshold sends every row where the tree does."""
    if column.kind == "time" and math.isfinite(bound):
        return time_text(bound)
    return repr(float(bound)).removesuffix(".0")


def _level_text(level: str) -> str:
    is_plain = level and level == level.strip() and not set(level) & set(",{}")
    quote = "" if is_plain else '"' if "'" in level else "'"
    return f"{quote}{printable(level)}{quote}"


def depth_first(tree: Tree, max_depth: int | None = None) -> Iterator[tuple[int, int]]:
    """Each node with its depth, followed by its descendants."""
    waiting = [(0, 0)]
    while waiting:
        node, depth = waiting.pop()
        yield node, depth
        if depth != max_depth:
            waiting += [(child, depth + 1) for child in reversed(tree.children(node))]


def leaves_under(tree: Tree) -> Integers:
    counts = tree.is_leaf.astype(np.int64)
    starts = tree.level_starts
    for start, end in zip(starts[-2:0:-1], starts[:1:-1], strict=True):
        np.add.at(counts, tree.parent[start:end], counts[start:end])
    return counts
