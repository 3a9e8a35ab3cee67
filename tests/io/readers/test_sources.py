import bz2
import gzip
import io
import lzma
import os
import shutil
import zipfile

import fsspec
import pandas as pd
import pyarrow as pa
import pytest

from dclassify import write_table
from dclassify.io.readers import read_table

CONTENT = b"n,label\n" + b"".join(b"%d,a\n" % n for n in range(300))


def zipped(content, names=("table.csv",)):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name in names:
            archive.writestr(name, content)
    return buffer.getvalue()


PACKERS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zip": zipped,
    "zst": lambda content: pa.compress(content, "zstd", asbytes=True),
}


@pytest.mark.parametrize("suffix", PACKERS)
def test_pieces_of_a_compressed_file_can_be_read_in_any_order(saved, small_pieces, suffix):
    table = read_table(saved(PACKERS[suffix](CONTENT), f"table.CSV.{suffix}"))
    backwards = [part.compute(scheduler="sync") for part in table.to_delayed()[::-1]]
    assert len(backwards) > 2
    assert [n for part in backwards[::-1] for n in part["n"]] == list(range(300))


@pytest.mark.parametrize("suffix", PACKERS)
def test_a_truncated_archive_is_refused(saved, suffix):
    with pytest.raises(ValueError, match="is damaged"):
        read_table(saved(PACKERS[suffix](CONTENT)[:-30], f"table.csv.{suffix}"))


def test_an_archive_of_several_tables_is_refused(saved):
    with pytest.raises(ValueError, match="holds 2 files"):
        read_table(saved(zipped(CONTENT, ["a.csv", "b.csv"]), "tables.zip"))


def test_a_transcoded_file_is_cut_between_characters(saved, columns_of, small_pieces):
    path = saved(("n,都市\n" + "1,東京|表\n" * 200).encode("shift_jis"))
    assert columns_of(path, encoding="shift_jis")["都市"] == ["東京|表"] * 200


@pytest.mark.parametrize("pattern", ["", "part-*.csv"])
def test_files_are_joined_by_column_name_in_natural_order(saved, columns_of, tmp_path, pattern):
    saved("x,y\n1,a\n", "part-2.csv")
    saved("Y;X\nb;2,5\n", "part-10.csv")
    saved("x,y\n", "part-3.csv")
    saved("", "_SUCCESS")
    saved("About these files", "README.md")
    assert columns_of(tmp_path / pattern) == {
        "x": [1, 2.5],
        "y": ["a", "b"],
    }


def test_files_that_do_not_belong_together_are_refused(saved, tmp_path):
    saved("x,y\n1,a\n", "a.csv")
    saved("x,z\n1,a\n", "b.csv")
    with pytest.raises(ValueError, match=r"b.csv and a.csv differ in the columns 'y', 'z'"):
        read_table(tmp_path)
    saved("PAR1", "c.parquet")
    with pytest.raises(ValueError, match="several formats"):
        read_table(tmp_path)


def test_a_name_with_brackets_is_not_a_pattern(saved, columns_of):
    assert columns_of(saved("x,y\n1,a\n", "données [2]/t.csv")) == {"x": [1], "y": ["a"]}


def test_any_fsspec_address_works(columns_of):
    with fsspec.open("memory://readers/table.csv.gz", "wb") as file:
        file.write(gzip.compress(CONTENT))
    assert columns_of("memory://readers")["n"] == list(range(300))


def test_a_missing_file_gets_a_suggestion(saved, tmp_path):
    saved(CONTENT, "flights.csv")
    with pytest.raises(FileNotFoundError, match=r"Did you mean flights.csv"):
        read_table(tmp_path / "flihgts.csv")
    with pytest.raises(FileNotFoundError, match="No file matches"):
        read_table(tmp_path / "*.tsv")


@pytest.mark.parametrize(
    "option", [{"sep": ";;"}, {"decimal": ";"}, {"encoding": "utf-9"}, {"encoding": "hex"}]
)
def test_a_bad_option_is_named(saved, option):
    with pytest.raises(ValueError, match=f"--{next(iter(option))}"):
        read_table(saved(CONTENT), **option)


@pytest.mark.parametrize("name", ["table.csv", "table.parquet", "table.xlsx"])
def test_a_file_rewritten_with_as_many_rows_is_noticed(tmp_path, name):
    path = tmp_path / name
    write_table(pd.DataFrame({"x": [1, 2], "y": ["a", "b"]}), path)
    os.utime(path, (0, 0))
    table = read_table(path)
    write_table(pd.DataFrame({"x": [1, 2], "y": ["b", "a"]}), path)
    with pytest.raises(ValueError, match=f"{name} changed after it was opened"):
        table.compute(scheduler="sync")


def test_a_copy_with_the_same_time_serves_as_the_file(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text("x,y\n1,a\n2,b\n")
    table = read_table(path)
    shutil.copy2(path.rename(tmp_path / "original.csv"), path)
    assert table.compute(scheduler="sync")["y"].tolist() == ["a", "b"]
