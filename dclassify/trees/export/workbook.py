"""An Excel workbook whose first sheet is laid out as the tree: a row per node, a column per level.

Every condition and label is written as text, so none can become a formula.
"""

import textwrap
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import pandas as pd

from dclassify.data.cells import spell
from dclassify.io.files import Address
from dclassify.io.writers.workbook import (
    CELL_CHARACTERS,
    SHEET_COLUMNS,
    SHEET_ROWS,
    Workbook,
    open_workbook,
    write_text_cell,
)
from dclassify.report.drawing import BLUE, colours
from dclassify.trees.export import LISTED_LEVELS
from dclassify.trees.export.listing import rule_table
from dclassify.trees.export.wording import Wording, depth_first

OUTLINE_LEVELS = 7  # all that Excel has
MOST_GUIDED_NODES = 10_000  # the lines that join siblings cost a cell per node and level


def write_workbook(words: Wording, parameters: Mapping[str, Any], path: Address) -> None:
    if PurePosixPath(path).suffix.lower() != ".xlsx":
        raise ValueError("A workbook's name must end with .xlsx.")
    tree = words.tree
    if len(tree) >= SHEET_ROWS or tree.depth[-1] + tree.value.shape[1] + 6 > SHEET_COLUMNS:
        raise ValueError(f"A tree of {len(tree):,} nodes does not fit an Excel sheet. Prune it.")
    rules = rule_table(words, LISTED_LEVELS)
    texts = [repr(getattr(value, "__name__", value)) for value in parameters.values()]
    with open_workbook(path) as workbook:
        _TreeSheet(workbook, words).write()
        workbook.add_table("Rules", rules.assign(rule=rules["rule"].map(_fitted)))
        if len(levels := _long_conditions(words)):
            workbook.add_table("Levels", levels)
        settings = pd.DataFrame({"parameter": list(parameters), "value": map(_fitted, texts)})
        workbook.add_table("Parameters", settings)


def _long_conditions(words: Wording) -> pd.DataFrame:
    """The whole text of each condition whose levels the other sheets only count."""
    grouped = np.flatnonzero(words.tree.n_levels[words.tree.parent[1:]]) + 1
    conditions = {node: words.condition(node) for node in grouped.tolist()}
    lines = [
        (node, piece)
        for node, condition in conditions.items()
        if len(condition.levels) > LISTED_LEVELS
        for piece in textwrap.wrap(condition.text(None), CELL_CHARACTERS)
    ]
    return pd.DataFrame(lines, columns=["node", "condition"])


def _fitted(text: str) -> str:
    return text if len(text) <= CELL_CHARACTERS else text[: CELL_CHARACTERS - 1] + "…"


class _TreeSheet:
    def __init__(self, workbook: Workbook, words: Wording) -> None:
        self.words, self.sheet = words, workbook.book.add_worksheet("Tree")
        self.n_classes = words.schema.n_classes
        self.first_figure = int(words.tree.depth[-1]) + 2
        self.first_value = self.first_figure + 2 + bool(self.n_classes)
        style = workbook.book.add_format
        self.heading = style({"bold": True, "bottom": 1})
        self.figure_heading = style({"bold": True, "bottom": 1, "align": "right"})
        self.guide = style({"right": 1, "right_color": "#b9c1cc"})
        self.leaf = style({"bold": True, "font_color": BLUE})
        self.answers = style({"align": "right"}), style({"align": "right", "bold": True})
        self.number = style({"font_color": "#7b8594", "align": "left"})
        self.count = style({"num_format": "#,##0"})
        self.fraction = style({"num_format": "#,##0.0"})
        self.impurity = style({"num_format": "#,##0.0000"})
        self.value = style({"num_format": "0.0%" if self.n_classes else "General"})

    def write(self) -> None:
        self._write_headings()
        for row, (node, depth) in enumerate(depth_first(self.words.tree), 1):
            self._write_node(row, node, depth)
        for place, colour in enumerate(colours(self.words.tree.value.shape[1])):
            bar = {"type": "data_bar", "bar_color": colour, "bar_solid": False}
            if self.n_classes:
                bar |= {"min_type": "num", "min_value": 0, "max_type": "num", "max_value": 1}
            column = self.first_value + place
            self.sheet.conditional_format(1, column, len(self.words.tree), column, bar)

    def _write_headings(self) -> None:
        sheet, schema = self.sheet, self.words.schema
        names = [f"Mean of {name}" for name in schema.target_names]
        if self.n_classes:
            names = ["Prediction", *(f"Share of {spell(each)}" for each in schema.classes.tolist())]
        sheet.outline_settings(symbols_below=False)
        sheet.freeze_panes(1, 0)
        sheet.set_column(0, 0, 7)
        sheet.set_column(1, self.first_figure - 1, 2.5)
        sheet.set_column(self.first_figure - 1, self.first_figure - 1, 60)
        sheet.write_row(0, 0, ["Node", "Condition", *[""] * (self.first_figure - 2)], self.heading)
        for column, name in enumerate(["Rows", "Impurity", *names], self.first_figure):
            sheet.set_column(column, column, min(max(len(name) + 2, 13), 40))
            write_text_cell(sheet, 0, column, _fitted(name), self.figure_heading)

    def _write_node(self, row: int, node: int, depth: int) -> None:
        sheet, words, tree = self.sheet, self.words, self.words.tree
        is_leaf, rows = not tree.n_children[node], tree.rows[node]
        sheet.set_row(row, None, None, {"level": min(depth, OUTLINE_LEVELS)})
        sheet.write_number(row, 0, node, self.number)
        if len(tree) <= MOST_GUIDED_NODES:
            sheet.write_row(row, 1, [""] * depth, self.guide)
        write_text_cell(sheet, row, 1 + depth, _fitted(words.label(node)), *[self.leaf] * is_leaf)
        sheet.write_number(row, self.first_figure, rows, self.fraction if rows % 1 else self.count)
        sheet.write_number(row, self.first_figure + 1, tree.impurity[node], self.impurity)
        if self.n_classes:
            label = _fitted(spell(words.predicted(node)))
            write_text_cell(sheet, row, self.first_figure + 2, label, self.answers[is_leaf])
        sheet.write_row(row, self.first_value, tree.value[node].tolist(), self.value)
