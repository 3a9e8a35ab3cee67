import numpy as np
import pandas as pd
import pytest

from tests.shared.estimators import (
    answers,
    every_classifier,
    every_estimator,
    every_predictor,
    fit,
    make,
    scores,
    task,
)
from tests.shared.weight_exceptions import NOT_LIKE_REPEATS


@every_predictor
def test_whole_weights_are_repeated_rows(name, messy):
    if name in NOT_LIKE_REPEATS:
        pytest.skip(NOT_LIKE_REPEATS[name])
    table = task(name, messy)
    counts = np.random.default_rng(1).integers(1, 4, len(table))
    # Calibration holds rows out, which parts the copies of a row.
    settings = {"calibration": None} if name == "BoostingClassifier" else {}
    weighted = scores(fit(name, table, counts, **settings), table)
    repeated = scores(fit(name, table.loc[table.index.repeat(counts)][::-1], **settings), table)
    np.testing.assert_allclose(weighted, repeated, atol=1e-7 * np.abs(repeated).max())


@every_predictor
def test_equal_weights_give_the_unweighted_model(name, messy):
    table = task(name, messy)[:150]
    expected = answers(fit(name, table), table)
    for weight in (1 / len(table), 500.0):
        model = fit(name, table, np.full(len(table), weight))
        pd.testing.assert_frame_equal(answers(model, table), expected)


@every_predictor
def test_the_unit_of_unequal_weights_does_not_matter(name, messy):
    table = task(name, messy)[:150]
    weights = np.random.default_rng(1).uniform(0.2, 5, len(table))
    small, large = (fit(name, table, weights * unit) for unit in (2.0**-40, 2.0**40))
    pd.testing.assert_frame_equal(answers(small, table), answers(large, table))


@every_classifier
def test_a_heavier_class_is_found_more_often(name):
    if name == "NuSVC":
        pytest.skip("nu is refused when one class has less than half of nu as its share")
    if name == "ThresholdClassifier":
        pytest.skip("its default measure, balanced accuracy, counts every class alike")
    random = np.random.default_rng(0)
    X = random.normal(size=(3500, 4))
    y = X[:, 0] + X[:, 1] + 1.5 * random.normal(size=len(X)) > 1
    recalls = [
        make(name)
        .fit(X[:500], y[:500], np.where(y[:500], weight, 1))
        .predict(X[500:])[y[500:]]
        .mean()
        for weight in (0.1, 1, 100)
    ]
    assert recalls[0] < recalls[1] < recalls[2]


@every_estimator
def test_a_row_of_zero_weight_is_absent(name, messy):
    table = task(name, messy)
    kept = np.arange(len(table)) % 4 > 0
    with_zeros = fit(name, table.assign(weight=kept * 1.0), "weight")
    pd.testing.assert_frame_equal(
        answers(with_zeros, table), answers(fit(name, table[kept]), table)
    )


@every_classifier
def test_a_class_of_zero_weight_keeps_its_column(name, messy):
    table = task(name, messy)
    model = fit(name, table, (table["target"] != "mid") * 1.0)
    assert model.classes_.tolist() == ["low", "mid", "top"]
    assert any(column.endswith("_mid") for column in answers(model, table))
    assert set(model.predict(table)) == {"low", "top"}


@every_classifier
def test_class_weights_are_row_weights(name, messy):
    if name in ("Sweep", "ThresholdClassifier"):
        pytest.skip("the models inside it take the class weights")
    table = task(name, messy)
    by_class = fit(name, table, class_weight={"mid": 4.0})
    by_row = fit(name, table, np.where(table["target"] == "mid", 4.0, 1.0))
    assert (by_class.predict(table) == by_row.predict(table)).mean() > 0.97
    plain = fit(name, table)
    if name == "BoostingClassifier":
        # The weights are where boosting starts. Later rounds fit the light training rows too.
        assert np.array_equal(by_class.predict(table), by_row.predict(table))
        first, plain_first = (model.estimators_[0].predict(table) for model in (by_class, plain))
        assert (first == "mid").sum() > (plain_first == "mid").sum()
    else:
        assert (by_class.predict(table) == "mid").sum() >= (plain.predict(table) == "mid").sum()


@every_estimator
@pytest.mark.parametrize("bad", [-1.0, np.nan, np.inf])
def test_bad_weights_are_refused(name, messy, bad):
    weights = np.ones(len(messy))
    weights[7] = bad
    with pytest.raises(ValueError, match="weight"):
        fit(name, task(name, messy), weights)
