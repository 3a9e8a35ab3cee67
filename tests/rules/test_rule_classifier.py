"""The rule classifier as users meet it: accuracy, weights, ensembles and given rules."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import StratifiedKFold, cross_val_score

import dclassify as dc


@pytest.mark.parametrize(
    ("name", "limit"), [("mushroom", 0.005), ("breast_cancer_wisconsin", 0.06)]
)
def test_ten_fold_error(shared_table, name, limit):
    X = shared_table(name)
    y, folds = X.pop("target"), StratifiedKFold(10, shuffle=True, random_state=0)
    assert 1 - cross_val_score(dc.RuleClassifier(), X, y, cv=folds).mean() <= limit


def test_whole_weights_equal_repeated_rows(messy):
    weights = np.random.default_rng(0).integers(0, 4, len(messy))
    weighted = dc.RuleClassifier().fit(messy, "target", weights)
    repeated = dc.RuleClassifier().fit(messy.loc[messy.index.repeat(weights)], "target")
    pd.testing.assert_frame_equal(weighted.rules_, repeated.rules_, check_exact=True)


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
    model = ensemble(member, n_estimators=3, random_state=0)
    local = model.fit(messy, "target").predict_proba(messy)
    with on_cluster(), dask.config.set({"dclassify.strategy": strategy}):
        model.fit(dd.from_pandas(messy, 3), "target")
    np.testing.assert_array_equal(model.predict_proba(messy), local)
    assert model.score(messy, "target") > 0.75
