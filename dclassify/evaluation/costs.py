"""A table of costs, as the user gives it: actual classes down, predicted classes across."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from dclassify.data.labels import class_codes
from dclassify.data.schema import listing
from dclassify.data.types import Floats


def cost_table(costs: Any, classes: np.ndarray) -> Floats:
    """As an array by class code. A pair that a dict leaves out costs 1 if wrong, and 0 if right."""
    table = 1 - np.eye(len(classes))
    try:
        if isinstance(costs, Mapping):
            costs = pd.DataFrame.from_dict(dict(costs), orient="index")
        given = np.array(costs, dtype=np.float64)
    except (ValueError, TypeError, AttributeError):
        given = np.empty(0)
    if isinstance(costs, pd.DataFrame) and given.size:
        cells = np.ix_(_codes(costs.index, classes), _codes(costs.columns, classes))
        table[cells] = np.where(np.isnan(given), table[cells], given)
        given = table
    if given.shape != table.shape or not np.isfinite(given).all():
        raise ValueError(
            "costs must give a number for each actual class (down) and each predicted class "
            f"(across). The classes are {listing(classes.tolist())}."
        )
    if (given < given.diagonal()[:, None]).any() or (
        given.size > 1 and not np.ptp(given, axis=1).any()
    ):
        raise ValueError(
            "In costs, a wrong answer must cost at least as much as the right one, and some must "
            "cost more. Write gains as negative costs, with the actual classes down."
        )
    return given


def _codes(labels: pd.Index, classes: np.ndarray) -> np.ndarray:
    codes = class_codes(pd.Series(labels, dtype=object), classes)
    if (codes < 0).any():
        raise ValueError(
            f"costs names {labels[codes.argmin()]!r}, which is not a class. "
            f"The classes are {listing(classes.tolist())}."
        )
    return codes
