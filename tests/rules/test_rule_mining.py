"""Mining and prediction against plain counting."""

from itertools import combinations

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import dclassify as dc


def sample(n_rows=400):
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.choice(list("pqr"), (n_rows, 5), p=[0.6, 0.3, 0.1]), columns=[*"abcde"])
    y = np.where((X.a == "p") & (X.b == X.c), "x", random.choice(list("xyz"), n_rows))
    return X.mask(random.random(X.shape) < 0.05), y


def mined(model):
    rules = {}
    for _, _, _, _, _, label, *measures, premise in (
        model.rules_.assign(premise=model.rules_.column + "=" + model.rules_.level)
        .groupby("rule", as_index=False)
        .agg(dict.fromkeys(model.rules_.columns[1:], "first") | {"premise": " ".join})
    ).itertuples(index=False):
        rules[premise, label] = measures
    return rules


@pytest.mark.parametrize("weighting", ["equal", "whole", "fractional"])
def test_rules_equal_an_exhaustive_count(weighting, small_blocks):
    X, y = sample()
    random = np.random.default_rng(1)
    choices = [np.ones(len(y)), random.integers(0, 3, len(y)), random.random(len(y))]
    w = pd.Series(choices[["equal", "whole", "fractional"].index(weighting)])
    expected, total = {}, w.sum()
    for names in (names for length in range(1, 6) for names in combinations(X, length)):
        counts = w.groupby([*(X[name] for name in names), y]).sum().unstack(fill_value=0)
        for levels, row in counts.iterrows():
            premise = " ".join(map("=".join, zip(names, levels, strict=True)))
            for label, n in row[(row / total >= 0.02) & (row / row.sum() >= 0.4)].items():
                sure, share = n / row.sum(), w[y == label].sum() / total
                conviction = (1 - share) / (1 - sure) if sure < 1 else np.inf
                rates = [sure, n / total, sure / share, conviction]
                expected[premise, label] = pytest.approx(
                    [*rates, n, row.sum(), share * total, total]
                )
    model = dc.RuleClassifier(min_support=0.02, min_confidence=0.4, max_length=None).fit(X, y, w)
    assert len(expected) > 100
    assert mined(model) == expected


def test_counts_of_intervals_and_times_are_exact(messy):
    model = dc.RuleClassifier(min_support=0.1, discretizer="equal_width", n_bins=3)
    rules = model.fit(messy, "target").rules_
    assert {"day", "size", "colour"} <= set(rules.column)
    for _, lines in rules.groupby("rule"):
        met = np.ones(len(messy), bool)
        tests = lines[["column", "date_part", "level", "from", "to"]].to_numpy()
        for column, part, level, low, high in tests:
            cells = messy[column]
            if pd.notna(part):
                cells = getattr(cells.dt, part.replace("weekday", "day_of_week"))
            met &= (pd.isna(level) or cells == level) & (pd.isna(low) or cells > low)
            met &= pd.isna(high) or cells <= high
        assert met.sum() == lines.premise_count.iloc[0]


def test_pruning_keeps_every_right_answer_with_the_same_rule():
    X, y = sample()
    limits = {"min_support": 0.01, "max_length": 4, "min_confidence": 0}
    models = [dc.RuleClassifier(prune=prune, **limits).fit(X, y) for prune in (False, True)]
    full, pruned = (model.predict_table(X) for model in models)
    right = (full.predicted == y) & full.rule.notna()
    assert full.premise[right].tolist() == pruned.premise[right].tolist()
    assert models[1].rules_.rule.nunique() == full.rule[right].nunique()


def test_pruning_uncovers_a_rule_that_a_broad_one_hides():
    X = pd.DataFrame([("p", "u")] * 60 + [("p", "v")] * 10 + [("q", "w")] * 5, columns=["a", "b"])
    y = ["usual"] * 64 + ["rare"] * 11
    assert dc.RuleClassifier(prune=False).fit(X, y).predict(X[60:61]) == "usual"
    assert dc.RuleClassifier(prune=True).fit(X, y).predict(X[60:61]) == "rare"


def test_mining_that_would_explode_stops_with_advice():
    X = np.random.default_rng(0).integers(0, 2, (200, 300)).astype(str)
    with pytest.raises(ValueError, match=r"3 conditions.*max_length=2.*min_support \(now 0.01\)"):
        dc.RuleClassifier(min_support=0.01, max_length=None).fit(X, np.arange(200) % 2)
    model = dc.RuleClassifier().fit(X, np.arange(200) % 2)
    assert model.rules_.groupby("rule").size().max() == 2


def test_a_cluster_mines_the_same_rules(messy, small_blocks, on_cluster):
    local = dc.RuleClassifier(class_weight="balanced").fit(messy, "target")
    with on_cluster():
        remote = dc.RuleClassifier(class_weight="balanced").fit(dd.from_pandas(messy, 3), "target")
    pd.testing.assert_frame_equal(local.rules_, remote.rules_, check_exact=True)


@pytest.mark.parametrize("combine", ["max", "mean"])
def test_without_rules_every_row_gets_the_heaviest_class(combine):
    X, y = sample()
    with pytest.warns(UserWarning, match="No rule was found"):
        model = dc.RuleClassifier(min_support=0.9, combine=combine).fit(X, y)
    assert set(model.predict_table(X).predicted) == {"x"}
    assert model.rules_.empty


HAND_WRITTEN = pd.DataFrame(
    [
        (1, "a", "p", None, "no", 0.9, 0.1),
        (1, "n", None, 5, "no", 0.9, 0.1),
        (2, "a", "p", None, "yes", 0.9, 0.1),
        (3, "n", None, 2, "no", 0.9, 0.2),
        (4, "n", None, 9, "yes", 0.6, 0.3),
    ],
    columns=["rule", "column", "level", "to", "conclusion", "confidence", "support"],
)
QUERIES = pd.DataFrame({"a": ["p", "p", "q", "q"], "n": [2, 4, 9, np.nan]})


def test_max_ranks_by_confidence_then_support_then_length():
    model = dc.RuleClassifier.from_rules(HAND_WRITTEN, default_class="yes")
    result = model.predict_table(QUERIES)
    assert result.rule.tolist() == [3, 2, 4, pd.NA]
    assert result.premise[:3].tolist() == ["n <= 2", "a = p", "n <= 9"]
    assert result.predicted.tolist() == ["no", "yes", "yes", "yes"]
    np.testing.assert_allclose(result.score, [0.9, 0.9, 0.6, np.nan])


def test_mean_weighs_confidences_by_support():
    model = dc.RuleClassifier.from_rules(HAND_WRITTEN, combine="mean", unmatched="undecided")
    assert model.predict(QUERIES).tolist() == ["no", "no", "yes", None]
    result = model.predict_table(QUERIES)
    assert result.rule.tolist() == [3, 1, 4, pd.NA]
    np.testing.assert_allclose(result.confidence_yes[:3], [0.675, 0.675, 0.6])


def test_supports_equal_mlxtends():
    patterns = pytest.importorskip("mlxtend.frequent_patterns")
    X, y = sample()
    items = pd.get_dummies(X, prefix_sep="=").join(pd.get_dummies(y))
    expected = {}
    for support, found in patterns.fpgrowth(items, 0.021, use_colnames=True).to_numpy():
        *premise, last = sorted(found)
        if premise and last in "xyz":
            expected[" ".join(premise), last] = support
    model = dc.RuleClassifier(min_support=0.021, min_confidence=0, max_length=None).fit(X, y)
    assert {rule: each[1] for rule, each in mined(model).items()} == pytest.approx(expected)
