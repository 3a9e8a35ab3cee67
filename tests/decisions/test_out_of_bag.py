import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score

import dclassify as dc

pytestmark = pytest.mark.usefixtures("small_blocks")


def test_the_labels_give_the_out_of_bag_score_in_any_partitions(messy):
    table = messy.drop(columns="amount").assign(weight=np.arange(400) % 4)
    table.loc[::9, "target"] = None
    bag = dc.BaggingClassifier(n_estimators=30, oob_score=True, random_state=0)
    bag.fit(table, "target", "weight")
    found = dc.out_of_bag_predict(bag, table, sample_weight="weight")
    used = pd.notna(found)
    assert used.sum() > 250
    assert not (used & (table["target"].isna() | (table["weight"] == 0))).any()
    right = np.average((found == table["target"])[used], weights=table["weight"][used])
    assert right == pytest.approx(bag.oob_score_)
    parted = dd.from_pandas(table, 3)
    lazy = dc.out_of_bag_predict(bag, parted, method="predict_proba", sample_weight="weight")
    assert (bag.classes_[lazy.compute().to_numpy()[used].argmax(axis=1)] == found[used]).all()


def test_values_too_and_other_rows_are_refused(messy):
    bag = dc.BaggingRegressor(n_estimators=30, oob_score=True, random_state=0).fit(messy, "amount")
    found = dc.out_of_bag_predict(bag, messy)
    assert r2_score(messy["amount"], found) == pytest.approx(bag.oob_score_)
    with pytest.raises(ValueError, match="in the same order"):
        dc.out_of_bag_predict(bag, messy[::-1])
