import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

import dclassify as dc

AWKWARD = ["007", "7", "NA", "?", " a", "a", "=1+1", "'b", '"', "", "a\nb", "1,5", "_x0041_", "真"]
TEXTS = st.sampled_from(AWKWARD) | st.text(max_size=5)
PAIRS = st.lists(TEXTS, min_size=2, max_size=2, unique=True)


@pytest.mark.filterwarnings("ignore:.*case or spacing")
@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@settings(max_examples=12)
@given(
    names=PAIRS,
    levels=st.lists(TEXTS, min_size=2, max_size=4, unique=True),
    labels=PAIRS.filter(lambda pair: all(label.strip() for label in pair)),
    numbers=st.lists(st.floats(-1e300, 1e300), min_size=2, max_size=4, unique=True),
)
@example(["=a", " b"], AWKWARD, ["1", "01"], [0.1 + 0.2, np.nextafter(0.1 + 0.2, 1), -1e-9 / 3])
def test_round_trip(tmp_path_factory, suffix, names, levels, labels, numbers):
    random = np.random.default_rng(0)
    picks = [[each[at] for at in random.integers(0, len(each), 90)] for each in (levels, numbers)]
    X = pd.DataFrame(dict(zip(names, picks, strict=True)))
    X["the day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 9, 90), "us")
    y = pd.Series(labels * 45)
    model = dc.RuleClassifier(min_support=0.02, discretizer="equal_count", n_bins=3).fit(X, y)
    assume(len(model.rules_))
    path = tmp_path_factory.mktemp("rules") / f"rules.{suffix}"
    model.write_rules(path)
    again = dc.RuleClassifier(path).fit(X, y)
    pd.testing.assert_frame_equal(again.rules_, model.rules_, rtol=1e-15, atol=0)
    pd.testing.assert_frame_equal(again.predict_table(X), model.predict_table(X), check_exact=True)


def test_a_table_alone_predicts_as_its_model_and_can_be_saved(messy, tmp_path):
    model = dc.RuleClassifier(discretizer="equal_count").fit(messy, "target")
    model.write_rules(tmp_path / "rules.csv")
    dc.save(dc.RuleClassifier.from_rules(tmp_path / "rules.csv"), tmp_path / "m.dcm")
    again = dc.load(tmp_path / "m.dcm")
    pd.testing.assert_frame_equal(again.predict_table(messy), model.predict_table(messy))


def test_a_level_is_no_formula(tmp_path):
    model = dc.RuleClassifier().fit(pd.DataFrame({"x": ["=1+1", "b"] * 5}), ["p", "q"] * 5)
    model.write_rules(tmp_path / "r.csv")
    model.write_rules(tmp_path / "r.xlsx")
    assert "'=1+1" in (tmp_path / "r.csv").read_text()
    assert {cell.data_type for cell in openpyxl.load_workbook(tmp_path / "r.xlsx").active["C"]} == {
        "s"
    }


def test_empty_measures_are_counted(messy, tmp_path):
    path = tmp_path / "rules.csv"
    path.write_text(
        "Rule;Column;Level;From;To;Conclusion;Confidence;Remark\n"
        "7;colour;red;;;top;;mine\n7;size;;0,5;;;;\n8;day;;;2024-01-09;low;25%;\n"
    )
    rules = dc.RuleClassifier(path).fit(messy, "target").rules_.groupby("rule").first()
    met = messy[(messy.colour == "red") & (messy["size"] > 0.5)]
    assert rules.confidence.tolist() == [(met.target == "top").mean(), 0.25]
    assert rules.premise_count.tolist() == [len(met), (messy.day <= "2024-01-09").sum()]


HEADER = "rule,column,level,from,to,conclusion,confidence\n"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("rule,column,level\n1,colour,red\n", "no heading 'conclusion'"),
        ("rule,column,level,conclusion,confidense\n1,colour,red,top,1\n", "mean 'confidence'"),
        (HEADER + "1,colour,red,,,top,1\n2,color,red,,,top,1\n", "line 3.*mean 'colour'"),
        (HEADER + "1,colour,red,,,tops,1\n", "line 2.*not a class.*mean 'top'"),
        (HEADER + "1,colour,red,,,,1\n", "'conclusion' is empty"),
        (HEADER + "1,colour,,,,top,1\n", "'level' is empty"),
        (HEADER + "1.5,colour,red,,,top,1\n", "whole number"),
        (HEADER + "1,colour,red,,,top,95\n", "between 0 and 1"),
        (HEADER + "1,colour,,1,2,top,1\n", "is a category"),
        (HEADER + "1,size,red,,,top,1\n", "is a number"),
        (HEADER + "1,size,,big,,top,1\n", "'from' must be a number, not 'big'"),
        (HEADER + "1,size,,2,1,top,1\n", "below 'to'"),
        (HEADER + "1,day,,soon,,top,1\n", "must be a time"),
        (HEADER + "1,size,,1,,top,1\n1,colour,red,,,low,1\n", "line 3.*'low' here and 'top'"),
        (HEADER + "1,size,,1,,top,1\n2,siz", "line 3"),
        (HEADER + "1,size,,1,,top,1\n2", "line 3"),
        (HEADER + "one,hue,,low,,peak,sure\n2,size,,1,,top,1\n3,size,,2,,top,1\n", "line 2"),
        (HEADER, "no rules"),
        ("rule,column,to,To,conclusion\n1,size,1,2,top\n", "'to' twice"),
        ("rule,column,to,to,conclusion\n1,size,1,2,top\n", "'to' twice"),
        ("rule,column,to,conclusion,rule_count\n1,size,1,top,inf\n", "must be finite"),
    ],
)
def test_a_damaged_table_names_its_fault(messy, tmp_path, content, message):
    (tmp_path / "rules.csv").write_text(content)
    with pytest.raises(ValueError, match=message):
        dc.RuleClassifier(tmp_path / "rules.csv").fit(messy, "target")


def test_a_truncated_workbook_is_refused(messy, tmp_path):
    path = tmp_path / "rules.xlsx"
    dc.RuleClassifier().fit(messy, "target").write_rules(path)
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(ValueError, match="damaged"):
        dc.RuleClassifier(path).fit(messy, "target")


def test_a_misspelt_level_gets_a_warning(messy, tmp_path):
    (tmp_path / "rules.csv").write_text(HEADER + "1,colour,redd,,,top,1\n2,size,,0,,low,1\n")
    with pytest.warns(UserWarning, match="line 2.*mean 'red'"):
        model = dc.RuleClassifier(tmp_path / "rules.csv").fit(messy, "target")
    assert model.rules_.rule.tolist() == [2]


SOUND = (HEADER + "1,colour,red,,,top,0.9\n1,size,,0.5,,top,0.9\n2,size,,-1,0,low,0.75\n").encode()


@pytest.mark.filterwarnings("ignore:.*match no row", "ignore:.*was left out")
@settings(max_examples=100)
@given(
    start=st.integers(0, len(SOUND)),
    length=st.integers(0, 12) | st.just(len(SOUND)),
    junk=st.binary(max_size=3) | st.text(',;"\n-.9e', max_size=3).map(str.encode),
)
def test_any_damage_gives_sound_rules_or_names_the_table(tmp_path_factory, start, length, junk):
    path = tmp_path_factory.mktemp("damaged") / "edited.csv"
    path.write_bytes(SOUND[:start] + junk + SOUND[start + length :])
    X = pd.DataFrame({"colour": ["red", "blue"] * 2, "size": [1.0, 1.0, -0.5, 3.0]})
    message = None
    try:
        model = dc.RuleClassifier(path).fit(X, ["top", "low"] * 2)
    except ValueError as error:
        message = str(error)
    if message is None:
        assert model.rules_.confidence.between(0, 1).all()
        np.testing.assert_allclose(model.predict_proba(X).sum(axis=1), 1)
    else:
        assert "edited.csv" in message or "rule table" in message


@pytest.mark.parametrize("name", ["rules.parquet", "rules.docx"])
def test_a_refused_write_leaves_the_earlier_file(messy, tmp_path, name):
    (tmp_path / name).write_text("earlier")
    with pytest.raises(ValueError, match=r"\.xlsx"):
        dc.RuleClassifier().fit(messy, "target").write_rules(tmp_path / name)
    assert (tmp_path / name).read_text() == "earlier"
