"""Tables as they are, in every learner."""

import numpy as np
import pandas as pd
import pytest

from tests.shared.estimators import (
    answers,
    every_classifier,
    every_estimator,
    every_predictor,
    fit,
    scores,
    task,
)


@every_predictor
def test_a_messy_table_is_learnt(name, messy):
    table = task(name, messy)
    assert fit(name, table[:300]).score(table[300:], "target") > 0.55  # chance is 0.4, or 0


@every_predictor
def test_an_unseen_category_is_missing(name, messy):
    table = task(name, messy)
    model = fit(name, table)
    missing = answers(model, table.assign(colour=None))
    pd.testing.assert_frame_equal(answers(model, table.assign(colour="mauve")), missing)


@every_predictor
def test_columns_are_matched_by_name(name, messy):
    table = task(name, messy)
    model = fit(name, table)
    shuffled = table[table.columns[::-1]].assign(extra="x")
    pd.testing.assert_frame_equal(answers(model, shuffled), answers(model, table))
    with pytest.raises(ValueError, match="size"):
        model.predict(table.drop(columns="size"))


@every_predictor
def test_rows_without_a_label_are_left_out(name, messy):
    table = task(name, messy)
    gaps = table.assign(target=table["target"].mask(table.index < 12))
    with pytest.warns(UserWarning, match="12"):
        model = fit(name, gaps)
    pd.testing.assert_frame_equal(answers(model, table), answers(fit(name, table[12:]), table))


@every_predictor
def test_constant_and_empty_columns_have_no_influence(name, messy):
    table = task(name, messy).assign(constant=3.0, empty=np.nan, word="same")
    model = fit(name, table)
    changed = table.assign(constant=-50.0, empty=8.0, word="other")
    np.testing.assert_allclose(scores(model, changed), scores(model, table), atol=1e-5)


@every_predictor
def test_identifiers_are_left_out(name, messy):
    table = task(name, messy)
    with pytest.warns(UserWarning, match="ticket"):
        model = fit(name, table.assign(ticket=[f"T{number}" for number in table.index]))
    assert np.array_equal(model.predict(table.assign(ticket="T0")), fit(name, table).predict(table))


@every_predictor
@pytest.mark.parametrize(("factor", "offset"), [(1e-12, 0.0), (1.0, 1e12)])
def test_units_and_offsets_change_no_accuracy(name, messy, factor, offset):
    table = task(name, messy)
    table[["size", "noise"]] = (table[["size", "noise"]] * 10).round()  # exact beside 1e12
    moved = table.copy()
    moved[["size", "noise"]] = table[["size", "noise"]] * factor + offset
    expected = fit(name, table[:300]).score(table[300:], "target")
    assert fit(name, moved[:300]).score(moved[300:], "target") == pytest.approx(expected, abs=0.021)


@every_classifier
@pytest.mark.parametrize(
    "labels",
    [
        [7, -2, 40],
        ["größe", "小", "=1"],
        list(pd.date_range("2020-01-01", periods=3)),
        [True, False],
    ],
    ids=["numbers", "text", "dates", "booleans"],
)
def test_any_label_type(name, labels):
    codes = np.arange(90) % len(labels)
    table = pd.DataFrame(
        {"x": codes * 10.0 + np.arange(90) / 90, "target": pd.Series(labels)[codes].array}
    )
    assert fit(name, table).predict_table(table)["correct"].mean() > 0.9


@every_predictor
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("case", ["one row", "one class", "a one-row class", "duplicates"])
def test_degenerate_tables_work_or_say_why_not(name, messy, case):
    table = task(name, messy)[:60]
    first = table["target"].iloc[0]
    table = {
        "one row": table[:1],
        "one class": table.assign(target=first),
        "a one-row class": pd.concat([table[:1], table[table["target"] != first]]),
        "duplicates": pd.concat([table[:20]] * 3),  # of rows and of the index
    }[case]
    try:
        result = fit(name, table).predict_table(table)
    except ValueError as error:
        refusal = str(error)
    else:
        assert result.index.equals(table.index)
        assert result["predicted"].notna().all()
        return
    assert case != "duplicates"
    assert any(word in refusal for word in ("row", "class", "sample", "column")), refusal


@every_estimator
def test_bad_tables_are_refused_and_the_model_is_kept(name, messy):
    table = task(name, messy)
    model = fit(name, table)
    before = answers(model, table)
    infinite = table.assign(noise=table["noise"].mask(table.index == 5, np.inf))
    for bad, cause in [(infinite, "noise"), (table[:0], "no rows"), (table[["size"]], "target")]:
        with pytest.raises(ValueError, match=cause):
            model.fit(bad, "target")
    pd.testing.assert_frame_equal(answers(model, table), before)


@every_classifier
def test_fractional_labels_are_refused(name, messy):
    with pytest.raises(ValueError, match=r"continuous|fraction"):
        fit(name, messy.drop(columns="target").rename(columns={"amount": "target"}))
