import io
from itertools import combinations
from math import comb

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import dclassify as dc
from dclassify.base.predictor import over_blocks
from dclassify.cli import main
from dclassify.trees.kernels.layout import NO_BRANCH
from tests.serving.models import FEATURES, MODELS, fitted, new_rows, training_table


def shapley(worth, players):
    """By the definition: each player's mean gain over every coalition of the others."""
    n = len(players)
    worths = {frozenset(c): worth(set(c)) for k in range(n + 1) for c in combinations(players, k)}
    gains = [
        sum(
            (worths[others | {player}] - value) / (n * comb(n - 1, len(others)))
            for others, value in worths.items()
            if player not in others
        )
        for player in players
    ]
    return [*gains, worths[frozenset()]]


def tree_worth(model, row, known, node=0):
    tree = model.tree_
    children, column = tree.children(node), tree.column[node]
    if not children:
        return tree.value[node]
    if model.schema_.names[column].split(" (")[0] in known:
        if np.isnan(x := row[column]):
            branch = tree.missing_branch[node]
        elif tree.n_levels[node]:
            branch = tree.branch_by_level(node).take(int(x), mode="clip")
        else:
            branch = (x > tree.upper[children]).sum()
        if branch != NO_BRANCH:
            return tree_worth(model, row, known, children[branch])
        if model.unmatched == "node":
            return tree.value[node]
    worths = [tree_worth(model, row, known, child) for child in children]
    return np.average(worths, axis=0, weights=tree.weight[children])


def forest_worth(model, row, known, root, node):
    forest = model.forest_
    if (column := forest.column[node]) < 0:
        return forest.value[node, 0]
    children = root + forest.left[node] + np.arange(2)
    if model.schema_.names[forest.sources[column]].split(" (")[0] not in known:
        worths = [forest_worth(model, row, known, root, child) for child in children]
        return np.average(worths, weights=forest.cover[children].astype(float))
    x = np.append(row, [each.apply(row[[each.column]]) for each in forest.lookups])[column]
    if np.isnan(x):
        side = forest.gap_right[node]
    elif n_levels := forest.n_levels[column]:
        side = forest.sides[forest.side_counts[:node].sum() + min(int(x), n_levels - 1)]
    else:
        side = x > forest.threshold[node]
    return forest_worth(model, row, known, root, children[int(side)])


def encoded(model, rows):
    return over_blocks(model.schema_, lambda block: block.values, rows)


@pytest.mark.parametrize("name", ["tree", "blending tree", "tree that stops", "soft vote"])
def test_trees_give_the_brute_force_shapley_values(name, messy):
    model, rows = fitted(name, messy), new_rows(messy, 12)
    trees = getattr(model, "estimators_", [model])
    expected = [
        shapley(lambda k, x=x: np.mean([tree_worth(t, x, k)[1] for t in trees]), FEATURES)
        for x in encoded(model, rows)
    ]
    np.testing.assert_allclose(dc.explain(model, rows, model.classes_[1]), expected, atol=1e-9)


def test_gradient_boosting_gives_the_brute_force_shapley_values(messy):
    model, rows = fitted("values", messy), new_rows(messy, 6)

    def worth(row, known):
        total = sum(forest_worth(model, row, known, at, at) for at in model.forest_.roots[:-1])
        return model.baseline_[0] + model.tree_weight_ * total

    expected = [shapley(lambda k, x=x: worth(x, k), FEATURES) for x in encoded(model, rows)]
    np.testing.assert_allclose(dc.explain(model, rows), expected, atol=1e-9)


def raw_score(model, rows):
    """A label, and its raw score by the model's own methods."""
    if hasattr(model, "estimator_"):
        return raw_score(model.estimator_, rows)
    if not hasattr(model, "classes_"):
        values = model.predict(rows)
        if values.ndim == 2:
            return "count", values[:, 1]
        return None, np.log(values) if getattr(model, "loss", "") == "poisson" else values
    if hasattr(model, "forest_"):
        scores = model.decision_function(rows)
        return model.classes_[0], -scores if scores.ndim == 1 else scores[:, 0]
    if hasattr(model, "calibration"):
        model.set_params(calibration=None)
    return model.classes_[0], model.predict_proba(rows)[:, 0]


def test_the_sums_for_quantiles_are_the_predictions_before_sorting(messy):
    model, rows = fitted("quantiles", messy), new_rows(messy, 150)
    sums = [dc.explain(model, rows, level).sum(axis=1) for level in (0.1, None, 0.9)]
    np.testing.assert_allclose(np.sort(sums, axis=0).T, model.predict(rows)[:, [1, 2, 0]])


@pytest.mark.parametrize("name", [name for name in MODELS if name != "quantiles"])
def test_rows_sum_to_the_raw_score(name, messy):
    model, rows = fitted(name, messy), new_rows(messy, 150)
    label, expected = raw_score(model, rows)
    found = dc.explain(model, rows, label)
    assert list(found) == [*FEATURES, "baseline"]
    assert found["baseline"].nunique() == 1
    np.testing.assert_allclose(found.sum(axis=1), expected, atol=1e-9)


def test_sampling_is_exact_for_pairs_of_columns_and_close_otherwise():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(300, 3)), columns=list("abc"))
    model = dc.SVR().fit(table, table["a"] * table["b"] + table["c"])
    background, rows = table[:40], table[-3:]
    expected = [
        shapley(lambda k, x=x: model.predict(background.assign(**x[[*k]])).mean(), list("abc"))
        for _, x in rows.iterrows()
    ]
    found = dc.explain(model, rows, background=background, n_samples=40)
    np.testing.assert_allclose(found, expected, atol=0.05)
    np.testing.assert_allclose(found.sum(axis=1), model.predict(rows), atol=1e-9)
    alone = dc.explain(model, rows.iloc[1], background=background, n_samples=40)
    np.testing.assert_allclose(alone, found[1:2], atol=1e-9)
    model.fit(table[["a", "b"]], table["a"] * table["b"])
    expected = shapley(
        lambda known: model.predict(background.assign(**rows.iloc[0][[*known]])).mean(), ["a", "b"]
    )
    found = dc.explain(model, rows[:1], background=background, n_samples=40)
    np.testing.assert_allclose(found, [expected], atol=1e-9)


@pytest.mark.parametrize("is_exact", [True, False])
def test_a_dask_frame_gives_the_same_lazily(is_exact, messy, on_cluster):
    table = training_table(messy).set_axis(range(100, 500))
    model = dc.DecisionTreeClassifier() if is_exact else dc.NaiveBayesClassifier()
    model.fit(table[FEATURES], table["is_top"])
    expected = dc.explain(model, table), dc.reasons(model, table)
    np.testing.assert_allclose(expected[0].sum(axis=1), model.predict_proba(table)[:, 1], atol=1e-9)
    with on_cluster():
        lazy = [each(model, dd.from_pandas(table, 3)) for each in (dc.explain, dc.reasons)]
        model.fit(table[["noise"]], table["is_top"])
        for found, whole in zip(lazy, expected, strict=True):
            pd.testing.assert_frame_equal(found.compute(), whole, check_dtype=False)


def test_reasons_are_the_largest_contributions_to_the_predicted_class(messy):
    model, rows = fitted("costs", messy), new_rows(messy)
    found = dc.reasons(model, rows, top=2)
    by_label = {label: dc.explain(model, rows, label)[FEATURES] for label in model.classes_}
    for place, label in enumerate(model.predict(rows)):
        best = by_label[label].iloc[place].nlargest(2)
        row = found.iloc[place]
        assert row[["reason_1", "reason_2"]].dropna().tolist() == list(best.index[best > 0])
        if best.iloc[0] > 0:
            assert row["reason_1_contribution"] == pytest.approx(best.iloc[0])
            cell, shown = rows[best.index[0]].iloc[place], row["reason_1_value"]
            assert pd.isna(shown) if pd.isna(cell) else type(cell)(shown) == cell


def test_the_command_adds_reasons(messy, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    dc.save(model := fitted("values", messy), "m.dcm")
    (rows := new_rows(messy)).assign(reason_1="mine").to_csv("t.csv", index=False)
    line = "--traceback predict m.dcm t.csv --reasons 2 --keep reason_1"
    result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    found = pd.read_csv(io.StringIO(result.stdout))
    assert list(found)[:4] == ["reason_1 (input)", "predicted", "reason_1", "reason_1_value"]
    expected = dc.explain(model, rows)[FEATURES].abs().idxmax(axis=1)
    assert found["reason_1"].tolist() == expected.tolist()


def test_mistakes_are_named(messy):
    rows, tree = new_rows(messy), fitted("tree", messy)
    with pytest.raises(ValueError, match="Give a label: 'low', 'mid'"):
        dc.explain(tree, rows)
    with pytest.raises(ValueError, match="no label 'high'"):
        dc.reasons(tree, rows, label="high")
    with pytest.raises(ValueError, match="take no background"):
        dc.explain(tree, rows, "low", background=rows)
    with pytest.raises(ValueError, match="Give a background"):
        dc.explain(dc.NaiveBayesClassifier().fit(messy, "target"), messy[:1], "low")
