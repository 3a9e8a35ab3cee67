import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import TimeSeriesSplit

from dclassify.data import assignments
from dclassify.data.folds import Folds, as_folds
from dclassify.data.table import Table
from dclassify.data.weightings import Sample


@pytest.fixture
def frame():
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "x": random.normal(size=603),
            "shop": random.integers(40, size=603).astype(str),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(50, size=603), "D"),
            "target": np.repeat(["a", "b", "c"], [400, 196, 7]),
        }
    )


def held_out(folds, frame):
    return [test.tolist() for _, test in folds.split(frame, "target")]


def test_each_class_is_dealt_evenly_and_each_row_is_tested_once(frame):
    pairs = list(Folds(5).split(frame, "target"))
    assert sorted(np.concatenate([test for _, test in pairs])) == list(range(603))
    assert all(sorted([*train, *test]) == list(range(603)) for train, test in pairs)
    counts = pd.DataFrame([frame.target[test].value_counts() for _, test in pairs])
    assert (counts.max() - counts.min() <= 1).all()
    assert np.ptp(counts.sum(axis=1)) <= 1


def test_neighbouring_rows_share_a_fold_only_by_chance():
    x = np.arange(20_000.0)[:, None]
    numbers = np.empty(len(x))
    for number, (_, test) in enumerate(Folds(4).split(x, np.zeros(len(x)))):
        numbers[test] = number
    for lag in (1, 2, 4, 256):
        assert np.mean(numbers[lag:] == numbers[:-lag]) == pytest.approx(0.25, abs=0.015)


@pytest.mark.parametrize("options", [{}, {"groups": "shop"}, {"time": "day"}, {"time": True}])
def test_folds_ignore_partitions_and_blocks(frame, options):
    expected = held_out(Folds(4, **options), frame)
    with dask.config.set({"dclassify.block-rows": 97}):
        assert held_out(Folds(4, **options), dd.from_pandas(frame, npartitions=3)) == expected


@pytest.mark.parametrize("groups", [None, "shop"])
def test_repeats_and_seeds_give_other_folds(frame, groups):
    tests = held_out(Folds(3, repeats=2, groups=groups), frame)
    tests += held_out(Folds(3, groups=groups, random_state=1), frame)
    assert len(set(map(tuple, tests))) == 9


@pytest.mark.parametrize("limit", [1000, 10])
def test_a_group_stays_in_one_fold(frame, limit, monkeypatch):
    monkeypatch.setattr(assignments, "MAX_BALANCED_GROUPS", limit)
    for train, test in Folds(4, groups="shop").split(frame, "target"):
        assert len(test) > 0
        assert not set(frame.shop[train]) & set(frame.shop[test])


def test_groups_are_balanced_down_to_one_a_fold(frame):
    assert np.ptp([len(test) for test in held_out(Folds(4, groups="shop"), frame)]) < 30
    assert {frame.shop[test].nunique() for test in held_out(Folds(40, groups="shop"), frame)} == {1}


def test_time_ordered_folds_train_on_the_past_only(frame):
    for train, test in Folds(4, time="day").split(frame, "target"):
        assert frame.day[train].max() < frame.day[test].min()
        assert len(train) == (frame.day < frame.day[test].min()).sum()
        assert len(test) == pytest.approx(603 / 5, abs=20)


def test_row_order_folds_equal_scikit_learns(frame):
    expected = [test.tolist() for _, test in TimeSeriesSplit(5).split(frame[:600])]
    assert held_out(Folds(5, time=True), frame[:600]) == expected


def test_one_crowded_time_leaves_no_fold_empty(frame):
    time = np.r_[np.zeros(600), 1, 2, 3]
    assert held_out(Folds(3, time=time), frame) == [[600], [601], [602]]


def test_folds_of_a_weighting_divide_its_weight(frame):
    with Table(frame, "target", np.arange(1.0, 604), task="classification") as table:
        rows = table.rows.weighted(Sample(table.rows.weighting, 1, 0, 0.5))
        folds = table.run(Folds(3)._plan(rows))
        tests = [table.run(rows.weighted(fold.test).totals()) for fold in folds]
        assert sum(test.weight for test in tests) == table.run(rows.totals()).weight
        assert np.ptp([test.n_rows for test in tests]) <= 1
        assert len({*folds, *table.run(Folds(3)._plan(rows))}) == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_folds": 1}, "at least 2"),
        ({"n_folds": 2.5}, "whole number"),
        ({"n_folds": 604}, "604 rows"),
        ({"n_folds": 10**9}, "must not exceed"),
        ({"n_folds": 41, "groups": "shop"}, "only 40"),
        ({"n_folds": 50, "time": "day"}, "only 50"),
        ({"groups": "shpo"}, "Did you mean 'shop'"),
        ({"groups": np.r_[np.nan, np.arange(602)]}, "missing values"),
        ({"time": "shop"}, "not text"),
        ({"gap": 3}, "Give time too"),
        ({"time": "day", "repeats": 2}, "repeats must be 1"),
    ],
)
def test_impossible_folds_are_refused(frame, options, message):
    with pytest.raises(ValueError, match=message):
        held_out(Folds(**options), frame)


def test_what_gives_no_folds_is_refused():
    with pytest.raises(ValueError, match=r"dclassify\.Folds"):
        as_folds(2.5)
