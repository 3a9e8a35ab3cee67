"""LIBSVM files, parsed by scikit-learn: a column `label`, and `x7` for the index 7.

An index that a line leaves out is 0, so a file gets every column of the model that scores it.
"""

import io
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from dclassify.io.messages import MAX_COLUMNS
from dclassify.io.readers.lines import Body, Lines, cut_lines
from dclassify.io.readers.options import ReadOptions
from dclassify.io.readers.pieces import PARTITION_BYTES, Cells, FileCut, in_parallel
from dclassify.io.readers.sources import Source

LABEL = "label"


@dataclass(frozen=True)
class LibsvmPiece:
    lines: Lines
    rows: range

    def read(self, names: Collection[str]) -> Cells:
        matrix, labels = _parse(self.lines)
        rows = slice(self.rows.start, self.rows.stop)
        dense, absent = matrix[rows].toarray(order="F"), np.zeros(len(self.rows))
        columns = {LABEL: labels[rows]}
        for name, index in _indexes(names).items():
            columns[name] = dense[:, index] if index < dense.shape[1] else absent
        return Cells({name: pa.array(each) for name, each in columns.items()}, np.array(self.rows))

    def locate(self, record: int) -> str:
        return self.lines.place(self.lines.numbered(b"#")[record][0])


def cut_libsvm(sources: Sequence[Source], options: ReadOptions) -> list[FileCut]:
    runs = [run for each in cut_lines(list(map(Body, sources))) for run in each]
    lengths, indexes, are_whole = zip(*in_parallel(_measure, runs), strict=True)
    used = {1, *_indexes(options.expected).values()}.union(*indexes)
    if max(used) >= MAX_COLUMNS:
        raise ValueError(
            f"{sources[0].name} has {max(used):,} columns, and the limit is {MAX_COLUMNS:,}."
        )
    types = {LABEL: pa.int64() if all(are_whole) else pa.float64()}
    types |= {f"x{index}": pa.float64() for index in range(min(used), max(used) + 1)}
    step = max(1, PARTITION_BYTES // (8 * len(types)))
    cuts = []
    for run, n_rows in zip(runs, lengths, strict=True):
        spans = [range(n_rows)[start : start + step] for start in range(0, n_rows, step)]
        pieces = [LibsvmPiece(run, rows) for rows in spans]
        cuts.append(
            FileCut(run.source, list(types), pieces, types=types, lengths=[*map(len, spans)])
        )
    return cuts


def _indexes(names: Collection[str]) -> dict[str, int]:
    return {name: int(name[1:]) for name in names if re.fullmatch(r"x\d+", name)}


def _measure(lines: Lines) -> tuple[int, list[int], bool]:
    """The rows, the least and the greatest index, and whether the labels are whole numbers."""
    matrix, labels = _parse(lines)
    ends = [int(matrix.indices.min()), int(matrix.indices.max())] if matrix.nnz else []
    return len(labels), ends, bool((labels % 1 == 0).all())


@lru_cache(maxsize=1)  # a run of wide rows is several pieces
def _parse(lines: Lines) -> Any:
    from sklearn.datasets import load_svmlight_file  # slow to import

    try:
        return load_svmlight_file(
            io.BytesIO(b"\n".join(lines.read().splitlines())), zero_based=True
        )
    except (OverflowError, ValueError) as error:
        raise ValueError(
            f"{lines.source.name} cannot be read as LIBSVM: {error}. Each line must hold one "
            "number as its label, and then index:value pairs with rising indexes."
        ) from error
