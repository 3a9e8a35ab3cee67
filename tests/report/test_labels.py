import pytest
from hypothesis import given
from hypothesis import strategies as st

from dclassify.data.cells import printable
from dclassify.report.labels import shortened, width

WORDS = st.sampled_from(
    ["customer ", "satisfaction_", "1", "0.25, ", "東京", "x" * 40, "…", "\n", " #1"]
)


def test_width_counts_the_columns_of_a_terminal():
    assert [width(text) for text in ("abc", "東京\u3000", "e\u0301")] == [3, 6, 1]


def test_spaces_of_other_scripts_are_shown_and_control_characters_are_spelled():
    assert shortened(["山田\u3000太郎", "a\tb\u202e", 7], 20) == [
        "山田\u3000太郎",
        r"a\tb\u202e",
        "7",
    ]


@pytest.mark.parametrize(
    ("pattern", "first"),
    [
        ("survey_of_customer_satisfaction_question_{}_score_out_of_ten", "question_1_score"),
        ("東京都千代田区丸の内の第{}営業所からの問い合わせの件", "第1営"),
        ("{} is what these long labels begin with", "1 is what"),
    ],
)
def test_a_label_keeps_the_part_that_tells_it_from_the_others(pattern, first):
    assert first in shortened([pattern.format(n) for n in (1, 2, 3)], 30)[0]


@given(st.lists(st.lists(WORDS, max_size=12).map("".join), max_size=12), st.integers(12, 40))
def test_labels_fit_and_stay_as_distinct_as_they_were(labels, room):
    short = shortened(labels, room)
    assert all(width(text) <= room for text in short)
    assert len(set(short)) == len(set(labels))
    for label, text in zip(map(printable, labels), short, strict=True):
        assert text == label or width(label) > room
