"""The page of a decision tree."""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from dclassify.explorer.page import Functions, Page, finite
from dclassify.explorer.profiles import profile, usual_ranges
from dclassify.io.writers import write_table
from dclassify.trees.editing import TreeEditor
from dclassify.trees.editing.counting import arriving_at, path_to
from dclassify.trees.export.wording import Wording, bound_text, leaves_under
from dclassify.trees.pruning import PruningPath, mean_errors
from dclassify.trees.tree import Tree

LABELLED_NODES = 4_000  # in the map, from the root down
MAP_ROOM, CARD_ROOM = 40, 68  # for a condition, in columns of text
HINTED_LEVELS = 40
SHOWN_CANDIDATES = 200
SLIDER_STOPS = 40


class TreePage(Page):
    kind = "tree"

    def __init__(self, model: Any, data: Any, target: Any, sample_weight: Any, holdout: float):
        self._editor = TreeEditor(model, data, target, sample_weight, holdout=holdout)
        self._table = self._editor._table
        self._curve: tuple[Tree | None, dict[str, Any]] = (None, {})
        self._start(self._table.opened, hasattr(model, "tree_"))
        self._ranges = self._table.run(usual_ranges(self._table.rows, self._editor._tree.value[0]))

    @property
    def model(self) -> Any:
        return self._editor.model

    def state(self) -> dict[str, Any]:
        version = self._editor._versions[-1]
        tree, words = version.tree, Wording(version.tree, self._short_schema)
        has_classes = words.schema.n_classes > 0
        return super().state() | {
            "leaves": tree.n_leaves,
            "alpha": version.alpha,
            "isCounted": version.is_counted,
            "tableRows": self._table.totals.n_rows,
            "errors": {name: errors[0] for name, errors in self._errors([tree]).items()},
            "ranges": self._ranges,
            "leftOut": version.left_out,
            "map": {
                "parent": tree.parent.tolist(),
                "rows": tree.rows.round(2).tolist(),
                "class": tree.value.argmax(axis=1).tolist() if has_classes else None,
                "tone": (
                    np.max(tree.value[:], axis=1).round(3) if has_classes else tree.value[:, 0]
                ).tolist(),
                "labels": [
                    words.brief_label(node, MAP_ROOM) for node in range(len(tree))[:LABELLED_NODES]
                ],
            },
        }

    def views(self) -> Functions:
        return {
            "family": self._family,
            "candidates": self._candidates,
            "candidate": self._candidate,
            "profile": self._profile,
            "pruning": self._pruning,
        }

    def edits(self) -> Functions:
        names = ("split", "grow", "cut", "recount", "leave_out", "use", "undo", "redo")
        prune = partial(self._editor._prune, self._unpruned())
        return {name: getattr(self._editor, name) for name in names} | {"prune": prune}

    def downloads(self) -> dict[str, Callable[[Path], object]]:
        model = self.model
        return super().downloads() | {
            "tree.xlsx": model.to_excel,
            "tree.svg": model.to_image,
            "tree.txt": lambda path: path.write_text(model.to_text() + "\n", "utf-8"),
            "rules.csv": lambda path: write_table(model.to_rules(), path),
        }

    def _history(self) -> tuple[list[str], list[str]]:
        editor = self._editor
        return [each.edit for each in editor._versions[1:]], [each.edit for each in editor._undone]

    def _identity(self) -> object:
        return self._editor._versions[-1]

    def _errors(self, trees: list[Tree]) -> dict[str, list[float | None]]:
        """On each sample: the share misclassified, or the root of the mean squared distance."""
        builder, found = self._table.builder, {}
        for name, (table, rows) in self._samples.items():
            errors = table.run(mean_errors(trees, rows, builder.loss, self.model.unmatched))
            found[name] = [finite(each) for each in (errors**0.5 if builder.distance else errors)]
        return found

    def _family(self, node: int) -> dict[str, Any]:
        self._editor._check(node)
        tree = self._editor._tree
        words = Wording(tree, self._short_schema)
        path, n_leaves = path_to(tree, node), leaves_under(tree)

        def cards(nodes: Any) -> list[dict[str, Any]]:
            return [self._card(tree, each) | {"leaves": int(n_leaves[each])} for each in nodes]

        return {
            "path": [[each, words.brief_label(each, MAP_ROOM)] for each in path],
            "parent": cards(path[-2:-1]),
            "siblings": cards(tree.children(path[-2]) if node else [0]),
            "children": cards(tree.children(node)),
        }

    def _candidates(self, node: int, max_branches: int | None = None) -> list[dict[str, Any]]:
        found = self._editor._candidates(node, max_branches)
        is_ratio = self.model.criterion == "gain_ratio"
        return [
            {
                "column": name,
                "shortName": self._short_schema.columns[each.stump.column[0]].name,
                "gain": each.gain,
                "ratio": each.gain_ratio if is_ratio else None,
                "branches": [self._card(each.stump, child) for child in each.stump.children(0)],
            }
            for name, each in list(found.items())[:SHOWN_CANDIDATES]
        ]

    def _candidate(self, node: int, column: str, max_branches: int | None = None) -> dict[str, Any]:
        """The cuts or groups of a column's best split, from which the user's own start."""
        stump = self._editor._best_stump(node, column, max_branches)
        own = self._table.schema.columns[stump.column[0]]
        cuts = [bound_text(cut, own) for cut in stump.upper[1:] if math.isfinite(cut)]
        return {"cuts": cuts, "groups": stump.groups.tolist()}

    def _profile(self, node: int, column: str) -> dict[str, Any]:
        self._editor._check(node)
        table, within = self._table, arriving_at(self._editor._tree, node)
        position = table.schema.position(column)
        return table.run(profile(table.rows, within, position, table.builder.settings))

    def _card(self, tree: Tree, node: int) -> dict[str, Any]:
        return {
            "node": node,
            "label": Wording(tree, self._short_schema).brief_label(node, CARD_ROOM),
            "fullLabel": self._table.words(tree).label(node, HINTED_LEVELS),
            "rows": tree.rows[node],
            "weight": tree.weight[node],
            "impurity": finite(tree.impurity[node]),
            "value": tree.value[node].tolist(),
        }

    def _unpruned(self) -> Tree:
        """What the slider acts on: the tree as the last edit of another kind left it."""
        return next(each.tree for each in reversed(self._editor._versions) if not each.alpha)

    def _pruning(self) -> dict[str, Any]:
        """The slider's stops, from the root alone to the whole tree, with their exact errors."""
        tree = self._unpruned()
        if self._curve[0] is not tree:
            path = PruningPath.of(tree)
            alphas = _stops(path)
            trees = [path.pruned(alpha) for alpha in alphas]
            leaves = [each.n_leaves for each in trees]
            self._curve = tree, {"alphas": alphas, "leaves": leaves, "errors": self._errors(trees)}
        return self._curve[1]


def _stops(path: PruningPath) -> list[float]:
    """Round coefficients, for sizes that grow in even ratios."""
    steps = np.arange(len(path.alphas))
    if len(steps) > SLIDER_STOPS:
        sizes = np.geomspace(1, path.n_leaves[0], SLIDER_STOPS).round()
        steps = np.searchsorted(-path.n_leaves, -sizes)
    alphas = [_rounded_up(path.alphas[step]) for step in steps]
    by_step = {path.step(alpha): alpha for alpha in alphas} | {0: 0.0}
    return sorted(by_step.values(), reverse=True)


def _rounded_up(number: float) -> float:
    if not number > 0:
        return 0.0
    exponent = math.floor(math.log10(number)) - 3
    return float(f"{math.ceil(number / 10.0**exponent)}e{exponent}")
