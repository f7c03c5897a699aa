import numpy as np
import pandas as pd
import pytest

from lightning_fair.errors import InputError
from lightning_fair.schema import NO_GROUP, CategoricalColumn, NumericColumn
from lightning_fair.schema.fitting import fit_features
from lightning_fair.schema.identity import find_identity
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
        [f"{pay}-" for pay in INCOME],
        [f"{pay} {unit}" for pay, unit in zip(INCOME, ["kg", "lb"] * 200, strict=True)],
        [f"{unit}{pay}" for pay, unit in zip(INCOME, "$$$€" * 100, strict=True)],
        [f"{pay}{unit}" for pay, unit in zip(INCOME, ["k", "k", "k", ""] * 100, strict=True)],
        [f"{pay}{unit}" for pay, unit in zip(INCOME, ["%", "%", "%", ""] * 100, strict=True)],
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
        ("contact_email", [f"p{row % 20}@example.org" for row in range(ROWS)], "identifier"),
        ("reach", [f"p{row % 20}@example.org" for row in range(ROWS)], "identifier"),
        ("reach", [f"(555) 010-{1000 + row % 25}" for row in range(ROWS)], "identifier"),
        ("reach", [f"+44 7700 900{100 + row % 25}" for row in range(ROWS)], "identifier"),
        ("reach", [f"123-45-{1000 + row % 25}" for row in range(ROWS)], "identifier"),
        ("social_security_number", RNG.integers(10**8, 10**9, 40).repeat(10), "identifier"),
        ("mobile", RNG.integers(7 * 10**9, 8 * 10**9, 40).repeat(10).astype(float), "identifier"),
        ("HomePhone2", RNG.integers(10**6, 10**7, 40).repeat(10), "identifier"),
        ("passport_no", [f"X{row % 40}K" for row in range(ROWS)], "identifier"),
        ("id_customer", np.arange(ROWS) // 2, "identifier"),
        ("reference", RNG.integers(10**9, 10**10, ROWS), "identifier"),
        ("entry", np.arange(ROWS) * 7, "identifier"),
        ("joined", pd.date_range("2020", periods=ROWS).strftime("%Y%m%d").astype(int), "dates"),
        ("start_date", RNG.integers(44_000, 45_000, ROWS), "dates"),
        ("createdAt", RNG.integers(16 * 10**8, 17 * 10**8, ROWS), "dates"),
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
        ("tier", ["Tier 1", "Tier 2"], {}, ("Tier 1", "Tier 2")),
        ("job", ["c10", "c20"], {}, ("c10", "c20")),
        ("season", ["2019-2020", "2020-2021"], {}, ("2019-2020", "2020-2021")),
        ("tenure", ["6 months", "2 years"], {}, ("2 years", "6 months")),
        ("flat", ["2 rooms", "studio"], {}, ("2 rooms", "studio")),
        ("mobile", ["no", "yes"], {}, ("no", "yes")),
        ("faith", ["None", "NA"], {}, ("NA", "None")),
    ],
)
def test_categories(name, values, options, categories):
    assert fit_one(values * (ROWS // len(values)), name, **options) == CategoricalColumn(name, categories)


def test_a_value_that_one_person_has_is_not_stored():
    column = fit_one(["Lyon"] * 200 + ["Paris"] * 198 + ["Rockall", None])
    assert column == CategoricalColumn("column", ("Lyon", "Paris"), marks_missing=True)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("minutes_on_phone", RNG.integers(0, 3000, ROWS)),
        ("time_on_mobile", RNG.integers(0, 3000, ROWS)),
        ("id_checks", RNG.integers(0, 40, ROWS)),
        ("id_checks", RNG.integers(0, 5, ROWS)),
        ("num_ids", RNG.integers(0, 40, ROWS)),
        ("days_since_id", RNG.integers(0, 400, ROWS)),
        ("salary", 30_000 + RNG.permutation(ROWS)),
        ("gross", 30_000 + RNG.choice(6000, ROWS, replace=False)),
        ("gross", RNG.integers(44_000, 45_000, ROWS)),
        ("gross", RNG.integers(19_000_000, 21_000_000, ROWS)),
        ("gross", ["055200", *RNG.integers(100_000, 900_000, ROWS - 1).astype(str)]),
        ("years", ["07", *RNG.integers(18, 80, ROWS - 1).astype(str)]),
        ("years", ["07"] * 20 + [*RNG.integers(1, 80, ROWS - 20).astype(str)]),
        ("wage", [f"{number:07}" for number in RNG.integers(0, 90_000, ROWS)]),
    ],
)
def test_measurements_that_resemble_identifiers_or_codes_are_numbers(name, values):
    column = fit_one(values, name, standardise=False)
    assert isinstance(column, NumericColumn)
    assert column.codes(pd.Series(values)) == pytest.approx(np.array(values, dtype=float))


def test_a_category_that_a_few_people_have_is_not_stored_however_many_rows_they_have():
    towns = ["Lyon"] * 200 + ["Paris"] * 156 + ["Sark"] * 4 + ["Rockall"] * 40
    assert fit_one(towns).categories == ("Lyon", "Paris", "Rockall")
    assert fit_one(towns, people=np.minimum(np.arange(ROWS), 360)).categories == ("Lyon", "Paris")


def test_a_stored_index_is_no_input():
    frame = pd.DataFrame({"position": INCOME, "income": INCOME})
    frame.attrs["index"] = ("position",)
    assert fit_features(frame).left_out == {"position": "is a stored index"}
    assert fit_features(frame, ["position"]).columns[0].name == "position"


@pytest.mark.parametrize(
    ("name", "style", "is_person"),
    [
        *((name, "{}", True) for name in ["person_id", "CustomerID", "id", "employee number", "ssn", "patient"]),
        *((name, "{}", True) for name in ["loan_id", "kunden_id"]),
        ("full_name", "Person {}", True),
        ("contact", "p{}@example.org", True),
        *((name, "{}", False) for name in ["department_id", "postcode", "store", "id_checks", "minutes_on_phone"]),
        ("first_name", "Name {}", False),
        ("company_name", "Firm {}", False),
    ],
)
def test_a_repeating_person_identifier_is_told_from_other_codes(name, style, is_person):
    def is_found(rows_each):
        people = np.arange(ROWS) // rows_each
        frame = pd.DataFrame({name: [style.format(person) for person in people]})
        return find_identity(lambda: [(frame, people % 2)]) is not None

    assert (is_found(4), is_found(1)) == (is_person, False)


def test_words_among_numbers_make_one_stop_whose_option_settles_it():
    frame = pd.DataFrame({name: INCOME.astype(str).astype(object) for name in ("rate", "cost", "fee")})
    frame.loc[::9, ["rate", "cost"]], frame.loc[5, "fee"] = "Exempt", "not given"
    with pytest.raises(InputError, match=r"(?s)'rate'.*'cost'.*'fee'") as error:
        fit_features(frame)
    assert """--data.missing='["Exempt", "not given"]'""" in str(error.value)
    rate, _, fee = fit_features(frame, missing=["exempt", "not given"]).columns
    assert np.isnan(rate.codes(frame["rate"])).tolist() == (frame["rate"] == "Exempt").tolist()
    assert np.isnan(fee.codes(pd.Series(["EXEMPT", "12"]))).tolist() == [True, False]
