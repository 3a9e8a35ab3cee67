"""Progress bars, on standard error."""

from typing import Any

from tqdm import tqdm

from dclassify.engine import settings
from dclassify.engine.context import CAPACITY


def progress(total: int | None, label: str, unit: str = "it", done: int = 0) -> Any:
    """A tqdm bar, to be used in a `with`. Only the outermost job's is shown."""
    room = CAPACITY.get(None)
    shown = False if room is not None and room.nested else settings.progress()
    hidden = None if shown is None else not shown
    return tqdm(total=total, initial=done, desc=label, unit=unit, disable=hidden, delay=0.3)


def reading_bar(n_parts: int) -> Any:
    return progress(n_parts, "reading", "part")
