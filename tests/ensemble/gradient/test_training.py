"""Stopping, continuing and resuming, and the same trees wherever the rows lie."""

from dataclasses import replace
from functools import partial

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.metrics import log_loss

import dclassify as dc
from dclassify.cli import main
from dclassify.data.table import Table
from dclassify.ensemble.gradient import boosting

Classifier = partial(dc.GradientBoostingClassifier, random_state=0)


@pytest.fixture
def table(messy, small_blocks):
    """With a category of too many levels to split directly."""
    shop = (10 * messy["amount"].rank(pct=True)).astype(int) * 10 + np.arange(400) % 10
    return messy.drop(columns="amount").assign(shop=shop.map("s{}".format))


@pytest.fixture
def in_blocks(monkeypatch):
    """After a call, even a small table is not gathered."""
    return partial(monkeypatch.setattr, boosting, "GATHERED_ROWS", 0)


def assert_same(first, second, table):
    np.testing.assert_array_equal(first.predict_proba(table), second.predict_proba(table))
    pd.testing.assert_frame_equal(first.history_, second.history_, rtol=1e-5)


def test_it_keeps_the_rounds_up_to_the_least_loss_on_an_eval_set(table):
    train, test = table[:300], table[300:]
    model = Classifier(n_iter_no_change=7).fit(train, "target", eval_set=(test, "target"))
    curve = model.history_["validation_loss"]
    assert len(curve) == model.n_estimators_ + 7
    kept = curve.iloc[model.n_estimators_ - 1]
    assert kept == pytest.approx(curve.min(), rel=2e-3)
    assert kept == pytest.approx(log_loss(test["target"], model.predict_proba(test)), rel=1e-4)


def test_class_weights_weigh_an_eval_set_too(table):
    train, test = table[:300], table[300:]
    model = Classifier(class_weight={"mid": 9}).fit(train, "target", eval_set=(test, "target"))
    weights = np.where(test["target"] == "mid", 9, 1)
    loss = log_loss(test["target"], model.predict_proba(test), sample_weight=weights)
    assert model.history_["validation_loss"][model.n_estimators_] == pytest.approx(loss, rel=1e-4)
    model.set_params(class_weight={"mid": 0})
    with pytest.raises(ValueError, match="zero for every class in eval_set"):
        model.fit(train, "target", eval_set=(test[test["target"] == "mid"], "target"))


def test_an_eval_set_needs_its_target(table):
    with pytest.raises(ValueError, match="eval_set must be"):
        Classifier().fit(table, "target", eval_set=(table, None))


def test_a_single_model_is_continued_on_a_table_small_enough_for_folds(table):
    model = Classifier(n_estimators=2, learning_rate=0.1, warm_start=True).fit(table, "target")
    model.set_params(n_estimators="auto").fit(table, "target")
    assert model.n_folds_ == 1
    assert model.n_estimators_ > 2
    assert model.history_["validation_loss"][2:].notna().all()


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ({"max_leaf_nodes": np.int64(64)}, {"max_leaf_nodes": 64}),
        ({"max_depth": np.int32(32)}, {"max_depth": 32}),
        ({"max_depth": None}, {}),
    ],
)
def test_other_spellings_of_a_size_give_the_same_trees(table, given, meant):
    models = (Classifier(n_estimators=2, **size).fit(table, "target") for size in (given, meant))
    assert_same(*models, table)


def test_it_stops_on_other_rows_of_its_table(table):
    with Table(table, "target", task="classification") as opened:
        job = Classifier()._train_stopping_on(*opened.rows.hold_out(0.3, 0))
        model = opened.run(job)
    assert model.n_estimators_ < len(model.history_)
    assert (model.n_folds_, model._evaluation) == (1, None)


def test_noise_is_not_learned():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(2000, 5)), random.integers(0, 2, 2000)
    model = Classifier().fit(X[:1000], y[:1000])
    assert log_loss(y[1000:], model.predict_proba(X[1000:])) < np.log(2) + 0.01


def test_a_number_of_rounds_is_kept_and_each_stage_is_a_shorter_model(table):
    model, short = (Classifier(n_estimators=n).fit(table, "target") for n in (12, 5))
    stages = list(model.staged_predict_proba(table))
    assert len(stages) == model.n_estimators_ == 12
    np.testing.assert_array_equal(stages[4], short.predict_proba(table))
    np.testing.assert_array_equal(list(model.staged_predict(table))[-1], model.predict(table))


@pytest.mark.parametrize("parameters", [{}, {"n_folds": 3}, {"max_depth": 3, "subsample": 0.5}])
def test_blocks_give_the_trees_of_gathered_rows(table, in_blocks, parameters):
    gathered = Classifier(n_estimators=6, **parameters).fit(table, "target")
    in_blocks()
    with dask.config.set({"dclassify.threads": 2}):
        spread = Classifier(n_estimators=6, **parameters).fit(table, "target")
    assert_same(spread, gathered, table)


def test_a_large_table_gives_the_same_model_on_workers(on_cluster):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(boosting.GATHERED_ROWS + 999, 3))).add_prefix("x")
    table["target"] = table.sum(axis=1) + random.normal(size=len(table)) > 0
    local = Classifier(n_estimators=3, early_stopping=True).fit(table, "target")
    with on_cluster(), dask.config.set({"dclassify.strategy": "partition"}):
        spread = Classifier(n_estimators=3, early_stopping=True)
        spread.fit(dd.from_pandas(table, npartitions=5), "target")
    assert_same(spread, local, table[:1000])


@pytest.mark.parametrize("is_gathered", [True, False])
def test_4_and_6_rounds_equal_10(table, in_blocks, is_gathered, tmp_path):
    if not is_gathered:
        in_blocks()
    whole = Classifier(n_estimators=10).fit(table, "target")
    dc.save(Classifier(n_estimators=4).fit(table, "target"), tmp_path / "4.dcm")
    more = dc.load(tmp_path / "4.dcm").set_params(warm_start=True, n_estimators=10)
    assert_same(more.fit(table, "target"), whole, table)
    np.testing.assert_allclose(more.feature_importances_, whole.feature_importances_)
    with pytest.raises(ValueError, match="has 10 rounds already"):
        more.set_params(n_estimators=3).fit(table, "target")
    with pytest.raises(ValueError, match="new classes"):
        more.set_params(n_estimators=12).fit(table.replace("mid", "new"), "target")


def test_an_interrupted_fit_resumes_from_its_checkpoint(table, tmp_path, monkeypatch):
    whole, grown, finish = Classifier().fit(table, "target"), [], boosting.finish_round

    def finish_or_stop(*arguments):
        grown.append(None)
        if len(grown) == 8:
            raise KeyboardInterrupt
        return finish(*arguments)

    monkeypatch.setattr(boosting, "finish_round", finish_or_stop)
    with pytest.raises(KeyboardInterrupt):
        Classifier(checkpoint=tmp_path).fit(table, "target")
    assert_same(Classifier(checkpoint=tmp_path).fit(table, "target"), whole, table)
    assert len(grown) == len(whole.history_) + 1


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("n_folds_", lambda n: n + 10),
        ("gains_", lambda gains: gains[1:]),
        ("forest_", lambda forest: replace(forest, left=forest.left + 1)),
        ("features_", lambda features: replace(features, kept=features.kept + 50)),
        ("loss_", lambda loss: replace(loss, start=loss.start[1:])),
    ],
)
def test_a_damaged_model_is_refused(table, tmp_path, name, damage):
    model = Classifier(n_estimators=2).fit(table, "target")
    setattr(model, name, damage(getattr(model, name)))
    dc.save(model, tmp_path / "model.dcm")
    with pytest.raises(ValueError, match="does not fit"):
        dc.load(tmp_path / "model.dcm")


def test_the_command_reports_both_curves(table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table.to_parquet("t.parquet")
    line = "train t.parquet --target target --model gradient-boosting --out m.dcm --report m.html"
    assert CliRunner().invoke(main, line.split()).exit_code == 0
    assert "validation" in (tmp_path / "m.html").read_text()
    lines = dc.load("m.dcm").plot_history().get_legend().get_texts()
    assert [line.get_text() for line in lines] == ["training loss", "validation loss"]
