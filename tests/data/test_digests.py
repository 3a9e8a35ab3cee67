import dask.dataframe as dd
import pytest

import dclassify as dc
from dclassify.data.table import Table


def recognises(model, table, **options):
    with Table(table, "target", task="classification", **options) as opened:
        return opened.run(opened.rows.trained(model.schema_))


@pytest.mark.usefixtures("small_blocks")
def test_a_model_knows_its_training_rows_in_any_order_and_no_others(messy, tmp_path):
    dc.save(
        dc.NaiveBayesClassifier().fit(messy.drop(columns="noise"), "target"), tmp_path / "m.dcm"
    )
    model = dc.load(tmp_path / "m.dcm")
    shuffled = messy.sample(frac=1, random_state=0, ignore_index=True).iloc[:, ::-1]
    assert recognises(model, dd.from_pandas(shuffled, 3), schema=model.schema_)
    assert recognises(model, shuffled)  # under another schema, with a further column
    assert not recognises(model, messy[1:])
    assert not recognises(model, messy.assign(target=messy["target"].to_numpy()[::-1]))
    assert not recognises(model, messy.assign(size=-messy["size"]))


def test_the_order_digest_tells_reordered_and_reweighted_rows_apart(messy):
    def digest(table, weight=None):
        with Table(table, "target", weight, task="classification") as opened:
            return opened.run(opened.rows.digest())

    digests = [digest(messy), digest(messy[::-1]), digest(messy, 1.0 + messy.index % 2)]
    assert len({each.rows for each in digests}) == 1
    assert len({each.order for each in digests}) == 3
    assert digest(dd.from_pandas(messy, 3)) == digests[0]
