from datetime import datetime, timedelta

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from dclassify.io.readers import read_table

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

quick = settings(
    max_examples=15,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1.5", "-2", "+.5", "7.1E-01"], [1.5, -2, 0.5, 0.71]),
        (["1,5", "1.234,5", "1,234"], [1.5, 1234.5, 1.234]),
        (["1,234.5", "1,234", "12,34,567"], [1234.5, 1234, 1234567]),
        (["1 234,5", "1\u202f000", "1\u2019000"], [1234.5, 1000, 1000]),
        (["(1.5)", "2-", "\u22123", "\uff14\uff0e\uff15"], [-1.5, -2, -3, 4.5]),
        (["$1,200.50", "-$3", "($4)"], [1200.5, -3, -4]),
        (["12.5%", "7 %"], [0.125, 0.07]),
        (["?", "NA", "", "#DIV/0!", "n/a", "3"], [None] * 5 + [3]),
        (["9007199254740993", ""], [9007199254740993, None]),
        (["1000000000000.0001", "1e-320"], [1000000000000.0001, 1e-320]),
        (["R$ 12.50", "R$ 1,000.25"], [12.5, 1000.25]),
        ([f"{n} bhp" for n in range(1, 30)] + ["0"], [*range(1, 30), 0]),
        (["2h 50m", "5m"], [timedelta(minutes=170), timedelta(minutes=5)]),
        (["TRUE", "false", "NA"], [True, False, None]),
        (["9:30", "2:15:07 PM"], [timedelta(hours=9.5), timedelta(seconds=51307)]),
    ],
)
def test_values_are_read_however_they_are_spelled(column, cells, values):
    assert column(*cells) == values


@pytest.mark.parametrize(
    "cells",
    [
        ["01234", "20500", "1234"],
        ["NA", "EU", "None"],
        ["yes", "no"],
        ["1.2.10", "1.3.11"],
        ["+", "-"],
        ["0001E0", "0001E1"],
        ["12E4", "31E2", "4512"],
        ["2E4", "3E1"],
        ["+4915112345678", "+33612345678"],
        ["12345678901234567890123", "12345678901234567890124"],
    ],
)
def test_codes_and_words_stay_as_written(column, cells):
    assert column(*cells) == cells


@pytest.mark.parametrize(
    "cell",
    [
        *("2024-01-31", "2024/1/31", "31.01.2024", "31.01.24", "31/01/2024", "1/31/24"),
        *("31-01-2024", "31 Jan 2024", "31-JAN-24", "January 31st, 2024", "2024年1月31日"),
        *("31-01-24", "20240131T000000", "Wed Jan 31 00:00:00 2024"),
    ],
)
def test_dates(column, cell):
    assert column(cell, "NA") == [datetime(2024, 1, 31), None]


def test_times_of_day_and_zones(column):
    cells = ["2024-01-31T14:05", "1/31/2024 2:05 PM", "2024-01-31 16:05:00+02:00"]
    assert column(*cells, "2024-01-31T14:05:00.000Z") == [datetime(2024, 1, 31, 14, 5)] * 4
    assert column("1/31/1999 12:00:01 AM") == [datetime(1999, 1, 31, 0, 0, 1)]


def test_day_or_month_first_is_never_guessed(column, read):
    with pytest.raises(ValueError, match=r"line 3: '01/02/2024' in column 'x'.*--date-order"):
        column("05/05/2024", "01/02/2024")
    assert column("01/02/2024", date_order="mdy") == [datetime(2024, 1, 2)]
    assert column("01/02/2024", "13/02/2024")[0] == datetime(2024, 2, 1)
    assert read("x,y\n01/02/2024,12/31/2024\n")["x"] == [datetime(2024, 1, 2)]
    with pytest.raises(ValueError, match="should hold dates"):
        column("13/02/2024", "02/13/2024")


def test_decimal_mark_or_thousands_is_never_guessed_silently(column, read):
    for cell, sep in [("1,234", "\t"), ("1.234", ";")]:
        with pytest.raises(ValueError, match=f"line 2: '{cell}' in column 'x'.*--decimal"):
            column(cell, sep=sep)
    assert column("1,234", sep=",") == [1234]
    assert column("1.234", sep=",") == [1.234]
    assert column("1,234", decimal=",") == [1.234]
    assert read("x;y\n1.234;0,5\n") == {"x": [1234], "y": [0.5]}
    with pytest.raises(ValueError, match="does not agree with --decimal"):
        column("1,5", "2,5", decimal=".")


def test_a_decimal_comma_among_decimal_points_is_refused(read):
    with pytest.raises(ValueError, match=r"'picks' has commas.*--categorical"):
        read('size,picks\n0.5,"1,2"\n0.7,"2,3"\n')


def test_a_stray_word_among_numbers_is_refused_until_a_flag_settles_it(column):
    cells = ["1.5", "2.5", "unknown", "4.0"]
    with pytest.raises(ValueError, match=r"line 4.*'unknown'.*--missing.*--categorical 'x'"):
        column(*cells)
    assert column(*cells, missing="unknown") == [1.5, 2.5, None, 4]
    assert column(*cells, categorical="x") == ["1.5", "2.5", "unknown", "4"]


def test_categories_that_look_like_numbers_get_a_warning(column):
    cells = ["0", "1", "2", "3+"]
    with pytest.warns(UserWarning, match="read as categories"):
        assert column(*cells) == cells


def test_mixed_currencies_are_refused(column):
    with pytest.raises(ValueError, match="mixes the currencies"):
        column("$5", "7 €")


def test_percentages_among_larger_plain_numbers_are_refused(column):
    assert column("12%", "0", "0.5", "150%") == [0.12, 0, 0.5, 1.5]
    with pytest.raises(ValueError, match="percentages, and plain numbers above 1"):
        column("12%", "15")


def test_flags_override_each_guess(column, read):
    assert column("-999", "-999.0", "5", missing=[-999]) == [None, None, 5]
    assert column("?", "a") == [None, "a"]
    assert column("?", "a", missing="a") == ["?", None]
    assert column("007", "12", numeric="x") == [7, 12]
    assert read("x,y\n1.5,a\n2.5,b\nbad,b\n", ignore="X") == {"y": ["a", "b", "b"]}
    with pytest.raises(ValueError, match=r"--ignore: .* 'lable'. Did you mean 'label'"):
        column("1", ignore="lable")


@pytest.mark.parametrize(
    ("early", "late", "dtype", "last"),
    [("7", "7.5", "float64", 7.5), ("", "a", "str", "a"), ("7", "007", "str", "007")],
)
def test_a_type_that_shows_late_holds_for_every_partition(
    saved, small_pieces, early, late, dtype, last
):
    table = read_table(saved("x,y\n" + f"{early},a\n" * 500 + f"{late},b\n"))
    assert table.npartitions > 1
    assert table.partitions[0].compute(scheduler="sync")["x"].dtype == dtype
    assert table.partitions[-1].compute(scheduler="sync")["x"].iloc[-1] == last


def test_a_late_stray_is_found_at_its_line(column, small_pieces):
    with pytest.raises(ValueError, match=r"line 302: .*'oops'"):
        column(*[f"{n}.25" for n in range(300)], "oops")


@quick
@given(st.lists(st.integers(-(10**12), 10**12), min_size=1, max_size=8), st.sampled_from(".,"))
def test_grouped_amounts_come_back_exactly(column, cents, decimal):
    marks = str.maketrans(",.", ".," if decimal == "," else ",.")
    assert column(*[f"{n / 100:,.2f}".translate(marks) for n in cents]) == [n / 100 for n in cents]


@quick
@given(
    st.lists(st.datetimes(datetime(1700, 1, 1), datetime(2200, 1, 1)), min_size=1, max_size=5),
    st.sampled_from(["%Y-%m-%dT%H:%M:%S.%f", "%d/%m/%Y %H:%M:%S.%f", "%d %b %Y %I:%M:%S.%f %p"]),
)
def test_moments_come_back_exactly(column, moments, spelling):
    assert column(*[moment.strftime(spelling) for moment in moments], date_order="dmy") == moments


@pytest.mark.parametrize("month", ["2024-03", "Mar 2024", "March 2024", "MAR-2024"])
def test_a_month_is_its_first_day(column, month):
    assert [str(day) for day in column(month, month)] == ["2024-03-01 00:00:00"] * 2


def test_a_word_that_begins_like_a_month_is_no_date(column):
    assert column("Marathon 2024", "Junior 2023") == ["Marathon 2024", "Junior 2023"]


def test_digits_in_equal_groups_are_put_to_the_user(column):
    cells = ["123 456 789", "552 100 554"]
    with pytest.raises(ValueError, match="codes or amounts"):
        column(*cells)
    assert column(*cells, categorical="x") == cells
    assert column(*cells, numeric="x") == [123456789, 552100554]


def test_a_year_of_two_digits_may_come_first(column):
    cells = [f"24-01-{day:02}" for day in range(1, 20)]
    with pytest.raises(ValueError, match="--date-order ymd"):
        column(*cells)
    assert column(*cells, date_order="ymd")[1] == datetime(2024, 1, 2)


def test_digits_are_dates_on_request(column):
    assert column("20240131", dates="x") == [datetime(2024, 1, 31)]


def test_quantities_in_several_units_are_refused(column):
    with pytest.raises(ValueError, match="convert them to one unit"):
        column(*[f"{n}.5 {unit}" for n in range(15) for unit in ("kg", "lb")])


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("Mar-21", datetime(2021, 3, 1)),
        ("2021 Mar", datetime(2021, 3, 1)),
        ("03-2021", datetime(2021, 3, 1)),
        ("2021Q2", datetime(2021, 4, 1)),
        ("Mar 10 21", datetime(2021, 3, 10)),
        ("10MAR2021:09:05:00", datetime(2021, 3, 10, 9, 5)),
        ("10/Mar/2021:09:05:00 +0100", datetime(2021, 3, 10, 8, 5)),
        ("2021-03-10-09.05.00.000000", datetime(2021, 3, 10, 9, 5)),
        ("March 10, 2021 at 9:05 PM", datetime(2021, 3, 10, 21, 5)),
        ("Wed Mar 10 09:05:00 PST 2021", datetime(2021, 3, 10, 17, 5)),
        ("Mar 10 09:05:00", "Mar 10 09:05:00"),
        ("$1.5M", 1_500_000),
        ("-€1,200.5k", -1_200_500),
        ("₱12", 12),
        ('=""007""', "007"),
    ],
)
def test_spellings_of_other_tools(column, cell, value):
    assert column(cell) == [value]


@pytest.mark.parametrize("form", ["{} sq ft", "{} m2", "${}/mo", "{}V"])
def test_many_quantities_of_one_unit_are_numbers(column, form):
    assert column(*map(form.format, range(30))) == list(range(30))


@pytest.mark.parametrize(
    "form", ["{:02}. März 2020", "2021-W{:02}", "03.{:02}.2021", "2021-03-{:02} 09:05 IST"]
)
def test_dates_in_an_unknown_spelling_do_not_become_categories(column, form):
    cells = list(map(form.format, range(1, 29)))
    with pytest.raises(ValueError, match=r"dates.*--categorical 'x'"):
        column(*cells)
    assert column(*cells, categorical="x") == cells


def test_several_units_are_refused_unless_they_make_codes(column):
    seats = [f"{number}{letter}" for number in range(1, 15) for letter in "ABC"]
    assert column(*seats) == seats
    for units in (["MB", "GB"], "kM"):
        with pytest.raises(ValueError, match="convert them to one unit"):
            column(*(f"{number}{unit}" for number in range(1, 15) for unit in units))


def test_versions_that_would_be_one_number_are_refused(read, column, small_pieces):
    content = "v,y\n1.1,a\n" + "1.7,b\n" * 300 + "1.10,a\n"
    with pytest.raises(ValueError, match=r"both 1\.1 and 1\.10.*--categorical 'v'"):
        read(content)
    assert set(read(content, categorical="v")["v"]) == {"1.1", "1.7", "1.10"}
    assert set(read(content, numeric="v")["v"]) == {1.1, 1.7}
    assert column("1.1", "1.10", "1.05") == [1.1, 1.1, 1.05]
    assert column("1.5", "1.50", "2.25") == [1.5, 1.5, 2.25]


def test_network_addresses_are_not_taken_for_amounts(column):
    with pytest.raises(ValueError, match="codes or amounts"):
        column("10.100.200.100", "192.168.100.200", "172.200.100.101")
