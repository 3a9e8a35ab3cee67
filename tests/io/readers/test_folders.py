"""Folders as Spark, Hive, Athena and Delta Lake write them."""

import gzip

import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pytest

from dclassify.io.readers import read_table
from dclassify.io.readers.folders import is_input

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

ROWS = {"x": [1, 2, 3], "site": ["a b/c", "south", None], "year": [2023, 2024, 2024]}


def by_x(columns):
    return dict(zip(columns["x"], zip(columns["site"], columns["year"], strict=True), strict=True))


@pytest.fixture(params=["csv", "parquet", "feather"])
def hive(request, tmp_path):
    options = {"partitioning": ["year", "site"], "partitioning_flavor": "hive"}
    ds.write_dataset(pa.table(ROWS), tmp_path / "table", format=request.param, **options)
    (tmp_path / "table" / "_SUCCESS").touch()
    return tmp_path / "table"


@pytest.mark.parametrize("pattern", ["", "*", "year=*", "*/*/part-*", "**"])
def test_keys_become_columns(hive, columns_of, pattern):
    assert by_x(columns_of(hive / pattern)) == by_x(ROWS)


def test_a_list_of_subfolders_keeps_their_keys(hive, columns_of):
    assert by_x(columns_of([hive / "year=2024", hive / "year=2023"])) == by_x(ROWS)


def test_a_folder_that_a_filter_rules_out_is_not_opened(hive, columns_of):
    next(hive.glob("year=2023/*/*")).write_bytes(b"\xff damaged")
    filters = [("year", ">", 2023), ("x", "in", [1, 3])]
    assert columns_of(hive, filters=filters, columns=["x"]) == {"x": [3]}


def test_filters_may_have_alternatives_and_are_checked(read):
    content = "x,day\n1,2024-01-01\n2,2024-02-01\n3,\n"
    assert read(content, filters=[[("x", "==", 3)], ["day<2024-01-15"]])["x"] == [1, 3]
    for filters, message in [("x>9", "no rows"), ("z=1", "no column 'z'"), ("x", "conditions")]:
        with pytest.raises(ValueError, match=message):
            read(content, filters=filters)


def test_a_linked_subfolder_is_read_once(saved, tmp_path, columns_of):
    saved("x,y\n1,a\n", "table/k=1/part-0.csv")
    (tmp_path / "table/k=2").symlink_to(saved("x,y\n2,b\n", "elsewhere/part-0.csv").parent)
    (tmp_path / "table/k=1/again").symlink_to(tmp_path / "table")
    assert columns_of(tmp_path / "table") == {"x": [1, 2], "y": ["a", "b"], "k": [1, 2]}


def test_parts_may_be_empty_and_lack_a_name_ending(saved, tmp_path, columns_of):
    frame = pd.DataFrame({"x": [1, 2]})
    frame[:0].to_parquet(tmp_path / "000000_0")
    frame.to_parquet(tmp_path / "000001_0")
    frame.to_parquet(tmp_path / "000002.parquet.gzip")
    saved("", "000003_0")
    saved("About these files", "README")
    assert columns_of(tmp_path) == {"x": [1, 2, 1, 2]}


def test_hive_s_own_text_format(saved, tmp_path, columns_of):
    saved(gzip.compress(b"1\x01a\n\\N\x01b\n"), "000000_0.gz")
    assert columns_of(tmp_path, header=False) == {"column_1": [1, None], "column_2": ["a", "b"]}


def test_a_column_that_was_added_later_is_missing_in_earlier_files(tmp_path, columns_of):
    pd.DataFrame({"x": [1]}).to_parquet(tmp_path / "1.parquet")
    pd.DataFrame({"x": [2], "new": [5]}).to_parquet(tmp_path / "2.parquet")
    assert columns_of(tmp_path) == {"x": [1, 2], "new": [None, 5]}


def test_only_the_live_files_of_a_delta_table_are_read(tmp_path, columns_of):
    deltalake = pytest.importorskip("deltalake")
    for rows in ({**ROWS, "x": [7, 8, 9]}, ROWS):
        options = {"mode": "overwrite", "partition_by": ["year", "site"]}
        deltalake.write_deltalake(tmp_path, pa.table(rows), **options)
    assert by_x(columns_of(tmp_path)) == by_x(columns_of(tmp_path / "**/*.parquet")) == by_x(ROWS)
    assert columns_of(tmp_path / "year=2023")["x"] == [1]
    assert columns_of(tmp_path, filters="site=south", columns="x") == {"x": [2]}


@pytest.mark.parametrize(
    ("marker", "lake"),
    [
        ("_delta_log/0.json", "Delta"),
        ("metadata/v1.metadata.json", "Iceberg"),
        (".hoodie/a", "Hudi"),
    ],
)
def test_a_lake_whose_log_cannot_be_read_is_refused(saved, tmp_path, marker, lake):
    saved("{}", marker)
    pd.DataFrame({"x": [1]}).to_parquet(tmp_path / "replaced.parquet")
    with pytest.raises(ValueError, match=lake):
        read_table(tmp_path)


def test_an_output_is_known_as_an_input_under_any_address(saved, tmp_path):
    path = saved("x\n1\n", "in/table.csv")
    (tmp_path / "link.csv").symlink_to(path)
    for address in (path, path.as_uri(), path.parent, tmp_path / "*/*.csv", tmp_path / "link.csv"):
        assert is_input(path.as_uri(), str(address))
    assert not is_input(str(tmp_path / "out.csv"), str(path))
    assert is_input("memory://folders/a.csv", "memory:///folders/./a.csv")
