"""The user's own functions, named on the command line as `module:function`."""

import re
import runpy
import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import click

from dclassify.cli.shared.messages import suggestion

_REFERENCE = re.compile(r"(.+\.py|[^\W\d][\w.]*):([^\W\d]\w*)")


def function_or_text(text: str) -> Callable[..., Any] | str:
    """The function that `text` names, if it has the form `module:function`. Else `text`."""
    return import_function(text) if _REFERENCE.fullmatch(text) else text


def import_function(reference: str) -> Callable[..., Any]:
    """A function of a file (`mine.py:f`, or `mine:f` in this folder) or of an installed module."""
    if not (match := _REFERENCE.fullmatch(reference)):
        raise click.UsageError(f"Name a function as module:function, not {reference!r}.")
    module, name = match.groups()
    members = _members(module)
    function: Callable[..., Any] | None = members.get(name)
    if not callable(function):
        names = [key for key, value in members.items() if callable(value) and key[0] != "_"]
        hint = suggestion(name, names) if names else ""
        raise click.UsageError(f"{module} has no function {name!r}. {hint}")
    return function


def _members(module: str) -> dict[str, Any]:
    file = Path(module if module.endswith(".py") else f"{module.replace('.', '/')}.py").expanduser()
    if file.is_file():
        sys.path.append(str(file.parent.resolve()))  # it may import the files beside it
        # A file that is run is no importable module, so its functions are pickled whole and reach
        # workers that lack the file.
        return runpy.run_path(str(file))
    try:
        return vars(import_module(module))
    except ModuleNotFoundError as error:
        raise click.UsageError(f"There is no file {file}, and importing failed: {error}.") from None
