"""Which cells of a histogram each column gets.

A code's cell is the column's first plus the code, also for the code of a missing value, so that
counting needs no test for one.
"""

from typing import NamedTuple

import numpy as np

from dclassify.data.bins import MISSING, Bins
from dclassify.data.schema import Schema
from dclassify.data.types import Mask
from dclassify.engine import Job
from dclassify.trees.kernels.layout import COLUMN, STRIDE
from dclassify.trees.levels import level_prices


class Cells(NamedTuple):
    columns: np.ndarray  # COLUMN, for those that can be split
    size: int
    is_regular: bool


def lay_out_cells(bins: Bins, schema: Schema, can_split: Mask) -> Job[Cells]:
    """A fixed stride is faster to count into, and is used unless it would leave most cells idle."""
    yield from ()  # a job, so that `once` can share it
    sources = np.flatnonzero(can_split)
    n_bins, has_missing = bins.n_bins[sources], bins.has_missing[sources]
    offsets, size = _packed(n_bins.tolist(), has_missing.tolist())
    is_regular = schema.n_columns >= 8 and STRIDE * schema.n_columns <= 2 * size
    columns = np.zeros(len(sources), COLUMN)
    columns["source"], columns["index"] = sources, np.arange(len(sources))
    columns["n_bins"], columns["is_category"] = n_bins, schema.is_category[sources]
    columns["has_missing"], columns["level_price"] = has_missing, level_prices(schema)[sources]
    is_priced = columns["level_price"] > 0
    columns["level_row"][is_priced] = range(is_priced.sum())
    columns["offset"] = STRIDE * sources if is_regular else offsets
    columns["missing"] = (columns["offset"] + MISSING) * (has_missing | is_regular)
    return Cells(columns, STRIDE * schema.n_columns if is_regular else size, is_regular)


def _packed(n_bins: list[int], has_missing: list[bool]) -> tuple[list[int], int]:
    """Each column's first cell, and the number of cells.

    Columns step over the cells of earlier columns' missing values. Cell 0 stays empty, and stands
    for the missing values of the columns that have none.
    """
    offsets: list[int] = []
    reserved: list[int] = []
    end = 1
    for width, has_gaps in zip(n_bins, has_missing, strict=True):
        if reserved and end + width > reserved[0]:
            end, reserved = reserved[-1] + 1, []
        offsets.append(end)
        reserved += [end + MISSING] if has_gaps else []
        end += width
    return offsets, reserved[-1] + 1 if reserved else end
