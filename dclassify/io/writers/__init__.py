"""Result tables as CSV, Parquet or Excel files, at any fsspec address.

A file takes its name only when it is complete, and no text in it can become a formula.
"""

from dclassify.io.writers.table import TABLE_SUFFIXES, table_suffix, write_csv, write_table
from dclassify.io.writers.workbook import write_sheets

__all__ = ["TABLE_SUFFIXES", "table_suffix", "write_csv", "write_sheets", "write_table"]
