"""Finding estimators by name, for the command line, the model file and the shared tests."""

import sys
from collections.abc import Iterator

import dclassify
from dclassify.base.learner import Learner
from dclassify.data.schema import Task, suggestion


def public_estimators() -> dict[str, type[Learner]]:
    """The estimators among the public names."""
    names = (name for name in dclassify.__all__ if name[0].isupper())
    classes = {name: getattr(dclassify, name) for name in names}
    return {name: each for name, each in classes.items() if issubclass(each, Learner)}


def find_estimator(class_name: str) -> type[Learner] | None:
    """A public estimator, or one that the running program has defined. Nothing else is imported."""
    public = getattr(dclassify, class_name) if class_name in dclassify.__all__ else None
    if isinstance(public, type) and issubclass(public, Learner):
        return public
    defined = [each for each in _descendants(Learner) if each.__name__ == class_name]
    # Unpickling can leave an empty twin of a class, so prefer the one that its module holds.
    named = [each for each in defined if _held_by_its_module(each)]
    return (named or defined)[-1] if defined else None


def model_names() -> list[str]:
    return sorted({name for name, _ in _named_models()})


def find_model(name: str, task: Task) -> type[Learner]:
    """The estimator that `--model name` means for a task."""
    by_task = {each._task: each for model_name, each in _named_models() if model_name == name}
    if not by_task:
        hint = suggestion(name, model_names()) or f" The models are {', '.join(model_names())}."
        raise ValueError(f"There is no model {name!r}.{hint}")
    if task not in by_task:
        raise ValueError(f"Model {name!r} does not do {task}. Choose another, or use --task.")
    return by_task[task]


def _named_models() -> list[tuple[str, type[Learner]]]:
    classes = [*_descendants(Learner), *public_estimators().values()]
    return [(each.model_name, each) for each in classes if each.model_name]


def _held_by_its_module(estimator: type) -> bool:
    return getattr(sys.modules.get(estimator.__module__), estimator.__name__, None) is estimator


def _descendants(parent: type[Learner]) -> Iterator[type[Learner]]:
    for child in parent.__subclasses__():
        yield child
        yield from _descendants(child)
