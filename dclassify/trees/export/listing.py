"""A tree as indented text, and as tables of its nodes and its rules."""

from typing import Any

import pandas as pd

from dclassify.data.cells import spell
from dclassify.trees.export.wording import ROOT, Wording, depth_first, leaves_under


def as_text(words: Wording, max_depth: int | None, max_levels: int | None) -> str:
    tree, lines = words.tree, []
    n_leaves, is_leaf = leaves_under(tree), tree.is_leaf
    for node, depth in depth_first(tree, max_depth):
        is_folded = depth == max_depth and tree.n_children[node]
        ending = f" ... {n_leaves[node]:,} leaves" if is_folded else " *" * bool(is_leaf[node])
        figures = f"{words.answer(node)}, {words.size(node)}"
        label = words.label(node, max_levels)
        lines.append(f"{'|   ' * depth}[{node}] {label}: {figures}{ending}")
    return "\n".join(lines)


def node_table(words: Wording) -> pd.DataFrame:
    tree = words.tree
    nodes = list(range(len(tree)))
    columns = {
        "parent": tree.parent,
        "depth": tree.depth,
        "condition": [words.label(node) for node in nodes],
        "is_leaf": tree.is_leaf,
    }
    return pd.DataFrame(columns | _figures(words, nodes)).rename_axis("node")


def rule_table(words: Wording, max_levels: int | None) -> pd.DataFrame:
    leaves, premises = zip(*words.rules(), strict=True)
    texts = [
        " and ".join(each.text(max_levels, bracketed=len(premise) > 1) for each in premise) or ROOT
        for premise in premises
    ]
    return pd.DataFrame({"node": leaves, "rule": texts} | _figures(words, list(leaves)))


def _figures(words: Wording, nodes: list[int]) -> dict[str, Any]:
    """Named as in a result table."""
    tree, schema = words.tree, words.schema
    figures: dict[str, Any] = {
        name: getattr(tree, name)[nodes] for name in ("rows", "weight", "impurity")
    }
    if schema.n_classes:
        figures["predicted"] = words.predicted(nodes)
        names = [f"probability_{spell(label)}" for label in schema.classes.tolist()]
    else:
        targets = schema.target_names
        names = [f"predicted_{name}" for name in targets] if targets[1:] else ["predicted"]
    return figures | dict(zip(names, tree.value[nodes].T, strict=True))
