import openpyxl
import pytest

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

ROWS = "5.1,3,a\n4.9,7,b\n6.2,2,a\n5.8,4,b\n"
WORDS = "red,tall,yes\nred,short,no\nblue,tall,yes\nblue,short,no\n"


@pytest.mark.parametrize(
    ("content", "first"),
    [(ROWS, [5.1, 3, "a"]), (WORDS, ["red", "tall", "yes"]), (",,a\n" + ROWS, [None, None, "a"])],
)
def test_without_a_header_no_row_is_lost(read, content, first):
    table = read(content, header=False)
    assert list(table) == ["column_1", "column_2", "column_3"]
    assert [values[0] for values in table.values()] == first


@pytest.mark.parametrize("content", [ROWS, WORDS, "5.1,3\n4.9,7\n6.2,2\n5.8,4\n"])
def test_a_missing_header_is_noticed(read, content):
    with pytest.warns(UserWarning, match="no header.*--no-header"):
        assert len(read(content)["column_1"]) == 4


@pytest.mark.parametrize(
    ("header", "rows", "names"),
    [
        ("colour,build,label", WORDS, ["colour", "build", "label"]),
        ("2019,2020,label", ROWS, ["2019", "2020", "label"]),
        ("size,2020,label", ROWS, ["size", "2020", "label"]),
        ("x,x,x_2", ROWS, ["x", "x_3", "x_2"]),
        ("размер,数量,ετικέτα", ROWS, ["размер", "数量", "ετικέτα"]),
        ('"petal\nlength",,label', ROWS, ["petal length", "column_2", "label"]),
    ],
)
def test_a_header_is_not_taken_for_a_row(read, header, rows, names):
    table = read(f"{header}\n{rows}")
    assert list(table) == names
    assert len(table[names[0]]) == 4


def test_a_doubtful_first_row_is_put_to_the_user(read):
    content = "7.5,1,c\n" + ROWS
    with pytest.raises(ValueError, match="--header-row 1 or --no-header"):
        read(content)
    assert list(read(content, header_row=1)) == ["7.5", "1", "c"]
    assert read(content, header=False)["column_3"] == list("cabab")


def test_header_row_overrides_the_guess(read):
    assert list(read("p,q,r\n\nx,x,y\n" + ROWS, header_row=3)) == ["x", "x_2", "y"]
    assert read("p,q,r\n" + ROWS, header_row=3, header=False)["column_2"] == [7, 2, 4]
    with pytest.raises(ValueError, match="--header-row 9"):
        read(ROWS, header_row=9)


@pytest.mark.parametrize(
    "units", ["cm,kg,", "-,-,-", "$,-,", ",%,", "[m],(s),", "float,int,string"]
)
def test_a_row_of_units_is_left_out_aloud(read, units):
    with pytest.warns(UserWarning, match="Row 2 .* units"):
        assert read(f"x,y,label\n{units}\n{ROWS}")["y"] == [3, 7, 2, 4]


def test_a_first_row_of_missing_values_is_kept(read):
    assert read(f"x,y,label\n?,NA,c\n{ROWS}")["y"] == [None, 3, 7, 2, 4]


def test_saved_row_numbers_do_not_become_a_feature(read):
    content = ",label\n0,a\n1,a\n2,b\n"
    with pytest.warns(UserWarning, match="--numeric column_1"):
        assert read(content) == {"label": ["a", "a", "b"]}
    assert read(content, numeric="column_1")["column_1"] == [0, 1, 2]


def test_a_first_row_of_marks_is_kept_once_they_are_named(read):
    content = f"x,y,label\nunknown,unknown,c\n{ROWS}"
    with pytest.raises(ValueError, match="--missing 'unknown'"):
        read(content)
    assert read(content, missing="unknown")["y"] == [None, 3, 7, 2, 4]


@pytest.mark.parametrize("joint", ["", "\n", "\ufeff"])
def test_files_joined_end_to_end_lose_their_later_headers(read, joint):
    one = f"x,y,label\n{ROWS}"
    with pytest.warns(UserWarning, match="line [67] repeats the column names"):
        assert read(joint.join([one] * 3))["y"] == [3, 7, 2, 4] * 3


def test_a_value_may_equal_its_column_s_name(read):
    assert read("kind,y\nkind,1\nother,2\n")["kind"] == ["kind", "other"]


SHOPS = "shop,n,sales\na,1,10\nb,2,30\nc,4,20\nd,5,60\n"


@pytest.mark.parametrize(
    "totals",
    [
        *("Grand Total,12,120", "Summe,,120", ",12,120", ",,120", "Razem,12,120"),
        "Total,12,120\nAverage,3,30",
    ],
)
def test_rows_of_totals_are_left_out_aloud(read, totals):
    with pytest.warns(UserWarning, match="line 6 sums up"):
        assert read(SHOPS + totals)["n"] == [1, 2, 4, 5]


@pytest.mark.parametrize("form", ["{0}{1}", "{1}{0}"])
def test_a_total_may_come_first_and_have_its_word_last(read, form):
    with pytest.warns(UserWarning, match="sums up"):
        table = read("n,m,y\n" + form.format("1,9,a\n2,3,b\n4,2,a\n5,6,b\n", "12,20,Total\n"))
    assert table["n"] == [1, 2, 4, 5]


def test_the_total_of_a_file_of_many_pieces_is_left_out(read, small_pieces):
    with pytest.warns(UserWarning, match="sums up"):
        assert read("shop,n\n" + "a,2\n" * 400 + "Total,800\n")["n"] == [2] * 400


@pytest.mark.parametrize(
    "rows",
    ["Min,1,10\nMax,5,60", "Total,12,120\nMedian,3,25\nStd Dev:,1.8,21.6", "min,1,\nmean,3,"],
)
def test_rows_of_statistics_are_left_out_aloud(read, rows):
    with pytest.warns(UserWarning, match="line 6 sums up"):
        assert read(SHOPS + rows)["n"] == [1, 2, 4, 5]


def test_one_row_of_statistics_is_known_by_what_it_lacks(read):
    with pytest.warns(UserWarning, match="line 6 sums up"):
        assert read("shop,n,y\na,1,u\nb,2,v\nc,4,u\nd,5,v\nMax,5,\n")["n"] == [1, 2, 4, 5]


def test_max_and_min_may_be_names_or_levels(read):
    assert read(SHOPS + "Max,5,60\n")["n"] == [1, 2, 4, 5, 5]
    assert len(read("who,n,y\nAl,1,u\nBo,2,v\nCy,4,u\nMin,1,v\nMax,4,u\n")["n"]) == 5
    assert len(read("power,n\nmin,1\nmax,2\nlow,4\nmin,1\nmax,4\n")["n"]) == 5


def test_a_category_may_be_named_total(read):
    assert read("loss,y\ntotal,1\npart,2\ntotal,3\n")["y"] == [1, 2, 3]
    assert read(SHOPS + "Total,3,70\n")["n"] == [1, 2, 4, 5, 3]


def test_rows_of_types_and_roles_are_no_data(read):
    with pytest.warns(UserWarning, match="units or types"):
        table = read("a,b,c\ndiscrete,discrete,discrete\n,,class\n" + WORDS)
    assert table["c"] == ["yes", "no"] * 2


def test_section_titles_are_no_data(read):
    with pytest.warns(UserWarning, match="line 2 is a note or a title"):
        assert read(f"x,y,label\nNorth,,\n{ROWS}South,,\n{ROWS}")["y"] == [3, 7, 2, 4] * 2


def test_a_header_without_a_name_for_the_row_labels(read):
    with pytest.warns(UserWarning, match="number the rows"):
        assert read("p\ty\n1\t0.5\ta\n2\t1.5\tb\n") == {"p": [0.5, 1.5], "y": ["a", "b"]}
    table = read("p,q\nSKY,1.5,2\nSKY,2.5,3\nPATH,0.5,1\n")
    assert table == {"column_1": ["SKY", "SKY", "PATH"], "p": [1.5, 2.5, 0.5], "q": [2, 3, 1]}


@pytest.mark.parametrize(
    "lines",
    [
        [f"{'ab'[n % 2]}\tmessage number {n}" for n in range(30)],
        ["1.5,inf,a"] + [f"{n}.5,{n % 7}.5,{'ab'[n % 2]}" for n in range(29)],
    ],
)
def test_a_first_row_of_data_is_not_taken_for_names(read, lines):
    with pytest.warns(UserWarning, match="no header"):
        assert len(read("\n".join(lines))["column_1"]) == 30


def test_rows_are_no_titles_because_later_ones_end_in_a_separator(read):
    content = "".join(f"{n},{n % 7},a{',' * (n >= 5)}\n" for n in range(35))
    assert read(content, header=False)["column_1"] == list(range(35))


def test_notes_below_a_table_saved_by_a_spreadsheet_are_left_out_aloud(read):
    with pytest.warns(UserWarning, match="line 7 is a note"):
        table = read(f"x,y,label\n{ROWS},,\nSource: survey,,\n,,\nAll in kg,,\n")
    assert table["x"] == [5.1, 4.9, 6.2, 5.8]
    assert read("town,y,label\nRome,1,a\nNew York,,\n")["town"] == ["Rome", "New York"]


def test_a_workbook_loses_its_notes_and_repeated_header_too(tmp_path, columns_of):
    book = openpyxl.Workbook()
    for row in [["x", "y"], [1, 7], [2, 5], ["x", "y"], [3, 9], [4, 1], [], ["Source: survey"]]:
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    with pytest.warns(UserWarning, match="row 4 repeats|row 8 is a note"):
        assert columns_of(tmp_path / "t.xlsx") == {"x": [1, 2, 3, 4], "y": [7, 5, 9, 1]}


def test_a_comment_may_have_as_many_commas_as_the_header(read):
    assert list(read(f"# made by Ann, Bo, Cy\nx,y,label\n{ROWS}")) == ["x", "y", "label"]


def test_a_word_for_a_total_may_stand_in_the_only_filled_column(read):
    assert read("kind,note\nall,\nsome,\nnone,\n")["kind"] == ["all", "some", "none"]


def test_zeros_and_usual_values_make_no_total(read):
    content = "film,a,b\nUp,0,1\nJaws,0,3\nTotal Recall,0,2\nAlien,1,5\n"
    assert len(read(content)["film"]) == 4
