import numpy as np
import pandas as pd
import pytest

from lightning_fair.errors import InputError
from lightning_fair.schema import NO_GROUP, CategoricalColumn, NumericColumn
from lightning_fair.schema.fitting import fit_features
from lightning_fair.schema.targets import distinct_rows, fit_grouping, fit_label

ROWS = 400
RNG = np.random.default_rng(0)
INCOME = RNG.normal(5000, 900, ROWS).round(2)


def fit_one(values, name="column", **options):
    fitted = fit_features(pd.DataFrame({"income": INCOME, name: values}), **options)
    return fitted.left_out.get(name) or fitted.columns[-1]


@pytest.mark.parametrize(
    ("values", "positive", "classes"),
    [
        ([1, 0, 1.0, "1"], None, ("0", "1")),
        ([1, -1], None, ("-1", "1")),
        (["TRUE", "false", "TRUE", True], None, ("false", "TRUE")),
        (["Yes", "No", "NA", None], None, ("No", "Yes")),
        (["yes", "no"], True, ("no", "yes")),
        (["yes", "no"], False, ("yes", "no")),
        ([0, 1], "0", ("1", "0")),
        (["good", "bad", "NA"], " BAD", ("good", "bad")),
        (["None", "Mild", "Severe"], None, ("Mild", "None", "Severe")),
        ([10, 2, 1], None, ("1", "2", "10")),
    ],
)
def test_classes(values, positive, classes):
    assert fit_label(pd.Series(values, dtype=object), positive).classes == classes


@pytest.mark.parametrize(
    ("values", "positive", "message"),
    [
        (["good", "bad"], None, "Set `positive` to one of 'bad', 'good'"),
        ([1, 2], None, "Set `positive`"),
        (["good", "bad"], "fine", "Choose from 'bad', 'good'"),
        (["a", "b", "c"], "a", "for two classes"),
        (["yes", "YES ", None], None, "only one class"),
        ([None, ""], None, "no values"),
        (range(101), None, "limit is 100"),
        (range(100_000), None, "limit is 100"),
    ],
)
def test_unusable_labels(values, positive, message):
    with pytest.raises(InputError, match=message):
        fit_label(pd.Series(values), positive)


def test_spellings_are_one_group_and_missing_values_are_none():
    frame = pd.DataFrame({"sex": ["Female", "female", " Female", "Male", None, " ", "?", "<b>x</b>", "=1+1"]})
    grouping = fit_grouping(frame, "sex")
    assert grouping.names == ("<b>x</b>", "=1+1", "Female", "Male")
    assert grouping.encode(frame).tolist() == [2, 2, 2, 3, NO_GROUP, NO_GROUP, NO_GROUP, 0, 1]


def test_na_can_be_a_group_among_words_and_is_a_gap_among_numbers():
    frame = pd.DataFrame({"region": ["NA", "EU", "None"], "code": ["NA", "1", "2"]})
    assert fit_grouping(frame, "region", merge={"NA": ["NA"]}).encode(frame).tolist() == [1, 0, 2]
    assert fit_grouping(frame, "code").encode(frame).tolist() == [NO_GROUP, 0, 1]


def test_intersections_with_cuts_match_pandas():
    frame = pd.DataFrame({"sex": RNG.choice(["F", "M"], ROWS), "age": RNG.integers(18, 80, ROWS)})
    grouping = fit_grouping(frame, ["sex", "age"], {"AGE": [60, 25]})
    bands = pd.cut(frame["age"], [0, 25, 60, 99], right=False)
    assert grouping.encode(frame).tolist() == frame.groupby(["sex", bands], observed=True).ngroup().tolist()
    assert grouping.names[:3] == ("F & age < 25", "F & 25 <= age < 60", "F & age >= 60")


@pytest.mark.parametrize(
    ("columns", "cuts", "message"),
    [
        ("income", None, "`cuts`"),
        (["a", "b"], None, "limit is 1,000"),
        ("blank", None, "no groups"),
        (["a", "b"], [3], "which sensitive column"),
        ("a", {"b": [3]}, "cuts for 'b'"),
        ("a", [float("nan")], "finite"),
        (["a", "A"], None, "only once"),
        ("race", None, "no column 'race'"),
    ],
)
def test_unusable_groups(columns, cuts, message):
    rows = np.arange(1600)
    frame = pd.DataFrame({"income": rows / 7, "a": rows % 40, "b": rows // 40, "blank": None})
    with pytest.raises(InputError, match=message):
        fit_grouping(frame, columns, cuts)


def test_distinct_rows_of_a_stream_stand_for_the_whole_table():
    frame = pd.DataFrame({"y": RNG.choice(["no", "yes"], ROWS), "income": INCOME})
    kinds, counts = distinct_rows([frame[:7], frame[7:90], frame[90:]], ["y"], ["income"], [5000])
    assert fit_label(kinds["y"]) == fit_label(frame["y"])
    assert fit_grouping(kinds, "income", [5000]) == fit_grouping(frame, "income", [5000])
    found = dict(zip(zip(kinds["y"], kinds["income"] >= 5000, strict=True), counts, strict=True))
    assert found == frame.groupby(["y", frame["income"] >= 5000]).size().to_dict()


@pytest.mark.parametrize("cell", ["#DIV/0!", "about 141", "inf", "$12"])
@pytest.mark.parametrize("numbers", [INCOME, np.arange(ROWS) % 4])
def test_one_spoilt_cell_is_an_error_with_column_row_and_value(numbers, cell):
    values = numbers.astype(str).astype(object)
    values[41] = cell
    with pytest.raises(InputError) as error:
        fit_one(values, "pay")
    assert f"Column 'pay', data row 42: '{cell}'" in str(error.value)


@pytest.mark.parametrize(
    "values",
    [
        np.where(np.arange(ROWS) % 4, "#DIV/0!", INCOME.astype(str)),
        *([style.format(pay) for pay in INCOME] for style in ["${}", "({:,})", "(${})", "{}-"]),
    ],
)
def test_a_column_of_mostly_spoilt_numbers_is_an_error_too(values):
    with pytest.raises(InputError, match="is not a number"):
        fit_one(values)


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("customer_id", RNG.integers(0, 10**9, ROWS), "identifier"),
        ("Name", [f"person {row % 40}" for row in range(ROWS)], "identifier"),
        ("ticket", RNG.permutation(ROWS) + 1000, "identifier"),
        ("note", [f"text {row}" for row in range(ROWS)], "identifier"),
        ("Unnamed: 0", range(ROWS), "no name"),
        ("joined", pd.date_range("2020", periods=ROWS), "dates"),
        ("joined", ["31/01/2024", "01/02/2024"] * 200, "dates"),
        ("country", ["FR", "fr"] * 200, "constant"),
        ("year", 2024, "constant"),
        ("blank", None, "empty"),
    ],
)
def test_columns_that_are_left_out_say_why(name, values, reason):
    assert reason in fit_one(values, name)


@pytest.mark.parametrize(
    "date",
    [
        "Jan {}, 2024",
        "January {}th 2024",
        "{}JAN2024",
        "{}JAN2024:09:30:00",
        "{} Jan. 2024",
        "{}. März 2024",
        "{}. 1. 2024",
        "Monday, {} January 2024",
        "Monday, January {}, 2024",
        "1/{}/2024, 9:30 AM",
    ],
)
def test_dates_in_words_do_not_become_categories(date):
    assert "dates" in fit_one([date.format(row % 25 + 4) for row in range(ROWS)])


def test_measurements_are_not_taken_for_identifiers_and_a_named_column_is_kept():
    assert isinstance(fit_one(np.sort(RNG.choice(10**6, ROWS, replace=False)), "paid"), NumericColumn)
    assert isinstance(fit_one(range(ROWS), "id", names=["id"]), NumericColumn)
    with pytest.raises(InputError, match="'blank' cannot be an input"):
        fit_one(None, "blank", names=["blank"])


@pytest.mark.parametrize(
    ("name", "values", "options", "categories"),
    [
        ("children", ["0", "1", "2", "3+"], {}, ("0", "1", "2", "3+")),
        ("grade", ["1", "2", "2-", "3"], {}, ("1", "2", "3", "2-")),
        ("month", ["Jan", "May"], {}, ("Jan", "May")),
        ("owner", [0, 1], {}, ("0", "1")),
        ("owner", [True, False], {}, ("False", "True")),
        ("zip", ["02139", "10001"], {}, ("02139", "10001")),
        ("office_id", [3, 7], {}, ("3", "7")),
        ("tier", [3, 7], {"categorical": ["TIER"]}, ("3", "7")),
        ("faith", ["None", "NA"], {}, ("NA", "None")),
    ],
)
def test_categories(name, values, options, categories):
    assert fit_one(values * (ROWS // len(values)), name, **options) == CategoricalColumn(name, categories)


def test_a_value_that_one_person_has_is_not_stored():
    column = fit_one(["Lyon"] * 200 + ["Paris"] * 198 + ["Rockall", None])
    assert column == CategoricalColumn("column", ("Lyon", "Paris"), marks_missing=True)
