"""The flags that say what is measured."""

from collections.abc import Iterable
from typing import Any

import click

from dclassify.cli.shared.functions import function_or_text

pos_label_option = click.option(
    "--pos-label",
    metavar="LABEL",
    help="The class of precision, recall and F1. By default the rarer text, or the greater number.",
)


def parse_measures(texts: Iterable[str]) -> list[Any] | None:
    """Names and `module:function`s, which commas may part. None if there are none."""
    return [function_or_text(name.strip()) for text in texts for name in text.split(",")] or None


def show_positive_class(scores: Any) -> None:
    """Print the line that a table of scores has as the heading of its columns."""
    if scores.columns.name:
        click.echo(f"\nP{scores.columns.name[1:]}")
