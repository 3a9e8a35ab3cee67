"""What the pages for trees and for networks share. A page turns a model into JSON, and edits it."""

import math
import threading
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from dclassify.data.cells import spell
from dclassify.data.table import Rows, Table
from dclassify.report.labels import shortened, with_short_names
from dclassify.store import save
from dclassify.trees.editing.opening import Opened

Functions = dict[str, Callable[..., Any]]

NAME_ROOM = 30  # for the name of a class, a column or a level


class Page:
    """A subclass opens the table, and passes it to `_start`. Callers hold `lock`."""

    kind: ClassVar[str]  # names the template

    def __init__(self, model: Any, data: Any, target: Any, sample_weight: Any, holdout: float):
        raise NotImplementedError

    def _start(self, opened: Opened, is_trained: bool) -> None:
        self.lock = threading.Lock()
        self.version = 0
        self._opened = opened
        self._short_schema = with_short_names(self.model.schema_, NAME_ROOM)
        self._samples: dict[str, tuple[Table, Rows]] = {"training": (opened.table, opened.kept)}
        self._caution = ""
        if opened.held_out is not None:
            name = "set-aside" if is_trained else "held-out"
            self._samples[name] = (opened.table, opened.held_out)
            if is_trained:
                self._caution = (
                    "The rows that are set aside may have trained this model, so they are no fair "
                    "test. Give a test table, or start from a new model."
                )
        self.mark_saved()

    def test_on(self, data: Any, weight: str | None) -> None:
        schema, own = self.model.schema_, self._opened.table
        names = schema.target_names
        table = Table(data, list(names) if names[1:] else names[0], weight, schema=schema)
        self._samples["test"] = (table, table.rows)
        trained_on = (*schema.trained_on, own.run(own.rows.digest()))
        if table.run(table.rows.trained(replace(schema, trained_on=trained_on))):
            self._caution = "The test table is a training table too, so it is no fair test."

    def state(self) -> dict[str, Any]:
        from dclassify.report.drawing import colours

        model, (done, undone) = self.model, self._history()
        schema = model.schema_
        return {
            "version": self.version,
            "targets": shortened(schema.target_names, NAME_ROOM),
            "classes": shortened(map(spell, schema.classes.tolist()), NAME_ROOM),
            "colours": colours(max(2, schema.n_classes)),
            "parameters": [
                [name, str(getattr(value, "__name__", value))]
                for name, value in model.get_params(deep=False).items()
            ],
            "done": done,
            "undone": undone,
            "isSaved": self.is_saved,
            "caution": self._caution,
        }

    @property
    def is_saved(self) -> bool:
        return self._saved is self._identity()

    def mark_saved(self) -> None:
        self._saved = self._identity()

    def downloads(self) -> dict[str, Callable[[Path], object]]:
        """What writes each file, by its name."""
        return {"model.dcm": partial(save, self.model)}

    def close(self) -> None:
        with self.lock:
            for table in {table for table, _ in self._samples.values()}:
                table.close()

    # What a subclass writes.

    @property
    def model(self) -> Any:
        raise NotImplementedError

    def views(self) -> Functions:
        raise NotImplementedError

    def edits(self) -> Functions:
        raise NotImplementedError

    def _history(self) -> tuple[list[str], list[str]]:
        """The edits that can be undone and redone. The last of each comes first."""
        raise NotImplementedError

    def _identity(self) -> object:
        """An object that every edit replaces, and that undoing brings back."""
        raise NotImplementedError


def finite(number: float) -> float | None:
    """JSON has no NaN."""
    return float(number) if math.isfinite(number) else None
