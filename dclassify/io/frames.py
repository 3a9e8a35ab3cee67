"""Other libraries' tables as pandas or Dask frames."""

from typing import Any

import pandas as pd

from dclassify.io.files import is_address

__all__ = ["as_frame", "is_address"]


def as_frame(data: Any) -> Any:
    """A table in memory as a pandas frame, and one that is read in parts as a Dask frame.

    Anything else is returned as it is.
    """
    if isinstance(data, pd.DataFrame | pd.Series):  # these take a column's name as an attribute
        return data
    if hasattr(type(data), "to_pandas"):  # Arrow, Polars
        return data.to_pandas()
    # A Polars lazy frame; an Arrow dataset or scanner; a DuckDB relation or an Arrow stream.
    lazy_methods = ("collect_batches", "to_batches", "__arrow_c_stream__")
    if not any(hasattr(type(data), name) for name in lazy_methods):
        return data
    from dclassify.io.readers import read_table  # it imports Dask, which is slow

    return read_table(data)
