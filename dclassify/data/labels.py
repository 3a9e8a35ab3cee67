"""Turning a target's values into class codes or numbers."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from dclassify.data import cells
from dclassify.data.schema import MAX_CLASSES, Target, listing
from dclassify.data.types import Codes, Floats
from dclassify.engine import warn

_LIKE_GAPS = {"", "?", "na", "n/a", "<na>", "nan", "null"}


def distinct_labels(target: pd.DataFrame) -> np.ndarray:
    if target.shape[1] != 1:
        raise ValueError(f"A classifier takes one target column, not {target.shape[1]}.")
    values = target.iloc[:, 0].dropna()
    try:
        distinct = values.drop_duplicates()
        set(distinct.iloc[:MAX_CLASSES])  # pandas lets lists through here, and fails later
    except (NotImplementedError, TypeError):
        raise ValueError(
            f"Target {values.name!r} holds lists or the like. A row takes one label."
        ) from None
    if isinstance(distinct.dtype, pd.CategoricalDtype):
        distinct = distinct.astype(distinct.dtype.categories.dtype)
    labels = distinct.to_numpy()
    _check_labels(labels, str(values.name))
    return labels


def _check_labels(labels: np.ndarray, name: str) -> None:
    if labels.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: target {name!r}.")
    if labels.dtype.kind == "f":
        if np.isinf(labels).any():
            raise ValueError(f"Target {name!r} holds infinity.")
        if (fractions := labels[labels != np.round(labels)]).size:
            raise ValueError(
                f"Unknown label type: target {name!r} is continuous (it holds {fractions[0]}). "
                "Turn the numbers into classes or, to predict them, use a regressor."
            )
    if len(labels) > MAX_CLASSES:
        raise ValueError(
            f"Target {name!r} has more than {MAX_CLASSES:,} classes, which is the limit. "
            "It looks like an identifier or a quantity: choose another column, or a regressor."
        )


def find_classes(found: Iterable[np.ndarray], name: str) -> np.ndarray:
    """The sorted labels of all parts."""
    arrays = [labels for labels in found if len(labels)]
    distinct = pd.unique(np.concatenate(arrays))
    if distinct.dtype == object:
        # pandas reads a long file in chunks, and may give 1 in one chunk and "1" in the next.
        spelt = {cells.spell(label): label for label in distinct[::-1]}
        ordered = np.fromiter((spelt[spelling] for spelling in sorted(spelt)), dtype=object)
        distinct = pd.Series(ordered, dtype=object).infer_objects().to_numpy()
    _check_labels(distinct, name)
    try:
        return np.sort(distinct)
    except TypeError:  # labels of several types stay in the order of their spellings
        return distinct


def check_classes(classes: np.ndarray, name: str, n_rows: int) -> None:
    """Refuse an identifier, and warn of labels that look alike or missing. `n_rows` have one."""
    if n_rows >= cells.FEW_ROWS and len(classes) > 0.9 * n_rows:
        raise ValueError(
            f"Target {name!r} has {len(classes):,} classes in {n_rows:,} rows. It looks like an "
            "identifier or a quantity: choose another column, or a regressor."
        )
    alike = defaultdict(list)
    for label in classes.tolist():
        spelling = unicodedata.normalize("NFKC", cells.spell(label))
        alike["".join(spelling.split()).casefold()].append(label)
    if gaps := [label for key, labels in alike.items() if key in _LIKE_GAPS for label in labels]:
        warn(
            f"The label {gaps[0]!r} of {name!r} counts as a class. If it stands for no label, "
            f"make it missing (in a file, with --missing {gaps[0]!r})."
        )
    if groups := [labels for labels in alike.values() if labels[1:]]:
        others = f" So do {len(groups) - 1:,} more sets of labels." if groups[1:] else ""
        warn(
            f"The labels {listing(groups[0])} of {name!r} differ only by case or spacing, "
            f"and count as different classes.{others}"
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
