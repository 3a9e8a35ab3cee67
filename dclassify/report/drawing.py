"""What all pictures share: axes, colours, safe text, and SVG for pages."""

import colorsys
import io
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from dclassify.data.cells import printable
from dclassify.data.schema import listing

BLUE, ORANGE, GREY, RULE, INK = "#2563b0", "#e0692b", "#7b8594", "#e4e8ee", "#1c2430"
PALETTE = (BLUE, ORANGE, "#2a9d6f", "#c23b5a", "#7d5bbe", "#b8901c", "#1aa3b8", "#8a5a44")
_PAGE_STYLE: Any = {"svg.fonttype": "none", "svg.hashsalt": "dclassify", "font.size": 9}


def text(label: Any, longest: int = 30) -> str:
    """A user's text as Matplotlib must get it, or it would read `$...$` as a formula."""
    return printable(label, longest).replace("$", r"\$")


def colours(count: int) -> list[str]:
    if count <= len(PALETTE):
        return list(PALETTE[:count])
    # Steps of the golden angle keep neighbours apart, however many there are.
    hues = ((0.6 + 0.382 * step) % 1 for step in range(count))
    return [to_hex(colorsys.hls_to_rgb(h, 0.38 + 0.08 * (i % 3), 0.62)) for i, h in enumerate(hues)]


def prepare(ax: Axes | None, size: tuple[float, float] = (6, 4.2), grid: Any = "both") -> Axes:
    """The caller's axes, or new ones that a notebook or `pyplot.show` will display."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=size, layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GREY)
    ax.tick_params(length=0, pad=5)
    ax.set_axisbelow(True)
    if grid:
        ax.grid(axis=grid, color=RULE)
    return ax


def size_with_legend(n_lines: int) -> tuple[float, float]:
    return 6 + 1.6 * _columns_beside(n_lines), 4.2


def _columns_beside(n_lines: int) -> int:
    """A short legend fits inside the axes. A long one stands beside them in columns."""
    return 0 if n_lines <= len(PALETTE) else -(-n_lines // 17)


def add_legend(ax: Axes, lines: Sequence[Any], labels: Sequence[str]) -> None:
    if not _columns_beside(len(lines)):
        ax.legend(lines, labels, frameon=False)
    else:
        beside: Any = {"loc": "upper left", "bbox_to_anchor": (1, 1), "fontsize": "small"}
        ax.legend(lines, labels, frameon=False, ncols=_columns_beside(len(lines)), **beside)


def as_svg(draw: Callable[..., object], size: tuple[float, float]) -> str:
    """An `<svg>` element of what `draw(ax=...)` draws. Its text stays text."""
    buffer = io.StringIO()
    with matplotlib.style.context(["default", _PAGE_STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser has its own fonts
        figure = Figure(figsize=size, layout="constrained")
        draw(ax=figure.add_subplot())
        metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(buffer, format="svg", metadata=metadata)
    svg = buffer.getvalue()
    return svg[svg.index("<svg") :]


def require(choice: Any, choices: Iterable[Any], what: str) -> None:
    if choice not in choices:
        advice = f"Choose from {listing(choices)}." if list(choices) else "There is none."
        raise ValueError(f"{choice!r} is not a {what}. {advice}")
