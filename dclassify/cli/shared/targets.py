"""The flags that say what to learn: target columns, row weights and the task."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import click

from dclassify.cli.shared.groups import option_group
from dclassify.cli.shared.messages import note

TASKS = ("classification", "regression")
FEW_VALUES = 20


@dataclass(frozen=True)
class Problem:
    """The arguments of `model.fit(frame, target, sample_weight=weight)`, and the task."""

    frame: Any
    target: str | list[str]
    weight: str | None
    task: str


@dataclass(frozen=True)
class Targets:
    """Column names as the user typed them."""

    target: Sequence[str] = ()
    weight: str | None = None
    task: str | None = None

    def pose(self, frame: Any, possible: Sequence[str] = TASKS) -> Problem:
        """Find the columns in a Dask frame and settle the task among the `possible` ones."""
        target, weight = self.find(frame)
        names = [target] if isinstance(target, str) else target
        return Problem(frame, target, weight, self.task or _choose_task(frame, names, possible))

    def find(self, frame: Any) -> tuple[str | list[str], str | None]:
        """The frame's own names for the target, or targets, and the weight."""
        from dclassify.data.schema import listing
        from dclassify.io.readers.names import find_column, find_columns

        columns = list(frame.columns)
        if not self.target:
            raise click.UsageError(f"Give --target: one of the columns {listing(columns)}.")
        names = find_columns(self.target, columns, "--target")
        weight = self.weight and find_column(self.weight, columns, "--weight")
        if weight in names:
            raise click.UsageError(f"{weight!r} cannot be both --target and --weight.")
        return names[0] if len(names) == 1 else names, weight


def _choose_task(frame: Any, names: Sequence[str], possible: Sequence[str]) -> str:
    column = frame[names[0]]
    if column.dtype.kind not in "iuf":
        return "classification"
    if len(possible) == 1:
        note(
            f"The target {names[0]!r} is numeric. Task: {possible[0]}, as the model does no other."
        )
        return possible[0]
    if len(names) > 1:
        note("There are several numeric targets. Task: regression.")
        return "regression"
    values = set(column.map_partitions(_some_values, meta=column._meta).compute())
    if not values:
        raise click.UsageError(f"The target {names[0]!r} is empty in every row.")
    if len(values) <= FEW_VALUES and all(float(value).is_integer() for value in values):
        found, (task, other) = f"{len(values)} whole numbers", TASKS
    elif _numbers_the_rows(column):
        raise click.UsageError(
            f"The target {names[0]!r} numbers the rows, like an identifier. Choose another column, "
            "or confirm with --task regression."
        )
    else:
        found, (other, task) = f"fractions or over {FEW_VALUES} different numbers", TASKS
    note(f"The target {names[0]!r} has {found}. Task: {task} (or give --task {other}).")
    return task


def _numbers_the_rows(column: Any) -> bool:
    """Whether its range and sum are those of consecutive whole numbers, in any order."""
    import dask

    if column.dtype.kind == "f":
        return False
    figures = dask.compute(column.count(), column.min(), column.max(), column.sum())
    count, low, high, total = map(int, figures)
    return high - low + 1 == count and 2 * total == count * (low + high)


def _some_values(column: Any) -> Any:
    return column.dropna().drop_duplicates().head(FEW_VALUES + 1)


target_options = option_group(
    "targets",
    Targets,
    click.option(
        "--target", multiple=True, metavar="COLUMN", help="What to predict. Repeat for several."
    ),
    click.option("--weight", metavar="COLUMN", help="Row weights."),
    click.option("--task", type=click.Choice(TASKS), help="Overrides what the target suggests."),
)
