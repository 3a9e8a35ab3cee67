import time

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy.optimize import minimize
from sklearn.datasets import make_classification, make_friedman1
from sklearn.metrics import balanced_accuracy_score, f1_score, log_loss, root_mean_squared_error
from sklearn.model_selection import TimeSeriesSplit

import dclassify as dc
from dclassify.cli import main
from dclassify.ensemble.integration.losses import LogLoss
from dclassify.selection.auto import blend, candidates, estimators, race
from dclassify.selection.auto.candidates import CANDIDATES, Recipe
from dclassify.selection.auto.portfolio import PORTFOLIOS


def classes(n_rows, **options):
    X, y = make_classification(n_rows + 4000, 8, n_informative=5, random_state=0, **options)
    return X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:]


def use_portfolio(monkeypatch, **learners):
    for name, learner in learners.items():
        recipe = learner if isinstance(learner, Recipe) else Recipe(learner, learner)
        monkeypatch.setitem(candidates.CANDIDATES, name, recipe)
    monkeypatch.setattr(estimators.AutoModel, "_portfolio", lambda self: tuple(learners))


@pytest.fixture
def cheap(monkeypatch):
    tree = dc.DecisionTreeClassifier(max_depth=4)
    use_portfolio(monkeypatch, tree=tree, svm=dc.SVC(), bayes=dc.NaiveBayesClassifier())


@pytest.fixture
def fits(monkeypatch):
    """The learners that are fitted, in order."""
    seen, real = [], race.fit_fold
    monkeypatch.setattr(race, "fit_fold", lambda *given: seen.append(given[0]) or real(*given))
    return seen


def test_the_portfolios_name_candidates_that_do_the_task():
    for task, names in PORTFOLIOS.items():
        kind = "classifier" if task == "classification" else "regressor"
        assert all(getattr(CANDIDATES[name], kind)._task == task for name in names)
        assert CANDIDATES[names[0]].most_rows == np.inf


def test_the_classifier_beats_its_first_candidate_and_knows_its_score():
    X, y, X_test, y_test = classes(1500, flip_y=0.05)
    model = dc.AutoClassifier("quick").fit(X, y)
    loss = log_loss(y_test, model.predict_proba(X_test))
    alone = dc.GradientBoostingClassifier(random_state=0).fit(X, y)
    assert loss < log_loss(y_test, alone.predict_proba(X_test))
    assert model.held_out_score_ == pytest.approx(loss, rel=0.15)
    assert model.weights_.sum() == pytest.approx(1)
    assert [len(models) for models in model.estimators_.values()] == [5] * len(model.weights_)


def test_the_regressor_beats_its_first_candidate_and_finds_the_main_columns():
    X, y = make_friedman1(3000, 8, noise=1, random_state=0)
    model = dc.AutoRegressor("quick").fit(X[:800], y[:800])
    alone = dc.GradientBoostingRegressor(random_state=0).fit(X[:800], y[:800])
    errors = [root_mean_squared_error(y[800:], each.predict(X[800:])) for each in (model, alone)]
    assert errors[0] < errors[1]
    assert model.held_out_score_ == pytest.approx(errors[0], rel=0.15)
    assert set(np.argsort(model.feature_importances_)[3:]) == {0, 1, 2, 3, 4}


@pytest.mark.parametrize("cv", [2, dc.Folds(2, time=True)])
def test_workers_give_the_same_model(messy, on_cluster, cv):
    table = messy.drop(columns="amount")
    local = dc.AutoClassifier("quick", cv=cv).fit(table, "target")
    with on_cluster():
        remote = dc.AutoClassifier("quick", cv=cv).fit(table, "target")
    assert np.array_equal(local.predict_proba(table), remote.predict_proba(table))
    assert local.held_out_score_ == remote.held_out_score_


def test_noise_is_not_taken_for_skill(cheap):
    random = np.random.default_rng(0)
    model = dc.AutoClassifier().fit(random.normal(size=(400, 10)), random.integers(0, 2, 400))
    assert model.held_out_score_ > np.log(2) - 0.01
    assert not model.leaks_


def test_the_weights_have_the_least_log_loss():
    random = np.random.default_rng(0)
    actual = random.integers(0, 3, 500)
    logits = 1.5 * np.eye(3)[actual] + random.normal(size=(3, 500, 3)) * [[[1]], [[1.2]], [[1.4]]]
    answers = np.exp(logits) / np.exp(logits).sum(axis=2, keepdims=True)

    def loss(weights):
        return -np.log(weights @ answers[:, np.arange(500), actual]).mean()

    with pytest.raises(StopIteration) as end:
        next(blend.weigh(blend.HeldOut(answers, actual, np.ones(500)), LogLoss()))
    total = {"type": "eq", "fun": lambda weights: weights.sum() - 1}
    best = minimize(loss, np.full(3, 1 / 3), bounds=[(0, 1)] * 3, constraints=total)
    assert loss(end.value.value) == pytest.approx(best.fun, rel=2e-3)


@pytest.mark.parametrize(
    ("name", "measure"), [("f1", f1_score), ("balanced_accuracy", balanced_accuracy_score)]
)
def test_labels_follow_the_measure(cheap, name, measure):
    X, y, X_test, y_test = classes(2000, weights=[0.93], class_sep=0.5)
    usual, tuned = (dc.AutoClassifier(scoring=each).fit(X, y) for each in (None, name))
    assert measure(y_test, tuned.predict(X_test)) > measure(y_test, usual.predict(X_test)) + 0.03
    assert tuned.predict_proba(X_test)[:, 1].mean() == pytest.approx(y_test.mean(), abs=0.02)


def test_a_failing_candidate_is_reported_and_left_out(monkeypatch):
    use_portfolio(monkeypatch, broken=dc.SVC(C=-1), bayes=dc.NaiveBayesClassifier())
    X, y, *_ = classes(200)
    with pytest.warns(UserWarning, match="Left out broken, which failed: ValueError: C must"):
        model = dc.AutoClassifier().fit(X, y)
    assert model.weights_.to_dict() == {"bayes": 1}
    assert model.results_["candidate"].tolist() == ["bayes", "broken"]
    use_portfolio(monkeypatch, broken=dc.SVC(C=-1))
    with pytest.raises(ValueError, match=r"No candidate could be fitted\. broken"):
        dc.AutoClassifier().fit(X, y)


def test_a_large_table_is_screened_on_a_sample(monkeypatch):
    effort = race.Effort(n_candidates=9, n_finalists=2, screening_rows=500, most_rows=15_000)
    monkeypatch.setitem(estimators.EFFORTS, "normal", effort)
    use_portfolio(
        monkeypatch,
        tree=dc.DecisionTreeClassifier(min_samples_leaf=20),
        stump=dc.DecisionTreeClassifier(max_depth=1),
        neighbours=dc.KNeighborsClassifier(15),
        svm=Recipe(dc.SVC(), None, most_rows=1000),
    )
    X, y, *_ = classes(8000)
    results = dc.AutoClassifier().fit(X, y).results_.set_index("candidate")
    assert results["folds"].to_dict() == {"neighbours": 2, "tree": 2, "stump": 1}
    assert results["row_share"].tolist() == [1, 1, 500 / 6400]


def test_a_column_that_gives_the_target_away_is_named(cheap, messy):
    table = messy.drop(columns="amount").sort_values("target", ignore_index=True)
    table["refund"] = table["target"].map({"low": np.nan, "mid": 1.0, "top": 7.5})
    with pytest.warns(UserWarning, match="read off 'refund' alone"):
        model = dc.AutoClassifier().fit(table, "target")
    assert model.leaks_ == ["refund"]
    assert "'refund'" in model.describe()


def test_an_ignored_column_is_not_among_the_main_ones(cheap):
    X, y, *_ = classes(300)
    table = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "serial": range(300), "target": y})
    lines = dc.AutoClassifier().fit(table, "target", ignore=["serial"]).describe().splitlines()
    (main_columns,) = (line for line in lines if line.startswith("Main columns"))
    assert "%" in main_columns
    assert "serial" not in main_columns


def test_repeated_folds_do_not_claim_more_rows_than_the_table_has(cheap):
    X, y, *_ = classes(300)
    model = dc.AutoClassifier(cv=dc.Folds(3, repeats=2)).fit(X, y)
    assert "(from 600 held-out predictions)" in model.describe()


def test_a_checkpoint_resumes_to_the_same_model(cheap, fits, monkeypatch, tmp_path):
    X, y, X_test, _ = classes(300)
    whole = dc.AutoClassifier().fit(X, y)
    counted = race.fit_fold

    def interrupted(*given):
        if len(fits) >= 30 + 8:
            raise KeyboardInterrupt
        return counted(*given)

    monkeypatch.setattr(race, "fit_fold", interrupted)
    with pytest.raises(KeyboardInterrupt):
        dc.AutoClassifier(checkpoint=tmp_path).fit(X, y)
    monkeypatch.setattr(race, "fit_fold", counted)
    n_saved = len(list(tmp_path.glob("fit-*")))
    fits.clear()
    resumed = dc.AutoClassifier(checkpoint=tmp_path).fit(X, y)
    assert 0 < n_saved < 30
    assert len(fits) == 30 - n_saved
    assert np.array_equal(resumed.predict_proba(X_test), whole.predict_proba(X_test))


class Slow(dc.NaiveBayesClassifier):
    model_name = None

    def _learn(self, rows):
        while True:
            time.sleep(0.01)
            yield from rows.totals()


def test_a_time_limit_abandons_what_does_not_finish(monkeypatch):
    use_portfolio(monkeypatch, bayes=dc.NaiveBayesClassifier(), endless=Slow())
    X, y, X_test, y_test = classes(300)
    model = dc.AutoClassifier(time_limit=1).fit(X, y)
    assert model.weights_.to_dict() == {"bayes": 1}
    assert model.score(X_test, y_test) > 0.7
    assert "another run" in model.describe()


def test_groups_stay_in_their_folds(cheap):
    random = np.random.default_rng(0)
    patients = pd.DataFrame(random.normal(size=(60, 4))).add_prefix("x")
    patients = patients.assign(patient=range(60), target=random.integers(0, 2, 60))
    visits = patients.loc[patients.index.repeat(8)].reset_index(drop=True)
    model = dc.AutoClassifier(cv=dc.Folds(groups="patient")).fit(visits, "target")
    assert model.held_out_score_ > 0.6
    assert "patient" not in model.columns_.index


@pytest.mark.filterwarnings("ignore:The target can be read")
@pytest.mark.parametrize("cv", [dc.Folds(time=True), TimeSeriesSplit(3)])
def test_folds_in_time_give_a_model_of_the_newest_rows_too(cv, monkeypatch, tmp_path):
    use_portfolio(monkeypatch, tree=dc.DecisionTreeRegressor())
    rate = np.repeat(np.arange(12.0), 20)[:, None]
    model = dc.AutoRegressor(cv=cv, checkpoint=tmp_path).fit(rate, 10 * rate[:, 0])
    assert model.predict([[3.0], [11.0]]) == pytest.approx([30, 110])
    assert model.held_out_score_ > 10
    monkeypatch.setattr(race, "fit_whole", None)
    assert model.fit(rate, 10 * rate[:, 0]).predict([[11.0]]) == pytest.approx([110])


@pytest.mark.filterwarnings("ignore:The target can be read")
def test_a_member_that_cannot_be_refitted_keeps_its_newest_fold(monkeypatch):
    use_portfolio(monkeypatch, tree=dc.DecisionTreeRegressor())
    broken, real = dc.DecisionTreeRegressor(max_depth=-1), race.fit_whole
    monkeypatch.setattr(race, "fit_whole", lambda _, rows: real(broken, rows))
    rate = np.repeat(np.arange(12.0), 20)[:, None]
    with pytest.warns(UserWarning, match="tree keeps a fold's model"):
        model = dc.AutoRegressor(cv=dc.Folds(time=True)).fit(rate, 10 * rate[:, 0])
    assert model.predict([[11.0]]) == pytest.approx([90])


def test_a_small_table_gets_the_whole_time_limit(cheap, monkeypatch):
    deadlines, real = [], race.before
    monkeypatch.setattr(race, "before", lambda end, job: deadlines.append(end) or real(end, job))
    dc.AutoClassifier(time_limit=10_000).fit(*classes(100)[:2])
    assert deadlines[-1] - time.time() > 8_000


def test_a_leak_is_found_in_a_target_with_a_long_tail(monkeypatch):
    use_portfolio(monkeypatch, tree=dc.DecisionTreeRegressor(max_depth=2))
    random = np.random.default_rng(0)
    claims = pd.DataFrame({"age": random.normal(size=500), "cost": random.lognormal(5, 2.5, 500)})
    claims["tax"] = 0.2 * claims["cost"]
    with pytest.warns(UserWarning, match="read off 'tax' alone"):
        report = dc.report.model_report(dc.AutoRegressor().fit(claims, "cost"))
    assert "'tax'" in report.notes[0]
    assert "RMSE, held out" in report.headlines


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"effort": "all"}, "effort"),
        ({"effort": "best", "time_limit": 5}, "not both"),
        ({"time_limit": 0}, "time_limit"),
        ({"scoring": ["f1", "accuracy"]}, "one measure"),
    ],
)
def test_bad_parameters_are_refused(parameters, message):
    with pytest.raises(ValueError, match=message):
        dc.AutoClassifier(**parameters).fit([[0], [1]], [0, 1])


def test_a_measure_of_intervals_is_refused():
    with pytest.raises(ValueError, match="IntervalRegressor"):
        dc.AutoRegressor(scoring="coverage").fit([[0], [1]], [0, 1])


@pytest.mark.parametrize("choice", ["auto", "calibrated --base auto --set cv=2"])
def test_the_command_keeps_groups_in_their_folds(choice, tmp_path, monkeypatch):
    use_portfolio(monkeypatch, neighbours=dc.KNeighborsClassifier(3))
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    customers = pd.DataFrame(random.normal(size=(60, 4))).add_prefix("x")
    customers = customers.assign(customer=range(60), target=random.choice(["bad", "good"], 60))
    customers.loc[customers.index.repeat(8)].to_csv("loans.csv", index=False)
    command = f"train loans.csv --target target --groups customer --model {choice}"
    result = CliRunner().invoke(main, command.split())
    assert result.exit_code == 0, result.output
    model = dc.load("loans.dcm")
    assert getattr(model, "estimator_", model).held_out_score_ > 0.6
    assert model.cv.groups == "customer"
    assert model.predict_proba(customers.drop(columns="customer")).max() < 0.9


def test_the_command_gives_a_model_and_its_report(messy, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    messy.drop(columns="amount").to_csv("data.csv", index=False)
    command = "train data.csv --target target --model auto --set effort=quick --report r.html"
    result = CliRunner().invoke(main, command.split())
    assert result.exit_code == 0, result.output
    model, page = dc.load("data.dcm"), (tmp_path / "r.html").read_text()
    assert f"{model.held_out_score_:.4g}" in page
    assert all(name in page for name in [*model.results_["candidate"], "Leaderboard", "colour"])
