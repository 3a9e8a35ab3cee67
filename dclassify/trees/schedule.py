"""Which nodes are split by passes over the blocks, and which are finished in one place.

The choice changes time and memory, and never the tree.
"""

import math
from dataclasses import dataclass

from dclassify.engine import Capacity
from dclassify.trees.context import Context

LARGE_TABLE = 2**20  # cells: below this, a pass costs more to arrange than to do
LARGE_ON_A_CLUSTER = 2**22
SUBTREES_PER_SLOT = 4  # so that uneven subtrees even out
NODE_CELLS = 2**17  # counting this many takes about as long as the Python around a node in a pass
COPY_BYTES = 2**26  # of one thread's gathered rows, unless passes would be far slower
FEW_LEAVES = 256
FEW_ROWS = 2**17  # a shallow tree of fewer rows is quicker on one thread


@dataclass(frozen=True)
class Schedule:
    max_depth: int
    most_rows: float  # in a node that is finished in one place

    @classmethod
    def of(cls, context: Context, max_leaves: int | None, available: Capacity) -> "Schedule":
        plan, n_rows = context.plan, context.n_rows
        cells = n_rows * plan.max_features
        is_large = cells >= (LARGE_ON_A_CLUSTER if available.remote else LARGE_TABLE)
        widest = min(
            float(plan.max_branches) ** min(plan.max_depth - 1, 64), max_leaves or math.inf
        )
        is_quick = n_rows < FEW_ROWS and widest <= FEW_LEAVES and cells < 16 * LARGE_TABLE
        if is_quick and max_leaves is None:
            is_large &= available.remote
        level_bytes = widest * context.histogram_nbytes
        if available.partitioned or (available.remote and is_large):
            only_passes = level_bytes <= available.memory / available.siblings
        else:  # a pass counts every column, and makes no copy of the rows
            is_dense = 2 * plan.max_features > len(plan.columns)
            pays = cells >= max(widest * NODE_CELLS / available.slots, level_bytes)
            only_passes = is_large and is_dense and pays
        # Passes can skip the nodes that will not be among the best; depth-first growth cannot.
        has_few_leaves = widest <= (max_leaves or 0) <= FEW_LEAVES
        if (only_passes or (is_large and has_few_leaves)) and level_bytes <= available.memory:
            return cls(plan.max_depth, 0)
        most_rows = available.memory / context.nbytes(1)
        if not available.remote and len(plan.columns) <= 8 * plan.max_features:
            most_rows = min(most_rows, COPY_BYTES / context.nbytes(1))
        if available.slots > 1 and (is_large or available.partitioned):
            n_subtrees: float = SUBTREES_PER_SLOT * available.slots
            if not (
                available.remote or available.partitioned
            ):  # a level of passes has a fixed cost
                n_subtrees = min(n_subtrees, max(1.5 * available.slots, cells / (32 * NODE_CELLS)))
            most_rows = min(most_rows, n_rows / n_subtrees)
        # Rows that are smaller than their histogram are always cheaper to send.
        return cls(plan.max_depth, max(most_rows, context.histogram_nbytes / context.nbytes(1)))

    def wants_pass(self, n_rows: float, depth: int) -> bool:
        return depth < self.max_depth and n_rows > self.most_rows


def group_by_size(sizes: list[int], available: Capacity) -> list[list[int]]:
    """Put nodes of these sizes in even groups, each to be gathered in one place, largest first."""
    n_groups = max(
        available.slots if available.remote else 1, math.ceil(1.25 * sum(sizes) / available.memory)
    )
    groups: list[list[int]] = [[] for _ in range(min(n_groups, len(sizes)))]
    loads = [0] * len(groups)
    for place in sorted(range(len(sizes)), key=lambda place: -sizes[place]):
        lightest = loads.index(min(loads))
        groups[lightest].append(place)
        loads[lightest] += sizes[place] + 1
    return groups
