"""Reports, read in wide and narrow windows."""

import numpy as np
import pandas as pd
import pytest

import dclassify as dc
from dclassify.report import cross_validation_report, model_report, sweep_report
from tests.evaluation.given import GivenScores, scored_table

AWKWARD = ["$5 to $10", "<b>bold</b> & co", "=1+1", "_low", "東京"]
LONG = [f"Customer complaint about the delivery of parcel type {n} to a home" for n in range(10)]
JAPANESE = [f"東京都\u3000千代田区丸の内の第{n}営業所からの問い合わせ" for n in "一二三四五六七"]

SMALLEST_TEXT = """(texts) => Math.min(...texts.map((text) =>
    parseFloat(getComputedStyle(text).fontSize) * text.ownerSVGElement.getScreenCTM().a))"""


@pytest.fixture
def show(tab, tmp_path):
    def show(report):
        report.to_html(tmp_path / "report.html")
        tab.open((tmp_path / "report.html").as_uri())

    return show


def evaluation_of(classes, target="y"):
    frame = scored_table(classes).rename(columns={"y": target})
    return dc.evaluate(GivenScores().fit(classes, target), frame)


def assert_readable(tab):
    assert not tab.overflowing("html, figure")
    assert 10 <= tab.page.locator("svg:visible text").evaluate_all(SMALLEST_TEXT) < 20
    assert tab.page.locator(".more:visible").count() == len(tab.overflowing(".scroll"))


def test_the_page_works_offline_and_labels_stay_text(tab, show):
    evaluation, page = evaluation_of(AWKWARD, "<u>y</u>"), tab.page
    show(evaluation)
    assert page.locator("b, u").count() == 0
    assert "<u>y</u>" in page.inner_text("h1")
    assert tab.texts(".matrix:visible tbody th") == AWKWARD
    corner = page.locator(".matrix:visible td").first
    assert corner.inner_text() == f"{evaluation.confusion.iat[0, 0]:.0f}"
    page.click("label:has-text('Share of actual')")
    assert corner.inner_text() == f"{evaluation.recall.iat[0, 0]:.0%}"

    page.locator(".legend button").nth(1).click()
    assert (page.locator(".picked").count(), page.locator(".faded").count()) == (5, 20)
    classes = page.locator("section:has(h2:text-is('Classes'))")
    classes.locator("th:has-text('Recall')").press("Enter")
    assert classes.locator("tbody th").first.inner_text() == evaluation.per_class["recall"].idxmin()


@pytest.mark.parametrize(
    "classes", [LONG, JAPANESE, JAPANESE[:5]], ids=["long", "Japanese", "five"]
)
def test_long_labels_stay_distinct_and_the_confusion_table_is_whole(classes, tab, show):
    show(evaluation_of(classes))
    for _ in tab.each_width():
        assert_readable(tab)
        tab.screenshot(f"evaluation-{len(classes)}")
        assert not tab.overflowing(".panel .scroll")
    for place in (".matrix:visible tbody th", ".matrix:visible thead th[title]", ".legend button"):
        assert len(set(tab.texts(place))) == len(classes)
    assert "\\u3000" not in tab.page.inner_text("body")
    heading = tab.page.locator(".matrix:visible thead span").last
    assert heading.evaluate("(each) => getComputedStyle(each).rotate") == "none"


def test_a_table_that_is_too_wide_scrolls_under_its_row_labels(tab, tmp_path):
    classes = [f"{label} ({n})" for label in LONG for n in range(5)]
    report = evaluation_of(classes).report()
    report.sections[1:] = []  # the curves of fifty classes are slow to draw
    report.to_html(tmp_path / "report.html")
    tab.open((tmp_path / "report.html").as_uri())
    for width in tab.each_width():
        assert tab.page.locator(".more:visible").count() == 1
        tab.page.locator(".scroll:visible").evaluate("(each) => (each.scrollLeft = 9999)")
        label, *_, last = tab.boxes(".matrix tbody tr:first-child > *")
        assert 0 < label["left"] < label["right"] < last["left"] < last["right"] < width


def test_a_halving_sweep_is_explained_and_its_candidates_stay_distinct(tab, show):
    names = [
        f"bagging(estimator__criterion='entropy', estimator__max_depth={depth}, "
        f"estimator__min_samples_leaf={leaf}, n_estimators=100, random_state=0)"
        for depth in (4, 8)
        for leaf in (1, 20)
    ]
    scores = {"score": [0.9, 0.8, 0.85, 0.6], "std": 0.01, "row_share": [1, 1, 1 / 3, 1 / 9]}
    show(sweep_report(pd.DataFrame({"candidate": names, **scores}), "accuracy"))
    for _ in tab.each_width():
        assert_readable(tab)
        drawn = tab.texts("svg:visible text")
        assert len({text for text in drawn if "leaf=" in text and "depth=" in text}) == 4
        assert {"100%", "33%", "11%"} <= set(drawn)
        tab.screenshot("sweep")
    assert "This was a halving search" in tab.page.inner_text("body")


def test_reports_of_folds_sweeps_and_models_say_what_they_are_about(tab, show):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(120, 10)), columns=LONG)
    table["価格"] = table[LONG[3]] > 0
    model = dc.DecisionTreeClassifier(max_depth=2)
    folds = dc.cross_validate(model, table, "価格", cv=dc.Folds(4, repeats=2))
    sweep = dc.Sweep([(model, {})], cv=2).fit(table, "価格")
    titles = ["Cross-validation in 4 folds, repeated 2 times", "Sweep of 1 candidate"]
    for report, title in zip([cross_validation_report(folds), sweep], titles, strict=True):
        show(report)
        assert tab.texts("h1") == [title]
        assert "Predicting 価格 on 120 rows." in tab.page.inner_text("header")
        for _ in tab.each_width():
            assert_readable(tab)
    show(model_report(sweep.best_estimator_))
    for _ in tab.each_width():
        assert_readable(tab)
        assert len({text for text in tab.texts("svg:visible text") if "…" in text}) in (0, 10)
