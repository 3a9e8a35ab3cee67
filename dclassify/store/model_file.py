"""Saving and loading fitted models."""

from collections.abc import Callable, Mapping
from typing import Any

from sklearn.utils.validation import check_is_fitted

from dclassify.base.learner import Learner
from dclassify.io.files import Address, without_secrets
from dclassify.store.archive import read_stored, write_archive


def save(model: Learner, path: Address, *, storage_options: dict[str, Any] | None = None) -> None:
    """Write a fitted model to a file or an fsspec address. A failure leaves any earlier file.

    `storage_options` go to the address's file system, for credentials and the like.
    """
    if not isinstance(model, Learner):
        raise TypeError(
            f"save takes a dclassify model and then a path, not a {type(model).__name__}."
        )
    check_is_fitted(model)
    write_archive(model, path, **(storage_options or {}))


def load(
    path: Address,
    *,
    functions: Mapping[str, Callable[..., Any]] | None = None,
    storage_options: dict[str, Any] | None = None,
) -> Any:
    """Read a model file. It never runs or imports code that the file names.

    `functions` supplies the user's functions that the model was fitted with, each under the name of
    its parameter or its own name. One that is left out raises an error only if it is needed.
    `storage_options` are as for `save`.
    """
    model = read_stored(path, functions or {}, **(storage_options or {})).value
    if not isinstance(model, Learner):
        raise ValueError(f"{without_secrets(str(path))} is part of a checkpoint, not a model.")
    return model
