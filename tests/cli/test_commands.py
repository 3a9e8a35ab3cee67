import io
import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from distributed import Client

import dclassify as dc
from dclassify.cli.shared.models import parse_setting

TRAIN = "train people.csv --target label --model tree --out m.dcm"


def table(result):
    return pd.read_csv(io.StringIO(result.stdout))


def test_help_loads_no_numerical_library():
    script = (
        "import sys; from dclassify.cli import main; main(['--help'], standalone_mode=False);"
        "print({'numpy', 'pandas', 'dask', 'pyarrow'} & set(sys.modules))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert all(name in printed for name in ["train", "predict", "evaluate", "cv", "describe"])
    assert printed.endswith("set()\n")


def test_training_gives_the_model_that_python_gives(run, people):
    run(
        "train people.csv --target LABEL --weight age --model bagging --base tree --seed 3 "
        "--set n_estimators=4 --set estimator__max_depth=2 --out m.dcm"
    )
    model = dc.BaggingClassifier(n_estimators=4, random_state=3).set_params(estimator__max_depth=2)
    model.fit(people, "label", sample_weight="age")
    assert (dc.load("m.dcm").predict_proba(people) == model.predict_proba(people)).all()


@pytest.mark.parametrize("base", ["", "--base tree"])
def test_an_ensemble_s_usual_member_can_be_set_and_keeps_its_depth(run, base):
    run(
        f"train people.csv --target label --model boosting {base} --set n_estimators=2 "
        "--set estimator__min_samples_leaf=5 --out m.dcm"
    )
    member = dc.load("m.dcm").estimators_[0]
    assert member.min_samples_leaf == 5
    assert member.max_depth is not None


def test_a_cluster_trains_and_predicts_as_threads_do(run, on_cluster):
    train = "train people.csv --target label --set n_estimators=4"
    with on_cluster():
        client = Client.current()
    Path("key.pem").write_text(client.security.tls_client_cert + client.security.tls_client_key)
    joined = f"--scheduler {client.scheduler.address} --tls-ca-file key.pem --tls-cert key.pem"
    run(f"{train} --out here.dcm")
    run(f"{train} {joined} --strategy partition --out there.dcm")
    here = run("predict here.dcm people.csv").stdout
    assert run(f"predict there.dcm people.csv {joined}").stdout == here


def test_columns_can_be_listed_with_commas(run, people):
    people.assign(**{"a,b": 1}).to_csv("people.csv", index=False)
    run(f"{TRAIN} --ignore 'income, ZIP' --ignore a,b")
    assert dc.load("m.dcm").schema_.inputs == ("age",)
    assert list(table(run("predict m.dcm people.csv --keep zip,age")))[:2] == ["zip", "age"]


def test_a_target_that_numbers_the_rows_or_is_empty_is_refused(run, refusal, people):
    people.assign(id=range(220, 100, -1), label=None).to_csv("people.csv", index=False)
    assert "'label' is empty in every row" in refusal(TRAIN)
    assert "like an identifier" in refusal(TRAIN.replace("label", "id"))
    run(TRAIN.replace("label", "id --task regression"))


def test_continued_training_equals_training_at_once(run):
    start = "train people.csv --target label --model bagging --base tree"
    run(f"{start} --set n_estimators=5 --out whole.dcm")
    run(f"{start} --set n_estimators=2 --out m.dcm")
    run("train people.csv --continue m.dcm --set n_estimators=5 --out m.dcm")
    assert run("predict m.dcm people.csv").stdout == run("predict whole.dcm people.csv").stdout


@pytest.mark.parametrize(
    ("flags", "said", "model"),
    [
        ("--target income", "Task: regression", "DecisionTreeRegressor"),
        ("--target zip --numeric zip", "Task: classification", "DecisionTreeClassifier"),
        ("--target zip --numeric zip --task regression", "", "DecisionTreeRegressor"),
        ("--target age --target income", "Task: regression", "DecisionTreeRegressor"),
    ],
)
def test_the_task_follows_the_target_and_is_announced(run, flags, said, model):
    assert said in run(f"train people.csv {flags} --model tree --out m.dcm").stderr
    assert type(dc.load("m.dcm")).__name__ == model


def test_a_file_that_went_through_a_spreadsheet_is_predicted_alike(run, people):
    run(TRAIN)
    resaved = people.iloc[:, ::-1].astype({"zip": int}).rename(columns=str.upper)
    Path("new.csv").write_text("Export\n\n" + resaved.to_csv(index=False, sep=";", decimal=","))
    result = table(run("predict m.dcm new.csv --keep age"))
    assert result["predicted"].tolist() == people["label"].tolist()
    assert result["age"].tolist() == people["age"].tolist()
    assert result["correct"].all()


@pytest.mark.parametrize("name", ["result.csv", "result.parquet", "result.xlsx"])
def test_results_are_written_in_each_format(run, people, name):
    run(TRAIN)
    assert "120 rows" in run(f"predict m.dcm people.csv --keep zip --out {name}").stderr
    result = dc.read_table(name).compute()
    assert result[["zip", "predicted"]].values.tolist() == people[["zip", "label"]].values.tolist()


def test_unmatched_reaches_the_trees_of_an_ensemble(run):
    every_column = "--base tree --set estimator__max_features=none"
    run(f"train people.csv --target label {every_column} --set n_estimators=3 --out m.dcm")
    Path("new.csv").write_text("age,income,zip\n20,30000.5,99999\n")
    usual, stopped = (
        run(f"predict m.dcm new.csv {flag}") for flag in ("", "--unmatched undecided")
    )
    assert table(usual)["predicted"].notna().all()
    assert table(stopped)["predicted"].isna().all()


def test_evaluate_prints_measures_and_writes_a_report(run, people):
    run(TRAIN)
    people.loc[:11, "label"] = people["label"].map({"yes": "no", "no": "yes"})
    people.rename(columns={"label": "truth"}).to_csv("test.csv", index=False)
    result = run("evaluate m.dcm test.csv --target truth --json --report report.xlsx")
    assert json.loads(result.stdout)["measures"]["accuracy"] == pytest.approx(0.9)
    assert len(openpyxl.load_workbook("report.xlsx").sheetnames) > 1
    assert "accuracy" in run("evaluate m.dcm people.csv").stdout.lower()


def test_cv_reports_each_fold_and_their_mean(run):
    line = "cv people.csv --target label --model tree --folds 3 --scoring accuracy"
    result = json.loads(run(f"{line} --json --report cv.xlsx").stdout)
    scores = [fold["accuracy"] for fold in result["folds"]]
    assert len(scores) == 3
    assert result["mean"]["accuracy"] == pytest.approx(sum(scores) / 3)
    assert min(scores) > 0.85
    assert "Folds" in openpyxl.load_workbook("cv.xlsx").sheetnames
    assert f"{sum(scores) / 3:.4f}" in run(line).stdout


def test_describe_shows_how_a_table_was_understood(run):
    Path("t.csv").write_text("Title\nx;zip;day\n1,5;007;31/01/2024\n?;012;01/02/2024\n")
    result = json.loads(run("describe t.csv --json").stdout)
    assert (result["rows"], result["separator"], result["header"]) == (2, "';'", "row 2")
    assert [list(column.values()) for column in result["columns"]] == [
        ["x", "number", 1, "1.5 to 1.5", "decimal comma"],
        ["zip", "category", 0, "'007', '012'", "codes with leading zeros"],
        ["day", "date", 0, "2024-01-31 to 2024-02-01", "day before month"],
    ]
    assert "decimal comma" in run("describe t.csv").stdout


def test_describe_shows_a_model(run):
    run(TRAIN)
    assert "DecisionTreeClassifier" in run("describe m.dcm").stdout
    Path("m.dcm").rename("model")
    assert json.loads(run("describe model --json").stdout)["classes"] == ["no", "yes"]


def test_describe_says_from_what_a_model_was_trained(run):
    run(TRAIN)
    assert " on people.csv (120 rows) by dclassify " in run("describe m.dcm").stdout
    assert json.loads(run("describe m.dcm --json").stdout)["provenance"]["source"] == "people.csv"


def test_a_sweep_file_takes_every_reading_flag(run):
    Path("s.toml").write_text(
        'data = "people.csv"\ntarget = "label"\nintegrate = 2\n[folds]\nn_folds = 2\n'
        '[read]\nfilters = "age>=30"\ncolumns = ["age", "label"]\nquote = "double"\n'
        '[[candidates]]\nmodel = "tree"\ngrid = { max_depth = [1, 2] }\n'
    )
    run("sweep s.toml --out best.dcm --integrated mix.dcm")
    n_rows = (pd.read_csv("people.csv")["age"] >= 30).sum()
    for name in ("best.dcm", "mix.dcm"):
        schema = dc.load(name).schema_
        assert schema.names == ["age"]
        assert (schema.provenance.source, schema.provenance.n_rows) == ("people.csv", n_rows)


def test_a_warning_is_one_line_on_standard_error(run):
    Path("t.csv").write_text("1.5,a\n2.5,a\n0.5,b\n")
    result = run("describe t.csv")
    assert result.stderr.startswith("Warning: t.csv seems to have no header")
    assert len(result.stderr.splitlines()) == 1


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("trian", "Did you mean 'train'?"),
        (TRAIN.replace("--target", "--traget"), "--target"),
        (TRAIN.replace("label", "lable"), "Did you mean 'label'?"),
        (TRAIN.replace("tree", "tere"), "Did you mean 'tree'?"),
        (TRAIN.replace("people", "peple"), "Did you mean people.csv?"),
        (TRAIN.replace("m.dcm", "people.csv"), "would replace an input"),
        (TRAIN.replace("m.dcm", "absent/m.dcm"), "folder is missing"),
        (TRAIN.replace("m.dcm", "other.csv"), "End it with .dcm"),
        (TRAIN.replace("people.csv", "1.csv 2.csv"), "quotes around a glob"),
        (f"{TRAIN} --model bagging --set estimator=svm", "with --base"),
        ("train people.csv --out m.dcm", "Give --target: one of the columns 'age'"),
        (f"{TRAIN} --set max_dept=2", "Did you mean 'max_depth'?"),
        (f"{TRAIN} --model bagging --base tree --set max_depth=2", "'estimator__max_depth'?"),
        (f"{TRAIN} --model svm --set c=10", "Did you mean 'C'?"),
        (TRAIN + " --set class_weight={yes:5}", "labels in quotes"),
        (TRAIN + " --set class_weight={[1]:5}", "a dict by class"),
        (f"{TRAIN} --set max_depth", "NAME=VALUE"),
        (f"{TRAIN} --set max_depth=deep", "max_depth"),
        (f"{TRAIN} --base tree", "--base is for ensembles"),
        (f"{TRAIN} --workers 2 --scheduler tcp://127.0.0.1:1", "Give one"),
        ("predict people.csv people.csv", "people.csv"),
        ("predict m.dcm people.csv --out result.txt", "End it with one of .csv"),
        ("evaluate m.dcm people.csv --report report.pdf", ".html or .xlsx"),
    ],
)
def test_a_mistake_gets_one_line_with_the_remedy(refusal, line, message):
    assert message in refusal(line)


def test_a_scoring_file_without_a_column_is_refused(run, refusal, people):
    run(TRAIN)
    people.drop(columns="age").to_csv("new.csv", index=False)
    assert "no column 'age'" in refusal("predict m.dcm new.csv")
    assert "is for bagging and boosting" in refusal("train new.csv --continue m.dcm --out n.dcm")


@pytest.mark.parametrize(
    ("text", "value"),
    [("12", 12), ("1e-3", 0.001), ("None", None), ("true", True), ("sqrt", "sqrt"), ("a=b", "a=b")],
)
def test_settings_take_their_natural_type(text, value):
    assert parse_setting(f"name={text}") == ("name", value)


@pytest.mark.parametrize("data", ["months", "'months/*.csv'"])
def test_a_file_of_a_folder_or_glob_is_not_overwritten(run, refusal, people, data):
    Path("months").mkdir()
    people.to_csv("months/may.csv", index=False)
    for _ in range(2):  # a model that lies beside the tables is no input
        run(f"train {data} --target label --model tree --out months/m.dcm")
    assert "replace an input" in refusal(f"predict months/m.dcm {data} --out months/may.csv")


def test_continued_training_drops_no_choice_silently(run, refusal, people):
    run("train people.csv --target label --weight age --set n_estimators=1 --out m.dcm")
    line = "train people.csv --continue m.dcm --set n_estimators=2 --out n.dcm"

    def continued(flags):
        assert "--weight" not in run(f"{line} {flags}").stderr
        return dc.load("n.dcm").predict_proba(people).tolist()

    assert continued("") == continued("--weight age") != continued("--weight=")
    assert "keeps the task" in refusal(f"{line} --task regression")
    unrecorded = dc.load("m.dcm")
    unrecorded.schema_ = replace(unrecorded.schema_, provenance=None)  # as in format 1
    dc.save(unrecorded, "m.dcm")
    assert "('age'), give --weight again" in run(line).stderr


def test_targets_and_measures_can_be_listed_with_commas(run):
    line = "cv people.csv --target age,income --model tree --folds 2 --scoring rmse,mae --json"
    assert {"rmse", "mae"} <= set(json.loads(run(line).stdout)["mean"])


def test_a_label_that_looks_missing_is_a_class_or_is_asked_about(run, refusal, people):
    people.assign(label=["NA"] * 20 + ["yes"] * 100).to_csv("people.csv", index=False)
    assert "(2 classes: 'NA', 'yes')" in run(TRAIN).stdout
    assert "(1 class: 'yes')" in run(f"{TRAIN} --missing NA").stdout
    people.assign(label=["NA", "LOW", "HIGH"] * 40).to_csv("people.csv", index=False)
    assert "--missing NA" in refusal(TRAIN)


def test_rules_can_stay_undecided_but_have_no_nodes(run, refusal):
    run(TRAIN.replace("tree", "rules"))
    Path("new.csv").write_text("age,income,zip\n,,99999\n")
    assert table(run("predict m.dcm new.csv --unmatched undecided"))["predicted"].isna().all()
    assert "is for trees" in refusal("predict m.dcm new.csv --unmatched node")


def test_evaluate_names_what_cannot_be_judged(run, refusal, people):
    run("train people.csv --target label --model tree --out m.dcm")
    assert "the model reads" in refusal("evaluate m.dcm people.csv --target zip")
    dc.save(dc.Birch(max_balls=9).fit(people, "label"), "balls.dcm")
    assert "predicts no target" in refusal("evaluate balls.dcm people.csv")


def test_a_resumed_run_says_so(run):
    line = "train people.csv --target label --model bagging --checkpoint saved --out m.dcm"
    assert "Resuming" not in run(f"{line} --set n_estimators=3").stderr
    assert "Finished members: 3." in run(f"{line} --set n_estimators=5").stderr
