"""A saved model for a service: quick to load, and quick with one row."""

from collections.abc import Callable, Mapping
from functools import cache, cached_property
from typing import Any

import numpy as np

from dclassify.data.few_rows import encode_few_rows
from dclassify.data.schema import Column, Schema, TableDigest, Target
from dclassify.fileformat.container import FORMAT_VERSION, Contents, open_contents, reporting_damage
from dclassify.fileformat.values import ValueReader
from dclassify.io.conventions import Conventions
from dclassify.io.files import Address
from dclassify.records import RECORD_NAMES
from dclassify.serving.model import CONVERTERS, PlainModel, StoredFields, plain_model
from dclassify.serving.operations import NUMPY

_SCHEMA_RECORDS = {
    RECORD_NAMES[each]: each for each in (Column, Conventions, Schema, TableDigest, Target)
}


def load_predictor(
    path: Address,
    *,
    functions: Mapping[str, Callable[..., Any]] | None = None,
    storage_options: dict[str, Any] | None = None,
) -> "LoadedPredictor":
    """Read a model file for prediction alone. The options are those of `load`.

    A model that `to_onnx` can export answers a few rows with NumPy, and imports neither
    scikit-learn, Numba nor Dask. For other models and input, the estimator is built as by `load`.
    """
    with open_contents(path, **(storage_options or {})) as contents:
        # The arrays are kept, so that the answers stay this model's if the file is replaced.
        kept = contents._replace(read_array=cache(contents.read_array))
        plain = _as_plain(kept)
        predictor = LoadedPredictor(kept if plain else contents, plain, functions)
        is_predictor = plain is not None or hasattr(predictor.estimator, "predict")
    if not is_predictor:
        raise ValueError(f"{contents.name} does not hold a model that predicts.")
    return predictor


class LoadedPredictor:
    """What `load_predictor` gives: the saved estimator's answers, to within rounding."""

    def __init__(self, contents: Contents, plain: PlainModel | None, functions: Any) -> None:
        self._contents, self._plain, self._functions = contents, plain, functions or {}

    @cached_property
    def estimator(self) -> Any:
        """The whole estimator. The first use imports the libraries that it needs."""
        from dclassify.store.archive import decode

        with reporting_damage(self._contents.name):
            return decode(self._contents, self._functions)

    @property
    def classes_(self) -> np.ndarray:
        """A classifier's labels, in the order of the probabilities."""
        if self._plain is not None and self._plain.schema.n_classes:
            return self._plain.schema.classes
        return self.estimator.classes_

    def predict(self, X: Any) -> Any:
        """Each row's label or value. One row may be a dict or a Series."""
        plain = self._plain
        if plain is None or (values := encode_few_rows(X, plain.schema)) is None:
            return self.estimator.predict(X)
        answers, classes = plain.answers(NUMPY, values), plain.schema.classes
        return classes[plain.decide(NUMPY, answers)] if len(classes) else answers

    def predict_proba(self, X: Any) -> Any:
        """Each row's probability of each of `classes_`."""
        plain = self._plain if self._plain and self._plain.schema.n_classes else None
        if plain is None or (values := encode_few_rows(X, plain.schema)) is None:
            return self.estimator.predict_proba(X)
        return plain.answers(NUMPY, values)


class _FieldReader(ValueReader):
    """Builds the schema, and leaves estimators and their other records as bare fields."""

    def _build(self, entry: dict[str, Any]) -> Any:
        if "estimator" in entry:
            fields = self._fields(entry["parameters"]) | self._fields(entry["state"])
            return StoredFields(**fields, stored_as=entry["estimator"])
        name, fields = entry["record"], self._fields(entry["fields"])
        if name in _SCHEMA_RECORDS:
            return _SCHEMA_RECORDS[name](**fields)
        return StoredFields(**fields, stored_as=name)

    def _function(self, parameter: str, name: str) -> Any:
        return name


def _as_plain(contents: Contents) -> PlainModel | None:
    """None unless it is a sound model of trees. The estimator's own checks then name any fault."""
    _, description, read_array = contents
    kinds = {entry["estimator"] for entry in description["objects"] if "estimator" in entry}
    if description["version"] != FORMAT_VERSION or not kinds <= CONVERTERS.keys():
        return None
    try:
        model = plain_model(
            _FieldReader(description["objects"], read_array).decode(description["root"])
        )
        model.answers(NUMPY, np.full((1, model.schema.n_columns), np.nan))
    except (AttributeError, LookupError, TypeError, ValueError):
        return None
    return model
