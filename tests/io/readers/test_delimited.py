import csv
import io

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from dclassify.io.readers import lines, read_table

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

CLEAN = 'size,town,label\n1.5,"Paris, TX",a\n2,Zürich,b\n-3,Oslo,a\n'
VALUES = {"size": [1.5, 2, -3], "town": ["Paris, TX", "Zürich", "Oslo"], "label": ["a", "b", "a"]}
SEMICOLONS = "size;town;label\n1,5;Paris, TX;a\n2;Zürich;b\n-3;Oslo;a\n"

FORMS = {
    "clean": CLEAN,
    "semicolons and decimal commas": SEMICOLONS,
    "tabs": SEMICOLONS.replace(";", "\t"),
    "bars": SEMICOLONS.replace(";", "|"),
    "byte-order mark": "\ufeff" + CLEAN,
    "byte-order mark before a quote": '\ufeff"size"' + CLEAN[4:],
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no final line end": CLEAN.rstrip(),
    "declared separator": "sep=;\n" + SEMICOLONS,
    "title": "Sizes by town\n\n" + CLEAN,
    "padded title": "Sizes by town;;\n;;\n" + SEMICOLONS,
    "comments": "# Exported: Monday, noon\n# Source: survey\n" + CLEAN,
    "export details": "Exported,2024-01-31,\nBy,survey,\n,,\n" + CLEAN,
    "group names above": "Place,Place,Outcome\n" + CLEAN,
    "empty rows": CLEAN.replace("b\n", "b\n\n,,\n   \n") + ",,\n\n",
    "spaces": ' size , town , label\n1.5, "Paris, TX", a\n 2 , Zürich\xa0, b \n-3, Oslo, a\n',
    "separator after every line": CLEAN.replace("\n", ",\n"),
    "separator after the header": CLEAN.replace("\n", ",\n", 1),
    "separator after the rows": CLEAN.replace("a\n", "a,\n").replace("b\n", "b,\n"),
    "decomposed accents": CLEAN.replace("ü", "u\u0308"),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_reads_like_the_clean_file(read, form):
    assert read(FORMS[form]) == VALUES


def test_runs_of_spaces_separate_on_request(read):
    assert read('x  y\n 1   "a b"\n22 c \n', sep="space") == {"x": [1, 22], "y": ["a b", "c"]}
    assert read('x\t\ty\n1 \t"a b"\n22\tc\n', sep="space") == {"x": [1, 22], "y": ["a b", "c"]}


def test_ditto_marks_do_not_swallow_rows(read):
    content = 'x,town,y\n1,Rome,a\n2,",b\n3,",a\n4,Oslo,b\n'
    with pytest.raises(ValueError, match=r"line 3 opens a quote.*--quote none"):
        read(content)
    assert read(content, quote="none")["x"] == [1, 2, 3, 4]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_need_the_flag(read, encoding):
    with pytest.raises(ValueError, match=r"table.csv is not UTF-8.*--encoding"):
        read(CLEAN.encode(encoding))
    assert read(CLEAN.encode(encoding), encoding=encoding) == VALUES


def test_bad_bytes_late_in_a_file_name_the_flag(read, small_pieces):
    with pytest.raises(ValueError, match="--encoding"):
        read(b"x,y\n" + b"1,a\n" * 400 + b"2,\xfc\n")


def test_stray_quotes_inside_a_field_are_text(read):
    assert read('x,y\n5" disk,1\n3" disk,2\n')["x"] == ['5" disk', '3" disk']


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "table.csv is empty"),
        ("x,y\n", "has column names but no rows"),
        ('x,y,z\n1,"a\nb",3\n4,5,6,7\n1,c,3\n', "line 4 has 4 fields .* 3 columns"),
        ("x,y,z\n1,2,3\n1,2,3\n4,5", "line 4 has 2 fields"),
        ('x,y\n1,a\n2,"b\n3,c\n', "line 3 opens a quote"),
        ('x,y\n1,"a\n2,b\n3,"c\n4,d\n', "line 2 opens a quote"),
    ],
)
def test_a_broken_file_is_refused_at_its_line(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


def test_a_footnote_is_left_out_aloud(read):
    with pytest.warns(UserWarning, match="line 5 was left out.*3 rows exported"):
        assert read(CLEAN + "(3 rows exported)\n") == VALUES


def test_quoted_line_breaks_survive_the_cuts(saved, columns_of, small_pieces):
    notes = [f'line {n}\n{n},"x"\nend' for n in range(150)]
    quoted = (note.replace('"', '""') for note in notes)
    path = saved("n,note\n" + "".join(f'{n},"{note}"\n' for n, note in enumerate(quoted)))
    assert read_table(path).npartitions > 5
    assert columns_of(path) == {"n": list(range(150)), "note": notes}


def test_a_file_that_changes_under_a_table_is_noticed(saved):
    table = read_table(saved("x,y\n1,a\n2,b\n"))
    saved("x,y\n1,abcde\n")
    with pytest.raises(ValueError, match="changed"):
        table.compute(scheduler="sync")


words = st.text("ab ,;|\t\"\n'é中", max_size=6).map(lambda inner: f"w{inner}w")


@settings(
    max_examples=30,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
@given(
    rows=st.lists(
        st.tuples(st.integers(-(2**62), 2**62), st.none() | st.floats(allow_nan=False), words),
        min_size=1,
        max_size=12,
    ),
    sep=st.sampled_from(",;\t|"),
    line_end=st.sampled_from(["\n", "\r\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    piece_bytes=st.integers(40, 400),
)
def test_any_table_comes_back_exactly_however_it_is_cut(
    read, monkeypatch, rows, sep, line_end, quoting, piece_bytes
):
    monkeypatch.setattr(lines, "HEAD_BYTES", 32)
    monkeypatch.setattr(lines, "PIECE_BYTES", piece_bytes)
    names = ["count", "size", "note"]
    text = io.StringIO()
    csv.writer(text, delimiter=sep, lineterminator=line_end, quoting=quoting).writerows(
        [names, *rows]
    )
    assert read(text.getvalue(), decimal=".") == dict(
        zip(names, map(list, zip(*rows, strict=True)), strict=True)
    )


def test_quotes_may_be_escaped_as_spark_does(read, small_pieces):
    rows = '"say \\"hi\\", Bo",1\n"5\\"",2\n"C:\\",3\n"x\\"",y",4\n'
    assert read("text,n\n" + rows * 30)["text"] == ['say "hi", Bo', '5"', "C:\\", 'x\\",y'] * 30
