"""Every way in which text can spell a value. Each gives null for a cell that does not fit."""

from collections.abc import Callable
from functools import partial

import pyarrow as pa

from dclassify.io.values.dates import read_clock_times, read_dates, read_durations
from dclassify.io.values.numbers import read_numbers
from dclassify.io.values.text import read_booleans

DECIMALS, DATE_ORDERS = (".", ","), ("dmy", "mdy")
SPELLINGS: dict[str, Callable[[pa.Array], pa.Array]] = {
    **{mark: partial(read_numbers, decimal=mark) for mark in DECIMALS},
    **{order: partial(read_dates, order=order) for order in (*DATE_ORDERS, "ymd")},
    "boolean": read_booleans,
    "clock": read_clock_times,
    "duration": read_durations,
}
