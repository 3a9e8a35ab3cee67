"""Opening the table on which a model is edited."""

from typing import Any, NamedTuple

from dclassify.base import Learner, check_number
from dclassify.data.schema import listing
from dclassify.data.table import Rows, Table


class Opened(NamedTuple):
    table: Table
    kept: Rows  # under the user's weights
    held_out: Rows | None

    def training_rows(self, model: Learner) -> Rows:
        """The kept rows under the model's class weights too."""
        return self.table.run(model._training_rows(self.kept))


def open_table(
    model: Learner, data: Any, target: Any, sample_weight: Any, holdout: float
) -> Opened:
    """The table as `fit` would open it or, for a fitted model, as its training table was read."""
    model._check_parameters()
    check_number("holdout", holdout, at_least=0, below=1)
    if hasattr(model, "schema_"):
        table = _reopen(model, data, target, sample_weight)
    elif target is None:
        raise ValueError("A model that is not fitted needs a target. Name its column.")
    else:
        table = model._open_table(data, target, sample_weight)
    if not holdout:
        return Opened(table, table.rows, None)
    # The same rows every time, so that a saved model can be taken up again.
    sides = table.rows.hold_out(holdout, seed=0)
    if not all(table.run(side.totals()).n_rows for side in sides):
        table.close()
        raise ValueError(f"The table has too few rows for a holdout of {holdout}.")
    return Opened(table, *sides)


def _reopen(model: Learner, data: Any, target: Any, sample_weight: Any) -> Table:
    schema = model.schema_
    names = schema.target_names
    if target is None or (isinstance(target, list) and sorted(map(str, target)) == sorted(names)):
        target = list(names) if names[1:] else names[0]
    table = Table(data, target, sample_weight, schema=schema)
    unseen = table.schema.classes[schema.n_classes :].tolist()
    if unseen or len(table.schema.target_names) != len(names):
        table.close()
        problem = f"the classes {listing(unseen)}" if unseen else "other targets"
        raise ValueError(f"The table has {problem}, which the model was not trained on.")
    return table
