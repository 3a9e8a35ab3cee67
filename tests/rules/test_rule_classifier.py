"""The rule classifier as users meet it: accuracy, weights, ensembles and given rules."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold, cross_val_score

import dclassify as dc


@pytest.mark.parametrize(
    ("name", "limit"), [("mushroom", 0.005), ("breast_cancer_wisconsin", 0.06)]
)
def test_ten_fold_error(shared_table, name, limit):
    X = shared_table(name)
    y, folds = X.pop("target"), StratifiedKFold(10, shuffle=True, random_state=0)
    assert 1 - cross_val_score(dc.RuleClassifier(), X, y, cv=folds).mean() <= limit


def test_counts_are_in_the_unit_of_the_weights(messy):
    plain = dc.RuleClassifier().fit(messy, "target").rules_
    heavy = dc.RuleClassifier().fit(messy, "target", np.full(len(messy), 500)).rules_
    counts = plain.filter(like="_count")
    pd.testing.assert_frame_equal(heavy, plain.assign(**(500 * counts)))


@pytest.mark.parametrize("known", [1.5, "Y"])
def test_a_rule_can_test_for_a_gap(known, tmp_path):
    y = np.array(["p", "q"] * 100)
    X = pd.DataFrame({"x": pd.Series([known] * 200).mask(y == "q"), "z": np.arange(200) // 2 % 7})
    model = dc.RuleClassifier(unmatched="undecided").fit(X, y)
    assert model.score(X, y) == 1
    assert model.predict_table(X)["premise"][1] == "x is missing"
    model.write_rules(tmp_path / "rules.csv")
    assert dc.RuleClassifier(tmp_path / "rules.csv").fit(X, y).score(X, y) == 1
    hint = (y == "q") & (X["z"] > 0)
    ignoring = dc.RuleClassifier(missing="ignore").fit(X.assign(z=hint), y)
    assert len(ignoring.rules_)
    assert "is missing" not in ignoring.describe()


def test_a_condition_on_a_boolean_says_true_or_false():
    X = pd.DataFrame({"member": np.arange(100) < 50})
    model = dc.RuleClassifier().fit(X, np.where(np.arange(100) < 47, "p", "q"))
    assert model.predict_table(X)["premise"][[0, 99]].tolist() == [
        "member = true",
        "member = false",
    ]


def test_rules_on_the_weekday_apply_from_their_table_alone(tmp_path):
    X = pd.DataFrame({"sold": pd.date_range("2024-01-01", periods=280)})
    y = np.where(X["sold"].dt.day_of_week > 4, "weekend", "workday")
    dc.RuleClassifier().fit(X, y).write_rules(tmp_path / "rules.csv")
    assert dc.RuleClassifier.from_rules(tmp_path / "rules.csv").predict(X).tolist() == y.tolist()


def test_each_class_shows_the_confidence_of_its_best_matching_rule():
    rules = pd.DataFrame(
        {
            "rule": [1, 2, 3, 4],
            "column": "x",
            "from": [0, 2, 1, 8],
            "conclusion": list("ppqr"),
            "confidence": [0.6, 0.9, 0.7, 0.95],
        }
    )
    result = dc.RuleClassifier.from_rules(rules).predict_table(
        pd.DataFrame({"x": [-1, 0.5, 1.5, 3]})
    )
    expected = [[0, 0, 0], [0.6, 0, 0], [0.6, 0.7, 0], [0.9, 0.7, 0]]
    assert result.filter(like="confidence_").to_numpy().tolist() == expected
    assert result["predicted"].tolist()[1:] == list("pqp")


def test_five_hundred_classes_get_rules():
    random = np.random.default_rng(0)
    y = np.arange(15_000) % 500
    X = 4 * random.normal(size=(500, 8))[y] + 0.5 * random.normal(size=(len(y), 8))
    model = dc.RuleClassifier().fit(X[:12_000], y[:12_000])
    assert model.rules_["conclusion"].nunique() > 490
    assert model.score(X[12_000:], y[12_000:]) > 0.8


def test_probabilities_beat_the_class_shares_on_noisy_labels():
    random = np.random.default_rng(0)
    X = random.normal(size=(4000, 6))
    y = X[:, 0] + X[:, 1] + 1.5 * random.normal(size=len(X)) > 1
    found = dc.RuleClassifier().fit(X[:1000], y[:1000]).predict_proba(X[1000:])
    assert log_loss(y[1000:], found) < 0.92 * log_loss(y[1000:], np.full(3000, y[:1000].mean()))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp932"])
def test_a_table_with_japanese_headings(tmp_path, encoding):
    lines = [
        "RuleNo.,列名,パターン,数値.From,数値.To,結論.購入,信頼度,サポート,Lift,Conviction,"
        "ルール.数,前提.数,結論.数,キー.数",
        "1,性別,女,,,はい,80,20,2,3,20,25,40,100",
        "1,年齢,,20,40,はい,80,20,2,3,20,25,40,100",
        "2,性別,男,,,いいえ,70,35,1.17,1.33,35,50,60,100",
    ]
    (tmp_path / "rules.csv").write_text("\n".join(lines), encoding)
    model = dc.RuleClassifier.from_rules(tmp_path / "rules.csv", encoding=encoding)
    result = model.predict_table(pd.DataFrame({"性別": ["女", "男", "女"], "年齢": [30, 30, 50]}))
    assert model.schema_.target_names == ("購入",)
    assert result["predicted"].tolist() == ["はい", "いいえ", "いいえ"]
    np.testing.assert_allclose(result["score"], [0.8, 0.7, np.nan])
    assert model.rules_[["support", "premise_count"]].iloc[0].tolist() == [0.2, 25]


def test_mining_parameters_are_not_ignored_in_silence(messy):
    rules = pd.DataFrame({"rule": [1], "column": "size", "to": 0, "conclusion": "low"})
    with pytest.warns(UserWarning, match="min_support: no effect on rules that are given"):
        dc.RuleClassifier(rules, min_support=0.2).fit(messy, "target")


def test_a_rare_class_gets_rules_by_default():
    X = pd.DataFrame({"x": ["usual"] * 1995 + ["odd"] * 5})
    model = dc.RuleClassifier().fit(X, [0] * 1995 + [1] * 5)
    assert model.predict(X).sum() == 5


def test_class_weights_enter_the_confidence():
    X, y = pd.DataFrame({"x": ["a"] * 10}), ["p"] * 8 + ["q"] * 2
    model = dc.RuleClassifier(class_weight={"q": 6}).fit(X.assign(z=["u", "v"] * 5), y)
    assert model.rules_[["conclusion", "confidence"]].iloc[0].tolist() == ["q", pytest.approx(0.6)]


@pytest.mark.parametrize("combine", ["max", "mean"])
def test_the_likeliest_class_is_the_predicted_one(messy, combine):
    model = dc.RuleClassifier(combine=combine, min_confidence=0.1).fit(messy, "target")
    likeliest = model.classes_[model.predict_proba(messy).argmax(axis=1)]
    np.testing.assert_array_equal(likeliest, model.predict(messy))


def test_a_table_alone_applies_to_numeric_codes_and_labels():
    rules = pd.DataFrame(
        {"rule": [1, 2], "column": "zone", "level": [7, 8], "conclusion": [1, 0], "confidence": 1}
    )
    rows = pd.DataFrame({"zone": [8, 7, 7], "target": [0, 1, 0]})
    result = dc.RuleClassifier.from_rules(rules).predict_table(rows)
    assert result.rule.tolist() == [2, 1, 1]
    assert result.correct.tolist() == [True, True, False]


def test_a_table_alone_needs_confidences():
    rules = pd.DataFrame({"rule": [1], "column": "x", "to": 3, "conclusion": "p"})
    with pytest.raises(ValueError, match="each have a confidence"):
        dc.RuleClassifier.from_rules(rules)


def test_an_unknown_default_class_is_refused(messy):
    with pytest.raises(ValueError, match="default_class names 'high'"):
        dc.RuleClassifier(default_class="high").fit(messy, "target")


@pytest.mark.parametrize("strategy", ["partition", "replicate"])
@pytest.mark.parametrize("ensemble", [dc.BaggingClassifier, dc.BoostingClassifier])
@pytest.mark.parametrize("member", [dc.RuleClassifier(), dc.NaiveBayesClassifier()], ids=repr)
def test_ensembles_on_workers(messy, small_blocks, on_cluster, member, ensemble, strategy):
    messy = messy.drop(columns="amount")
    model = ensemble(member, n_estimators=4, random_state=0)
    local = model.fit(messy, "target").predict_proba(messy)
    with on_cluster(), dask.config.set({"dclassify.strategy": strategy}):
        model.fit(dd.from_pandas(messy, 3), "target")
    np.testing.assert_array_equal(model.predict_proba(messy), local)
    assert model.score(messy, "target") > 0.75
