"""Where the table begins: its header, below any title, and its first row of data."""

import warnings
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from dclassify.io.messages import MAX_COLUMNS
from dclassify.io.readers.first_rows import FirstRows, Row
from dclassify.io.readers.names import distinct_names, folded, placeholder
from dclassify.io.readers.options import ReadOptions
from dclassify.io.readers.pieces import FileCut, Piece
from dclassify.io.readers.sources import Source
from dclassify.io.values.text import tidy

SAMPLE_ROWS = 200


@dataclass(frozen=True)
class Layout:
    """`header` (None without one) and `first_row` count the rows of the file from 0."""

    names: list[str]
    header: int | None
    first_row: int
    min_fields: int  # those after them are unnamed and empty
    unnamed: frozenset[str]
    row_labels: frozenset[str] = frozenset()

    def cut(
        self, source: Source, pieces: Sequence[Piece], facts: dict[str, str], sep: str | None = None
    ) -> FileCut:
        facts = {**facts, "header": "none" if self.header is None else f"row {self.header + 1}"}
        return FileCut(source, self.names, pieces, facts, sep, self.unnamed, self.row_labels)


def find_layout(
    rows: Sequence[Row], file: str, options: ReadOptions, first: Layout | None = None
) -> Layout | None:
    """The layout of a file that begins with `rows`, or None if it is empty.

    `first` is that of the table's first file, which the others are likely to follow.
    """
    sample = FirstRows(rows, options.missing or ())
    if not sample.filled:
        return None
    if max(sample.lengths) > MAX_COLUMNS:
        raise ValueError(
            f"{file} has {max(sample.lengths):,} columns, and the limit is {MAX_COLUMNS:,}."
        )
    given = None if options.header_row is None else options.header_row - 1
    if given is not None and not (given < len(rows) and any(map(tidy, rows[given]))):
        raise ValueError(f"--header-row {given + 1}: that row of {file} is empty or past its end.")
    header = (
        row_naming(first.names if first else options.expected, rows) if given is None else given
    )
    follows_headerless = first.header is None if first else bool(options.trained.headerless)
    is_unsaid = options.header is None and header is None
    if options.header is False or (is_unsaid and follows_headerless):
        return _without_header(rows, sample, given, file, options)
    if header is None:
        header = sample.likeliest_header()
        if options.header is None and sample.is_data(header, file):
            warnings.warn(
                f"{file} seems to have no header, so its columns are named column_1, column_2 and "
                "so on. Confirm with --no-header, or give --header-row.",
                stacklevel=2,
            )
            return _without_header(rows, sample, None, file, options)
        sample.require_titles_above(header, file)
    return _with_header(rows, header, sample, file, options)


def row_naming(expected: Collection[str], rows: Sequence[Row]) -> int | None:
    """The first row that holds most of the expected names."""
    names = set(map(folded, expected))
    for at, row in enumerate(rows if names else ()):
        if 2 * len(names.intersection(map(folded, row))) > len(names):
            return at
    return None


def _without_header(
    rows: Sequence[Row], sample: FirstRows, given: int | None, file: str, options: ReadOptions
) -> Layout:
    first_row = sample.first_row_of_data() if given is None else given
    # Empty fields at the end of the usual row may be missing values, or just a last separator.
    width = max(len(rows[first_row]), sample.usual_length)
    full = [row for row in rows[first_row:] if len(row) == width]
    n_used = max((at for row in full for at, cell in enumerate(row, 1) if cell.strip()), default=1)
    names = [placeholder(position) for position in range(width)]
    if options.schema and (trained := options.trained.headerless):
        targets, inputs = options.schema.target_names, options.schema.inputs
        forms = (
            list(trained),
            [name for name in trained if name not in targets],
            [name for name in trained if name in (*inputs, *targets)],
            [name for name in trained if name in inputs],
        )
        names = next((form for form in forms if n_used <= len(form) <= width), [])
        if not names:
            raise ValueError(
                f"{file} has {n_used} columns and no header. The model was trained on a file of "
                f"{len(trained)}. Give those columns in order, with or without the target."
            )
    if options.schema and given is None:  # a first row of empty fields is scored too
        while (
            first_row and len(rows[first_row - 1]) == width and first_row - 1 not in sample.filled
        ):
            first_row -= 1
    return Layout(names, None, first_row, min(n_used, len(names)), frozenset(names))


def _with_header(
    rows: Sequence[Row], header: int, sample: FirstRows, file: str, options: ReadOptions
) -> Layout:
    cells, first_row = rows[header], header + 1
    if sample.lacks_first_name(header):
        cells = ["", *cells]
    names = distinct_names(cells)
    unnamed = frozenset(name for name, cell in zip(names, cells, strict=True) if not tidy(cell))
    is_scored = options.schema is not None
    while options.may_have_units and first_row <= header + 2:
        are_roles = first_row == header + 2 and sample.holds_roles(first_row)
        if not (are_roles or sample.describes_columns(first_row, is_scored)):
            break
        first_row += 1
        warnings.warn(
            f"Row {first_row} of {file} was left out, as it holds units or types, not data. "
            "If its words stand for missing numbers, name them with --missing.",
            stacklevel=2,
        )
    n_named = max((at for at, name in enumerate(names, 1) if name not in unnamed), default=1)
    is_numbered = names[0] in unnamed and sample.numbers_its_rows(first_row)
    return Layout(names, header, first_row, n_named, unnamed, frozenset(names[:is_numbered]))
