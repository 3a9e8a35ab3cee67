"""The shape of a network: the best spanning forest (Kruskal), and a direction for its links.

A link is a pair of column numbers.
"""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

Link = tuple[int, int]

NO_PARENT = -1


def best_forest(n_columns: int, scores: np.ndarray, threshold: float) -> list[Link]:
    """The forest that gains most over `threshold`. Among equal scores the earlier pair wins.

    `scores` has one entry per pair of columns, in the order of `np.triu_indices`.
    """
    firsts, seconds = np.triu_indices(n_columns, 1)
    ranked = np.argsort(-scores, kind="stable")[: np.count_nonzero(scores > threshold)]
    trees = DisjointSet(range(n_columns))
    links = []
    for link in zip(firsts[ranked].tolist(), seconds[ranked].tolist(), strict=True):
        if trees.merge(*link):
            links.append(link)
            if trees.n_subsets == 1:
                break
    return links


def find_cycle(n_columns: int, links: Sequence[Link]) -> list[int]:
    """The columns around the first cycle that `links` close, from one end of the closing link."""
    trees = DisjointSet(range(n_columns))
    for number, (first, second) in enumerate(links):
        if not trees.merge(first, second):
            parents = orient(n_columns, links[:number], roots=[second])
            path = [first]
            while path[-1] != second:
                path.append(int(parents[path[-1]]))
            return path
    return []


def orient(n_columns: int, links: Iterable[Link], roots: Iterable[int]) -> np.ndarray:
    """Each column's parent, when every tree hangs from its first column in `roots`."""
    neighbours: list[list[int]] = [[] for _ in range(n_columns)]
    for first, second in links:
        neighbours[first].append(second)
        neighbours[second].append(first)
    parents = np.full(n_columns, NO_PARENT, np.int64)
    reached = set()
    for root in roots:
        pending = [] if root in reached else [root]
        while pending:
            column = pending.pop()
            reached.add(column)
            children = [other for other in neighbours[column] if other not in reached]
            parents[children] = column
            pending += children
    return parents


def children_of(parents: np.ndarray) -> dict[int, list[int]]:
    """The children of every column. The roots are the children of `NO_PARENT`."""
    children: dict[int, list[int]] = {column: [] for column in range(NO_PARENT, len(parents))}
    for column, parent in enumerate(parents.tolist()):
        children[parent].append(column)
    return children


def parents_first(parents: np.ndarray) -> list[int]:
    """The columns in depth-first order."""
    children = children_of(parents)
    order, pending = [], children[NO_PARENT][::-1]
    while pending:
        order.append(pending.pop())
        pending += children[order[-1]][::-1]
    return order
