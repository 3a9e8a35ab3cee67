"""Checks of a loaded model's arrays, because kernels trust their shapes and indices."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from dclassify.data.encoding import Encoder
from dclassify.data.schema import MAX_INDICATORS, Schema


def require(condition: Any, what: str) -> None:
    """`what` names the part of the model that is wrong unless `condition` holds."""
    if not condition:
        raise ValueError(f"{what} does not fit the rest of the model")


def require_array(name: str, array: Any, dtype: DTypeLike, shape: Sequence[int | None]) -> None:
    """An array of this type and shape. None in `shape` allows any length."""
    require(isinstance(array, np.ndarray) and np.issubdtype(array.dtype, dtype), name)
    require(array.ndim == len(shape), name)
    require(all(n in (None, found) for n, found in zip(shape, array.shape, strict=True)), name)


def require_indices(
    name: str, array: Any, shape: Sequence[int | None], below: Any, at_least: Any = 0
) -> None:
    """An array of whole numbers within the bounds, which may be arrays of the same shape."""
    require_array(name, array, np.integer, shape)
    require(((array >= at_least) & (array < below)).all(), name)


def require_encoder(encoder: Any, schema: Schema) -> None:
    require(isinstance(encoder, Encoder), "the encoder")
    for name in ("fill", "shift", "factor", "low", "high"):
        require_array(f"the encoder's {name}", getattr(encoder, name), float, [schema.n_columns])
    counts = np.minimum(schema.n_levels, MAX_INDICATORS)
    require_indices("the encoder's levels", encoder.n_indicators, counts.shape, counts + 1, counts)
    require_indices("the encoder's gaps", encoder.gaps, [None], schema.n_columns)
