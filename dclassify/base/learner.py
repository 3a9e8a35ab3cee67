"""What every estimator shares: fitting from any input, on whichever engine is at hand."""

import copy
import os
import secrets
from dataclasses import replace
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.utils import Tags, estimator_html_repr
from sklearn.utils.validation import check_is_fitted, column_or_1d

from dclassify.base.parameters import check_integer
from dclassify.data.schema import Schema, Task, listing, suggestion
from dclassify.data.table import Rows, Table
from dclassify.engine import Job, named
from dclassify.io.files import without_secrets

L = TypeVar("L", bound="Learner")


class Learner(BaseEstimator):
    """A subclass writes `_learn`, and keeps what it learns in attributes that end in `_`."""

    model_name: ClassVar[str | None] = None  # its name on the command line
    _task: ClassVar[Task | None] = None
    _needs_target: ClassVar[bool] = True
    # Parameters that earlier releases lacked, each with the value that their files stand for.
    _added_parameters: ClassVar[dict[str, Any]] = {}

    schema_: Schema

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        ignore: Any = (),
        kinds: Any = None,
    ) -> Self:
        """Learn from a table.

        `X` is a NumPy array, a pandas or Dask DataFrame, a Dask array or a path. `y` and
        `sample_weight` are per-row values, or names of columns of `X`. The work runs on the current
        Dask client if there is one. If fitting fails, the estimator stays as it was.

        `ignore` names columns to leave out. `kinds` declares what columns hold, whatever they look
        like: {"zip": "category"}, or "number" or "time". An array's columns go by position.
        """
        self._check_parameters()
        if y is None and self._needs_target:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        is_column = isinstance(y, np.ndarray) and y.shape[1:] == (1,)
        if is_column and not self.__sklearn_tags__().target_tags.multi_output:
            y = column_or_1d(y, warn=True)
        with (
            named(type(self).__name__),
            self._open_table(X, y, sample_weight, ignore=ignore, kinds=kinds) as table,
        ):
            trained = copy.copy(self) if self._continues() else self._unfitted()
            table.run(trained._train(table.run(_with_digest(table.rows))))
        self.__dict__ = trained.__dict__
        return self

    def describe(self) -> str:
        """A readable account of the fitted model."""
        check_is_fitted(self)
        schema = self.schema_
        lines = [" ".join(repr(self).split())]
        if schema.target is not None:
            noun = "class" if schema.n_classes == 1 else "classes"
            classes = f"{schema.n_classes} {noun}: {listing(schema.classes.tolist())}"
            kind = classes if schema.n_classes else "numeric"
            lines.append(f"Target: {', '.join(schema.target_names)} ({kind})")
        lines.append(f"Columns: {schema.n_columns} ({listing(schema.names)})")
        used = set(schema.names)
        if unused := [name for name in schema.inputs if name not in used]:
            lines.append(f"Left out: {listing(unused)}")
        return "\n".join([*lines, *self._describe()])

    def set_params(self, **params: Any) -> Self:
        known = self.get_params(deep=False)
        for name in params:
            if "__" not in name and name not in self.get_params():
                hint = suggestion(name, known) or f" It has {listing(known, 30)}."
                raise ValueError(f"{type(self).__name__} has no parameter {name!r}.{hint}")
        return super().set_params(**params)

    # What a subclass writes.

    def _learn(self, rows: Rows) -> Job[None]:
        """Learn from `rows` under their weighting, which includes the class weights."""
        raise NotImplementedError

    def _check_parameters(self) -> None:
        """Refuse bad parameters, before any data is read."""

    def _upgrade_state(self) -> None:
        """Derive the fitted attributes that a file of format 1 lacks."""

    def _check_state(self) -> None:
        """Refuse fitted attributes from a file unless their shapes and indices fit together."""

    def _describe(self) -> list[str]:
        """Lines for `describe`."""
        return []

    def _tables(self) -> dict[str, pd.DataFrame]:
        """The model's own tables for its report, by title."""
        return {}

    def _sides(self) -> dict[str, Any]:
        """Per-row values to open the table with: ours, and those of the members."""
        members = (value for value in self.get_params().values() if isinstance(value, Learner))
        return {name: side for member in members for name, side in member._sides().items()}

    def _open_table(self, data: Any, target: Any, sample_weight: Any, **options: Any) -> Table:
        options.setdefault("schema", self.schema_ if self._continues() else None)
        return Table(data, target, sample_weight, task=self._task, sides=self._sides(), **options)

    def _continues(self) -> bool:
        """Whether `fit` adds to the present model instead of replacing it."""
        return False

    def _has_quick_passes(self) -> bool:
        """Whether all its work is in passes that cost little more than reading the rows."""
        return False

    # What a subclass, or an ensemble, calls.

    def _train(self, rows: Rows) -> Job[Self]:
        rows = yield from self._training_rows(rows)
        self._adopt(rows.schema)
        yield from self._learn(rows)
        return self

    def _training_rows(self, rows: Rows) -> Job[Rows]:
        """The rows under the weights that `_learn` gets. An ensemble's draws stay as they are."""
        return rows if rows.weight_unit else (yield from rows.relative())

    def _adopt(self, schema: Schema) -> None:
        self.schema_ = schema

    def _seed(self) -> int:
        """`random_state` as a number. If it is None, each call gives a new one."""
        state = getattr(self, "random_state", 0)
        if state is None:
            return secrets.randbits(63)
        if isinstance(state, np.random.RandomState | np.random.Generator):
            return int.from_bytes(state.bytes(8)) >> 1
        check_integer("random_state", state, at_least=0, below=2**63, also=[None])
        return int(state)

    def _seeded(self, seed: int) -> Self:
        """An unfitted copy, with `seed` as its `random_state` if it has one."""
        member = self._unfitted()
        if hasattr(member, "random_state"):
            member.random_state = seed
        return member

    def _unfitted(self) -> Self:
        blank = copy.copy(self)
        for name in self._fitted_state():
            delattr(blank, name)
        return blank

    def _fitted_state(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name.endswith("_")}

    # scikit-learn's conventions.

    @property
    def n_features_in_(self) -> int:
        """The number of columns that it was given."""
        return len(self.schema_.inputs)

    @property
    def feature_names_in_(self) -> np.ndarray:
        """Their names, if they had any."""
        if not self.schema_.named:
            raise AttributeError("The model was fitted on a table without column names.")
        return np.array(self.schema_.inputs, dtype=object)

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        return BaseEstimator.__repr__(_for_display(self), N_CHAR_MAX)

    def _html_repr(self) -> str:
        return estimator_html_repr(_for_display(self))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        tags.input_tags.sparse = True
        tags.target_tags.required = self._needs_target
        return tags


def _for_display(value: Any) -> Any:
    """An estimator or parameter without the passwords of any addresses in it."""
    if isinstance(value, Learner):
        shown = copy.copy(value)
        shown.__dict__ |= _for_display(value.get_params(deep=False))
        return shown
    if type(value) in (list, tuple):
        return type(value)(map(_for_display, value))
    if type(value) is dict:
        return {name: _for_display(item) for name, item in value.items()}
    is_address = isinstance(value, str | os.PathLike) and "://" in str(value)
    return without_secrets(str(value)) if is_address else value


def _with_digest(rows: Rows) -> Job[Rows]:
    """The rows with a schema that remembers this table, for the model and its members."""
    trained_on = dict.fromkeys([*rows.schema.trained_on, (yield from rows.digest())])
    return replace(rows, schema=replace(rows.schema, trained_on=tuple(trained_on)))


def train(learner: L, rows: Rows) -> Job[L]:
    """A job that returns a fitted copy of `learner`. `partial(train, ...)` can be spawned."""
    member = clone(learner)
    member._check_parameters()
    return _train_on_relative(member, rows)


def _train_on_relative(learner: L, rows: Rows) -> Job[L]:
    """A fold's weights get a mean of 1, as they would if `fit` were given its rows alone."""
    return (yield from learner._train((yield from rows.relative())))
