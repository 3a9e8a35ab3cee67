"""Progress bars, on standard error."""

import sys
from collections.abc import Sequence
from typing import Any

from tqdm import tqdm

from dclassify.engine import settings
from dclassify.engine.context import CAPACITY


class Bar(tqdm):
    """A progress bar that can show figures beside it and on lines below it."""

    _lines_below: Sequence[tqdm] = ()

    def show(self, note: str) -> None:
        """The first line goes beside the bar. Only a terminal can rewrite lines below it."""
        if self.disable:
            return
        beside, *below = note.split("\n") if sys.stderr.isatty() else [note.replace("\n", "; ")]
        self.set_postfix_str(beside, refresh=False)
        if not self._lines_below:
            self._lines_below = [tqdm(bar_format="  {desc}", delay=self.delay) for _ in below]
        for line, text in zip(self._lines_below, below, strict=False):
            line.set_description_str(text, refresh=False)
            line.update()

    def close(self) -> None:
        super().close()
        for line in self._lines_below:
            line.close()


def progress(total: int | None, label: str, unit: str = "it", done: int = 0) -> Any:
    """A tqdm bar, to be used in a `with`. Only the outermost job's is shown."""
    room = CAPACITY.get(None)
    shown = False if room is not None and room.nested else settings.progress()
    hidden = None if shown is None else not shown
    delay = 0 if shown else 0.3  # unless it was asked for, quick work shows no bar
    return Bar(total=total, initial=done, desc=label, unit=unit, disable=hidden, delay=delay)


def reading_bar(n_parts: int) -> Any:
    return progress(n_parts, "reading", "part")
