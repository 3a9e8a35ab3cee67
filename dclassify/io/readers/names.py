"""Column names: making them distinct, and finding the one that a user means."""

import re
from collections.abc import Iterable, Sequence

from dclassify.io.messages import listing, suggestion
from dclassify.io.values.text import FORMULA_GUARD, tidy


def placeholder(position: int) -> str:
    """The name of a column that its file leaves unnamed."""
    return f"column_{position + 1}"


def distinct_names(cells: Sequence[str]) -> list[str]:
    """A name per header cell. A second `price` becomes `price_2`."""
    cells = [re.sub(FORMULA_GUARD, r"\1", cell) for cell in cells]
    wishes = [" ".join(tidy(cell).split()) or placeholder(at) for at, cell in enumerate(cells)]
    taken = set(wishes)
    copies: dict[str, int] = {}
    names = []
    for wish in wishes:
        name = wish
        if wish in copies:
            while name in taken:
                copies[wish] += 1
                name = f"{wish}_{copies[wish]}"
            taken.add(name)
        copies.setdefault(wish, 1)
        names.append(name)
    return names


def folded(name: object) -> str:
    """What remains of a name when case and spacing do not count."""
    return " ".join(tidy(str(name)).split()).casefold()


def respellings(names: Sequence[str], wanted: Iterable[str]) -> dict[str, str]:
    """Map each name to the wanted one from which it alone differs only by case or spacing."""
    wanted = set(wanted)
    spare: dict[str, list[str]] = {}
    for name in names:
        if name not in wanted:
            spare.setdefault(folded(name), []).append(name)
    matches = ((spare.get(folded(wish), []), wish) for wish in sorted(wanted.difference(names)))
    return {found[0]: wish for found, wish in matches if len(found) == 1}


def find_columns(wishes: Iterable[str], names: Sequence[str], flag: str) -> list[str]:
    """Each wish is one column's name or, failing that, several with commas between them."""
    known = set(map(folded, names))
    lists = ([wish] if folded(wish) in known else wish.split(",") for wish in wishes)
    return list(dict.fromkeys(find_column(wish, names, flag) for each in lists for wish in each))


def find_column(wish: str, names: Sequence[str], flag: str) -> str:
    """The column that `wish` means, or an error that suggests one."""
    if wish in names:
        return wish
    for name in respellings(names, [wish]):
        return name
    problem = f"{flag}: the table has no column {wish!r}."
    if len(names) == 1:
        raise ValueError(f"{problem} It has one, {names[0][:60]!r}; if that is wrong, give --sep.")
    if hint := suggestion(wish, names):
        raise ValueError(problem + hint)
    raise ValueError(
        f"{problem} Its columns are {listing(names)}; if that is wrong, give --header-row or --sep."
    )
