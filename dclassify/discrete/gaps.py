"""Whether it says something about the class that a value is missing."""

import numpy as np
from scipy.special import chdtri, xlogy

from dclassify.data.types import Floats

SIGNIFICANCE = 0.01


def gaps_tell_the_class(missing: Floats, totals: Floats) -> bool:
    """A G-test of the rows that miss the value, by class, against all rows of each class."""
    table = np.array([missing, totals - missing])[:, totals > 0].clip(0)
    if table.shape[1] < 2:
        return False
    parts = [xlogy(each, each).sum() for each in (table, table.sum(0), table.sum(1), table.sum())]
    gain = parts[0] - parts[1] - parts[2] + parts[3]
    return bool(2 * gain > chdtri(table.shape[1] - 1, SIGNIFICANCE))
