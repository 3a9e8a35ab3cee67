"""The CF tree of BIRCH (Zhang, Ramakrishnan and Livny, 1996).

Every node holds up to `BRANCHES` entries. An entry is the clustering feature of everything below
it, and the entries of the bottom nodes are the leaves. A new feature descends to the nearest leaf
and joins it if the radius stays within the threshold. Otherwise it becomes a leaf, and full nodes
split, from the bottom up.

A node stores its entries side by side (`entries[node, field, slot]`), so that the distances to all
of them are computed in vector registers, with no reordering of sums. Memory is fixed when the tree
is made, by the number of leaves that it has room for.
"""

from typing import Any

import numpy as np

from dclassify.balls.features import COUNT, MEAN, RAW_SCATTER, SCATTER, WEIGHT, Balls
from dclassify.jit import inlined, kernel, nonallocating_kernel

DISTANCES = ("euclidean", "manhattan", "inter_cluster", "intra_cluster", "variance_increase")
MANHATTAN, INTER_CLUSTER, INTRA_CLUSTER, VARIANCE_INCREASE = range(1, 5)

BRANCHES = 32
MIN_BRANCHES = 8  # what a split leaves in each half, which bounds the tree's size and height
MAX_HEIGHT = 24
NO_CHILD = -1
_SAMPLED_LEAVES = 500
ROOT, N_NODES, N_LEAVES = range(3)


class CFTree:
    """A tree of clustering features with room for `max_leaves` leaves and one more."""

    def __init__(self, units: np.ndarray, max_leaves: int, distance: str) -> None:
        max_nodes = max_leaves // (MIN_BRANCHES - 1) + 2
        self.units = units
        self.max_leaves = max_leaves
        self.distance = DISTANCES.index(distance)
        self.entries = np.zeros((max_nodes, MEAN + len(units), BRANCHES))
        self.child = np.full((max_nodes, BRANCHES), NO_CHILD, dtype=np.int64)
        self.size = np.zeros(max_nodes, dtype=np.int64)
        self.state = np.array([0, 1, 0], dtype=np.int64)

    def __len__(self) -> int:
        return int(self.state[N_LEAVES])

    @property
    def overflows(self) -> bool:
        return len(self) > self.max_leaves

    def insert(self, balls: Balls, threshold: float) -> int:
        """Insert `balls` in order until the tree overflows, and return how many went in."""
        arrays = self.entries, self.child, self.size, self.state, self.units
        scratch = np.empty(BRANCHES), np.empty((MAX_HEIGHT, 2), dtype=np.int64)
        limits = float(threshold), self.max_leaves
        return _insert(*arrays, *scratch, balls.features, self.distance, *limits)

    def leaves(self) -> Balls:
        nodes, slots = np.nonzero(self._is_leaf())
        return Balls(np.ascontiguousarray(self.entries[nodes, :, slots]), self.units)

    def _is_leaf(self) -> np.ndarray:
        """For every node in use and every slot, whether it holds a leaf."""
        used = slice(self.state[N_NODES])
        return (self.child[used] == NO_CHILD) & (np.arange(BRANCHES) < self.size[used, None])

    def joining_radii(self) -> np.ndarray:
        """For a sample of the leaves, the threshold at which each joins its nearest sibling."""
        sample = np.flatnonzero(self._is_leaf())[:: 1 + len(self) // _SAMPLED_LEAVES]
        nodes, slots = np.divmod(sample, BRANCHES)
        return _joining_radii(self.entries, self.size, nodes, slots, self.distance)


@inlined
def _squared_distances(node: np.ndarray, feature: np.ndarray, out: np.ndarray) -> None:
    """Columns go four at a time, which keeps the sums in registers for longer."""
    for slot in range(len(out)):
        out[slot] = 0.0
    whole = len(feature) - (len(feature) - MEAN) % 4
    for j in range(MEAN, whole, 4):
        a, b, c, d = feature[j], feature[j + 1], feature[j + 2], feature[j + 3]
        for slot in range(len(out)):
            first = (node[j, slot] - a) ** 2 + (node[j + 1, slot] - b) ** 2
            second = (node[j + 2, slot] - c) ** 2 + (node[j + 3, slot] - d) ** 2
            out[slot] += first + second
    for j in range(whole, len(feature)):
        a = feature[j]
        for slot in range(len(out)):
            out[slot] += (node[j, slot] - a) ** 2


@inlined
def _joint_scatter(node: np.ndarray, slot: int, feature: np.ndarray, squared: float) -> float:
    """The scatter of an entry and a feature together, from the squared distance of their means."""
    share = feature[WEIGHT] / (node[WEIGHT, slot] + feature[WEIGHT])
    return node[SCATTER, slot] + feature[SCATTER] + node[WEIGHT, slot] * share * squared


@nonallocating_kernel
def distances(node: np.ndarray, size: int, feature: np.ndarray, kind: int, out: np.ndarray) -> None:
    """From `feature` to a node's entries. Only their order matters, so no root is taken."""
    if kind == MANHATTAN:
        for slot in range(size):
            out[slot] = 0.0
        for j in range(MEAN, len(feature)):
            for slot in range(size):
                out[slot] += abs(node[j, slot] - feature[j])
        return
    _squared_distances(node, feature, out)
    if kind == INTER_CLUSTER:
        for slot in range(size):
            out[slot] += node[SCATTER, slot] / node[WEIGHT, slot]
            out[slot] += feature[SCATTER] / feature[WEIGHT]
    elif kind == INTRA_CLUSTER:
        for slot in range(size):
            count, weight = node[COUNT, slot] + feature[COUNT], node[WEIGHT, slot] + feature[WEIGHT]
            scatter = _joint_scatter(node, slot, feature, out[slot])
            out[slot] = 2 * scatter / weight * count / (count - 1)
    elif kind == VARIANCE_INCREASE:
        for slot in range(size):
            share = feature[WEIGHT] / (node[WEIGHT, slot] + feature[WEIGHT])
            out[slot] *= node[WEIGHT, slot] * share


@inlined
def _nearest(gaps: np.ndarray, size: int) -> int:
    """The first slot with the smallest gap.

    Gaps are never negative, so their bits sort as they do. With the slot in place of the last
    five, the search is one minimum of integers, which needs no branches.
    """
    best: Any = np.iinfo(np.int64).max - (BRANCHES - 1)
    for slot in range(size):
        best = min(best, (np.float64(gaps[slot]).view(np.int64) & -BRANCHES) | slot)
    return best & (BRANCHES - 1)


@nonallocating_kernel
def _joint_radius(node: np.ndarray, slot: int, feature: np.ndarray) -> float:
    squared = 0.0
    for j in range(MEAN, len(feature)):
        squared += (node[j, slot] - feature[j]) ** 2
    weight = node[WEIGHT, slot] + feature[WEIGHT]
    return np.sqrt(_joint_scatter(node, slot, feature, squared) / weight)


@inlined
def _absorb(node: np.ndarray, slot: int, feature: np.ndarray, units: np.ndarray) -> None:
    """Add a feature to an entry, which may be all zeros."""
    share = feature[WEIGHT] / (node[WEIGHT, slot] + feature[WEIGHT])
    squared = raw = 0.0
    for j in range(MEAN, len(feature)):
        difference = feature[j] - node[j, slot]
        node[j, slot] += share * difference
        squared += difference**2
        raw += (difference * units[j - MEAN]) ** 2
    node[RAW_SCATTER, slot] += feature[RAW_SCATTER] + node[WEIGHT, slot] * share * raw
    node[SCATTER, slot] = _joint_scatter(node, slot, feature, squared)
    node[WEIGHT, slot] += feature[WEIGHT]
    node[COUNT, slot] += feature[COUNT]


@kernel
def _halves(features: np.ndarray, node: np.ndarray, kind: int) -> tuple[np.ndarray, int]:
    """Order a full node's entries between two that lie far apart, and say where to cut."""
    first, second = np.empty(BRANCHES), np.empty(BRANCHES)
    size = len(features)
    distances(node, size, features[0], kind, second)
    distances(node, size, features[second.argmax()], kind, first)
    distances(node, size, features[first.argmax()], kind, second)
    rank = np.zeros(size, dtype=np.int64)
    cut = 0
    for slot in range(size):
        first[slot] -= second[slot]
        cut += first[slot] < 0
    for slot in range(size):
        for other in range(size):
            ahead = (first[other] < first[slot]) | ((first[other] == first[slot]) & (other < slot))
            rank[slot] += ahead
    return rank, min(max(cut, MIN_BRANCHES), BRANCHES - MIN_BRANCHES)


@kernel
def _split(
    entries: np.ndarray,
    child: np.ndarray,
    size: np.ndarray,
    state: np.ndarray,
    units: np.ndarray,
    parent: int,
    slot: int,
    kind: int,
) -> None:
    """Share the entries of the full node under `parent`'s `slot` with a new sibling."""
    full, sibling, new_slot = child[parent, slot], state[N_NODES], size[parent]
    state[N_NODES] += 1
    size[parent] += 1
    child[parent, new_slot] = sibling
    features, children = np.empty((BRANCHES, entries.shape[1])), child[full].copy()
    for field in range(entries.shape[1]):
        entries[parent, field, slot] = 0.0
        for i in range(BRANCHES):
            features[i, field] = entries[full, field, i]
    rank, cut = _halves(features, entries[full], kind)
    size[full], size[sibling] = cut, BRANCHES - cut
    entries[full].fill(0.0)
    for i in range(BRANCHES):
        stays = rank[i] < cut
        node, place = (full, rank[i]) if stays else (sibling, rank[i] - cut)
        child[node, place] = children[i]
        for field in range(entries.shape[1]):
            entries[node, field, place] = features[i, field]
        _absorb(entries[parent], slot if stays else new_slot, features[i], units)


@nonallocating_kernel
def _insert(
    entries: np.ndarray,
    child: np.ndarray,
    size: np.ndarray,
    state: np.ndarray,
    units: np.ndarray,
    gaps: np.ndarray,
    path: np.ndarray,  # a node and a slot per level; row 0 is for a new root
    features: np.ndarray,
    kind: int,
    threshold: float,
    max_leaves: int,
) -> int:
    for i in range(len(features)):
        if state[N_LEAVES] > max_leaves:
            return i
        feature, node, depth = features[i], state[ROOT], 0
        while True:
            distances(entries[node], size[node], feature, kind, gaps)
            slot = _nearest(gaps, size[node])
            if child[node, slot] == NO_CHILD:
                break
            _absorb(entries[node], slot, feature, units)
            depth += 1
            path[depth, 0], path[depth, 1] = node, slot
            node = child[node, slot]
        if size[node] == 0 or _joint_radius(entries[node], slot, feature) > threshold:
            slot = size[node]
            size[node] += 1
            state[N_LEAVES] += 1
        _absorb(entries[node], slot, feature, units)
        while size[node] == BRANCHES:
            if depth == 0:
                root = state[ROOT] = state[N_NODES]
                state[N_NODES] += 1
                child[root, 0], size[root] = node, 1
                path[0, 0], path[0, 1] = root, 0
            node = path[depth, 0]
            _split(entries, child, size, state, units, node, path[depth, 1], kind)
            depth -= 1
    return len(features)


@kernel
def _joining_radii(
    entries: np.ndarray, size: np.ndarray, nodes: np.ndarray, slots: np.ndarray, kind: int
) -> np.ndarray:
    radii, gaps, feature = np.empty(len(nodes)), np.empty(BRANCHES), np.empty(entries.shape[1])
    for i in range(len(nodes)):
        node, n_siblings = entries[nodes[i]], size[nodes[i]]
        for field in range(len(feature)):
            feature[field] = node[field, slots[i]]
        distances(node, n_siblings, feature, kind, gaps)
        gaps[slots[i]] = np.inf
        radii[i] = _joint_radius(node, _nearest(gaps, n_siblings), feature)
    return radii
