"""The table on which a tree is edited: it gives the splits and subtrees of a node's rows."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import entr

from dclassify.data.randomness import derive_seed
from dclassify.data.schema import listing
from dclassify.trees.assembly import NodeStatistics, SplitRule, assemble
from dclassify.trees.editing.counting import arriving_at, path_to, recount, weight_within
from dclassify.trees.editing.custom_splits import at_cuts, in_groups
from dclassify.trees.editing.leaving_out import Names, narrowed
from dclassify.trees.editing.opening import Opened
from dclassify.trees.estimators import _DecisionTree
from dclassify.trees.export.wording import Wording
from dclassify.trees.kernels.layout import NO_BRANCH
from dclassify.trees.settings import RowFractions, as_rows
from dclassify.trees.training import Builder
from dclassify.trees.tree import Tree

COMPARED_NODES = 31
OF_THE_WHOLE_TREE = {
    *("criterion", "distance", "target_weights", "class_weight", "unmatched", "random_state"),
    *("pruning", "validation_fraction", "cv", "cv_repeats"),
}


class Candidate(NamedTuple):
    gain: float
    stump: Tree

    @property
    def gain_ratio(self) -> float:
        return self.gain / (entr(self.stump.weight[1:] / self.stump.weight[0]).sum() / np.log(2))


class EditingTable:
    def __init__(self, model: _DecisionTree, opened: Opened) -> None:
        self.opened, self.run = opened, opened.table.run
        self.schema = getattr(model, "schema_", opened.table.schema)
        self._model, self._seed = model._unfitted(), model._seed()
        self.rows = opened.training_rows(model)
        self.totals = self.run(self.rows.totals())
        self.builder = self._builder()

    def fitted(self, tree: Tree, left_out: Names) -> Any:
        model = self._blank()
        if left_out:
            schema, _, new_position = narrowed(self.schema, left_out)
            model._adopt(schema)
            columns = np.where(tree.is_leaf, tree.column, new_position[tree.column])
            tree = replace(tree, column=columns.astype(tree.column.dtype))
        model.tree_ = tree
        return model

    def words(self, tree: Tree) -> Wording:
        return Wording(tree, self.schema)

    def bare_root(self) -> Tree:
        return self.run(self._builder(max_depth=0).grow(self.rows, self._seed))

    def recount(self, tree: Tree, within: RowFractions | None = None) -> Tree:
        return self.run(recount(tree, self.rows, self.builder, within))

    def has_counted(self, tree: Tree) -> bool:
        """Whether the top of the tree has this table's figures, but for rounded fractions."""
        top = tree.collapsed(np.arange(len(tree)) >= COMPARED_NODES)
        ours = self.recount(top)
        slack = {"rows": 0.01, "weight": 0.0, "value": 1e-3 * np.ptp(top.value, axis=0)}
        return all(np.allclose(getattr(ours, n), getattr(top, n), 1e-3, slack[n]) for n in slack)

    def subtree(self, tree: Tree, node: int, left_out: Names, parameters: dict[str, Any]) -> Tree:
        if given := sorted(OF_THE_WHOLE_TREE & set(parameters)):
            raise ValueError(f"{listing(given)} cannot be set for one subtree.")
        within, share = self._reach(tree, node)
        if not share:
            raise ValueError(f"No row of this table reaches node {node}.")
        builder = self._builder(share, **{"max_depth": self._model.max_depth or None, **parameters})
        positions = tuple(map(self.schema.position, left_out))
        builder = replace(builder, settings=replace(builder.settings, left_out=positions))
        seed = derive_seed(self._seed, *path_to(tree, node)) if node else self._seed
        return self.run(builder.grow(self.rows, seed, within))

    def candidates(
        self, tree: Tree, node: int, left_out: Names, max_branches: int | None
    ) -> dict[str, Candidate]:
        """By column, in the order in which growth prefers them."""
        limits: dict[str, Any] = dict.fromkeys(["max_depth", "max_leaf_nodes", "max_features"])
        limits |= {} if max_branches is None else {"max_branches": max_branches}
        within, share = self._reach(tree, node)
        if not share:
            return {}
        builder = self._builder(share, min_impurity_decrease=0, **limits)
        splits, names = self.run(builder.best_splits(self.rows, within)), self.schema.names
        found = [(names[column], Candidate(*split)) for column, split in splits.items()]
        found = [item for item in found if item[0] not in left_out]
        found.sort(key=lambda item: -item[1].gain)
        if found and builder.settings.criterion == "gain_ratio":
            average = np.mean([each.gain for _, each in found]) * (1 - 1e-12)
            found.sort(key=lambda item: (item[1].gain < average, -item[1].gain_ratio))
        return dict(found)

    def given_stump(self, tree: Tree, node: int, name: str, cuts: Any, groups: Any) -> Tree:
        position = self.schema.position(name)
        column, within = self.schema.columns[position], arriving_at(tree, node)

        def count_known(rule: SplitRule, n_branches: int) -> Tree:
            # Branches without weight take no share of the rows that match none of them.
            return self.recount(assemble([_empty(tree, node)] * (1 + n_branches), [rule]), within)

        if groups is None:
            rule, n_named = at_cuts(position, column, cuts)
        else:
            rule, n_named = in_groups(position, column, groups)
        known = count_known(rule, max(rule.n_groups, n_named))
        if rule.groups is not None and rule.n_groups > n_named and not known.weight[-1]:
            named = np.where(rule.groups < n_named, rule.groups, NO_BRANCH).astype(np.uint8)
            rule = rule._replace(groups=named, n_groups=n_named)
            known = count_known(rule, n_named)
        for child in known.children(0):
            if not known.weight[child]:
                condition = self.words(known).label(child, 8)
                raise ValueError(f"No row at node {node} has {condition}. Every branch needs rows.")
        gap_weight = known.weight[0] - known.weight[1:].sum()
        if self.builder.settings.learns_missing and gap_weight > 1e-9 * known.weight[0]:
            n_branches = len(known) - 1
            branch = _closest_to_gaps(known, gap_weight) if n_branches > 1 else n_branches
            n_branches = max(n_branches, 2)
            rule = rule._replace(missing_branch=branch, n_groups=n_branches)
            return count_known(rule, n_branches)
        if len(known) < 3:
            raise ValueError(f"That group holds every row at node {node}. Leave some levels out.")
        weight = np.append(known.weight[1:].sum(), known.weight[1:])
        return self.recount(replace(known, weight=weight), within)

    def _reach(self, tree: Tree, node: int) -> tuple[RowFractions | None, float]:
        """The rows that reach a node, and their share of the table's weight."""
        if (within := arriving_at(tree, node)) is None:
            return None, 1.0
        return within, self.run(weight_within(self.rows, within)) / self.totals.weight

    def _blank(self) -> _DecisionTree:
        model = self._model._unfitted()
        model._adopt(self.schema)
        return model

    def _builder(self, share: float = 1.0, /, **parameters: Any) -> Builder:
        """For a node with that share of the weight. Limits keep their meaning in the whole tree."""
        model = self._blank().set_params(**parameters)
        model._check_parameters()
        builder = model._builder()
        settings = replace(
            builder.settings,
            min_samples_leaf=as_rows(builder.settings.min_samples_leaf, self.totals.n_rows),
            min_samples_split=as_rows(builder.settings.min_samples_split, self.totals.n_rows),
            min_impurity_decrease=builder.settings.min_impurity_decrease / share,
            min_weight_fraction_leaf=min(builder.settings.min_weight_fraction_leaf / share, 1.0),
        )
        return replace(builder, settings=settings, ccp_alpha=builder.ccp_alpha / share)


def _closest_to_gaps(stump: Tree, gap_weight: float) -> int:
    """The branch whose variance the rows with gaps raise least. Only the root has counted them."""
    weights, values = stump.weight[1:], stump.value[1:]
    of_gaps = (stump.weight[0] * stump.value[0] - weights @ values) / gap_weight
    return int((weights / (weights + gap_weight) * ((values - of_gaps) ** 2).sum(axis=1)).argmin())


def _empty(tree: Tree, node: int) -> NodeStatistics:
    return NodeStatistics(0.0, 0.0, 0.0, tree.value[node])
