"""The positive class: the one that precision, recall, F1 and the areas under curves are about."""

from numbers import Number
from typing import Any

import numpy as np
import pandas as pd

from dclassify.data.labels import class_codes
from dclassify.data.schema import Schema, listing, suggestion
from dclassify.data.table import Rows
from dclassify.engine import Job

ABOUT_POSITIVE = ("precision", "recall", "f1", "roc_auc", "average_precision")


def find_positive(trained: Schema, rows: Rows, pos_label: Any) -> Job[int | None]:
    """The code of `pos_label` or, of two classes, the greater number or the rarer text.

    `trained` is the model's schema. If it lacks the classes' sizes, those of `rows` stand in.
    """
    if pos_label is not None:
        return _code_of(pos_label, trained)
    if trained.target is None or trained.n_classes != 2:
        return None
    if all(isinstance(label, Number | np.bool_) for label in trained.classes.tolist()):
        return int(trained.classes.argmax())
    sizes = trained.target.class_rows
    if sizes is None:
        sizes = (yield from rows.totals()).class_rows
    return int(sizes[1] <= sizes[0])


def _code_of(label: Any, schema: Schema) -> int:
    if not schema.n_classes:
        raise ValueError("pos_label names a class, and a regression has none. Leave it out.")
    code = int(class_codes(pd.Series([label], dtype=object), schema.classes)[0])
    if code < 0:
        classes = schema.classes.tolist()
        hint = suggestion(label, classes) or f" The classes are {listing(classes)}."
        raise ValueError(f"pos_label is {label!r}, which is not a class of the model.{hint}")
    return code
