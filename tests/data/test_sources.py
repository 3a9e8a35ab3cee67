"""Rows stay paired with their labels, and a Dask source gives the same rows at each reading."""

from collections import Counter

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from dclassify.data import lazy
from dclassify.data.table import Table
from dclassify.engine import summarise

FRAME = pd.DataFrame({"x": np.arange(90.0), "y": np.arange(90) % 3}, index=np.arange(90) ** 2)
SHUFFLED = FRAME.sample(frac=1, random_state=0)


def assert_paired(data, target, weight=None):
    with Table(data, target, weight, task="classification") as table:
        blocks = summarise(lambda b: [np.c_[b.values[:, 0], b.target, b.weight]], list.__add__)
        x, y, weights = np.vstack(table.run(blocks)).T
    assert sorted(x) == list(range(90))
    assert (x % 3 == y).all()
    assert weight is None or (weights == x + 1).all()


@pytest.mark.parametrize("features", [FRAME[["x"]], dd.from_pandas(SHUFFLED[["x"]], 4)])
def test_labels_and_weights_are_aligned_by_index(features):
    assert_paired(features, SHUFFLED["y"], SHUFFLED["x"][::-1] + 1)


def test_labels_with_another_index_pair_by_position():
    assert_paired(SHUFFLED[["x"]], SHUFFLED["y"].reset_index(drop=True))
    assert_paired(dd.from_pandas(FRAME[["x"]], 4), dd.from_pandas(FRAME["y"], 3))


def test_an_order_that_could_mean_either_pairing_is_refused():
    numbered = FRAME.reset_index(drop=True).sample(frac=1, random_state=0)
    repeated = FRAME.set_axis(FRAME["y"].to_numpy())
    for features, labels in [
        (numbered[["x"]].reset_index(drop=True), numbered["y"]),
        (repeated[["x"]], repeated["y"].sort_index()),
        (dd.from_pandas(FRAME[["x"]], 2), dd.from_pandas(SHUFFLED["y"], 3, sort=False)),
    ]:
        with pytest.raises(ValueError, match="same index in another order"):
            Table(features, labels)


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize(
    "reorder",
    [
        lambda frame: frame.shuffle("y"),
        lambda frame: frame.map_partitions(lambda rows: rows.sample(frac=1)),
    ],
)
def test_a_frame_whose_order_varies_is_read_whole_and_paired(reorder, cluster):
    frame = reorder(dd.from_pandas(FRAME, 3))
    assert_paired(frame[["x"]], frame[["y"]], frame["x"] + 1)


def test_only_frames_whose_partitions_share_work_are_persisted():
    frame = dd.from_pandas(FRAME, 3)
    assert not lazy.is_best_persisted(frame.map_partitions(abs) + 1)
    assert not lazy.is_best_persisted(dd.concat([frame, dd.from_pandas(SHUFFLED + 1, 2)]))
    assert not lazy.is_best_persisted(dd.concat([frame[frame["y"] > 0], frame[frame["y"] == 0]]))
    assert lazy.is_best_persisted(frame.shuffle("y"))
    assert lazy.is_best_persisted(dd.from_pandas(FRAME, 2).shuffle("y"))


@pytest.mark.parametrize("column", ["x", "y"])
def test_a_source_that_changes_after_the_survey_is_an_error(column):
    reads = Counter()

    def read(start):
        reads[start] += 1
        rows = FRAME[start : start + 50]
        return rows.assign(**{column: rows[column] + 7 * (start > 0 and reads[start] > 1)})

    frame = dd.from_map(read, [0, 50], meta=FRAME[:0])
    # With so little memory, the parts are read again and not kept from the survey.
    with dask.config.set({"dclassify.memory": 10_000}), pytest.raises(ValueError, match="changed"):
        Table(frame, "y", task="classification")


def test_dask_still_tells_which_series_come_from_a_frame():
    frame = dd.from_pandas(FRAME, 3)
    beside = {"target": frame["y"] + 1, "groups": dd.from_pandas(SHUFFLED["y"], 2)}
    assert lazy.absorb_aligned(frame[["x"]], beside)[1] == {"target": ["y"]}
