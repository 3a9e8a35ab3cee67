import datetime
import operator
import warnings
from itertools import pairwise

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from hypothesis import example, given
from hypothesis import strategies as st

import dclassify as dc
from dclassify.data.parts import encode_features
from dclassify.data.table import Table
from dclassify.engine import summarise

DOUBLES = st.floats(allow_nan=False, allow_infinity=False)
WORDS = st.sampled_from(["a", "b", "A", "1", "", "été", "東京"])
DAYS = st.dates(datetime.date(1900, 1, 1), datetime.date(2100, 1, 1))
CELLS = {
    "float64": DOUBLES,
    "Int64": st.integers(-3, 3),
    "boolean": st.booleans(),
    "str": WORDS,
    "category": WORDS,
    "datetime64[us]": DAYS,
    "object": st.booleans() | st.integers(0, 2) | st.just(0.5) | WORDS | DAYS,
}


@st.composite
def tables(draw):
    """A column of every kind with gaps, and labels and weights that leave at least one row."""
    n_rows = draw(st.integers(1, 10))

    def column(cells):
        return draw(st.lists(cells, min_size=n_rows, max_size=n_rows))

    frame = pd.DataFrame(
        {dtype: pd.Series(column(cells | st.none()), dtype=dtype) for dtype, cells in CELLS.items()}
    )
    labels = draw(st.sampled_from([WORDS, st.integers(0, 2), st.integers(0, 2) | WORDS]))
    frame["target"] = pd.Series([draw(labels), *column(labels | st.none())[1:]], dtype=object)
    frame["weight"] = [1.0, *column(st.sampled_from([0.0, 0.1, 1.0, 3.0]))[1:]]
    return frame


def contents(data):
    """The schema, and each block's features, labels and weights."""
    with (
        warnings.catch_warnings(action="ignore"),
        dask.config.set({"dclassify.block-rows": 3}),
        Table(data, "target", "weight", task="classification") as table,
    ):
        blocks = summarise(lambda block: [(block.values, block.target, block.weight)], operator.add)
        return table.schema, table.run(blocks)


@given(tables(), st.lists(st.integers(0, 10), max_size=4))
def test_no_partitioning_changes_the_schema_or_the_blocks(frame, cuts):
    parts = [slice(*ends) for ends in pairwise([0, *sorted(cuts), 10])]
    with dask.config.set({"dataframe.convert-string": False}):
        lazy = dd.from_map(lambda rows: frame[rows], parts, meta=frame[:0])
    (whole, blocks), (cut, cut_blocks) = contents(frame), contents(lazy)
    assert cut.columns == whole.columns
    assert repr(cut.classes) == repr(whole.classes)
    np.testing.assert_equal(cut_blocks, blocks)


@given(tables(), st.randoms(use_true_random=False))
def test_the_schema_ignores_the_order_of_the_rows(frame, random):
    shuffled = frame.iloc[random.sample(range(len(frame)), len(frame))]
    assert contents(shuffled)[0].columns == contents(frame)[0].columns


@given(tables())
def test_scoring_reads_each_row_as_training_did(frame):
    schema, blocks = contents(frame)
    used = frame[frame["target"].notna() & (frame["weight"] > 0)].iloc[:, ::-1]
    rows = [np.hstack(encode_features(used[at : at + 1], schema)) for at in range(len(used))]
    np.testing.assert_array_equal(np.vstack(rows), np.vstack([block[0] for block in blocks]))


@given(st.lists(DOUBLES, min_size=1, max_size=40))
@example([0.0, 5e-324, -1.7e308, 1.7e308])
@example(np.linspace(1e12, 1e12 + 1, 127).tolist())
def test_a_tree_splits_any_two_doubles(values):
    values = np.unique([*values, *np.nextafter(values, 0)])[:, None]
    labels = np.arange(len(values)) % 2
    model = dc.DecisionTreeClassifier().fit(values, labels)
    np.testing.assert_array_equal(model.predict(values), labels)
