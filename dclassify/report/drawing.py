"""What all pictures share: axes, colours, safe text, and SVG for pages."""

import colorsys
import io
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager

from dclassify.data.schema import listing
from dclassify.report.labels import shortened, width

BLUE, ORANGE, GREY, RULE, INK = "#2563b0", "#e0692b", "#7b8594", "#e4e8ee", "#1c2430"
PALETTE = (BLUE, ORANGE, "#2a9d6f", "#c23b5a", "#7d5bbe", "#b8901c", "#1aa3b8", "#8a5a44")
KEY_ROOM = 30  # of a label in a legend
COLUMN_INCHES = 0.075  # of text at the usual size

_SVG_STYLE: Any = {"svg.fonttype": "none", "svg.hashsalt": "dclassify"}
_EAST_ASIAN_FONTS = (
    *("Noto Sans CJK JP", "Noto Sans JP", "Source Han Sans JP", "IPAexGothic", "Hiragino Sans"),
    *("Yu Gothic", "Microsoft YaHei", "Malgun Gothic", "Arial Unicode MS"),
)


def texts(labels: Iterable[Any], room: int) -> list[str]:
    """Users' labels, shortened together, with `$` escaped or Matplotlib would see formulas."""
    return [label.replace("$", r"\$") for label in shortened(labels, room)]


def text(label: Any, room: int = 40) -> str:
    return texts([label], room)[0]


def fonts() -> list[str]:
    """The style's fonts, and then the installed ones that have the scripts which those lack."""
    return [*matplotlib.rcParams["font.family"], *_fallback_fonts()]


@cache
def _fallback_fonts() -> list[str]:
    installed = fontManager.get_font_names()
    return [name for name in _EAST_ASIAN_FONTS if name in installed]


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
    ax.tick_params(length=0, pad=5, labelfontfamily=fonts())
    for label in (ax.title, ax.xaxis.label, ax.yaxis.label):
        label.set_fontfamily(fonts())
    ax.set_axisbelow(True)
    if grid:
        ax.grid(axis=grid, color=RULE)
    return ax


def size_with_legend(labels: Sequence[str]) -> tuple[float, float]:
    column = 0.6 + COLUMN_INCHES * max(map(width, labels), default=0)
    return 6 + column * _columns_beside(len(labels)), 4.2


def _columns_beside(n_lines: int) -> int:
    """A short legend fits inside the axes. A long one stands beside them in columns."""
    return 0 if n_lines <= len(PALETTE) else -(-n_lines // 17)


def add_legend(ax: Axes, lines: Sequence[Any], labels: Sequence[str]) -> None:
    style: dict[str, Any] = {"frameon": False, "prop": {"family": fonts()}}
    if n_columns := _columns_beside(len(lines)):
        style |= {"loc": "upper left", "bbox_to_anchor": (1, 1), "ncols": n_columns}
        style["prop"]["size"] = 9
    ax.legend(lines, labels, **style)


@contextmanager
def using_viewers_fonts() -> Iterator[None]:
    """For writing SVG. Whatever shows it has fonts of its own, so none is needed here."""
    with matplotlib.rc_context(_SVG_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def as_svg(draw: Callable[..., object], size: tuple[float, float]) -> str:
    """An `<svg>` element of what `draw(ax=...)` draws."""
    buffer = io.StringIO()
    with matplotlib.style.context(["default", {"font.size": 9}]), using_viewers_fonts():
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
