import numpy as np
import openpyxl
import pandas as pd
import pytest

from lightning_fair.errors import InputError
from lightning_fair.schema.numbers import as_numbers
from lightning_fair.schema.values import Values
from lightning_fair.tables import read_batches, read_table, sizes
from lightning_fair.tables.cells import find_column

CLEAN = "age,income,sex,hired\n34,5200.5,Female,yes\n41,,Male,no\n29,61.25,Male,yes\n"
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
EXPECTED = pd.DataFrame(
    {
        "age": [34, 41, 29],
        "income": [5200.5, np.nan, 61.25],
        "sex": ["Female", "Male", "Male"],
        "hired": ["yes", "no", "yes"],
    }
)


@pytest.fixture
def read(tmp_path):
    def read(content, columns=("sex", "hired"), **options):
        path = tmp_path / "people.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, columns, **options)

    return read


def assert_expected(frame):
    assert frame.shape == EXPECTED.shape
    assert frame.index.tolist() == [0, 1, 2]
    for name in ("age", "income"):
        np.testing.assert_array_equal(as_numbers(find_column(frame, name)), EXPECTED[name])
    assert frame[["sex", "hired"]].to_numpy().tolist() == EXPECTED[["sex", "hired"]].to_numpy().tolist()


SAME_AS_CLEAN = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("5200", "5.200"),
    "thousands spaces": EUROPEAN.replace("5200", "5\N{NO-BREAK SPACE}200"),
    "thousands commas": CLEAN.replace("5200.5", '"5,200.5"'),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "title": 'Who was "hired\nsex\n\n' + CLEAN,
    "row of codes": "X1,X2,X3,Y\n" + CLEAN,
    "title and decimal commas": "Applicants, 2024;;;\n" + EUROPEAN,
    "separator line": "sep=;\n" + EUROPEAN,
    "last line of spaces": CLEAN + "   ",
    "empty rows": CLEAN.replace("41,", "\n,,,\n , ,,\n41,") + ",,\n",
    "names": CLEAN.replace("age,income,sex,hired", "AGE, Income , Sex,HIRED "),
    "space after separator": CLEAN.replace(",", ", "),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator on rows": CLEAN.replace("\n", ",\n").replace("hired,", "hired"),
    "trailing separator on header": CLEAN.replace("hired", "hired,"),
    "gap written as NA": CLEAN.replace(",,", ",NA,"),
    "copied column": "".join(f"{line},{line.split(',')[2]}\n" for line in CLEAN.splitlines()),
}


@pytest.mark.parametrize("name", SAME_AS_CLEAN)
def test_files_as_people_save_them(read, name):
    assert_expected(read(SAME_AS_CLEAN[name]))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("age,income,sex,hired\n", "no rows"),
        (CLEAN.replace("sex", "gender"), "no column 'sex'.*'gender'"),
        (CLEAN.partition("\n")[2], "no column 'sex', 'hired'"),
        (CLEAN.replace("34,", "34,1,"), "line 2: this row has 5 cells"),
        (CLEAN.replace("29,", "29,1,"), "line 4: this row has 5 cells"),
        ("title\n" + CLEAN.replace("41,,", "41,"), "line 4: this row has 3 cells"),
        (CLEAN.replace("41,,", '"4,1",'), "line 3: this row has 3 cells"),
        (CLEAN.replace("41", '"41'), "quote"),
        ('Title\nsex,hired,"note\nMale,no,a\nMale,no,"b\nFemale,yes,c\n', "line 2: the cell '\"note' opens a quote"),
        (CLEAN.replace("age", "Sex"), "2 columns are named 'Sex', 'sex'"),
        (CLEAN + "Total,5261.75,,\n", "totals"),
        (CLEAN.replace("Male", "M\xe4nnlich").encode("cp1252"), "set `encoding`"),
        (CLEAN.encode("utf-16"), "set `encoding`"),
    ],
)
def test_broken_files_name_the_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_encoding_is_an_option(read):
    assert_expected(read(CLEAN.encode("utf-16"), encoding="utf-16"))
    with pytest.raises(InputError, match="Unknown encoding"):
        read(CLEAN, encoding="utf-99")


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize(
    ("content", "decimal", "expected"),
    [
        ("a,b\n1.234,x\n", None, 1.234),
        ('a,b\n"1,234",0.5\n', None, 1234),
        ('a,b\n"1,234",x\n"2,5",x\n', None, 1.234),
        ("a;b\n1.234;0,5\n", None, 1234),
        ("a;b\n1,234;0,5\n", None, 1.234),
        ("a;b\n1.234;0.5\n", None, 1.234),
        ("a;b\n1.234;x\n", ",", 1234),
        ('a,b\n"1,234",x\n', ".", 1234),
        ('a,b\n"12,34,567",x\n', None, 1234567),
        ('a,b\n"1,234",x\n', None, "ambiguous"),
        ("a;b\n1.234;x\n", None, "ambiguous"),
        ("a;b\n1,234;x\n", None, "ambiguous"),
        ('a,b\n1.234,x\n"2,5",x\n', None, "ambiguous"),
        ("a;b\n1,5;x\n2.5;x\n", None, "ambiguous"),
    ],
)
def test_the_decimal_mark_is_proved_or_asked_for(read, content, decimal, expected, as_text):
    column = read(content, ["a"], decimal=decimal, as_text=as_text)["a"]
    if expected == "ambiguous":
        with pytest.raises(InputError, match=r"'a' of people.csv, data row \d.*ambiguous.*`decimal`"):
            as_numbers(column)
    else:
        assert as_numbers(column)[0] == expected


def test_a_late_point_in_a_semicolon_file_is_not_guessed(read):
    with pytest.raises(InputError, match=r"data row 2001.*ambiguous"):
        as_numbers(read("a;b\n" + "5;x\n" * 2000 + "1.234;x\n", ["a"])["a"])


def test_original_text_keeps_every_cell_and_row(read):
    frame = read('Title\nID, Note,sex\n007, a ,NA\n,,\n1.50,"x,y",TRUE\n', ["id"], as_text=True)
    assert frame.to_numpy().tolist() == [["007", " a ", "NA"], ["", "", ""], ["1.50", "x,y", "TRUE"]]
    assert frame.columns.tolist() == ["id", "Note", "sex"]


def test_a_quoted_cell_that_ends_in_a_separator_and_a_space_costs_no_other_its_spaces(read):
    assert read('a,b\n x,"y, "\n', ["a"], as_text=True).to_numpy().tolist() == [[" x", "y, "]]


def test_labels_and_codes_keep_their_spelling(read):
    frame = read("sex,hired,religion\n01,TRUE,None\n02,FALSE,NA\n")
    assert frame.to_numpy().tolist() == [["01", "TRUE", "None"], ["02", "FALSE", "NA"]]


def test_a_dataframe_is_left_unchanged():
    source = EXPECTED.rename(columns=str.upper).set_axis([7, 7, 3])
    before = source.copy()
    assert_expected(read_table(source, ["sex", "hired"], decimal=","))
    pd.testing.assert_frame_equal(source, before)
    assert not source.attrs


def test_parquet_files_and_partitioned_folders(tmp_path):
    EXPECTED.set_axis([5, 1, 9]).rename(columns=str.title).to_parquet(tmp_path / "one.PARQUET")
    assert_expected(read_table(tmp_path / "one.PARQUET", ["sex", "hired"]))
    EXPECTED.to_parquet(tmp_path / "parts", partition_cols=["sex"])
    (tmp_path / "parts" / "_SUCCESS").touch()
    assert_expected(pd.concat(read_batches(tmp_path / "parts", ["sex", "hired"])))
    with pytest.raises(InputError, match="no column 'race'"):
        next(read_batches(tmp_path / "parts", ["race"]))


def test_workbooks(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "people.xlsx"
    book.active.append(["Read me"])
    sheet = book.create_sheet("2024")
    for row in [["Applicants"], [], list(EXPECTED), *EXPECTED.replace({np.nan: None}).to_numpy().tolist()]:
        sheet.append(row)
    book.save(path)
    assert_expected(read_table(path, ["sex", "hired"]))

    book.copy_worksheet(sheet)["B5"] = "#DIV/0!"
    book.save(path)
    with pytest.raises(InputError, match="Set `sheet`"):
        read_table(path, ["sex"])
    with pytest.raises(InputError, match="data row 2: '#DIV/0!'"):
        as_numbers(read_table(path, ["sex"], sheet="2024 Copy")["income"])


@pytest.mark.parametrize("name", ["x.parquet", "x.xlsx", "x.xls"])
def test_a_file_of_another_format_is_named(tmp_path, name):
    with pytest.raises(InputError, match=name):
        read_table(tmp_path / name, ["sex"])
    (tmp_path / name).write_text(CLEAN)
    with pytest.raises(InputError, match=name):
        read_table(tmp_path / name, ["sex"])


def test_limits(read, monkeypatch):
    with pytest.raises(InputError, match="10,002 columns"):
        read("sex,hired" + ",x" * sizes.MAX_COLUMNS + "\n1,2")
    monkeypatch.setattr(sizes, "MAX_ROWS", 200)
    with pytest.raises(InputError, match="limit is 200"):
        read(CLEAN + "1,2,Male,no\n" * 400)
    monkeypatch.setattr(sizes, "MAX_FILE_BYTES", 10)
    with pytest.raises(InputError, match="folder of Parquet files"):
        read(CLEAN)


@pytest.mark.parametrize("title", ["", "Loans\n\n", 'A 5" title\n', '"Two\nlines"\n'])
def test_a_column_that_turns_to_text_far_down_a_large_file_loses_no_row(tmp_path, title):
    rows = 400_000
    lines = [f"{row % 7},{row}.5,some padding text" for row in range(rows)]
    path = tmp_path / "large.csv"
    path.write_text(title + "\n".join(["code,amount,note", *lines, "x,n/a,last"]) + "\n")
    frame = read_table(path, ["code", "amount"])
    assert len(frame) == rows + 1
    assert Values.of(frame["code"]).spellings == [*map(str, range(7)), "x"]
    np.testing.assert_array_equal(as_numbers(frame["amount"]), [*(np.arange(rows) + 0.5), np.nan])


#: pandas types a table of three columns in blocks of this many rows.
BLOCK_ROWS = 2**18


def test_a_stray_decimal_comma_is_refused_however_far_down_it_is(read):
    frame = read("a,b,c\n" + "2.5,2,3\n" * BLOCK_ROWS + '"1,234",2,3\n"1,5",2,3\n', ["a"])
    with pytest.raises(InputError, match="'1,5' is ambiguous"):
        as_numbers(frame["a"])


def test_codes_keep_their_spelling_when_text_comes_far_down(read):
    frame = read("a,b,c\n" + "1.10,2,3\n" * BLOCK_ROWS + "other,2,3\n", ["a"])
    assert Values.of(frame["a"]).spellings == ["1.10", "other"]


def test_a_long_row_that_starts_a_block_is_refused(read):
    with pytest.raises(InputError, match=f"line {BLOCK_ROWS + 2}: this row has 4 cells"):
        read("a,b,c\n" + "1,2,3\n" * BLOCK_ROWS + "1,2,9,3\n1,2,3\n", ["a"])


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        EUROPEAN,
        "\ufeff" + CLEAN,
        "Title\n\n" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("Male", '"M\u00e4, le"'),
    ],
)
def test_the_route_for_large_files_reads_what_the_other_does(tmp_path, monkeypatch, text, as_text):
    path = tmp_path / "people.csv"
    path.write_bytes(text.encode())
    small = read_table(path, ["sex", "hired"], as_text=as_text)
    monkeypatch.setattr("lightning_fair.tables.text._LARGE_FILE_BYTES", 10)
    pd.testing.assert_frame_equal(read_table(path, ["sex", "hired"], as_text=as_text), small)


@pytest.fixture(params=["small", "large"])
def either_route(request, monkeypatch):
    if request.param == "large":
        monkeypatch.setattr("lightning_fair.tables.text._LARGE_FILE_BYTES", 10)


@pytest.mark.usefixtures("either_route")
@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r", "\r\r\n"])
@pytest.mark.parametrize("inside", ["\n", "\r\n", "\r"])
def test_a_quoted_line_break_stays_as_written(read, inside, line_end, as_text):
    lines = ["Title", f'"my{inside}note",sex,hired', '5" nail,Male,no', f'"a ""b""{inside}c",Female,yes', ""]
    frame = read(line_end.join(lines), as_text=as_text)
    assert frame[f"my{inside}note"].tolist() == ['5" nail', f'a "b"{inside}c']
    assert frame["hired"].tolist() == ["no", "yes"]


def test_old_mac_line_ends_far_down_a_large_file_shift_no_cell(read):
    frame = read("a,b,c\n" + "1,2,3\n" * BLOCK_ROWS + "4,5,6\r\r,7,8\r 9,10,11\r", ["a"], as_text=True)
    assert frame[BLOCK_ROWS:].to_numpy().tolist() == [["4", "5", "6"], ["", "7", "8"], [" 9", "10", "11"]]


@pytest.mark.usefixtures("either_route")
def test_a_line_of_spaces_below_the_header_shifts_no_column(read):
    assert_expected(read(CLEAN.replace("\n", ",\n").replace("hired,", "hired\n  ")))
    with pytest.raises(InputError, match="line 3: this row has 5 cells"):
        read(CLEAN.replace("34,", "  \n34,1,"))


@pytest.mark.parametrize("as_text", [False, True])
def test_totals_are_refused_above_empty_rows(read, as_text):
    with pytest.raises(InputError, match="totals"):
        read(CLEAN + "Total,5261.75,,\n,,,\n,,,\n", as_text=as_text)


@pytest.mark.usefixtures("either_route")
@pytest.mark.parametrize("below", ["", "\n", "\r\n\r\n", "\n  \n"])
def test_original_text_may_have_no_rows(read, below):
    frame = read("age,sex,hired" + below, as_text=True)
    assert (list(frame), len(frame)) == (["age", "sex", "hired"], 0)


@pytest.mark.parametrize("line", [' "a, b",1', '1, "a, b"'])
@pytest.mark.parametrize("rows_before", [0, 300_000])
def test_one_space_before_a_quote_is_skipped_wherever_it_is(tmp_path, line, rows_before):
    path = tmp_path / "rows.csv"
    path.write_text("left,right\n" + "x,y\n" * rows_before + line + "\n")
    assert "a, b" in read_table(path, ["left"]).iloc[-1].tolist()


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize("second", ['"so so', 'six foot 2"'])
@pytest.mark.parametrize("rows_before", [0, 2000])
def test_stray_quotes_far_apart_are_a_stop_with_the_first_line(read, rows_before, second, as_text):
    row = "34,fine,Male,no\n"
    rows = row * rows_before + row.replace("fine", '"great') + row * 70_000 + row.replace("fine", second) + row
    with pytest.raises(InputError, match=f"line {rows_before + 3}: the cell '\"great"):
        read("Title\nage,note,sex,hired\n" + rows, as_text=as_text)


@pytest.mark.parametrize("column", range(4))
def test_prose_of_several_lines_is_one_cell_however_its_commas_fall(read, column):
    notes = [", ".join(["so"] * first) + "\n" + ", ".join(["on"] * second) for first in range(6) for second in range(6)]
    table = pd.DataFrame({"age": 34, "sex": "Male", "hired": "no"}, index=range(len(notes)))
    table.insert(column, "note", notes)
    assert read(table.to_csv(index=False))["note"].tolist() == notes
