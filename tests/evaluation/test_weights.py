import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import dclassify as dc


@pytest.mark.parametrize("partitioned", [False, True])
def test_a_feature_of_the_model_can_weigh_the_rows(partitioned):
    amount = np.arange(1.0, 41)
    frame = pd.DataFrame({"amount": amount, "late": (amount > 20) | (amount % 7 == 0)})
    model = dc.DecisionTreeClassifier(max_depth=1).fit(frame, "late")
    table = dd.from_pandas(frame, npartitions=3) if partitioned else frame

    evaluation = dc.evaluate(model, table, "late", sample_weight="amount")

    assert evaluation.measures["accuracy"] == pytest.approx(1 - (7 + 14) / amount.sum())
