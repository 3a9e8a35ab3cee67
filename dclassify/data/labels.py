"""Turning a target's values into class codes or numbers."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dclassify.data import cells
from dclassify.data.levels import level_key
from dclassify.data.schema import MAX_CLASSES, Schema, Target, Task, listing
from dclassify.data.types import Codes, Floats, Integers
from dclassify.engine import warn
from dclassify.io.values.text import MISSING_WORDS

# What programs write for no value. "None" and "-" are often real classes, so they are not here.
NO_LABEL = frozenset(
    ["", *MISSING_WORDS, "NULL", "null", "NaN", "nan", "NaT", "<NA>", "\\N", "N/A", "n/a", "NA"]
)


@dataclass(frozen=True)
class LabelSurvey:
    """What one part's target holds."""

    names: tuple[str, ...] = ()
    labels: np.ndarray | None = None  # None unless the task is classification
    n_rows: Integers | None = None  # the usable rows with each label
    marks: frozenset[str] = frozenset()  # text that may stand for no label

    @classmethod
    def of(cls, target: pd.DataFrame | None, usable: Any, task: Task | None) -> "LabelSurvey":
        if target is None:
            return cls()
        names = tuple(map(str, target.columns))
        if task != "classification":
            texts = (values for _, values in target.items() if values.dtype.kind in "OU")
            found = {spelling.strip() for each in texts for spelling in cells.as_levels(each)[1]}
            return cls(names, marks=cells.MISSING_MARKS & found)
        labels = distinct_labels(target)
        n_rows = np.bincount(class_codes(usable.iloc[:, 0], labels), minlength=len(labels))
        is_declared = isinstance(target.dtypes.iloc[0], pd.CategoricalDtype)
        return cls(names, labels, n_rows, frozenset() if is_declared else NO_LABEL & _texts(labels))


def find_missing_labels(parts: list[LabelSurvey], known: Schema | None) -> set[str]:
    """The text in the target that stands for no label."""
    marks = {mark for part in parts for mark in part.marks}
    if not marks or parts[0].labels is None:
        return marks
    if known is not None:
        return marks - _texts(known.classes)
    others = {text for part in parts for text in _texts(part.labels)} - marks
    if len(others) < 2:  # as in "null" and "alternative": it must be the second class
        return set()
    if "NA" in marks and all(text.isalpha() and text.isupper() and text[1:] for text in others):
        if not any(len(text) == 2 for text in others - {"NO", "OK"}):
            name = parts[0].names[0]
            raise ValueError(
                f"The label 'NA' of {name!r} may be a class, or stand for no label. Pass kinds="
                f"{{{name!r}: 'category'}} (--categorical), or make it missing (--missing NA)."
            )
        marks.remove("NA")  # beside codes such as EU, it is one too
    return marks


def find_target(parts: list[LabelSurvey], known: Schema | None, n_labelled: int) -> Target | None:
    names = parts[0].names
    if parts[0].labels is None:
        return Target(names) if names else None
    found = np.concatenate(
        [part.labels for part in parts if part.labels is not None and len(part.labels)]
    )
    classes = find_classes([found], names[0])
    if known is None or not known.n_classes:
        _check_classes(classes, names[0], n_labelled)
    else:
        classes = _after_known(classes, known.classes, names[0])
    n_rows = np.concatenate([part.n_rows for part in parts])
    class_rows = np.bincount(class_codes(found, classes), n_rows, len(classes))
    return Target(names, classes, class_rows.astype(np.int64))


def _texts(labels: Any) -> set[str]:
    return {cells.spell(label).strip() for label in labels.tolist()}


def _after_known(classes: np.ndarray, known: np.ndarray, name: str) -> np.ndarray:
    unseen = classes[class_codes(classes, known) < 0]
    if unseen.size == classes.size:
        warn(
            f"No label of {name!r} ({listing(classes.tolist(), 3)}) is one of the model's "
            f"classes ({listing(known.tolist(), 3)}). Spell them as in training."
        )
    if unseen.size and unseen.dtype.kind != known.dtype.kind:
        unseen = unseen.astype(object)
    return np.concatenate([known, unseen]) if unseen.size else known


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


def _check_classes(classes: np.ndarray, name: str, n_rows: int) -> None:
    """Refuse an identifier, and warn of labels that look alike. `n_rows` have one."""
    if n_rows >= cells.FEW_ROWS and len(classes) > 0.9 * n_rows:
        raise ValueError(
            f"Target {name!r} has {len(classes):,} classes in {n_rows:,} rows. It looks like an "
            "identifier or a quantity: choose another column, or a regressor."
        )
    alike = defaultdict(list)
    for label in classes.tolist():
        alike[level_key(cells.spell(label)).replace(" ", "").casefold()].append(label)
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
