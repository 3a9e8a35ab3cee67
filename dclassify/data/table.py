"""A table opened on an engine, and the light view of it that jobs carry."""

import hashlib
import operator
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self, TypeVar

import numpy as np

from dclassify.data.block import Block
from dclassify.data.digests import find_digest
from dclassify.data.inputs import as_table, split_input
from dclassify.data.layout import RowLayout
from dclassify.data.parts import WEIGHT
from dclassify.data.randomness import derive_seed
from dclassify.data.schema import Schema, TableDigest, Task
from dclassify.data.survey import survey_table
from dclassify.data.tallies import class_totals
from dclassify.data.types import Floats, Integers
from dclassify.data.weightings import Divided, Sample, UserWeights, Weighting
from dclassify.engine import Job, once, open_engine, summarise

T = TypeVar("T")


@dataclass(frozen=True)
class Totals:
    """Of the rows with a positive weight, per class. Without classes, the arrays have length 1."""

    class_weights: Floats
    class_rows: Integers
    max_weight: float

    @property
    def weight(self) -> float:
        return float(self.class_weights.sum())

    @property
    def n_rows(self) -> int:
        return int(self.class_rows.sum())

    def __add__(self, other: "Totals") -> "Totals":
        return Totals(
            self.class_weights + other.class_weights,
            self.class_rows + other.class_rows,
            max(self.max_weight, other.max_weight),
        )


@dataclass(frozen=True)
class Rows:
    """The table as one learner sees it: its schema, under one weighting. It holds no rows."""

    schema: Schema
    n_rows: int  # of the whole table, whatever their weights
    n_blocks: int
    sides: tuple[str, ...] = ()
    weighting: Weighting = field(default_factory=UserWeights)
    weight_unit: float | None = None  # what `relative` divided the user's weights by

    def weights(self, block: Block) -> Floats:
        return self.weighting.weights(block)

    def weighted(self, weighting: Weighting) -> "Rows":
        return replace(self, weighting=weighting)

    def hold_out(self, share: float, seed: int) -> tuple["Rows", "Rows"]:
        """The rows to learn from, and a random share to test on."""
        draw = partial(Sample, self.weighting, derive_seed(seed, "held out"))
        return self.weighted(draw(share, 1.0)), self.weighted(draw(0.0, share))

    def totals(self) -> Job[Totals]:
        visit = partial(_block_totals, self.weighting, self.schema.n_classes)
        return summarise(visit, operator.add)

    def relative(self) -> Job["Rows"]:
        """The rows with a mean weight of 1, so that the unit of the weights does not matter.

        This is done once: the draws and boosted weights that are derived from it stay as they are.
        """
        if self.weight_unit is not None:
            return self
        if WEIGHT not in self.sides or self.schema.revision < 2:
            return replace(self, weight_unit=1.0)
        # Dividing by the largest first makes equal weights exactly 1, and no sum can overflow.
        unit = (yield from self.totals()).max_weight or 1.0
        totals = yield from self.weighted(Divided(self.weighting, unit)).totals()
        unit *= totals.weight / totals.n_rows if totals.n_rows else 1.0
        return replace(self, weighting=Divided(self.weighting, unit), weight_unit=unit)

    def digest(self) -> Job[TableDigest]:
        """A small digest of the whole table, which ignores the weighting."""
        return once("digest", partial(find_digest, self.schema, self.schema.names))

    def trained(self, schema: Schema) -> Job[bool]:
        """Whether the model with that schema was trained on this table's rows, in any order."""
        if not schema.trained_on:
            return False
        digest = yield from find_digest(self.schema, schema.names)
        return any(digest.rows == earlier.rows for earlier in schema.trained_on)

    def fingerprint(self) -> Job[str]:
        """A checkpoint's digest of the whole table: its schema, blocks and sides."""
        visit = partial(_block_digest, self.schema.target is not None, self.sides)
        digests = yield from once("fingerprint", partial(summarise, visit, operator.add))
        meaning = repr((self.schema.columns, self.schema.classes.tolist())).encode()
        return hashlib.sha256(meaning + digests).hexdigest()


class Table:
    """Any input, as a schema and blocks on an engine. Close it, or use it in a `with`.

    `target`, `sample_weight` and each of `sides` are a column's name or per-row values; a side is
    then `block.side(key)`. With `schema`, the input is read as the training table of a model was.
    """

    def __init__(
        self,
        data: Any,
        target: Any = None,
        sample_weight: Any = None,
        *,
        task: Task | None = None,
        schema: Schema | None = None,
        sides: Mapping[str, Any] | None = None,
    ) -> None:
        data = as_table(data, schema)
        if schema is not None and task is None:
            task = schema.task
        sides = {**(sides or {}), WEIGHT: sample_weight}
        sides = {name: side for name, side in sides.items() if side is not None}
        features = schema.names if schema is not None and schema.named else ()
        for name, side in sides.items():  # by its name, the column would be taken from the model
            if isinstance(side, str) and side in features and side in getattr(data, "columns", ()):
                sides[name] = data[side]
        self.parts = split_input(data, target, sides)
        self._engine = open_engine(list(self.parts))
        self._is_open = True
        try:
            self.layout = RowLayout(*survey_table(self._engine, task, schema))
            self._engine.load(self.layout)
        except BaseException:
            self.close()
            raise
        self.schema = self.layout.schema
        self.rows = Rows(self.schema, self.layout.n_rows, self.layout.n_blocks, tuple(sides))

    def run(self, job: Job[T]) -> T:
        if not self._is_open:
            raise ValueError("The table is closed. Do this before close(), or inside the `with`.")
        return self._engine.run(job)

    def close(self) -> None:
        self._is_open = False
        self._engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _block_totals(weighting: Weighting, n_classes: int, block: Block) -> Totals:
    classes = block.target if n_classes else np.zeros(len(block), dtype=np.int32)
    return Totals(*class_totals(classes, weighting.weights(block), max(1, n_classes)))


def _block_digest(labelled: bool, sides: tuple[str, ...], block: Block) -> bytes:
    digest = hashlib.sha256()
    for array in (block.values, *([block.target] if labelled else []), *map(block.side, sides)):
        digest.update(array.data)
    return digest.digest()
