"""Measuring and shortening users' labels, for every page, picture and terminal table."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from dclassify.data.cells import printable
from dclassify.data.schema import Schema

ELLIPSIS = "…"

# A label is cut only between pieces: short runs of letters or digits with the marks that follow
# them. Scripts from U+2E80 on, such as Japanese, have no spaces, so each character is a piece.
_PIECE = re.compile(r"(?:(?:[^\W_\u2e80-\U0010ffff]|\.(?=\d)){1,12}|.)[\s_,;:=)\]}/-]{0,2}")


def width(text: str) -> int:
    """In columns of a terminal: an East Asian character takes two, and an accent none."""
    if text.isascii():
        return len(text)
    return sum(
        1 + (unicodedata.east_asian_width(char) in "WF")
        for char in text
        if not unicodedata.combining(char)
    )


def shortened(labels: Iterable[Any], room: int) -> list[str]:
    """The labels as printable texts of at most `room` columns. Different labels stay different.

    A long label keeps the words that tell it from the others, and as much as fits around them.
    """
    texts = [printable(label) for label in labels]
    if all(width(text) <= room for text in texts):
        return texts
    pieces = {text: _PIECE.findall(text) for text in texts}
    short = {
        text: text if width(text) <= room else _fitted(pieces[text], forks, room)
        for text, forks in zip(pieces, _differences(list(pieces.values())), strict=True)
    }
    uses = Counter(short.values())
    alike = [text for text in short if uses[short[text]] > 1 and short[text] != text]
    for number, text in enumerate(alike, 1):
        mark = f" #{number}"
        short[text] = _fitted(pieces[text], [], room - len(mark)) + mark
    return [short[text] for text in texts]


def with_short_names(schema: Schema, room: int) -> Schema:
    """The schema with its columns' names and levels shortened. It serves only for wording."""
    columns = (
        replace(column, name=name, levels=tuple(shortened(column.levels, room)))
        for column, name in zip(schema.columns, shortened(schema.names, room), strict=True)
    )
    return replace(schema, columns=tuple(columns))


def _differences(labels: list[list[str]]) -> list[list[int]]:
    """For each label, the places at which it first differs from some other label."""
    trie: dict[str, Any] = {}
    for pieces in labels:
        node = trie
        for piece in [*pieces, ""]:
            node = node.setdefault(piece, {})
    found = []
    for pieces in labels:
        node, places = trie, []
        for place, piece in enumerate([*pieces, ""]):
            if len(node) > 1:
                places.append(min(place, len(pieces) - 1))
            node = node[piece]
        found.append(places)
    return found


def _fitted(pieces: list[str], differences: list[int], room: int) -> str:
    """The pieces at the differences and the ends, and then their neighbours while there is room."""
    last = len(pieces) - 1
    waiting = [*reversed(differences), 0, last]
    kept, used = {-1, last + 1}, width(ELLIPSIS)
    for place in waiting:  # which grows as pieces are kept
        if place in kept:
            continue
        # A piece divides a gap in two, shortens it, or closes it.
        more_gaps = 1 - (place - 1 in kept) - (place + 1 in kept)
        if (wanted := used + width(pieces[place]) + more_gaps) <= room:
            kept.add(place)
            used = wanted
            waiting += [place - 1, place + 1]
    return "".join(
        piece if place in kept else ELLIPSIS * (place - 1 in kept)
        for place, piece in enumerate(pieces)
    )
