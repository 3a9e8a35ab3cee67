"""The flags that say how to read a table."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import click

from dclassify.cli.shared.groups import option_group


@dataclass(frozen=True)
class Reader:
    """Reads tables as the flags say."""

    sep: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    encoding: str | None = None
    header_row: int | None = None
    no_header: bool = False
    missing: Sequence[str] = ()
    sheet: str | None = None
    categorical: Sequence[str] = ()
    numeric: Sequence[str] = ()
    ignore: Sequence[str] = ()
    dates: Sequence[str] = ()
    columns: Sequence[str] = ()
    filters: Sequence[str] = ()
    quote: str | None = None

    def read(self, path: str, schema: Any = None) -> Any:
        """A Dask DataFrame. With a model's `schema_`, columns are read as in training."""
        return self.survey(path, schema).frame()

    def survey(self, path: str, schema: Any = None) -> Any:
        """How the table is understood."""
        from dclassify.io.readers import ReadOptions, survey

        flags = asdict(self)
        flags["header"] = False if flags.pop("no_header") else None
        flags["missing"] = self.missing or None
        return survey(path, ReadOptions(**flags, schema=schema))


def _columns_option(flag: str, name: str, purpose: str) -> Any:
    return click.option(flag, name, multiple=True, metavar="COLUMN", help=f"{purpose} Repeatable.")


reading_options = option_group(
    "reader",
    Reader,
    click.option("--sep", metavar="CHAR", help="Field separator, or tab or space."),
    click.option("--decimal", type=click.Choice([".", ","]), help="Decimal mark."),
    click.option(
        "--date-order", type=click.Choice(["dmy", "mdy", "ymd"]), help="Order in 01/02/24."
    ),
    click.option("--encoding", metavar="NAME", help="Text encoding, if not UTF-8."),
    click.option("--header-row", type=int, metavar="N", help="Row of the column names, from 1."),
    click.option("--no-header", is_flag=True, help="Name the columns column_1, column_2..."),
    click.option("--missing", multiple=True, metavar="TEXT", help="Missing value. Repeatable."),
    click.option("--sheet", metavar="NAME", help="Sheet of a workbook, by name or number."),
    click.option("--quote", type=click.Choice(["double", "single", "none"]), help="Around fields."),
    _columns_option("--categorical", "categorical", "Read as categories."),
    _columns_option("--numeric", "numeric", "Read as numbers."),
    _columns_option("--date", "dates", "Read as dates."),
    _columns_option("--ignore", "ignore", "Leave out."),
    _columns_option("--column", "columns", "Read only this."),
    click.option(
        "--filter", "filters", multiple=True, metavar="TEST", help="Such as year>=2024. Repeatable."
    ),
)
