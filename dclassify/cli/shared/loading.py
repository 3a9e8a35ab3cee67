"""Model files: loading one with the flags that complete it, saving one, and its report."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import click

from dclassify.cli.shared.functions import import_function
from dclassify.cli.shared.messages import note

function_option = click.option(
    "--function",
    "functions",
    multiple=True,
    metavar="[PARAMETER=]MODULE:FUNCTION",
    help="A function of yours that the model was trained with. Repeatable.",
)
unmatched_option = click.option(
    "--unmatched",
    type=click.Choice(["children", "node", "undecided"]),
    help="What trees do with a row that matches no branch.",
)


def load_model(path: str, functions: Sequence[str] = (), unmatched: str | None = None) -> Any:
    """The model in a file, given the values of --function and --unmatched."""
    return load_models([path], functions, unmatched)[0]


def load_models(
    paths: Sequence[str], functions: Sequence[str] = (), unmatched: str | None = None
) -> list[Any]:
    """Refuses a --function that none of the models takes."""
    import dclassify as dc

    given = dict(map(_named_function, functions))
    models = [dc.load(path, functions=given) for path in paths]
    taken = {id(value) for value in _contents(models)} if given else set()
    for name, function in given.items():
        if id(function) not in taken:
            raise click.UsageError(
                f"--function: the model was trained with no function {name!r}. To give one under "
                "another name, write PARAMETER=MODULE:FUNCTION."
            )
    if unmatched:
        _set_unmatched(models, unmatched)
    return models


def save_model(model: Any, path: str, data: str) -> None:
    """Save a model that was trained on the table at `data`, of which it saw only a frame."""
    import dclassify as dc
    from dclassify.data.provenance import name_source

    if provenance := model.schema_.provenance:
        provenance.source = name_source(data)
    dc.save(model, path)


def write_model_report(model: Any, path: str | None) -> None:
    """What --report does for a fitted model."""
    if path:
        from dclassify.report import model_report

        model_report(model).save(path)
        note(f"Wrote {path}.")


def _named_function(flag: str) -> tuple[str, Callable[..., Any]]:
    parameter, _, reference = flag.rpartition("=")
    function = import_function(reference)
    own_name = getattr(function, "__name__", type(function).__name__)
    return parameter.rpartition("__")[2] or own_name, function


def _set_unmatched(model: Any, mode: str) -> None:
    parts = [part for part in _contents(model) if hasattr(part, "get_params")]
    trees = [part for part in parts if "unmatched" in part.get_params(deep=False)]
    if mode != "undecided":  # rules have the parameter too, but no nodes
        trees = [part for part in trees if "max_depth" in part.get_params(deep=False)]
    if not trees:
        raise click.UsageError(f"--unmatched {mode} is for trees, and this model has none.")
    for tree in trees:
        tree.set_params(unmatched=mode)


def _contents(value: Any) -> Iterator[Any]:
    """Every model and function inside `value`, at any depth."""
    if isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _contents(item)
    elif hasattr(value, "get_params"):
        yield value
        yield from _contents(vars(value))
    elif callable(value):
        yield value
