"""Parts of messages about a table's columns."""

import difflib
from collections.abc import Iterable
from typing import Any

MAX_COLUMNS = 100_000


def suggestion(name: Any, known: Iterable[Any]) -> str:
    """' Did you mean ...?' if `name` is near a known one, else ''."""
    by_spelling = {str(each).strip().casefold(): each for each in known}
    close = difflib.get_close_matches(str(name).strip().casefold(), by_spelling, n=1)
    return f" Did you mean {by_spelling[close[0]]!r}?" if close else ""


def listing(items: Iterable[Any], limit: int = 8) -> str:
    names = [repr(item) for item in items]
    return ", ".join(names[:limit]) + (", ..." if names[limit:] else "")
