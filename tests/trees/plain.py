"""A plain version of the rule by which a tree sends values down its branches."""

import numpy as np


def branches(tree, node, x):
    """The branch that each value of the node's column takes, or `NO_BRANCH`."""
    known = ~np.isnan(x)
    if tree.n_levels[node]:
        levels = np.minimum(np.where(known, x, 0), tree.n_levels[node] - 1).astype(np.int64)
        taken = tree.branch_by_level(node)[levels].astype(np.int64)
    else:
        taken = np.searchsorted(tree.upper[tree.children(node)], x)
    return np.where(known, taken, tree.missing_branch[node])
