"""A table opened on an engine, and the light view of it that jobs carry.

The way from input to blocks: `inputs` gives a frame or an array, `source` cuts it into `parts`,
`survey` decides the schema from them, and `layout` encodes them into blocks.
"""

import hashlib
import operator
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self, TypeVar

import numpy as np

from dclassify.data.block import Block
from dclassify.data.declarations import Declarations
from dclassify.data.digests import find_digest
from dclassify.data.inputs import as_table, column_names
from dclassify.data.layout import RowLayout
from dclassify.data.parts import WEIGHT
from dclassify.data.provenance import Provenance, name_source
from dclassify.data.randomness import derive_seed
from dclassify.data.schema import REVISION, Kind, Schema, TableDigest, Task
from dclassify.data.source import Source
from dclassify.data.survey import PartSurvey, Surveyor
from dclassify.data.tallies import class_totals
from dclassify.data.types import Floats, Integers
from dclassify.data.weightings import Divided, Sample, UserWeights, Weighting
from dclassify.engine import Job, once, open_engine, summarise
from dclassify.io.conventions import conventions_of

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
        """The rows with a mean weight of 1, so that the unit of the weights does not matter."""
        rows = replace(self, weight_unit=self.weight_unit or 1.0)
        if WEIGHT not in self.sides or self.schema.revision < 2:
            return rows
        # Dividing by the largest first makes equal weights exactly 1, and no sum can overflow.
        unit = (yield from self.totals()).max_weight or 1.0
        totals = yield from self.weighted(Divided(self.weighting, unit)).totals()
        unit *= totals.weight / totals.n_rows if totals.n_rows else 1.0
        if self.weight_unit and abs(unit - 1) < 1e-9:  # they are relative already
            return rows
        weighting = Divided(self.weighting, unit)
        return replace(self, weighting=weighting, weight_unit=unit * (self.weight_unit or 1.0))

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
    then `block.side(key)`. A side may also be a function that gives either from the opened input.
    `ignore` and `kinds` are as for `fit`. With `schema`, the input is read as the training table of
    a model was. `revision` makes a new schema by the rules of an earlier release.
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
        ignore: Any = (),
        kinds: Mapping[Any, Kind] | None = None,
        revision: int = REVISION,
    ) -> None:
        declared = Declarations.of(ignore, kinds)
        source_name, is_for_training = name_source(data), schema is None or task is not None
        data = as_table(data, schema, **declared.read_options())
        if schema is not None:
            task, revision = task or schema.task, schema.revision
        sides = _sides_of(data, {**(sides or {}), WEIGHT: sample_weight}, schema)
        source = Source.of(data, target, sides, schema, revision)
        declared = declared.for_table(data, source.inputs, schema)
        surveyor = Surveyor.of(source, task, declared, revision)
        self.parts = source.parts()
        self._engine = open_engine(list(self.parts))
        self._is_open = True
        try:
            surveys = self._survey(source, surveyor)
            self.schema, row_bytes = surveyor.schema(surveys)
            if schema is None:
                self.schema = replace(self.schema, reading=conventions_of(data))
            self.layout = RowLayout(self.schema, row_bytes, surveys)
            self._engine.load(self.layout)
            if is_for_training:
                provenance = Provenance.now(source_name, self.layout.n_rows, sample_weight)
                self.schema = replace(self.schema, provenance=provenance)
        except BaseException:
            self.close()
            raise
        self.rows = Rows(self.schema, self.layout.n_rows, self.layout.n_blocks, tuple(sides))

    def _survey(self, source: Source, surveyor: Surveyor) -> list[PartSurvey]:
        """One look at each part is enough, unless it shows that a second one is needed."""
        surveys, amended = self._engine.survey(surveyor.look), source
        largest = max(range(len(surveys)), key=lambda index: surveys[index].n_offered)
        # A Dask source with randomness in it gives other rows, or another order, a second time.
        if surveyor.is_lazy and (
            self._engine.compute(self.parts[largest].digest()) != surveys[largest].digest
        ):
            amended = source.persisted()
        if marks := surveyor.missing_labels(surveys):
            amended = replace(amended, roles=replace(source.roles, missing_labels=marks))
        if amended is not source:
            self._engine.close()
            self.parts = amended.parts()
            self._engine = open_engine(list(self.parts))
            surveys = self._engine.survey(surveyor.look)
        while corrected := surveyor.corrected(surveys):
            surveyor, surveys = corrected, self._engine.survey(corrected.look)
        return surveys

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


def _sides_of(data: Any, sides: Mapping[str, Any], schema: Schema | None) -> dict[str, Any]:
    found = {name: side(data) if callable(side) else side for name, side in sides.items()}
    features = {*(schema.names if schema else ())} & {*column_names(data)}
    # Given by its name, a column that the model needs would be taken out of the features.
    return {
        name: data[side] if isinstance(side, str) and side in features else side
        for name, side in found.items()
        if side is not None
    }


def _block_totals(weighting: Weighting, n_classes: int, block: Block) -> Totals:
    classes = block.target if n_classes else np.zeros(len(block), dtype=np.int32)
    return Totals(*class_totals(classes, weighting.weights(block), max(1, n_classes)))


def _block_digest(labelled: bool, sides: tuple[str, ...], block: Block) -> bytes:
    digest = hashlib.sha256()
    for array in (block.values, *([block.target] if labelled else []), *map(block.side, sides)):
        digest.update(array.data)
    return digest.digest()
