from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dclassify as dc
from dclassify.io.readers import ReadOptions, columnar, cut_files, read_table
from dclassify.io.readers.folders import find_sources


@pytest.fixture
def stored(tmp_path):
    def save(columns, name="table.parquet", **options):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        pq.write_table(pa.table(columns), tmp_path / name, **options)
        return tmp_path / name

    return save


@pytest.mark.parametrize("group_rows", [70, 20_000])
def test_partitions_are_bounded_whatever_the_row_groups(stored, monkeypatch, group_rows):
    monkeypatch.setattr(columnar, "PARTITION_BYTES", 50_000)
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
    with pytest.raises(ValueError, match="--categorical or --ignore 'x'"):
        read_table(tmp_path)


@pytest.mark.parametrize("name", [None, "row"])
def test_a_pandas_index_is_a_column_only_on_request(tmp_path, columns_of, name):
    frame = pd.DataFrame({"x": [1, 2, 3]}, index=pd.Index([7, 7, 3], name=name))
    frame.to_parquet(tmp_path / "table.parquet")
    assert columns_of(tmp_path) == {"x": [1, 2, 3]}
    assert not name or columns_of(tmp_path, columns=["row"]) == {"row": [7, 7, 3]}


def test_partitions_are_sized_by_their_text_in_memory(stored, monkeypatch):
    monkeypatch.setattr(columnar, "PARTITION_BYTES", 100_000)
    table = read_table(stored({"text": ["a" * 1000] * 1000}))
    sizes = table.memory_usage_per_partition(deep=True).compute(scheduler="sync")
    assert len(sizes) > 9
    assert sizes.max() < 110_000


def test_far_dates_and_large_unsigned_numbers_do_not_wrap(stored, columns_of):
    ends, large = [datetime(9999, 12, 31), datetime(2021, 6, 9)], [2**64 - 1, None]
    columns = {"ends": ends, "large": pa.array(large, pa.uint64())}
    path = stored(columns, use_deprecated_int96_timestamps=True, store_schema=False)
    assert columns_of(path) == {"ends": ends, "large": large}


@pytest.mark.parametrize(
    "values",
    [
        pd.period_range("1975-07-01", periods=2, freq="D"),
        pd.interval_range(0, 2),
        [[1, 2], [3]],
        [{"k": 1}, {"k": 2}],
        [b"\xff", b"\xfe"],
    ],
)
def test_compound_values_mean_the_same_in_a_file_and_a_frame(tmp_path, values):
    frame = pd.concat([pd.DataFrame({"c": values, "y": ["a", "b"]})] * 3, ignore_index=True)
    frame.to_parquet(path := tmp_path / "table.parquet")
    for source in (path, frame):
        model = dc.DecisionTreeClassifier().fit(source, "y")
        assert model.score(frame, "y") == model.score(path, "y") == 1


def test_row_groups_that_a_filter_rules_out_are_not_read(stored, columns_of):
    path = stored({"n": range(100), "other": range(100)}, row_group_size=10)
    (cut,) = cut_files(find_sources([str(path)], ReadOptions()), ReadOptions(filters="n>=85"))
    assert cut.lengths == [20]
    assert columns_of(path, filters="n>=85", columns="other") == {"other": list(range(85, 100))}


def test_a_damaged_file_is_named(stored):
    path = stored({"x": [1, 2]})
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(ValueError, match=r"table.parquet is damaged"):
        read_table(path)
