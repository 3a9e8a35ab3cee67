"""Results: on standard output as text or JSON, or in files whose names are checked first."""

import json
import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

REPORT_SUFFIXES = (".html", ".htm", ".xlsx")


def print_table(frame: Any, index: bool = False) -> None:
    """Print a pandas DataFrame in aligned columns."""
    frame = frame.reset_index(names="") if index else frame
    columns = [_aligned(str(name), values) for name, values in frame.items()]
    click.echo("\n".join("  ".join(cells).rstrip() for cells in zip(*columns, strict=True)))


def _aligned(name: str, values: Any) -> list[str]:
    """A heading and its cells at one width: numbers to the right, text to the left."""
    spell = format_number if values.dtype.kind == "f" else str
    texts = [name, *values.map(spell, na_action="ignore").astype(object).fillna("")]
    texts = [text if text.isprintable() else repr(text)[1:-1] for text in texts]
    pad = str.rjust if values.dtype.kind in "iuf" else str.ljust
    width = max(map(len, texts))
    return [pad(text, width) for text in texts]


def format_number(value: float) -> str:
    """Four decimals, or four digits for the very small and the very large."""
    return f"{value:.4f}" if value == 0 or 1e-3 <= abs(value) < 1e9 else f"{value:.4g}"


def print_json(result: Any) -> None:
    """Print strict JSON: frames become lists of rows, and what is not finite becomes null."""
    click.echo(json.dumps(_plain(result), indent=2, default=str))


def _plain(value: Any) -> Any:
    if hasattr(value, "columns"):
        value = value.to_dict("records")
    elif hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def check_writable(path: str, *inputs: str) -> None:
    """Refuse, before the work is done, a path that is an input or cannot be written."""
    from dclassify.io.files import without_secrets
    from dclassify.io.readers.folders import is_input

    shown = without_secrets(path)
    if any(is_input(path, source) for source in inputs if source):
        raise click.UsageError(f"Writing {shown} would replace an input. Give another name.")
    if "://" in path:
        return
    target = Path(path).expanduser()
    if target.is_dir():
        raise click.UsageError(f"{path} is a folder. Give the name of a file.")
    is_stream, folder = target.exists() and not target.is_file(), target.resolve().parent
    if not (is_stream or (folder.is_dir() and os.access(folder, os.W_OK))):
        raise click.UsageError(f"Cannot write {path}: its folder is missing or read-only.")


def _check_report(ctx: click.Context, parameter: click.Parameter, path: str | None) -> str | None:
    if path is not None:
        if not path.lower().endswith(REPORT_SUFFIXES):
            raise click.BadParameter("the name must end with .html or .xlsx.")
        check_writable(path)
    return path


json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
report_option = click.option(
    "--report", metavar="PATH", callback=_check_report, help="Write a report, .html or .xlsx."
)
