from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dclassify.io.readers import parquet, read_table


@pytest.fixture
def stored(tmp_path):
    def save(columns, name="table.parquet", **options):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        pq.write_table(pa.table(columns), tmp_path / name, **options)
        return tmp_path / name

    return save


@pytest.mark.parametrize("group_rows", [70, 20_000])
def test_partitions_are_bounded_whatever_the_row_groups(stored, monkeypatch, group_rows):
    monkeypatch.setattr(parquet, "PARTITION_BYTES", 50_000)
    table = read_table(stored({"n": np.arange(20_000)}, row_group_size=group_rows))
    parts = [part.compute(scheduler="sync") for part in table.to_delayed()]
    assert 3 < len(parts) < 10
    assert all(part["n"].nbytes <= 50_000 for part in parts)
    assert pd.concat(parts)["n"].tolist() == list(range(20_000))


def test_stored_types_are_kept(stored, columns_of):
    columns = {
        "code": ["1", "NA"],
        "grade": pa.array(["x", None]).dictionary_encode(),
        "id": [2**60 + 1, None],
        "flag": [True, None],
        "price": [Decimal("1.10"), None],
        "day": [date(2024, 1, 31), None],
    }
    assert columns_of(stored(columns)) == {
        **columns,
        "grade": ["x", None],
        "price": [1.1, None],
        "day": [datetime(2024, 1, 31), None],
    }


def test_flags_apply_to_stored_columns(stored, columns_of):
    path = stored({"zone": [1.0, 2.5], "size": ["1,5", "?"], "age": [-999, 30], "id": [1, 2]})
    table = columns_of(path, categorical="zone", numeric="size", missing="-999", ignore="id")
    assert table == {"zone": ["1", "2.5"], "size": [1.5, None], "age": [None, 30]}


def test_folder_names_become_columns_and_types_are_widened(stored, columns_of, tmp_path):
    stored({"x": [1]}, "year=2023/part.parquet")
    stored({"x": [2.5]}, "year=2024/part.parquet")
    assert columns_of(tmp_path) == {"x": [1, 2.5], "year": [2023, 2024]}
    stored({"x": ["a"]}, "year=2025/part.parquet")
    with pytest.raises(ValueError, match="--categorical 'x'"):
        read_table(tmp_path)


def test_an_unnamed_pandas_index_is_not_a_column(tmp_path, columns_of):
    pd.DataFrame({"x": [1, 2, 3]}, index=[7, 7, 3]).to_parquet(tmp_path / "table.parquet")
    assert columns_of(tmp_path) == {"x": [1, 2, 3]}


def test_a_damaged_file_is_named(stored):
    path = stored({"x": [1, 2]})
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(ValueError, match=r"table.parquet is damaged"):
        read_table(path)
