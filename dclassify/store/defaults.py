"""Finishing a job with the defaults that it began with, though a later release has changed them.

A checkpoint records the defaults of every learner in its job. Where today's differ, a parameter
that stands at today's default takes the recorded one, so that one model never mixes two methods.
"""

import copy
import inspect
from collections.abc import Callable, Collection, Iterator, Mapping
from itertools import combinations
from typing import Any, NamedTuple

from dclassify.base.learner import Learner

# By class name, then by parameter. Under `MEMBER`, the parameters of an ensemble's default member.
Defaults = dict[str, dict[str, Any]]
MEMBER = "default member"


class Change(NamedTuple):
    kind: type[Learner]
    parameter: str
    today: Any
    earlier: Any


def record_defaults(job: Learner) -> Defaults:
    recorded: Defaults = {}
    for learner in learners_in(job):
        recorded[type(learner).__name__] = own = _todays_defaults(type(learner))
        if hasattr(learner, "_default_member"):
            own[MEMBER] = learner._default_member().get_params(deep=False)
    return recorded


def earlier_defaults(kind: type[Learner], recorded: Defaults) -> dict[str, Any]:
    """A class's defaults when they were recorded. A user's subclass may share its parent's."""
    constructor = inspect.getattr_static(kind, "__init__")
    alike = (e for e in kind.__mro__ if inspect.getattr_static(e, "__init__") is constructor)
    names = (each.__name__ for each in alike)
    own = next((recorded[name] for name in names if name in recorded), {})
    return _todays_defaults(kind) | kind._added_parameters | own


def possible_changes(job: Learner, recorded: Defaults) -> Iterator[Collection[Change]]:
    """Every choice among the changed defaults, from all of them to none.

    A value that is today's default may have been given on purpose, and must then stay.
    """
    changes = list({each[:2]: each for each in _changes(job, recorded)}.values())
    for size in range(len(changes), -1, -1):
        yield from combinations(changes, size)


def with_earlier_defaults(job: Learner, changes: Collection[Change]) -> Any:
    def revert(learner: Learner) -> None:
        for kind, parameter, today, earlier in changes:
            if type(learner) is kind and repr(getattr(learner, parameter)) == repr(today):
                setattr(learner, parameter, earlier)

    return _edited(job, revert)


def with_earlier_members(job: Learner, recorded: Defaults) -> Any:
    """Ensembles that leave their member to the default are given the one that they began with."""

    def pin(learner: Any) -> None:
        if hasattr(learner, "_default_member") and learner.estimator is None:
            member = learner._default_member()
            earlier = _earlier_member(learner, recorded)
            if repr(earlier) != repr(member.get_params(deep=False)):
                learner.estimator = member.set_params(**earlier)

    return _edited(job, pin)


def learners_in(value: Any) -> Iterator[Any]:
    """Each learner in a value, in parameters and default members too."""
    for each in values_in(value):
        if isinstance(each, Learner):
            yield each
            if hasattr(each, "_default_member"):
                yield each._default_member()


def values_in(value: Any) -> Iterator[Any]:
    """The value, and all that its containers and its learners' parameters hold."""
    yield value
    if isinstance(value, Learner):
        value = value.get_params(deep=False)
    if isinstance(value, Mapping | list | tuple):
        for each in value.values() if isinstance(value, Mapping) else value:
            yield from values_in(each)


def _changes(job: Learner, recorded: Defaults) -> Iterator[Change]:
    for learner in learners_in(job):
        kind = type(learner)
        yield from _differences(kind, _todays_defaults(kind), earlier_defaults(kind, recorded))
        if hasattr(learner, "_default_member"):
            member = learner._default_member()
            today = member.get_params(deep=False)
            yield from _differences(type(member), today, _earlier_member(learner, recorded))


def _differences(
    kind: type[Learner], today: dict[str, Any], earlier: dict[str, Any]
) -> Iterator[Change]:
    for name, value in today.items():
        if repr(value) != repr(earlier[name]):
            yield Change(kind, name, value, earlier[name])


def _earlier_member(ensemble: Any, recorded: Defaults) -> dict[str, Any]:
    member = ensemble._default_member()
    stored = earlier_defaults(type(ensemble), recorded).get(MEMBER, {})
    earlier = earlier_defaults(type(member), recorded) | stored
    return {name: earlier.get(name, value) for name, value in member.get_params(False).items()}


def _todays_defaults(kind: type[Learner]) -> dict[str, Any]:
    parameters = inspect.signature(kind).parameters.values()
    plain = str | int | float | tuple | None
    return {each.name: each.default for each in parameters if isinstance(each.default, plain)}


def _edited(value: Any, edit: Callable[[Any], None]) -> Any:
    """A copy in which `edit` has seen every learner. The caller's own learners stay as they are."""
    if isinstance(value, Learner):
        value = copy.copy(value)
        vars(value).update(_edited(value.get_params(deep=False), edit))
        edit(value)
    elif type(value) is dict:
        return {key: _edited(each, edit) for key, each in value.items()}
    elif type(value) in (list, tuple):
        return type(value)(_edited(each, edit) for each in value)
    return value
