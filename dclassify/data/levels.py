"""Which spellings of a category are one level."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence

from dclassify.io.values.text import PADDING

LONGEST_CODE = 2  # in text this short, "a" and "A" may well mean different things


def level_key(text: str) -> str:
    """The same for spellings that differ only by spacing, width or, if they are not short, case."""
    text = " ".join(unicodedata.normalize("NFKC", text).strip(PADDING).split())
    return text.casefold() if len(text) > LONGEST_CODE else text


def loose_key(text: str) -> str:
    """Like `level_key`, but also without the case of short text and the leading zeros of codes."""
    key = level_key(text).casefold()
    return (key.lstrip("0") or "0") if key.isdecimal() else key


def heaviest_first(weights: Mapping[str, int]) -> list[str]:
    return sorted(weights, key=lambda level: (-weights[level], level))


def merge_spellings(weights: Mapping[str, int]) -> dict[str, int]:
    """The weight of each level, under the heaviest of its spellings."""
    spellings: dict[str, str] = {}
    merged: dict[str, int] = defaultdict(int)
    for spelling in heaviest_first(weights):
        merged[spellings.setdefault(level_key(spelling), spelling)] += weights[spelling]
    return merged


class LevelFinder:
    """Finds the only level that a new spelling can mean."""

    def __init__(self, levels: Sequence[str]) -> None:
        self._codes = {key: _unambiguous(levels, key) for key in (level_key, loose_key)}

    def code(self, spelling: str) -> int:
        """The level's place, or -1."""
        found = (codes.get(key(spelling)) for key, codes in self._codes.items())
        return next((code for code in found if code is not None), -1)


def _unambiguous(levels: Sequence[str], key: Callable[[str], str]) -> dict[str, int]:
    keys = list(map(key, levels))
    counts = Counter(keys)
    return {each: code for code, each in enumerate(keys) if counts[each] == 1}
