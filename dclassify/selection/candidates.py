"""From pairs of a model and its grid to the list of candidates."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from itertools import islice, product
from numbers import Number
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from dclassify.data.randomness import derive_seed
from dclassify.ensemble.integration.members import with_seed
from dclassify.selection.validation import as_predictor

MAX_CANDIDATES = 100_000
MOST_REPEATS = 1_000
SIZE = "n_estimators"


class Space(NamedTuple):
    """A model, and for each parameter a list of values or a distribution."""

    model: Any
    grid: dict[str, Any]

    @property
    def is_finite(self) -> bool:
        return all(isinstance(values, list) for values in self.grid.values())

    @property
    def size(self) -> float:
        return math.prod(map(len, self.grid.values())) if self.is_finite else math.inf

    def every_setting(self) -> list[dict[str, Any]]:
        return [dict(zip(self.grid, each, strict=True)) for each in product(*self.grid.values())]

    def draw(self, random: np.random.Generator) -> dict[str, Any]:
        return {name: _draw(values, random) for name, values in self.grid.items()}

    def fingerprint(self) -> tuple[Any, ...]:
        """As checkpoints of the first format knew it: a few draws stand for a distribution."""
        random = np.random.default_rng(0)
        return self.model, {
            name: values if isinstance(values, list) else [_draw(values, random) for _ in range(9)]
            for name, values in self.grid.items()
        }


@dataclass(frozen=True, eq=False)
class Candidate:
    number: int
    label: str
    setting: dict[str, Any]
    learner: Any
    family: Hashable  # equal for ensembles that differ in size alone

    @property
    def size(self) -> int:
        return getattr(self.learner, SIZE) if hasattr(self.learner, "_prefix") else 1


def as_spaces(candidates: Any) -> list[Space]:
    """The meaning of a `candidates` parameter. A misspelt name is refused here."""
    if isinstance(candidates, tuple) and _is_pair(candidates):
        candidates = [candidates]
    if not isinstance(candidates, list | tuple) or not candidates:
        raise ValueError("candidates must be a list of pairs: a model, and a dict as its grid.")
    spaces = []
    for entry in candidates:
        model, grids = entry if _is_pair(entry) else (entry, {})
        as_predictor(model, check=False)
        for grid in [grids] if isinstance(grids, Mapping) else grids:
            spaces.append(Space(model, {name: _choices(name, grid[name]) for name in grid}))
            _configured(model, spaces[-1].draw(np.random.default_rng(0)))
    return spaces


def expand(spaces: list[Space], n_draws: int | None, seed: int) -> list[Candidate]:
    """Every setting, or `n_draws` different ones, which the spaces take turns to give."""
    if min(n_draws or math.inf, sum(space.size for space in spaces)) > MAX_CANDIDATES:
        raise ValueError(
            f"A sweep takes at most {MAX_CANDIDATES:,} candidates. "
            "Use search='random' with a smaller n_iter, or smaller grids."
        )
    if n_draws is None:
        settings = [space.every_setting() for space in spaces]
    else:
        settings = _sample(spaces, n_draws, np.random.default_rng(derive_seed(seed, "search")))
    candidates: list[Candidate] = []
    for place, (space, name) in enumerate(zip(spaces, _names(spaces), strict=True)):
        for setting in settings[place]:
            number = len(candidates)
            learner = with_seed(as_predictor(_configured(space.model, setting), check=False), seed)
            others = _key({key: value for key, value in setting.items() if key != SIZE})
            family = (place, others) if hasattr(learner, "_prefix") else number
            candidates.append(Candidate(number, _label(name, setting), setting, learner, family))
    return candidates


def families(candidates: Iterable[Candidate]) -> list[list[Candidate]]:
    """Groups that one fit serves, each from the largest ensemble to the smallest."""
    groups = defaultdict(list)
    for candidate in candidates:
        groups[candidate.family].append(candidate)
    return [sorted(group, key=lambda each: -each.size) for group in groups.values()]


def as_text(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.6g}"
    if isinstance(value, str):
        return value
    return getattr(value, "__name__", None) or " ".join(repr(value).split())


def _is_pair(entry: Any) -> bool:
    if not (isinstance(entry, list | tuple) and len(entry) == 2 and hasattr(entry[0], "fit")):
        return False
    grids = entry[1] if isinstance(entry[1], list) and entry[1] else [entry[1]]
    return all(isinstance(grid, Mapping) for grid in grids)


def _choices(name: str, values: Any) -> Any:
    if hasattr(values, "rvs"):
        return values
    if isinstance(values, str | Mapping) or not np.iterable(values) or hasattr(values, "fit"):
        return [values]
    if isinstance(values, set | frozenset):
        raise ValueError(f"The grid gives {name!r} a set, which has no order. Give a list.")
    listed = [_plain(value) for value in islice(values, MAX_CANDIDATES + 1)]
    if not 0 < len(listed) <= MAX_CANDIDATES:
        raise ValueError(f"The grid must give {name!r} from 1 to {MAX_CANDIDATES:,} values.")
    return listed


def _draw(values: Any, random: np.random.Generator) -> Any:
    if isinstance(values, list):
        return values[random.integers(len(values))]
    return _plain(values.rvs(random_state=random))


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def _sample(spaces: list[Space], n_draws: int, random: np.random.Generator) -> list[list[Any]]:
    drawn: list[dict[Hashable, Any]] = [{} for _ in spaces]
    n_left = n_draws
    repeats = [0] * len(spaces)  # how many draws in a row gave nothing new

    def has_more(place: int) -> bool:
        # A distribution, or a list that repeats a value, does not say how many settings it holds.
        n_drawn = len(drawn[place])
        return n_drawn < spaces[place].size and repeats[place] < MOST_REPEATS + 20 * n_drawn

    while n_left and (places := list(filter(has_more, range(len(spaces))))):
        for place in places:
            if n_left:
                setting = spaces[place].draw(random)
                is_new = drawn[place].setdefault(_key(setting), setting) is setting
                repeats[place] = 0 if is_new else repeats[place] + 1
                n_left -= is_new
    return [list(settings.values()) for settings in drawn]


def _key(setting: dict[str, Any]) -> Hashable:
    """A grid's other objects are the same objects in each of its settings."""
    return tuple(repr(v) if isinstance(v, Number | str) else id(v) for v in setting.values())


def _configured(model: Any, setting: dict[str, Any]) -> Any:
    return clone(model).set_params(**{k: clone(v, safe=False) for k, v in setting.items()})


def _names(spaces: list[Space]) -> list[str]:
    """The models' class names, or more where that would not tell them apart."""
    in_full = defaultdict(set)
    for space in spaces:
        in_full[type(space.model)].add(as_text(space.model))
    return [
        as_text(space.model if len(in_full[type(space.model)]) > 1 else type(space.model))
        for space in spaces
    ]


def _label(name: str, setting: dict[str, Any]) -> str:
    return " ".join([name, *(f"{key}={as_text(value)}" for key, value in setting.items())])
