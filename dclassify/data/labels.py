"""Turning a target's values into class codes or numbers."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from dclassify.data import cells
from dclassify.data.schema import MAX_CLASSES, Target, listing
from dclassify.data.types import Codes, Floats
from dclassify.engine import warn

# With fewer rows than this, having a class for nearly every row proves nothing.
FEW_ROWS = 50


def distinct_labels(target: pd.DataFrame) -> np.ndarray:
    if target.shape[1] != 1:
        raise ValueError(f"A classifier takes one target column, not {target.shape[1]}.")
    values = target.iloc[:, 0].dropna()
    distinct = values.drop_duplicates()
    if isinstance(distinct.dtype, pd.CategoricalDtype):
        distinct = distinct.astype(distinct.dtype.categories.dtype)
    refuse_too_many(len(distinct), str(values.name), distinct)
    labels = distinct.infer_objects().to_numpy()
    _refuse_fractions(labels, str(values.name))
    return labels


def _refuse_fractions(labels: np.ndarray, name: str) -> None:
    if labels.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: target {name!r}.")
    if labels.dtype.kind == "f":
        if np.isinf(labels).any():
            raise ValueError(f"Target {name!r} holds infinity.")
        if (fractions := labels[labels != np.round(labels)]).size:
            raise ValueError(
                f"Unknown label type: target {name!r} is continuous (it holds {fractions[0]}). "
                "Use a regressor, or turn the numbers into classes."
            )


def refuse_too_many(n_classes: int, name: str, labels: Any) -> None:
    if n_classes > MAX_CLASSES:
        _refuse_fractions(np.asarray(labels), name)
        raise ValueError(
            f"Target {name!r} has more than {MAX_CLASSES:,} classes, which is the limit. "
            "It looks like an identifier or a quantity: choose another column, or a regressor."
        )


def find_classes(found: Iterable[np.ndarray], name: str) -> np.ndarray:
    """The sorted labels of all parts."""
    arrays = [labels for labels in found if len(labels)]
    distinct = pd.unique(np.concatenate(arrays))
    refuse_too_many(len(distinct), name, distinct)
    try:
        return np.sort(distinct)
    except TypeError:  # labels of several types
        return np.array(sorted(distinct, key=cells.spell), dtype=object)


def check_classes(classes: np.ndarray, name: str, n_rows: int) -> None:
    if n_rows >= FEW_ROWS and len(classes) > 0.9 * n_rows:
        raise ValueError(
            f"Target {name!r} has {len(classes):,} classes in {n_rows:,} rows. It looks like an "
            "identifier or a quantity: choose another column, or a regressor."
        )
    alike = defaultdict(list)
    for label in classes.tolist():
        alike[re.sub(r"\s+", "", cells.spell(label)).casefold()].append(label)
    for labels in alike.values():
        if labels[1:]:
            warn(
                f"The labels {listing(labels)} of {name!r} differ only by case or spacing, "
                "and count as different classes."
            )


def class_codes(labels: Any, classes: np.ndarray) -> Codes:
    """Places in `classes`, or -1. A label matches by value or, failing that, by its spelling."""
    rows, distinct = pd.factorize(pd.Series(labels))
    by_value = {label: code for code, label in enumerate(pd.Series(classes).tolist())}
    by_spelling = {cells.spell(label): code for label, code in by_value.items()}
    codes = [by_value.get(x, by_spelling.get(cells.spell(x), -1)) for x in distinct.tolist()]
    return np.array([*codes, -1], dtype=np.int32)[rows]


def target_numbers(target: pd.DataFrame) -> Floats:
    """One number per row, or a row of them if there are several targets."""
    columns = []
    for name, values in target.items():
        if values.dtype.kind == "c":
            raise ValueError(f"Complex data not supported: target {name!r}.")
        columns.append(cells.as_numbers(values).astype(np.float64))
        if np.isinf(columns[-1]).any():
            raise ValueError(f"Target {name!r} holds infinity.")
    return np.column_stack(columns) if columns[1:] else columns[0]


def encode_target(values: pd.DataFrame, target: Target) -> np.ndarray:
    if target.classes is None:
        return target_numbers(values)
    return class_codes(values.iloc[:, 0], target.classes)


def decode_labels(codes: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Labels from codes, with None where a code is -1 (undecided)."""
    if (codes < 0).any():
        return np.append(classes.astype(object), np.array([None]))[codes]
    return classes[codes]
