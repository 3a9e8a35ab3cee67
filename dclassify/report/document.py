"""A report: headline figures, sections of tables and pictures, and the sheets of its workbook.

The page is one file that asks the network for nothing. Every text passes through the template's
escaping; the only markup put in whole is Matplotlib's SVG, which escapes its own text.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import PurePosixPath
from typing import Any, ClassVar

import jinja2
import numpy as np
import pandas as pd

from dclassify.data.cells import printable
from dclassify.io.files import Address, replace_atomically
from dclassify.io.writers import write_sheets
from dclassify.report.drawing import as_svg
from dclassify.report.labels import width
from dclassify.report.wording import figure

MOST_ROWS = 500
NARROW_INCHES = 6.0  # a picture that a window of 600 pixels shows at nearly its own size
UNWRAPPED_WIDTH = 22  # text wraps in a crowded table, but to no fewer columns than this


@dataclass(frozen=True)
class Cell:
    text: str
    kind: str = "number"  # its CSS class
    style: str = ""
    hint: str = ""


@dataclass(frozen=True)
class Grid:
    """A table of the page. The first cell of each row heads it."""

    macro: ClassVar[str] = "grid"
    headings: Sequence[Cell]
    rows: Sequence[Sequence[Cell]]
    kind: str = "sortable"
    caption: str = ""

    @classmethod
    def of(
        cls,
        frame: pd.DataFrame,
        title: Callable[[Any], str] = str,
        formats: Mapping[Any, Callable[[float], Cell]] | None = None,
    ) -> "Grid":
        """The frame's columns, without its index. `formats` overrides how numbers are shown."""
        shown, formats = frame.head(MOST_ROWS), formats or {}
        columns = [list(map(formats.get(name, _cell), values)) for name, values in shown.items()]
        headings = list(map(_heading, map(title, shown), columns))
        cut = f"The first {MOST_ROWS} of {len(frame):,} rows. The Excel report has them all."
        rows = list(zip(*columns, strict=True))
        return cls(headings, rows, caption=cut if len(frame) > MOST_ROWS else "")


@dataclass(frozen=True)
class Tabs:
    """Tables of which the page shows one at a time."""

    macro: ClassVar[str] = "tabs"
    grids: Mapping[str, Grid]


@dataclass(frozen=True)
class Pictures:
    """Pictures side by side, drawn with the page. `legend` has their curves' names and colours."""

    macro: ClassVar[str] = "pictures"
    drawings: Sequence[Callable[..., object]]
    size: tuple[float, float]
    legend: Sequence[tuple[str, str]] = ()

    def versions(self) -> dict[str, tuple[float, list[str]]]:
        """By CSS class, a width and the SVGs. Wide pictures are drawn again for narrow windows,
        as scaling them down would make their text too small."""
        across, down = self.size
        widths = {"for-wide": across, "for-narrow": NARROW_INCHES}
        return {
            kind: (inches, [as_svg(draw, (inches, down)) for draw in self.drawings])
            for kind, inches in (widths if across > NARROW_INCHES else {"": across}).items()
        }


@dataclass(frozen=True)
class Section:
    title: str
    explanation: str
    items: Sequence[Grid | Tabs | Pictures]
    narrow: bool = False  # may share its line with a neighbour


@dataclass(frozen=True, repr=False)
class Report:
    """Figures, tables and charts, which a notebook displays or which are written to one file.

    `report()` of an evaluation or a sweep makes one, as do the functions of `dc.report`.

    Parameters
    ----------
    title, subject : the heading, and the line under it that names the model
    headlines : the main figures as text, by their names
    notes : sentences that follow the main figures
    sections : the tables and charts of the page
    sheets : the tables of the Excel workbook, by their names
    """

    title: str
    subject: str
    headlines: Mapping[str, str]
    notes: Sequence[str]
    sections: Sequence[Section]
    sheets: Mapping[str, pd.DataFrame] = field(default_factory=dict)

    def to_html(self, path: Address | None = None) -> str:
        """The page, which is also written to `path` if that is given."""
        page = _templates().get_template("page.html").render(report=self, interactive=True)
        if path is not None:
            with replace_atomically(path) as file:
                file.write(page.encode())
        return page

    def to_excel(self, path: Address) -> None:
        """Write a workbook. Its tables are whole, where the page may show only their first rows."""
        about = pd.DataFrame({self.title: [self.subject, *self.notes]})
        write_sheets({**self.sheets, "About": about}, path)

    def save(self, path: Address) -> None:
        """Write HTML or Excel, as the name's ending says."""
        write = self.to_excel if check_report_path(path) == ".xlsx" else self.to_html
        write(path)

    def _repr_html_(self) -> str:
        return _templates().get_template("body.html").render(report=self, interactive=False)

    def __repr__(self) -> str:
        return f"<Report: {self.title}>"


def check_report_path(path: Address) -> str:
    """The ending of `path`, if a report can be written under it: .html, .htm or .xlsx."""
    name = PurePosixPath(path)
    if name.suffix.lower() not in (".html", ".htm", ".xlsx"):
        raise ValueError(f"Cannot tell a report's format from {name.name!r}. Use .html or .xlsx.")
    return name.suffix.lower()


def label_cell(label: Any) -> Cell:
    return Cell(printable(label), "text")


def _heading(title: str, cells: Sequence[Cell]) -> Cell:
    widths = [width(cell.text) for cell in cells if cell.kind == "text"]
    if not widths:
        return Cell(title)
    return Cell(title, "text", f"min-width:{min(max(widths) + 1, UNWRAPPED_WIDTH)}ch")


def _cell(value: Any) -> Cell:
    if isinstance(value, float | np.floating):
        return Cell(figure(float(value)))
    if pd.isna(value) is True:
        return Cell("")
    if isinstance(value, int | np.integer) and not isinstance(value, bool):
        return Cell(str(value))
    return label_cell(value)


@cache
def _templates() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader("dclassify.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
