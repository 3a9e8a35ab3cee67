"""Tables as people save them: delimited text, workbooks and Parquet, at any fsspec address.

`sources` finds the files. `delimited`, `workbook` and `parquet` cut each into pieces that any
worker can read by itself, with `layout` finding the header. `evidence` notes how the values of a
piece are spelled (`numbers`, `dates`, `text`), `inference` gives each column one `Reading` from
the evidence of all pieces, and `table` turns each piece into a partition.
"""

from dclassify.io.readers.options import ReadOptions
from dclassify.io.readers.table import Survey, read_table, survey

__all__ = ["ReadOptions", "Survey", "read_table", "survey"]
