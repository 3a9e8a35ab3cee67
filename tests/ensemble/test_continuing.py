"""Continued training, checkpoints and nesting, in both ensembles."""

import dask
import numpy as np
import pandas as pd
import pytest

import dclassify as dc
from dclassify.store.checkpoint import Checkpoint

TREE = dc.DecisionTreeClassifier(max_depth=3, max_features=2)
KINDS = {
    "bagging": lambda n, **more: dc.BaggingClassifier(TREE, n, **more),
    "boosting": lambda n, **more: dc.BoostingClassifier(TREE, n, **more),
    "boosting with coefficients": lambda n, **more: dc.BoostingClassifier(
        TREE, n, update_coefficient=-0.3, **more
    ),
}


@pytest.fixture(params=KINDS)
def make(request):
    return KINDS[request.param]


@pytest.fixture
def table(messy, small_blocks):
    return messy.drop(columns="amount")


def assert_same(first, second, table):
    for part in (lambda model: model.predict_table(table), lambda model: model.history_):
        pd.testing.assert_frame_equal(part(first), part(second), check_exact=True)


def test_20_and_30_rounds_equal_50(make, table, tmp_path):
    whole = make(50, random_state=3).fit(table, "target")
    first = make(20, random_state=3).fit(table, "target")
    dc.save(first, tmp_path / "20.dcm")
    more = dc.load(tmp_path / "20.dcm").set_params(warm_start=True, n_estimators=50)
    assert_same(more.fit(table, "target"), whole, table)


def test_members_may_change_their_parameters_but_not_their_kind(make, table):
    model = make(3, warm_start=True).fit(table, "target")
    model.set_params(n_estimators=5, estimator=dc.DecisionTreeClassifier(max_depth=4))
    assert [member.max_depth for member in model.fit(table, "target").estimators_] == [
        3,
        3,
        3,
        4,
        4,
    ]
    with pytest.raises(ValueError, match="cannot add a NaiveBayesClassifier"):
        model.set_params(n_estimators=7, estimator=dc.NaiveBayesClassifier()).fit(table, "target")
    with pytest.raises(ValueError, match="has 5 members already"):
        model.set_params(n_estimators=2, estimator=TREE).fit(table, "target")
    with pytest.raises(ValueError, match="new"):
        model.set_params(n_estimators=7).fit(table.replace("mid", "new"), "target")
    assert len(model.estimators_) == 5


def test_an_interrupted_fit_resumes(make, table, tmp_path, monkeypatch):
    saved, save = [], Checkpoint.save

    def save_until_interrupted(checkpoint, name, value):
        save(checkpoint, name, value)
        saved.extend([name] if checkpoint.folder else [])
        if len(saved) == 5:
            raise KeyboardInterrupt

    monkeypatch.setattr(Checkpoint, "save", save_until_interrupted)
    with dask.config.set({"dclassify.threads": 1}), pytest.raises(KeyboardInterrupt):
        make(9, checkpoint=tmp_path).fit(table, "target")
    resumed = make(9, checkpoint=tmp_path).fit(table, "target")
    assert len(saved) == len(set(saved)) == 1 + 9
    assert_same(resumed, make(9, random_state=resumed.seed_).fit(table, "target"), table)


def test_another_job_never_resumes(make, table, tmp_path):
    make(2, checkpoint=tmp_path, random_state=0).fit(table, "target")
    with pytest.raises(ValueError, match="other data"):
        make(2, checkpoint=tmp_path, random_state=0).fit(table[1:], "target")
    with pytest.raises(ValueError, match="other parameters"):
        make(2, checkpoint=tmp_path, random_state=1).fit(table, "target")


@pytest.mark.parametrize("outer", [dc.BaggingClassifier, dc.BoostingClassifier])
@pytest.mark.parametrize(
    "member",
    [
        dc.BaggingClassifier(TREE, 3),
        dc.BoostingClassifier(TREE, 3),
        dc.NaiveBayesClassifier(),
        dc.SVC(),
    ],
    ids=lambda member: type(member).__name__,
)
def test_any_member_anywhere(outer, member, table, on_cluster):
    here = outer(member, 2, random_state=0).fit(table, "target")
    assert here.score(table, "target") > 0.6  # the largest class is 0.4
    for strategy in ("replicate", "partition"):
        with on_cluster(), dask.config.set({"dclassify.strategy": strategy}):
            assert_same(outer(member, 2, random_state=0).fit(table, "target"), here, table)


def test_plots(make, table):
    model = make(3).fit(table, "target")
    assert model.plot_history().lines[0].get_ydata() == pytest.approx(model.history_["accuracy"])
    assert len(model.plot_history("recall").lines) == 3
    assert model.plot_importances().get_yticklabels()[0].get_text() == "size"


@pytest.mark.parametrize("change", [lambda table: table[1:], lambda table: table[::-1]])
def test_members_from_other_rows_are_never_taken_as_out_of_bag(change):
    random = np.random.default_rng(0)
    noise = pd.DataFrame({"x": random.normal(size=500), "y": random.integers(0, 2, 500)})
    model = dc.BaggingClassifier(None, 30, oob_score=True, warm_start=True, random_state=0)
    model.fit(noise, "y")
    for n_estimators in (35, 40):
        model.set_params(n_estimators=n_estimators).fit(change(noise), "y")
        assert model.out_of_bag_from_ == 30
        assert max(model.oob_score_, model.history_["accuracy"].max()) < 0.6


def test_boosting_goes_on_from_the_weights_that_it_reached(table, tmp_path):
    table = table.dropna()
    stump = dc.DecisionTreeClassifier(max_depth=1)
    model = dc.BoostingClassifier(stump, 3, warm_start=True, random_state=0).fit(table, "target")
    weights = np.ones(len(table))
    for member, alpha in zip(model.estimators_, model.estimator_weights_, strict=True):
        weights *= np.exp(alpha * (member.predict(table) != table["target"]))

    def error(member):
        return np.average(member.predict(table) != table["target"], weights=weights)

    def frozen(step):
        return step.weights

    model.set_params(n_estimators=5, update_coefficient=-1).fit(table, "target")
    model.set_params(n_estimators=6, update_coefficient=0, weight_update=frozen)
    dc.save(model.fit(table, "target"), tmp_path / "m.dcm")
    model = dc.load(tmp_path / "m.dcm").set_params(n_estimators=7, weight_update=frozen)
    later = model.fit(table, "target").estimators_[3:]
    assert model.estimator_errors_[3:] == pytest.approx([error(later[0])] * 4)
    assert error(later[0]) < error(model.estimators_[0])


def test_progress_shows_the_figures_so_far(make, table, capsys):
    with dask.config.set({"dclassify.progress": True}):
        last = make(3).fit(table, "target").history_.iloc[-1]
    shown = capsys.readouterr().err
    assert f"accuracy {last['accuracy']:.3f}" in shown
    rates = last[["precision_mid", "recall_mid", "decision_rate_mid"]]
    assert "mid: precision {:.3f}, recall {:.3f}, decision rate {:.3f}".format(*rates) in shown


def test_a_billion_members_are_refused_at_once(make):
    with pytest.raises(ValueError, match="at most 100000"):
        make(10**9).fit("no such file.csv", "target")
