"""Progress: a bar in a terminal or a notebook, lines in a file, and lines in the log."""

import logging
import os
import stat
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import ContextVar
from typing import Any, NamedTuple

from tqdm import tqdm

from dclassify.engine import settings
from dclassify.engine.jobs.context import CAPACITY, TABLE

LINE_SECONDS = 10.0
RELAY_SECONDS = 0.1

logger = logging.getLogger("dclassify")


class Status(NamedTuple):
    """How far one bar has got."""

    key: int
    label: str
    unit: str
    total: int | None
    first: int  # the work that was done before the bar began
    done: int
    seconds: float
    note: str
    is_last: bool

    def __str__(self) -> str:
        count = f"{self.done:,}" if self.total is None else f"{self.done:,} of {self.total:,}"
        text = f"{self.label}: {self.unit} {count} after {duration(self.seconds)}"
        if self.total and self.first < self.done < self.total and not self.is_last:
            left = self.seconds * (self.total - self.done) / (self.done - self.first)
            text += f", about {duration(left)} left"
        return "; ".join([text, *self.note.splitlines()])


# On a lead worker, this takes each status to the client.
RELAY: ContextVar[Callable[[Status], None]] = ContextVar("relay")


class Bar(tqdm):
    """A progress bar that can show figures beside it and on lines below it."""

    _is_open = False
    _lines_below: Sequence[tqdm] = ()
    postfix = None

    def __init__(self, total: int | None, label: str, unit: str, done: int) -> None:
        share, self._relay = CAPACITY.get(None), RELAY.get(None)
        self._is_open = share is None or not share.nested
        self._style = _style() if self._is_open and not self._relay else None
        self._label, self._unit, self._first, self._note = label, unit, done, ""
        self._began = self._reported = time.monotonic()
        delay = 0 if settings.progress() else 0.3  # unless it was asked for, quick work shows none
        super().__init__(
            total=total,
            initial=done,
            desc=label,
            unit=unit,
            disable=self._style != "bar",
            delay=delay,
        )

    def show(self, note: str) -> None:
        """The first line goes beside the bar. Only a terminal can rewrite lines below it."""
        self._note = note
        if self.disable:
            return
        beside, *below = note.split("\n") if sys.stderr.isatty() else [note.replace("\n", "; ")]
        self.set_postfix_str(beside, refresh=False)
        if not self._lines_below:
            self._lines_below = [tqdm(bar_format="  {desc}", delay=self.delay) for _ in below]
        for line, text in zip(self._lines_below, below, strict=False):
            line.set_description_str(text, refresh=False)
            line.update()

    def update(self, n: Any = 1) -> None:
        if self.disable:  # tqdm would not count
            self.n += n
        super().update(n)
        if self._is_open:
            self._report(is_last=False)

    def close(self) -> None:
        if self._is_open:
            self._is_open = False
            self._report(is_last=True)
        super().close()
        for line in self._lines_below:
            line.close()

    def _report(self, is_last: bool) -> None:
        now, note = time.monotonic(), self._note or self.postfix or ""
        counts = (self.total, self._first, self.n)
        status = Status(
            id(self), self._label, self._unit, *counts, now - self._began, note, is_last
        )
        if table := TABLE.get(None):
            table.progress = None if is_last else status
        is_due = now >= self._reported + (RELAY_SECONDS if self._relay else LINE_SECONDS)
        if not is_last and (not is_due or self.n == self.total):  # then `close` follows
            return
        self._reported = now
        if self._relay:
            self._relay(status)
            return
        is_long = status.seconds >= LINE_SECONDS
        if is_long:
            logger.info("%s", status, extra={"is_progress": True})
        if self._style == "lines" and (is_long or settings.progress()):
            print(status, file=sys.stderr, flush=True)


class RelayedBars:
    """The client's copies of a lead worker's bars."""

    def __init__(self) -> None:
        self._bars: dict[int, Bar] = {}

    def follow(self, status: Status) -> None:
        if status.key not in self._bars:
            self._bars[status.key] = Bar(status.total, status.label, status.unit, status.first)
        bar = self._bars[status.key]
        bar.total, bar._began = status.total, time.monotonic() - status.seconds
        bar.show(status.note)
        bar.update(status.done - bar.n)
        if status.is_last:
            self._bars.pop(status.key).close()

    def close(self) -> None:
        while self._bars:
            self._bars.popitem()[1].close()


def progress(total: int | None, label: str, unit: str = "step", done: int = 0) -> Any:
    """A tqdm bar, to be used in a `with`. Only the outermost job's is shown."""
    return Bar(total, label, unit, done)


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def _style() -> str | None:
    wanted, stream = settings.progress(), sys.stderr
    if stream is None or (wanted is not None and not wanted):
        return None
    if stream.isatty() or type(stream).__module__.startswith("ipykernel."):
        return "bar"
    with suppress(OSError, AttributeError):  # not every stream is an open file
        wanted = wanted or stat.S_ISREG(os.fstat(stream.fileno()).st_mode)
    return "lines" if wanted else None
