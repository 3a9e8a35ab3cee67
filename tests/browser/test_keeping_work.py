"""No edit is lost, repeated or applied to another model than the one that the page shows."""

import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import dclassify as dc


@pytest.fixture
def table(messy):
    return messy[["size", "noise", "colour", "target"]]


@pytest.fixture
def bare_root(table, tmp_path):
    model = dc.DecisionTreeClassifier(random_state=0)
    with dc.Explorer(model, table, "target", out=tmp_path / "tree.dcm") as explorer:
        yield explorer


def test_two_explorers_do_not_save_over_each_other(sized_tab, bare_root, table, tmp_path):
    tab, out = sized_tab, tmp_path / "tree.dcm"
    with dc.Explorer(dc.DecisionTreeClassifier(), table, "target", out=out) as second:
        tab.open(bare_root.url)
        tab.click("#save")
        tab.open(second.url)
        tab.press("s", "Control+s")
        assert "tree-2.dcm, because another program" in tab.texts("#message")[0]
        tab.press("ArrowDown", "s", "Control+s")
    leaves = {path.name: dc.load(path).get_n_leaves() for path in tmp_path.iterdir()}
    assert leaves == {"tree.dcm": 1, "tree-2.dcm": 3}


def test_ctrl_c_in_the_terminal_keeps_the_edits(tab, table, tmp_path):
    table.to_parquet(tmp_path / "t.parquet")
    line = "-m dclassify explore tree t.parquet --target target --no-browser"
    with subprocess.Popen(
        [sys.executable, *line.split()],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        text=True,
        # A test run in the background ignores SIGINT, and its children would too.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            tab.open(process.stdout.readline().split()[-1])
            tab.press("s")
        finally:
            process.send_signal(signal.SIGINT)
        assert process.stdout.read() == "Saved the last edits as tree.dcm\n"
    assert dc.load(tmp_path / "tree.dcm").get_n_leaves() == 2


def test_rows_that_may_have_trained_the_model_are_not_called_held_out(sized_tab, table):
    tab, model = sized_tab, dc.DecisionTreeClassifier()
    with dc.Explorer(model, table, "target", holdout=0.2) as explorer:
        tab.open(explorer.url)
        assert "held-out error" in tab.texts("#figures dt")
        assert tab.page.is_hidden("#caution")
    for options in ({"holdout": 0.2}, {"test": table[::-1]}):
        with dc.Explorer(model.fit(table, "target"), table, **options) as explorer:
            tab.open(explorer.url)
            assert "held" not in tab.page.inner_text("body")
            assert "no fair test" in tab.page.inner_text("#caution")
            assert tab.page.is_hidden("#least-error")


def test_an_outdated_tab_gets_a_notice_instead_of_another_tree(sized_tab, bare_root, second_tab):
    tab, downloads = sized_tab, []
    second_tab.page.on("download", lambda download: downloads.append(download))
    for each in (tab, second_tab):
        each.open(bare_root.url)
    tab.press("s")
    second_tab.click("button:text-is('Download')")
    second_tab.click("[data-file='tree.txt']")
    assert "changed in another tab" in second_tab.texts("#message")[0]
    assert (downloads, second_tab.figure("leaves")) == ([], "2")
    assert second_tab.download("tree.txt").path().read_text().count("*") == 2


def test_each_move_of_the_slider_can_be_undone(sized_tab, bare_root):
    tab = sized_tab
    tab.open(bare_root.url)
    tab.press("g")
    sizes, whole = [tab.figure("leaves")], tab.page.input_value("#slider")
    for stop in ("1", "3", whole, "0"):
        tab.page.locator("#slider").fill(stop)
        tab.settle()
        sizes.append(tab.figure("leaves"))
    assert len(set(sizes)) == 4
    for size in sizes[-2::-1]:
        tab.press("Control+z")  # with the focus still on the slider
        assert tab.figure("leaves") == tab.texts("#stop dd")[0] == size


def test_what_is_asked_during_an_edit_waits_its_turn(sized_tab, bare_root, tmp_path):
    tab, keyboard = sized_tab, sized_tab.page.keyboard
    tab.open(bare_root.url)
    with bare_root._page.lock:  # so that the first edit lasts until all the keys are pressed
        for key in ("s", "ArrowDown", "s", "ArrowDown", "s"):
            keyboard.press(key)
        tab.page.focus("[name=max_depth]")
        keyboard.press("Control+z")
        keyboard.press("Control+s")
    tab.settle()
    assert tab.page.get_attribute("#redo", "title").startswith("Split node")
    saved = dc.load(tmp_path / "tree.dcm")
    assert (tab.figure("leaves"), saved.get_n_leaves(), saved.get_depth()) == ("3", 3, 2)


def test_one_click_or_a_double_click_removes_one_link(sized_tab):
    tab, random = sized_tab, np.random.default_rng(0)
    table = pd.DataFrame(random.choice(["p", "q"], (80, 6)), columns=[*"abcde", "y"])
    model = dc.NaiveBayesClassifier([("a", each) for each in "bcde"]).fit(table, "y")
    with dc.Explorer(model, table) as explorer:
        tab.open(explorer.url)
        children = [child for _, child in explorer.model.linked_pairs_]
        # The lines to the lower children could pass over this point, just above c's turning.
        (line,) = tab.boxes("[data-child=c] .reach")
        tab.page.mouse.click(line["left"] + 5, line["bottom"] - 15)
        tab.settle()
        children.remove("c")
        assert [child for _, child in explorer.model.linked_pairs_] == children
        tab.page.locator("#pairs .linked button").first.dblclick(delay=150)
        tab.settle()
        assert (tab.figure("links"), len(explorer._page.state()["done"])) == ("2", 2)
