"""Notes, warnings and errors: a line or two on standard error, never a traceback."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from typing import Any

import click

FOR_DEVELOPERS = (DeprecationWarning, PendingDeprecationWarning, FutureWarning, ResourceWarning)


def note(text: str) -> None:
    """Tell the user something that is not a result."""
    click.echo(text, err=True)


def suggestion(wish: str, names: Iterable[str]) -> str:
    """A sentence that offers the nearest name, or all of them if none is near.

    `data.schema.suggestion` would import pandas, which a mistyped command should not wait for.
    """
    names = list(names)
    alike = [name for name in names if f"__{name}".lower().endswith(f"__{wish}".lower())]
    for close in alike or get_close_matches(wish.lower(), names, n=1):
        return f"Did you mean {close!r}?"
    return f"Choose from {', '.join(names)}."


@contextmanager
def plain_messages(traceback: bool) -> Iterator[None]:
    """Show each warning once, as one line, and turn errors into click's short ones."""
    shown: set[str] = set()

    def show(message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
        if str(message) not in shown and not issubclass(category, FOR_DEVELOPERS):
            shown.add(str(message))
            note(f"Warning: {message}")

    with warnings.catch_warnings():
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = show
        try:
            yield
        except click.UsageError as error:
            if "unexpected extra argument" in error.message:
                hint = "Put quotes around a glob, or a name with spaces."
                raise click.UsageError(f"{error.message}. {hint}") from None
            error.ctx = None  # with a context, click repeats the usage above the message
            raise
        except (click.ClickException, click.Abort, click.exceptions.Exit, BrokenPipeError):
            raise
        except Exception as error:
            if traceback:
                raise
            raise click.ClickException(_explain(error)) from error


def _explain(error: Exception) -> str:
    text = " ".join(str(error).split())
    if isinstance(error, OSError) and error.strerror and error.filename:
        return f"{error.filename}: {error.strerror}."
    if isinstance(error, MemoryError):
        return text or "Out of memory. Spread the table over a cluster with --scheduler."
    if isinstance(error, ValueError | OSError | ImportError | RuntimeError):
        return text
    return f"{text} ({type(error).__name__})\nFor details, run `dclassify --traceback ...`."


def note_resumption(model: Any, what: str) -> None:
    """Say if `model` has a checkpoint with finished work, which is called `what`."""
    from dclassify.store.checkpoint import count_finished

    folder = getattr(model, "checkpoint", None)
    if isinstance(folder, str) and (n_finished := count_finished(folder)):
        note(f"Resuming from {folder}. Finished {what}: {n_finished:,}.")
