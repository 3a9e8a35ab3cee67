"""Any source of a table as a pandas or Dask frame."""

import os
from typing import Any


def is_address(data: Any) -> bool:
    """Whether it is a path, folder or glob, or a list of them."""
    paths = data if isinstance(data, list | tuple) and data else [data]
    return all(isinstance(path, str | os.PathLike) for path in paths)


def as_frame(data: Any) -> Any:
    """Another library's table as a pandas frame. Anything else is returned as it is."""
    return data.to_pandas() if hasattr(data, "to_pandas") else data
