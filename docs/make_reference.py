"""Writes docs/reference from the signatures and docstrings of the public names.

Run `python -m docs.make_reference` after changing one. A test checks that the pages are current.
"""

import inspect
import re
import textwrap
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from types import FunctionType
from typing import Any

import dclassify
import dclassify.report
from dclassify.base import Learner

FOLDER = Path(__file__).parent / "reference"
NOTICE = "<!-- Written by `python -m docs.make_reference`. Edit the docstring, not this page. -->"
SHARED_PAGE = "every-model"
LINE = 100

PUBLIC = {
    name: (f"{prefix}.{name}", getattr(module, name))
    for prefix, module in {"dc": dclassify, "dc.report": dclassify.report}.items()
    for name in module.__all__
    if not inspect.ismodule(getattr(module, name))
}
OF_SCIKIT_LEARN = ("get_params", "set_params", "_request")
RESULTS = ("Comparison", "Evaluation")  # which users get, and do not construct
GROUPS = ("Models", "Functions", "Other classes", "Reports and plots", "Errors")

_SECTION = re.compile(r"^(\w[\w ]*)\n-{3,}\n", re.MULTILINE)
_ENTRY = re.compile(r"^([\w*]+(?:,\s+[\w*]+)*) : ", re.MULTILINE)
_CODE = re.compile(r"(`+[^`]+`+)")


def pages() -> dict[str, str]:
    """The text of each page, by its file name."""
    parts = {name: _page(name) for name in PUBLIC} | {SHARED_PAGE: _shared(), "README": _index()}
    return {
        f"{name}.md": "\n\n".join(filter(None, [NOTICE, *paragraphs])) + "\n"
        for name, paragraphs in parts.items()
    }


def _index() -> Iterator[str]:
    yield "# Reference"
    yield (
        "A page for each public name, after `import dclassify as dc`. "
        f"[Every model]({SHARED_PAGE}.md) describes `fit` and the other methods in common. "
        "The commands are in [the command line](../command-line.md)."
    )
    for group in GROUPS:
        names = sorted((name for name in PUBLIC if _group(name) == group), key=str.lower)
        summaries = (_doc(PUBLIC[name][1]).split("\n\n")[0] for name in names)
        yield f"## {group}"
        yield _table(zip((f"[`{n}`]({n}.md)" for n in names), summaries, strict=True))


def _group(name: str) -> str:
    title, value = PUBLIC[name]
    if title.startswith("dc.report."):
        return "Reports and plots"
    if not inspect.isclass(value):
        return "Functions"
    if issubclass(value, Exception):
        return "Errors"
    return "Models" if hasattr(value, "fit") else "Other classes"


def _page(name: str) -> Iterator[str]:
    title, value = PUBLIC[name]
    yield f"# {name}"
    if _group(name) != "Errors" and name not in RESULTS:
        yield _signature(title, value)
    yield from _prose(_doc(value), level=2)
    if not inspect.isclass(value):
        return
    listed = re.findall(r"\w+", " ".join(_ENTRY.findall(_doc(value))))
    members = {name: each for name, each in _members(value).items() if name not in listed}
    shared = [name for name, member in members.items() if _is_shared(name, member)]
    if members:
        yield "## Methods and properties"
    if shared:
        links = (f"[`{name}`]({SHARED_PAGE}.md#{name})" for name in shared)
        yield f"As for every model: {', '.join(links)}."
    for own in (name for name in members if name not in shared):
        yield from _member(own, members[own], level=3)


def _shared() -> Iterator[str]:
    yield "# Every model"
    yield (
        "The methods that models have in common. A model's own page says which of them it has. "
        "`get_params`, `set_params` and `sklearn.clone` work as in scikit-learn."
    )
    for name, member in SHARED.items():
        yield from _member(name, member, level=2)


def _members(kind: type) -> dict[str, tuple[Any, str]]:
    """Our public methods and properties, each with the nearest docstring that we wrote for it."""
    found: dict[str, tuple[Any, str]] = {}
    for owner in reversed([each for each in kind.__mro__ if _is_ours(each)]):
        for name, member in vars(owner).items():
            function = inspect.unwrap(getattr(member, "fn", member))  # `fn`: of `available_if`
            is_member = isinstance(function, FunctionType | property | cached_property)
            if is_member and not name.startswith("_") and not name.endswith(OF_SCIKIT_LEARN):
                found[name] = function, _doc(function) or found.get(name, (None, ""))[1]
    return dict(sorted(found.items()))


def _is_ours(kind: type) -> bool:
    return kind.__module__.startswith("dclassify.")


def _is_shared(name: str, member: tuple[Any, str]) -> bool:
    return name in SHARED and [*_member(name, member, 2)] == [*_member(name, SHARED[name], 2)]


def _member(name: str, member: tuple[Any, str], level: int) -> Iterator[str]:
    function, doc = member
    yield f"{'#' * level} {name}"
    yield _signature(name, function) if callable(function) else ""
    yield from _prose(doc, level + 1)


def _doc(value: Any) -> str:
    return inspect.cleandoc(value.__doc__ or "")


def _signature(title: str, function: Any) -> str:
    """Without annotations, whose text differs between versions of Python and of the libraries."""
    parameters = [
        each.replace(annotation=each.empty)
        for each in inspect.signature(function).parameters.values()
        if each.name not in ("self", "cls")
    ]
    call = f"{title}{inspect.Signature(parameters)}"
    lines = textwrap.wrap(call, LINE, subsequent_indent="    ", break_on_hyphens=False)
    return "\n".join(["```text", *lines, "```"])


def _prose(doc: str, level: int) -> Iterator[str]:
    """A docstring as Markdown. Its entries, of the form "name : meaning", become tables."""
    opening, *sections = _SECTION.split(doc)
    for heading, body in zip(["", *sections[::2]], [opening, *sections[1::2]], strict=True):
        yield heading and f"{'#' * level} {heading}"
        for paragraph in body.strip("\n").split("\n\n"):
            if paragraph.startswith((">>>", "    ")):
                yield f"```text\n{textwrap.dedent(paragraph)}\n```"
                continue
            text, *entries = _ENTRY.split(paragraph)
            names = [re.sub(r"[\w*]+", r"`\g<0>`", " ".join(each.split())) for each in entries[::2]]
            yield _markdown(text.strip())
            yield _table(zip(names, entries[1::2], strict=True)) if names else ""


def _table(rows: Iterable[tuple[str, str]]) -> str:
    lines = ["| name | meaning |", "|---|---|"]
    for name, meaning in rows:
        # A line that begins with a capital may follow a type, which has no full stop.
        cell = re.sub(r"\n +(?=[A-Z])", "<br>", _markdown(meaning)).replace("|", r"\|")
        lines.append(f"| {name} | {' '.join(cell.split())} |")
    return "\n".join(lines)


def _markdown(text: str) -> str:
    """Public names become links, and what Markdown would misread is escaped."""

    def converted(piece: str) -> str:
        if not piece.startswith("`"):
            return re.sub(r"[*<]", r"\\\g<0>", piece)
        name = piece.strip("`").removeprefix("dc.").removeprefix("dclassify.")
        return f"[{piece}]({name}.md)" if name in PUBLIC else piece

    return "".join(map(converted, _CODE.split(text)))


SHARED = _members(Learner)

if __name__ == "__main__":
    for stale in FOLDER.glob("*.md"):
        stale.unlink()
    for file_name, page in pages().items():
        (FOLDER / file_name).write_text(page, "utf-8")
