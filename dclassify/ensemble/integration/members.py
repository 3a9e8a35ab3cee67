"""The members of an integration: their seeds, and the reconciling of their schemas.

Members that were fitted apart may know different columns, levels and classes. The integration reads
a table once, by the union of their schemas, and translates each block for each member.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from dclassify.base import Predictor, as_learner
from dclassify.base.state import require
from dclassify.data.block import Block
from dclassify.data.labels import class_codes, find_classes
from dclassify.data.schema import Column, Schema, Target, require_columns
from dclassify.data.table import Rows
from dclassify.data.types import Floats
from dclassify.data.weightings import Weighting
from dclassify.engine import Job, progress, spawn
from dclassify.evaluation.calibration import apply_softmax

PREFIT = "prefit"  # as `cv`: the members are fitted already


def with_seed(learner: Any, seed: int) -> Any:
    """An unfitted copy, in which each `random_state` that was None is now `seed`."""
    unset = (
        name
        for name, value in learner.get_params().items()
        if name.rpartition("__")[2] == "random_state" and value is None
    )
    return clone(learner).set_params(**dict.fromkeys(unset, seed % 2**32))


def fit_each(
    learners: list[Any], rows: Rows, weightings: list[Weighting], seed: int
) -> Job[list[list[Any]]]:
    """Every learner under each weighting, all in parallel. The result is by weighting."""
    seeded = [with_seed(learner, seed) for learner in learners]
    starts = [partial(_train, each, rows.weighted(w)) for w in weightings for each in seeded]
    with progress(len(starts), "members", "fit") as bar:
        fitted = yield from spawn(starts, finished=lambda *_: bar.update())
    for member in fitted:
        member._adopt(rows.schema)  # members from workers came with copies of it
    return [fitted[at : at + len(learners)] for at in range(0, len(fitted), len(learners))]


def check_fits(member: Any, schema: Schema) -> None:
    """Refuse a loaded member that cannot be given the blocks of `schema`."""
    require(isinstance(member, Predictor) and hasattr(member, "schema_"), "a member")
    own = member.schema_
    require(own.task == schema.task and set(own.names) <= set(schema.names), "a member's columns")
    require((class_codes(own.classes, schema.classes) >= 0).all(), "a member's classes")


def _train(learner: Any, rows: Rows) -> Job[Any]:
    member = clone(learner)
    member._is_member = True  # a nu-SVM then lowers nu to what its weights allow
    return member._train(rows)


def as_fitted(name: str, model: Any) -> Any:
    """A fitted model behind our interface. Another library's is given its columns as numbers."""
    learner = as_learner(model)
    try:
        check_is_fitted(model)
    except NotFittedError:
        raise ValueError(f"cv='prefit' takes fitted members, but {name!r} is not fitted.") from None
    if learner is not model:
        named = hasattr(model, "feature_names_in_")
        unnamed = (f"x{position}" for position in range(model.n_features_in_))
        names = tuple(model.feature_names_in_ if named else unnamed)
        columns = tuple(Column(each, "number") for each in names)
        target = Target(("target",), getattr(model, "classes_", None))
        learner._adopt(Schema(columns, names, named, target))
        learner.estimator_, learner.encoder_ = model, _AsTrained(names if named else None)
    return learner


@dataclass(frozen=True)
class _AsTrained:
    names: tuple[str, ...] | None

    def transform(self, values: Floats) -> Any:
        return pd.DataFrame(values, columns=self.names) if self.names else values


def united(schemas: Mapping[str, Schema]) -> Schema:
    """A schema with the columns, levels and classes of all the members, which are given by name."""
    (first_name, first), *_ = schemas.items()
    columns: dict[str, Column] = {}
    for member, schema in schemas.items():
        if not (first.named and schema.named) and schema.inputs != first.inputs:
            raise ValueError(
                f"The columns of {first_name!r} and {member!r} cannot be matched. "
                "Fit both on tables with column names, or both on arrays of one width."
            )
        for column in schema.columns:
            known = columns.setdefault(column.name, column)
            _check_kinds(known, column)
            levels = tuple(dict.fromkeys(known.levels + column.levels))
            columns[column.name] = replace(
                known, levels=levels, has_other=known.has_other and levels == known.levels
            )
    inputs = tuple(dict.fromkeys(name for schema in schemas.values() for name in schema.inputs))
    places = {name: place for place, name in enumerate(inputs)}
    ordered = sorted(columns.values(), key=lambda column: places.get(column.name, len(places)))
    target = first.target
    if first.n_classes and len(classes := _all_classes(schemas)) > first.n_classes:
        target = Target(first.target_names, classes)
    trained_on = tuple(dict.fromkeys(each for s in schemas.values() for each in s.trained_on))
    return replace(
        first, columns=tuple(ordered), inputs=inputs, target=target, trained_on=trained_on
    )


def _check_kinds(one: Column, other: Column) -> None:
    if one.kind != other.kind:
        raise ValueError(
            f"Column {one.name!r} is read both as a {one.kind} and as a {other.kind}. "
            "Train the members with the same column types."
        )


def _all_classes(schemas: Mapping[str, Schema]) -> np.ndarray:
    (first_name, first), *others = schemas.items()
    classes = first.classes
    for member, schema in others:
        new = schema.classes[class_codes(schema.classes, classes) < 0]
        if len(new) == schema.n_classes:
            raise ValueError(
                f"Members {first_name!r} and {member!r} have no class in common. "
                "Integrate models that predict the same thing."
            )
        classes = find_classes([classes, new], first.target_names[0])
    return classes


def answer(member: Any, schema: Schema, block: Block) -> np.ndarray:
    """The member's class codes or values for a block, both in the terms of `schema`."""
    own = translated(block, schema, member.schema_)
    if not schema.n_classes:
        return member._predict(own)
    return np.append(_class_places(member, schema), -1)[member._labels(own)]


def scores(member: Any, schema: Schema, block: Block) -> Floats:
    """Its probabilities or, if it has none, its decision values. NaN for a class that it lacks."""
    values = np.full((len(block), schema.n_classes), np.nan)
    own = translated(block, schema, member.schema_)
    given = (
        member._probabilities(own) if member._has_probabilities() else member._predict(own).scores
    )
    values[:, _class_places(member, schema)] = given
    return values


def as_probabilities(scores: Floats, calibration: Floats | None) -> Floats:
    """A class without a score gets no chance, so a row that is undecided is all zeros."""
    if calibration is None:
        return np.nan_to_num(scores).astype(np.float64, copy=False)
    return apply_softmax(scores, calibration) * ~np.isnan(scores)


def _class_places(member: Any, schema: Schema) -> np.ndarray:
    if np.array_equal(member.classes_, schema.classes):
        return np.arange(schema.n_classes)
    return class_codes(member.classes_, schema.classes)


def translated(block: Block, source: Schema, wanted: Schema) -> Block:
    if source.columns == wanted.columns:
        return block
    require_columns(wanted.names, source.names)
    position_of = {name: position for position, name in enumerate(source.names)}
    values = block.values.take([position_of[name] for name in wanted.names], axis=1)
    for place, column in enumerate(wanted.columns):
        given = source.columns[position_of[column.name]]
        _check_kinds(given, column)
        if given.levels != column.levels:
            other = len(column.levels) - 1 if column.has_other else -1
            codes = np.array([*(column.level_codes.get(each, other) for each in given.levels), -1])
            found = codes[np.nan_to_num(values[:, place], nan=-1).astype(np.intp)]
            values[:, place] = np.where(found < 0, np.nan, found)
    return Block.of(values)
