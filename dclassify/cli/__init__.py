"""The `dclassify` command.

Each module of this package is one command, defined as `command`. Modules import the numerical
libraries inside their functions only, so that help answers at once.
"""

import logging
import pkgutil
from importlib import import_module
from typing import Any

import click

from dclassify.cli.shared.interrupts import repeating_dropped_interrupts
from dclassify.cli.shared.messages import plain_messages, suggestion


class Commands(click.Group):
    """Finds commands by module name, and reports a user's mistakes without a traceback."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name for module in pkgutil.iter_modules(__path__) if not module.ispkg)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        names = self.list_commands(ctx)
        if cmd_name not in names:
            raise click.UsageError(f"No such command {cmd_name!r}. {suggestion(cmd_name, names)}")
        command: click.Command = import_module(f"{__name__}.{cmd_name}").command
        command.name = cmd_name
        return command

    def invoke(self, ctx: click.Context) -> Any:
        with plain_messages(traceback=ctx.params["traceback"]), repeating_dropped_interrupts():
            return super().invoke(ctx)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="dclassify")
@click.option("--traceback", is_flag=True, help="Show where in the code an error arose.")
@click.option("--verbose", is_flag=True, help="Say how each fit is planned, and how it ends.")
@click.pass_context
def main(context: click.Context, traceback: bool, verbose: bool) -> None:
    """Train classifiers and their ensembles on tables, on one machine or a Dask cluster."""
    if verbose:
        logger, handler = logging.getLogger("dclassify"), logging.StreamHandler()
        handler.addFilter(lambda record: not hasattr(record, "is_progress"))  # it is shown anyway
        logger.addHandler(handler)
        logger.setLevel(logging.INFO)
        context.call_on_close(lambda: logger.removeHandler(handler))
