"""A picture of a tree, which grows from left to right so that conditions have room."""

import math
from pathlib import PurePosixPath

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from dclassify.data.cells import spell
from dclassify.data.types import Floats
from dclassify.io.files import Address, replace_atomically
from dclassify.report.drawing import BLUE, GREY, INK, colours, text
from dclassify.trees.export.wording import Wording, depth_first, leaves_under
from dclassify.trees.tree import Tree

FORMATS = (".png", ".svg", ".pdf")
USUAL_TIPS, MOST_TIPS = 64, 1_000  # nodes drawn without their children
MOST_PIXELS, MOST_KEYS = 60e6, 30

# In inches, which are the units of the axes too.
WIDTH, HEIGHT, BAR, COLUMN_STEP, ROW_STEP, MARGIN = 2.5, 0.52, 0.08, 2.85, 0.62, 0.1
CHARACTERS = 40


def draw_tree(words: Wording, max_depth: int | None, ax: Axes | None) -> Axes:
    places = _places(words.tree, max_depth)
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(figsize=_size(places)).add_axes((0, 0, 1, 1))
    _draw(words, places, ax)
    return ax


def save_picture(words: Wording, max_depth: int | None, path: Address) -> None:
    suffix = PurePosixPath(path).suffix.lower()
    if suffix not in FORMATS:
        raise ValueError(f"A picture's name must end with one of {', '.join(FORMATS)}.")
    places = _places(words.tree, max_depth)
    figure = Figure(figsize=_size(places))
    _draw(words, places, figure.add_axes((0, 0, 1, 1)))
    dpi = min(130, math.sqrt(MOST_PIXELS / math.prod(_size(places))))
    with replace_atomically(path) as file:
        figure.savefig(file, format=suffix[1:], dpi=dpi, bbox_inches="tight")


def _places(tree: Tree, max_depth: int | None) -> Floats:
    """The top left corner of each node that is drawn. These are the first nodes of the tree."""
    starts = np.array(tree.level_starts)
    tips = np.append(0, np.cumsum(tree.is_leaf))[starts[:-1]] + np.diff(starts)
    if max_depth is None:
        max_depth = max(1, int((tips <= USUAL_TIPS).sum()) - 1)
    max_depth = min(max_depth, len(tips) - 1)
    if tips[max_depth] > MOST_TIPS:
        raise ValueError(
            f"A picture holds {MOST_TIPS:,} leaves, and this one would have {tips[max_depth]:,}. "
            f"Set max_depth to {(tips <= MOST_TIPS).sum() - 1} or less."
        )
    rows, n_rows = np.zeros(starts[max_depth + 1]), 0
    for node, depth in depth_first(tree, max_depth):
        rows[node] = n_rows
        n_rows += bool(depth == max_depth or not tree.n_children[node])
    for node in reversed(range(starts[max_depth])):
        if children := tree.children(node):
            rows[node] = (rows[children[0]] + rows[children[-1]]) / 2
    return np.column_stack([tree.depth[: len(rows)] * COLUMN_STEP, rows * ROW_STEP]) + MARGIN


def _size(places: Floats) -> tuple[float, float]:
    right, bottom = places.max(axis=0)
    return right + WIDTH + MARGIN, bottom + HEIGHT + MARGIN


def _draw(words: Wording, places: Floats, ax: Axes) -> None:
    width, height = _size(places)
    ax.set(xlim=(0, width), ylim=(height, 0))
    ax.set_axis_off()
    frame = ax.get_window_extent()
    scale = min(frame.width / width, frame.height / height) / ax.figure.dpi  # on given axes
    _draw_links(words.tree, places, ax)
    boxes = [_box(x, y, WIDTH, HEIGHT) for x, y in places]
    faces = ["#eef2f7" if is_leaf else "white" for is_leaf in words.tree.is_leaf[: len(places)]]
    ax.add_collection(PolyCollection(boxes, facecolors=faces, edgecolors=GREY, linewidths=0.6))
    _draw_bars(words, places, ax)
    n_leaves = leaves_under(words.tree)
    for node, (x, y) in enumerate(places):
        is_folded = n_leaves[node] > 1 and words.tree.first_child[node] >= len(places)
        size = words.size(node) + (f", {n_leaves[node]:,} leaves" if is_folded else "")
        answer = text(words.answer(node), CHARACTERS + 4 - len(size))
        heading = _heading(words, node)
        # A longer heading is mostly digits, which are wider than the average letter.
        shrunk = 0.9 * CHARACTERS / len(heading) if len(heading) > CHARACTERS else 1
        ax.text(x + 0.06, y + 0.18, heading, size=8 * scale * shrunk, color=INK)
        ax.text(x + 0.06, y + 0.36, answer, size=7 * scale, color=BLUE)
        ax.text(x + WIDTH - 0.06, y + 0.36, size, size=7 * scale, color=GREY, ha="right")


def _heading(words: Wording, node: int) -> str:
    """The condition, with as many levels as fit. A long name is cut, and never a threshold."""
    labels = [words.label(node, most_levels) for most_levels in (8, 5, 3, 2, 1)]
    label = next((each for each in labels if len(each) <= CHARACTERS), labels[-1])
    if node and len(label) > CHARACTERS:
        name = words.condition(node).column.name
        kept = max(8, len(name) + CHARACTERS - len(label) - 1)
        label = label.replace(name, name[:kept] + "…" * (kept < len(name)), 1)
    return text(label, CHARACTERS + 24)


def _draw_links(tree: Tree, places: Floats, ax: Axes) -> None:
    elbows = []
    for (x0, y0), (x1, y1) in zip(places[tree.parent[1 : len(places)]], places[1:], strict=True):
        bend, y0, y1 = (x0 + WIDTH + x1) / 2, y0 + HEIGHT / 2, y1 + HEIGHT / 2
        elbows.append([(x0 + WIDTH, y0), (bend, y0), (bend, y1), (x1, y1)])
    widths = 0.6 + 5 * tree.weight[1 : len(places)] / tree.weight[0]
    ax.add_collection(LineCollection(elbows, linewidths=widths, colors="#b9c1cc", zorder=0))


def _draw_bars(words: Wording, places: Floats, ax: Axes) -> None:
    """The shares of the classes, or where the first mean lies among those of the nodes."""
    shares, classes = words.tree.value[: len(places)], words.schema.classes.tolist()
    if not classes:
        shares = (shares[:, :1] - shares[:, 0].min()) / (np.ptp(shares[:, 0]) or 1.0)
    palette, starts = colours(shares.shape[1]), shares.cumsum(axis=1) - shares
    bars, faces = [], []
    for node, part in np.argwhere(shares > 1e-3):
        x, y = places[node] + (WIDTH * starts[node, part], HEIGHT - BAR)
        bars.append(_box(x, y, WIDTH * shares[node, part], BAR))
        faces.append(palette[part])
    ax.add_collection(PolyCollection(bars, facecolors=faces, linewidths=0))
    if 0 < len(classes) <= MOST_KEYS:
        keys, names = [Patch(color=c) for c in palette], [text(spell(each)) for each in classes]
        is_roomy = places[0, 1] > 0.2 * len(classes) + 0.2  # above the root
        anchor = (0, 1) if is_roomy else (1, 1)
        ax.legend(keys, names, loc="upper left", bbox_to_anchor=anchor, frameon=False, fontsize=8)


def _box(x: float, y: float, width: float, height: float) -> list[tuple[float, float]]:
    return [(x, y), (x + width, y), (x + width, y + height), (x, y + height)]
