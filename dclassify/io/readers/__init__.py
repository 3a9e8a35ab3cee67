"""Tables as people keep them: files of many formats, folders, lakes and other libraries' tables.

`folders` and `datasets` find the files. A module for each format cuts them into pieces that any
worker can read by itself. For text, `layout` finds the header and `strays` the rows that are no
data. `evidence` notes how the values of a piece are spelled, `columns` and `inference` give each
column one `Reading`, and `table` turns each piece into a partition.
"""

from dclassify.io.readers.options import ReadOptions
from dclassify.io.readers.table import Survey, cut_files, read_table, survey

__all__ = ["ReadOptions", "Survey", "cut_files", "read_table", "survey"]
