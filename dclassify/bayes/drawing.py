"""A picture of a network: the class at the left, and each tree of columns growing to the right."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from dclassify.bayes.forest import NO_PARENT, children_of, parents_first
from dclassify.data.types import Floats, Integers
from dclassify.report.drawing import COLUMN_INCHES, fonts
from dclassify.report.labels import shortened, width

NAME_ROOM = 28
ROW_INCHES, GAP_INCHES, MAX_INCHES = 0.45, 1.1, 100
LINK_COLOUR, CLASS_COLOUR = "#1f5f99", "#c9a56a"


def node_places(parents: Integers) -> Floats:
    """Each column's depth, from 1, and its row. A parent is midway between its outer children."""
    order, children = parents_first(parents), children_of(parents)
    places = np.zeros((len(parents), 2))
    for column in order:
        places[column, 0] = 1 if parents[column] == NO_PARENT else places[parents[column], 0] + 1
    leaves = [column for column in order if not children[column]]
    places[leaves, 1] = np.arange(len(leaves))
    for column in reversed(order):
        if below := children[column]:
            places[column, 1] = (places[below[0], 1] + places[below[-1], 1]) / 2
    return places


def draw_network(
    parents: Integers,
    names: Sequence[str],
    target: str,
    scores: Mapping[int, float],
    ax: Axes | None,
) -> Axes:
    """`scores` has the score of the link into each column that has a parent."""
    target, *names = shortened([target, *names], NAME_ROOM)
    places = node_places(parents)
    depth, last_row = places.max(axis=0, initial=0)
    if ax is None:
        from matplotlib import pyplot

        step = COLUMN_INCHES * max(map(width, [target, *names])) + GAP_INCHES
        size = np.minimum([step * (depth + 1), ROW_INCHES * (last_row + 3)], MAX_INCHES)
        ax = pyplot.figure(figsize=tuple(size)).add_axes((0, 0, 1, 1))
    ax.set(xlim=(-0.5, depth + 0.5), ylim=(last_row + 1, -1))
    ax.set_axis_off()
    root = _box(ax, target, (0, last_row / 2), "#fbeed5", CLASS_COLOUR)
    boxes = [
        _box(ax, name, tuple(place), "#e8f1fa", LINK_COLOUR)
        for name, place in zip(names, places, strict=True)
    ]
    for column, box in enumerate(boxes):
        _arrow(ax, root, box, color=CLASS_COLOUR, alpha=0.3 if column in scores else 0.9, lw=0.7)
    for column, score in scores.items():
        _arrow(ax, boxes[parents[column]], boxes[column], color=LINK_COLOUR, lw=1.4)
        text = f"{score:,.0f}" if abs(score) >= 100 else f"{score:.3g}"
        ax.annotate(
            text, (0, 1), (-3, 3), boxes[column], "offset points", ha="right", size=8, c=LINK_COLOUR
        )
    return ax


def _box(ax: Axes, name: str, place: tuple[float, float], face: str, edge: str) -> Any:
    frame = {"boxstyle": "round,pad=0.35", "facecolor": face, "edgecolor": edge}
    font: Any = {"family": fonts(), "size": 9, "parse_math": False}
    return ax.text(*place, name, ha="center", va="center", bbox=frame, **font)


def _arrow(ax: Axes, source: Any, target: Any, **style: Any) -> None:
    arrow = {"arrowstyle": "-|>", "shrinkA": 4, "shrinkB": 4, **style}
    ax.annotate("", (0, 0.5), (1, 0.5), target, source, arrow, zorder=1)
