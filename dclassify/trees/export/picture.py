"""A picture of a tree, which grows from left to right so that conditions have room."""

import math
from contextlib import nullcontext
from functools import partial
from pathlib import PurePosixPath

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from dclassify.data.cells import spell
from dclassify.data.types import Floats
from dclassify.io.files import Address, replace_atomically
from dclassify.report.drawing import BLUE, GREY, INK, colours, fonts, texts, using_viewers_fonts
from dclassify.report.labels import shortened, width, with_short_names
from dclassify.report.wording import counted
from dclassify.trees.export.wording import Wording, depth_first, leaves_under
from dclassify.trees.tree import Tree

FORMATS = (".png", ".svg", ".pdf")
USUAL_TIPS, MOST_TIPS = 64, 1_000  # nodes drawn without their children
MOST_PIXELS, MOST_KEYS = 60e6, 30

# In columns of text. A box is widened rather than cut a threshold short.
NAME_ROOM, USUAL_ROOM = 26, 36

# In inches, which are the units of the axes too.
HEIGHT, BAR, GAP, ROW_STEP, MARGIN, PADDING, CAPTION = 0.52, 0.08, 0.35, 0.62, 0.1, 0.06, 0.4
TEXT_COLUMN = 0.069


def draw_tree(words: Wording, max_depth: int | None, ax: Axes | None) -> Axes:
    picture = _Picture(words, max_depth)
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(figsize=picture.size).add_axes((0, 0, 1, 1))
    picture.draw(ax)
    return ax


def save_picture(words: Wording, max_depth: int | None, path: Address) -> None:
    suffix = PurePosixPath(path).suffix.lower()
    if suffix not in FORMATS:
        raise ValueError(f"A picture's name must end with one of {', '.join(FORMATS)}.")
    picture = _Picture(words, max_depth)
    figure = Figure(figsize=picture.size)
    picture.draw(figure.add_axes((0, 0, 1, 1)))
    dpi = min(130, math.sqrt(MOST_PIXELS / math.prod(picture.size)))
    text_style = using_viewers_fonts() if suffix == ".svg" else nullcontext()
    with replace_atomically(path) as file, text_style:
        figure.savefig(file, format=suffix[1:], dpi=dpi, bbox_inches="tight")


class _Picture:
    """The first nodes of a tree, each as a box with its condition, answer and size."""

    def __init__(self, words: Wording, max_depth: int | None) -> None:
        self.tree = tree = words.tree
        self.classes = [spell(label) for label in words.schema.classes.tolist()]
        rows = _rows_of_nodes(tree, max_depth)
        nodes = range(len(rows))
        words = Wording(tree, with_short_names(words.schema, NAME_ROOM))
        self.headings = [words.brief_label(node, USUAL_ROOM) for node in nodes]
        self.answers = self._answers(words, nodes)
        n_leaves = leaves_under(tree)
        is_folded = (n_leaves > 1) & (tree.first_child >= len(nodes))
        self.sizes = [
            words.size(node) + f", {n_leaves[node]:,} leaves" * bool(is_folded[node])
            for node in nodes
        ]
        lines = [*self.headings, *map(" ".join, zip(self.answers, self.sizes, strict=True))]
        self.box_width = TEXT_COLUMN * max(USUAL_ROOM, *map(width, lines)) + 2 * PADDING
        across = tree.depth[: len(nodes)] * (self.box_width + GAP)
        self.corners = np.column_stack([across, rows * ROW_STEP]) + MARGIN
        self.caption = _caption(tree, len(nodes))
        right, bottom = self.corners.max(axis=0) + MARGIN
        self.size = right + self.box_width, bottom + HEIGHT + CAPTION * bool(self.caption)

    def _answers(self, words: Wording, nodes: range) -> list[str]:
        if not self.classes:
            return shortened(map(words.answer, nodes), 2 * USUAL_ROOM)
        names, shares = shortened(self.classes, NAME_ROOM), self.tree.value[: len(nodes)]
        return [f"{names[own.argmax()]} ({own.max():.1%})" for own in shares]

    def draw(self, ax: Axes) -> None:
        across, down = self.size
        ax.set(xlim=(0, across), ylim=(down, 0))
        ax.set_axis_off()
        frame = ax.get_window_extent()
        scale = min(frame.width / across, frame.height / down) / ax.figure.dpi  # on given axes
        self._draw_links(ax)
        boxes = [_box(x, y, self.box_width, HEIGHT) for x, y in self.corners]
        faces = ["#eef2f7" if is_leaf else "white" for is_leaf in self.tree.is_leaf[: len(boxes)]]
        ax.add_collection(PolyCollection(boxes, facecolors=faces, edgecolors=GREY, linewidths=0.6))
        self._draw_bars(ax)
        write = partial(ax.text, family=fonts(), parse_math=False, size=7 * scale)
        for node, (x, y) in enumerate(self.corners):
            left, right = x + PADDING, x + self.box_width - PADDING
            write(left, y + 0.18, self.headings[node], size=8 * scale, color=INK)
            write(left, y + 0.36, self.answers[node], color=BLUE)
            write(right, y + 0.36, self.sizes[node], color=GREY, ha="right")
        if self.caption:
            write(MARGIN, down - MARGIN, self.caption, size=8 * scale, color=INK)

    def _draw_links(self, ax: Axes) -> None:
        children = slice(1, len(self.corners))
        starts = self.corners[self.tree.parent[children]] + (self.box_width, HEIGHT / 2)
        ends = self.corners[children] + (0, HEIGHT / 2)
        elbows = [
            [(x0, y0), (x0 + GAP / 2, y0), (x0 + GAP / 2, y1), (x1, y1)]
            for (x0, y0), (x1, y1) in zip(starts, ends, strict=True)
        ]
        widths = 0.6 + 5 * self.tree.weight[children] / self.tree.weight[0]
        ax.add_collection(LineCollection(elbows, linewidths=widths, colors="#b9c1cc", zorder=0))

    def _draw_bars(self, ax: Axes) -> None:
        """The shares of the classes, or where the first mean lies among those of the nodes."""
        shares = self.tree.value[: len(self.corners)]
        if not self.classes:
            shares = (shares[:, :1] - shares[:, 0].min()) / (np.ptp(shares[:, 0]) or 1.0)
        palette, starts = colours(shares.shape[1]), shares.cumsum(axis=1) - shares
        bars, faces = [], []
        for node, part in np.argwhere(shares > 1e-3):
            x, y = self.corners[node] + (self.box_width * starts[node, part], HEIGHT - BAR)
            bars.append(_box(x, y, self.box_width * shares[node, part], BAR))
            faces.append(palette[part])
        ax.add_collection(PolyCollection(bars, facecolors=faces, linewidths=0))
        if 0 < len(self.classes) <= MOST_KEYS:
            is_roomy = self.corners[0, 1] > 0.2 * len(self.classes) + 0.2  # above the root
            ax.legend(
                [Patch(color=colour) for colour in palette],
                texts(self.classes, NAME_ROOM),
                loc="upper left",
                bbox_to_anchor=(0, 1) if is_roomy else (1, 1),
                frameon=False,
                prop={"family": fonts(), "size": 8},
            )


def _rows_of_nodes(tree: Tree, max_depth: int | None) -> Floats:
    """How far down each node is drawn. Those that are drawn are the first nodes of the tree."""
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
    return rows


def _caption(tree: Tree, n_drawn: int) -> str:
    if n_drawn == len(tree):
        return ""
    return (
        f"Drawn to depth {tree.depth[n_drawn - 1]} of {tree.depth[-1]}.\n"
        f"The whole tree has {counted(tree.n_leaves, 'leaf', 'leaves')}."
    )


def _box(x: float, y: float, across: float, down: float) -> list[tuple[float, float]]:
    return [(x, y), (x + across, y), (x + across, y + down), (x, y + down)]
