"""`TreeEditor`: a tree, its open table, and the history of the edits."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from dclassify.base import check_integer, check_number
from dclassify.report.wording import counted
from dclassify.trees.assembly import graft
from dclassify.trees.editing.leaving_out import Names, leaving_with, still_left_out
from dclassify.trees.editing.opening import open_table
from dclassify.trees.editing.table import Candidate, EditingTable
from dclassify.trees.estimators import _DecisionTree
from dclassify.trees.export.listing import node_table
from dclassify.trees.pruning import prune_by_complexity
from dclassify.trees.tree import Tree


class Version(NamedTuple):
    tree: Tree
    is_counted: bool  # its figures are those of the editor's table
    edit: str = ""  # what made it
    alpha: float = 0.0  # if that was pruning
    left_out: Names = ()


class TreeEditor:
    """Edits a decision tree on a table, which stays open until `close` or the end of a `with`.

    Parameters
    ----------
    model : a decision tree. It is not changed. One that is not fitted starts as a bare root.
    data, target, sample_weight : as for `fit`. A fitted tree knows its target's name.
    holdout : a share of the rows that is kept out of every count

    Nodes are numbered level by level from the root, 0, so an edit renumbers the nodes after the
    one that it changes. An edit that fails changes nothing.
    """

    def __init__(
        self,
        model: Any,
        data: Any,
        target: Any = None,
        sample_weight: Any = None,
        *,
        holdout: float = 0.0,
    ) -> None:
        if not isinstance(model, _DecisionTree):
            raise TypeError(f"Expected a dclassify decision tree, not a {type(model).__name__}.")
        opened = open_table(model, data, target, sample_weight, holdout)
        try:
            self._table = table = EditingTable(model, opened)
            if hasattr(model, "tree_"):
                self._versions = [Version(model.tree_, table.has_counted(model.tree_))]
            else:
                self._versions = [Version(table.bare_root(), True)]
        except BaseException:
            opened.table.close()
            raise
        self._undone: list[Version] = []
        self._found: tuple[Any, dict[str, Candidate]] = (None, {})

    @property
    def model(self) -> Any:
        """A fitted estimator with the present tree. Later edits leave it as it is."""
        return self._table.fitted(self._tree, self.left_out)

    @property
    def left_out(self) -> Names:
        """The columns that `leave_out` has taken away."""
        return self._versions[-1].left_out

    def nodes(self) -> pd.DataFrame:
        """A row per node, with its condition, rows, impurity and prediction."""
        return node_table(self._table.words(self._tree))

    def candidates(self, node: int = 0, *, max_branches: int | None = None) -> pd.DataFrame:
        """The best split of each column at a node, the best first, with its gain and branches."""
        lines = []
        for name, found in self._candidates(node, max_branches).items():
            branches = map(self._table.words(found.stump).label, found.stump.children(0))
            lines.append((name, found.gain, found.gain_ratio, list(branches)))
        table = pd.DataFrame(lines, columns=["column", "gain", "gain_ratio", "branches"])
        return table if self.model.criterion == "gain_ratio" else table.drop(columns="gain_ratio")

    def split(
        self,
        node: int,
        column: str | None = None,
        *,
        cuts: Any = None,
        groups: Sequence[Any] | None = None,
        max_branches: int | None = None,
    ) -> Self:
        """Split a node, in the place of any subtree that it has.

        Without `cuts` (numbers or dates; a value equal to a cut goes below it) or `groups` (lists
        of levels; those not named form one more branch), this is the column's best split. Without
        a column it is the best of all.
        """
        self._check(node)
        if column in self.left_out:
            raise ValueError(f"Column {column!r} is left out. Use it again first.")
        if cuts is None and groups is None:
            stump = self._best_stump(node, column, max_branches)
        elif column is None or not (cuts is None or groups is None):
            raise ValueError("Give a column, and either cuts or groups.")
        else:
            stump = self._table.given_stump(self._tree, node, column, cuts, groups)
        name = self._table.schema.names[stump.column[0]]
        return self._graft(node, stump, f"Split node {node} on {name}")

    def grow(self, node: int = 0, **parameters: Any) -> Self:
        """Grow a new subtree at a node, by the model's parameters or those given here.

        `max_depth` and `max_leaf_nodes` count from the node.
        """
        self._check(node)
        subtree = self._table.subtree(self._tree, node, self.left_out, parameters)
        if len(subtree) == 1:
            raise ValueError(f"Node {node} is pure, or has no split within the limits.")
        return self._graft(node, subtree, f"Grow {subtree.n_leaves:,} leaves at node {node}")

    def cut(self, node: int) -> Self:
        """Make a node a leaf."""
        self._check(node)
        if self._tree.is_leaf[node]:
            return self
        return self._add(self._tree.collapsed([node]), f"Cut at node {node}")

    def prune(self, ccp_alpha: float) -> Self:
        """Prune to the least impurity + `ccp_alpha` x leaves."""
        return self._prune(self._tree, ccp_alpha)

    def leave_out(self, column: str) -> Self:
        """Make a leaf of each node that splits on a column, and use that column no more.

        The model then predicts tables that lack it. A time takes its month and other parts along.
        """
        names = leaving_with(column, self.model.schema_)
        positions = [self._table.schema.position(name) for name in names]
        tree = self._tree.collapsed(np.isin(self._tree.column, positions))
        return self._add(tree, f"Leave out {column}", left_out=self.left_out + names)

    def use(self, column: str) -> Self:
        """Allow splits again on a column that is left out."""
        left_out = still_left_out(column, self.left_out, self._table.schema)
        return self._add(self._tree, f"Use {column}", left_out=left_out)

    def recount(self) -> Self:
        """Give every node the figures, and so the prediction, of this table's rows.

        `split` and `grow` do this first if the tree was trained on other rows.
        """
        return self._add(self._counted(), "Recount", is_counted=True)

    def undo(self) -> Self:
        """Take back the latest edit."""
        if len(self._versions) == 1:
            raise ValueError("There is no edit to undo.")
        self._undone.append(self._versions.pop())
        return self

    def redo(self) -> Self:
        """Make again the edit that `undo` last took back."""
        if not self._undone:
            raise ValueError("There is no edit to redo.")
        self._versions.append(self._undone.pop())
        return self

    def close(self) -> None:
        """Free the table. `model` stays available."""
        self._table.opened.table.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def _tree(self) -> Tree:
        return self._versions[-1].tree

    def _check(self, node: int) -> None:
        check_integer("node", node, at_least=0, below=len(self._tree))

    def _counted(self) -> Tree:
        """The present tree with this table's figures."""
        return self._tree if self._versions[-1].is_counted else self._table.recount(self._tree)

    def _candidates(self, node: int, max_branches: int | None) -> dict[str, Candidate]:
        self._check(node)
        key = (self._tree, node, self.left_out, max_branches)
        if self._found[0] != key:
            self._found = (key, self._table.candidates(*key))
        return self._found[1]

    def _best_stump(self, node: int, column: str | None, max_branches: int | None) -> Tree:
        if column is not None:
            self._table.schema.position(column)
        found = self._candidates(node, max_branches)
        name = next(iter(found), None) if column is None else column
        if name not in found:
            on = "" if column is None else f" on {column!r}"
            raise ValueError(f"Node {node} is pure, or has no split{on} within the limits.")
        return found[name].stump

    def _prune(self, tree: Tree, ccp_alpha: float) -> Self:
        check_number("ccp_alpha", ccp_alpha, at_least=0)
        pruned = prune_by_complexity(tree, ccp_alpha)
        edit = f"Prune to {counted(pruned.n_leaves, 'leaf', 'leaves')}"
        return self._add(pruned, edit, alpha=ccp_alpha)

    def _graft(self, node: int, subtree: Tree, edit: str) -> Self:
        return self._add(graft(self._counted(), {node: subtree}), edit, is_counted=True)

    def _add(self, tree: Tree, edit: str, alpha: float = 0.0, **changes: Any) -> Self:
        if changes.get("is_counted") and not tree.weight.all():
            # Nothing can be divided under an empty node.
            tree = tree.collapsed(tree.weight == 0)
        latest = self._versions[-1]
        self._versions.append(latest._replace(tree=tree, edit=edit, alpha=alpha, **changes))
        self._undone.clear()
        return self
