import json

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import NotFittedError

from dclassify.data.randomness import row_uniforms
from dclassify.data.table import Table
from dclassify.data.weightings import Sample
from dclassify.evaluation import Confusion, evaluate, find_measure, measure, passes
from tests.evaluation.given import GivenScores, scored_table, scores_of

pytestmark = pytest.mark.usefixtures("small_blocks")


def expected_measures(frame, classes):
    y, scores, weighted = frame["y"], scores_of(frame), {"sample_weight": frame["w"]}
    predicted = np.asarray(classes)[scores.argmax(axis=1)]
    two = len(classes) == 2
    ranked = (y == classes[1], scores[:, 1]) if two else (pd.get_dummies(y), scores)
    tables = metrics.multilabel_confusion_matrix(y, predicted, **weighted)
    expected = {
        "accuracy": metrics.accuracy_score(y, predicted, **weighted),
        "balanced_accuracy": metrics.balanced_accuracy_score(y, predicted, **weighted),
        "average_accuracy": np.mean([table.trace() / table.sum() for table in tables]),
        "kappa": metrics.cohen_kappa_score(y, predicted, **weighted),
        "mcc": metrics.matthews_corrcoef(y, predicted, **weighted),
        "log_loss": metrics.log_loss(y, scores, **weighted),
        "brier": metrics.brier_score_loss(*(ranked if two else (y, scores)), **weighted),
        "roc_auc": metrics.roc_auc_score(*ranked, **weighted),
        "average_precision": metrics.average_precision_score(*ranked, **weighted),
        "undecided": 0,
    }
    averages = {f"_{how}": {"average": how} for how in ("macro", "micro", "weighted")}
    averages[""] = {"average": "binary", "pos_label": classes[1]} if two else averages["_macro"]
    for suffix, how in averages.items():
        rates = metrics.precision_recall_fscore_support(y, predicted, **how, **weighted)
        expected |= {f"{n}{suffix}": rates[i] for i, n in enumerate(["precision", "recall", "f1"])}
    return expected | {"decided_accuracy": expected["accuracy"]}


@pytest.mark.parametrize("classes", [["no", "yes"], [3, 5, 8, 13], [False, True]])
@pytest.mark.parametrize("ties", [True, False])
@pytest.mark.parametrize("partitions", [None, 7])
def test_measures_tables_and_curves_equal_scikit_learn(classes, ties, partitions):
    frame = scored_table(classes, ties=ties)
    data = dd.from_pandas(frame, npartitions=partitions) if partitions else frame
    positive = "yes" if "yes" in classes else None
    found = evaluate(GivenScores().fit(classes), data, "y", "w", pos_label=positive)

    assert found.measures == pytest.approx(expected_measures(frame, classes), abs=1e-12)
    y, scores, w = frame["y"], scores_of(frame), frame["w"]
    predicted = np.asarray(classes)[scores.argmax(axis=1)]
    for table, how in [(found.confusion, None), (found.recall, "true"), (found.precision, "pred")]:
        expected = metrics.confusion_matrix(y, predicted, sample_weight=w, normalize=how)
        np.testing.assert_allclose(table, expected)
    for code, label in enumerate(classes):
        false, true, thresholds = metrics.roc_curve(
            y == label, scores[:, code], sample_weight=w, drop_intermediate=False
        )
        rate = np.average(y == label, weights=w)
        taken = rate * true + (1 - rate) * false
        curves = [
            (found.roc, np.c_[thresholds, false, true]),
            (found.cumulative, np.c_[thresholds, taken, true]),
            (found.lift, np.c_[thresholds[1:], taken[1:], true[1:] / taken[1:]]),
        ]
        for ours, theirs in curves:
            np.testing.assert_allclose(ours[ours.index == label], theirs, atol=1e-12)


def test_the_textbook_table():
    confusion = Confusion([[91, 9], [18, 82]], ["no", "yes"])
    row = confusion.per_class().loc["yes"]
    assert row[["tp", "fn", "fp", "tn"]].tolist() == [82, 18, 9, 91]
    assert row[["precision", "recall", "f1"]].tolist() == pytest.approx(
        [0.901, 0.82, 0.859], abs=5e-4
    )
    history = confusion.history_row()
    assert (history["accuracy"], history["decision_rate_yes"]) == (0.865, 0.455)


def test_undecided_rows_are_counted_apart_and_are_never_right():
    frame = pd.DataFrame(
        {"s0": [0.9, 0.8, np.nan, 0.1], "s1": [0.1, 0.2, np.nan, 0.9], "y": list("abab")}
    )
    found = evaluate(GivenScores().fit(["a", "b"]), frame)
    assert found.confusion.to_dict("list") == {"a": [1, 1], "b": [0, 1], "(undecided)": [1, 0]}
    names = ["accuracy", "decided_accuracy", "undecided"]
    assert [found.measures[name] for name in names] == pytest.approx([0.5, 2 / 3, 0.25])
    assert found.measures["log_loss"] == pytest.approx(-np.log([0.9, 0.2, 0.5, 0.9]).mean())
    assert found.per_class.loc["a", ["precision", "recall"]].tolist() == [0.5, 0.5]
    assert "25.00% of the rows are undecided" in str(found)


def test_a_label_unseen_in_training_gets_a_row_of_misses():
    frame = scored_table(["b", "c"])
    frame.loc[::10, "y"] = "a"
    found = evaluate(GivenScores().fit(["b", "c"]), frame, pos_label="c")
    predicted = np.array(["b", "c"])[scores_of(frame).argmax(axis=1)]
    assert found.unseen_classes.tolist() == ["a"]
    expected = metrics.confusion_matrix(frame["y"], predicted, labels=["b", "c", "a"])
    np.testing.assert_array_equal(found.confusion, expected)
    padded = np.c_[np.zeros(len(frame)), scores_of(frame)]
    assert found.measures["log_loss"] == pytest.approx(metrics.log_loss(frame["y"], padded))
    assert found.measures["f1"] == pytest.approx(
        metrics.f1_score(frame["y"] == "c", predicted == "c")
    )
    assert "not trained on 'a'" in str(found)


def test_a_class_without_rows_keeps_its_place_and_leaves_the_means_alone():
    frame = scored_table(list("abc")).query("y != 'b'")
    found = evaluate(GivenScores().fit(list("abc")), frame)
    assert found.confusion.shape == (3, 3)
    areas = [
        metrics.roc_auc_score(frame["y"] == y, frame[s]) for y, s in [("a", "s0"), ("c", "s2")]
    ]
    assert found.measures["roc_auc"] == pytest.approx(np.mean(areas))
    data = json.loads(json.dumps(found.to_dict(), allow_nan=False))
    assert data["per_class"][1]["recall"] is None


def test_decision_values_give_curves_but_no_log_loss():
    frame = scored_table(["a", "b"])
    expected = expected_measures(frame, ["a", "b"])["roc_auc"]
    frame[["s0", "s1"]] = 40 * frame[["s0", "s1"]] - 20
    model = GivenScores("decision").fit(["a", "b"])
    found = evaluate(model, frame, sample_weight="w", pos_label="b")
    assert found.measures["roc_auc"] == pytest.approx(expected)
    assert "log_loss" not in found.measures
    with Table(frame, "y", schema=model.schema_) as table:
        job = measure(model, table.rows, ["log_loss"])
        with pytest.raises(ValueError, match="log_loss needs probabilities"):
            table.run(job)


@pytest.mark.parametrize("shape", ["smooth", "tied", "crowded", "rare"])
def test_binned_curves_lie_on_the_exact_ones_and_keep_their_bound(shape, monkeypatch):
    frame = scored_table(["a", "b"], n_rows=40_000, ties=shape == "tied")
    if shape == "crowded":
        frame[["s0", "s1"]] = 1 - 1e-9 * (1 - frame[["s0", "s1"]])
    if shape == "rare":
        frame = frame.iloc[:20_100]
    model = GivenScores("decision").fit(["a", "b"])
    with dask.config.set({"dclassify.block-rows": 8192}):
        exact = evaluate(model, frame, sample_weight="w")
        monkeypatch.setattr(passes, "EXACT_SCORES", 10_000)
        binned = evaluate(model, frame, sample_weight="w")

    assert exact.roc_auc_error == 0
    assert binned.roc_auc_error <= (0 if shape == "tied" else 1e-3)
    for name in ("roc_auc", "average_precision"):
        bound = binned.per_class.get(f"{name}_error", 0)
        assert (abs(binned.per_class[name] - exact.per_class[name]) <= bound + 1e-12).all()
    points, whole = binned.roc.loc["b"], exact.roc.loc["b"]
    places = np.searchsorted(-whole["threshold"], -points["threshold"], side="right") - 1
    np.testing.assert_allclose(points.iloc[:, 1:], whole.iloc[places, 1:], atol=1e-12)


@pytest.mark.parametrize("exact_scores", [10**6, 600])
def test_workers_and_partitions_change_no_digit(exact_scores, on_cluster, monkeypatch):
    monkeypatch.setattr(passes, "EXACT_SCORES", exact_scores)
    frame, model = scored_table(list("abc"), ties=False), GivenScores().fit(list("abc"))
    here = evaluate(model, frame, sample_weight="w")
    with on_cluster(), dask.config.set({"dclassify.strategy": "partition"}):
        there = evaluate(model, dd.from_pandas(frame, npartitions=5), sample_weight="w")
    assert (here.roc_auc_error > 0) == (exact_scores == 600)
    assert there.to_dict() == here.to_dict()
    pd.testing.assert_frame_equal(there.lift, here.lift, check_exact=True)


def test_votes_are_judged_as_predict_proba_gives_them():
    frame, model = scored_table(["a", "b"], ties=False), GivenScores("votes").fit(["a", "b"])
    expected = expected_measures(frame, ["a", "b"])
    frame[["s0", "s1"]] = frame[["s0", "s1"]].mul(1 + frame.index % 7, axis=0)
    assert evaluate(model, frame, "y", "w", pos_label="b").measures == pytest.approx(expected)
    assert model.score(frame, frame["y"], frame["w"]) == pytest.approx(expected["accuracy"])


def test_measure_follows_the_weighting_and_predicts_no_other_row():
    class Counting(GivenScores):
        def _predict(self, block):
            predicted_rows.append(len(block))
            return super()._predict(block)

    predicted_rows, frame = [], scored_table(["a", "b"])
    model = Counting().fit(["a", "b"])
    with Table(frame, "y", schema=model.schema_) as table:
        fold = Sample(table.rows.weighting, 1, 0, 0.3)
        found = table.run(measure(model, table.rows.weighted(fold), ["f1", "neg_log_loss"], "b"))
    chosen = frame[row_uniforms(1, 0, len(frame)) < 0.3].assign(w=1.0)
    expected = expected_measures(chosen, ["a", "b"])
    assert found == pytest.approx({"f1": expected["f1"], "neg_log_loss": -expected["log_loss"]})
    assert sum(predicted_rows) == len(chosen)


def test_measures_say_which_way_is_better():
    names = ["accuracy", "log_loss", "neg_log_loss"]
    assert [find_measure(name, True).higher_is_better for name in names] == [True, False, True]
    with pytest.raises(ValueError, match="Did you mean 'accuracy'"):
        find_measure("acuracy", True)
    with pytest.raises(ValueError, match="not a measure of regression"):
        find_measure("accuracy", False)


def test_what_cannot_be_evaluated_is_refused():
    frame = scored_table(["a", "b"])
    with pytest.raises(NotFittedError):
        evaluate(GivenScores(), frame)
    with pytest.raises(TypeError, match="cross_validate"):
        evaluate(DummyClassifier().fit(frame, frame["y"]), frame, "y")
    with pytest.raises(ValueError, match="no column 'y'"):
        evaluate(GivenScores().fit(["a", "b"]), frame.drop(columns="y"))
