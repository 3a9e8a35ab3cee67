"""Several options that reach a command as one object."""

from collections.abc import Callable
from dataclasses import fields
from functools import wraps
from typing import Any

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def option_group(argument: str, bundle: Any, *options: Decorator) -> Decorator:
    """A decorator that adds `options` and passes them as `argument`, a `bundle` dataclass."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function)
        def bundled(*args: Any, **values: Any) -> Any:
            mine = {field.name: values.pop(field.name) for field in fields(bundle)}
            return function(*args, **values, **{argument: bundle(**mine)})

        command: Callable[..., Any] = bundled
        for option in reversed(options):
            command = option(command)
        return command

    return decorate
