import json
import socket
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import ProxyHandler, Request, build_opener

import dask
import dask.dataframe as dd
import numpy as np
import pytest
from click.testing import CliRunner

import dclassify as dc
from dclassify.cli import main


def call(url, body=None):
    data = None if body is None else json.dumps(body).encode()
    request = Request(url, data, {"Content-Type": "application/json"})
    try:
        with build_opener(ProxyHandler({})).open(request) as response:
            return response.status, json.load(response)
    except HTTPError as error:
        with error:
            return error.code, json.load(error)


@pytest.fixture
def table(messy):
    return messy.drop(columns="amount")


@pytest.fixture
def explorer(table):
    with dc.Explorer(dc.DecisionTreeClassifier(), table, "target") as explorer:
        yield explorer


def test_every_address_needs_this_runs_token(explorer, table):
    address = urlsplit(explorer.url)
    assert address.hostname == "127.0.0.1"
    with dc.Explorer(dc.DecisionTreeClassifier(), table, "target") as other:
        for prefix in ("/", urlsplit(other.url).path, "/%C3%A9/"):
            root = f"http://{address.netloc}{prefix}"
            assert {call(root + path)[0] for path in ("", "state", "static/tree.js")} == {403}
            assert call(root + "edit/grow", {"version": 0})[0] == 403
    assert call(explorer.url + "state")[1]["leaves"] == 1


def test_an_edit_from_an_outdated_tab_is_refused(explorer):
    assert call(explorer.url + "edit/split", {"version": 0, "node": 0})[1]["leaves"] == 2
    assert call(explorer.url + "edit/cut", {"version": 0, "node": 0})[0] == 409
    assert explorer.model.get_n_leaves() == 2


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        ("edit/close", {}, 404),
        ("edit/cut", {}, 400),
        ("edit/cut", {"node": "x"}, 400),
        ("edit/prune", {"ccp_alpha": None}, 400),
        ("view/profile", {"node": 0, "column": "absent"}, 400),
        ("save", {}, 404),
    ],
)
def test_a_bad_request_is_explained(path, body, status, explorer):
    found, answer = call(explorer.url + path, {"version": 0, **body})
    assert (found, list(answer)) == (status, ["error"])


def test_a_port_in_use_is_named_and_closing_frees_it(explorer, table):
    port = urlsplit(explorer.url).port
    with pytest.raises(OSError, match=f"Port {port} is in use"):
        dc.Explorer(dc.DecisionTreeClassifier(), table, "target", port=port)
    explorer.close()
    socket.create_server(("127.0.0.1", port)).close()


def test_a_cluster_gives_the_same_answers(table, on_cluster, small_blocks):
    def answers(data):
        model = dc.DecisionTreeClassifier(random_state=0)
        with dc.Explorer(model, data, "target", holdout=0.2) as explorer:
            return [
                call(explorer.url + "edit/grow", {"version": 0, "max_depth": 2}),
                call(explorer.url + "view/candidates", {"version": 1, "node": 2}),
                call(explorer.url + "view/profile", {"version": 1, "node": 2, "column": "day"}),
                call(explorer.url + "view/pruning", {"version": 1}),
            ]

    expected = answers(table)
    assert {status for status, _ in expected} == {200}
    with on_cluster(), dask.config.set({"dclassify.strategy": "partition"}):
        assert answers(dd.from_pandas(table, npartitions=3)) == expected


@pytest.mark.parametrize(
    ("line", "saved"),
    [
        ("explore tree t.csv --target amount --target noise --holdout 0.2", "tree.dcm"),
        ("explore two.dcm t.csv --test t.csv", "two-edited.dcm"),
    ],
)
def test_the_command_serves_saves_and_finishes(line, saved, messy, tmp_path, monkeypatch):
    def visit(url):
        assert call(url + "edit/split", {"version": 0, "node": 0, "column": "size"})[0] == 200
        assert call(url + "save", {"version": 1})[1]["isSaved"]
        call(url + "finish", {})

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("webbrowser.open", visit)
    messy.to_csv("t.csv", index=False)
    train = "train t.csv --target amount --target noise --model tree --set distance=manhattan"
    for each in (f"{train} --set max_depth=2 --out two.dcm", line):
        result = CliRunner().invoke(main, each.split())
        assert result.exit_code == 0, result.stderr
    assert "http://127.0.0.1:" in result.stdout
    model = dc.load(saved)
    assert (model.get_n_leaves(), model.predict(messy).shape) == (2, (400, 2))


def test_the_command_refuses_other_models(table, tmp_path):
    model = dc.BaggingClassifier(n_estimators=2).fit(table, "target")
    dc.save(model, tmp_path / "bag.dcm")
    result = CliRunner().invoke(main, ["explore", str(tmp_path / "bag.dcm"), "t.csv"])
    assert "trees and Bayes networks, not a BaggingClassifier" in result.stderr


def test_a_network_without_a_column_keeps_the_evidence_of_the_other_columns_gaps(table):
    table = table.assign(note=table["noise"].where(table["target"] != "low") + 1)
    with dc.Explorer(dc.NaiveBayesClassifier(links=None), table, "target") as explorer:
        state = call(explorer.url + "edit/leave_out", {"version": 0, "column": "size"})[1]
        assert call(explorer.url + "view/table", {"version": 1, "column": "note"})[0] == 200
        link = {"version": 1, "first": "size", "second": "note"}
        assert "left out" in call(explorer.url + "edit/link", link)[1]["error"]
    rest = table.drop(columns="size")
    fresh = dc.NaiveBayesClassifier(links=None).fit(rest, "target")
    assert len(fresh.network_.gaps)
    np.testing.assert_allclose(explorer.model.predict_proba(rest), fresh.predict_proba(rest))
    assert state["measures"]["training"]["accuracy"] == pytest.approx(fresh.score(rest, "target"))


def test_a_tree_of_many_classes_is_shown_and_edited(tmp_path):
    X, y = np.arange(400)[:, None] * [1.0, -0.5] % 101, np.arange(400) % 100
    with dc.Explorer(dc.DecisionTreeClassifier(max_depth=3).fit(X, y), X, y) as explorer:
        edits = {"grow": {"node": 1}, "leave_out": {"column": "x1"}, "prune": {"ccp_alpha": 1e-3}}
        for version, (name, arguments) in enumerate(edits.items()):
            for view in ("family", "candidates"):
                assert call(f"{explorer.url}view/{view}", {"version": version, "node": 0})[0] == 200
            assert call(f"{explorer.url}edit/{name}", {"version": version, **arguments})[0] == 200
    explorer.model.to_image(tmp_path / "tree.svg", max_depth=1)
    assert "all rows" in (tmp_path / "tree.svg").read_text()
