import numpy as np
import pandas as pd
import pytest

from lightning_fair.errors import InputError
from lightning_fair.schema import Grouping, Label, Schema
from lightning_fair.schema.fitting import fit_features
from lightning_fair.schema.notes import describe_reading

ROWS = 3000
RNG = np.random.default_rng(0)
MALE = RNG.random(ROWS) < 0.67
AGE = RNG.integers(18, 70, ROWS)
RACE = RNG.choice(3, ROWS, p=[0.7, 0.2, 0.1])
LABELS = (RNG.random(ROWS) < 0.3).astype(int)
SENSITIVE = {"sex": MALE.astype(int), "age_group": ((AGE < 25) | (AGE > 60)).astype(int), "race": RACE}
SLIPS = RNG.random(ROWS) < 0.005
MARRIED = RNG.random(ROWS) < np.where(MALE, 0.6, 0.15)
ROLE = np.where(MARRIED, np.where(MALE, "Husband", "Wife"), RNG.choice(["Child", "Alone"], ROWS))


def fit(values, **options):
    frame = pd.DataFrame({"x": RNG.normal(size=ROWS), "column": values})
    return fit_features(frame, labels=LABELS, sensitive=SENSITIVE, **options)


@pytest.mark.parametrize(
    ("values", "restated"),
    [
        (MALE + 1, "sex"),
        (MALE ^ SLIPS, "sex"),
        (np.where(MALE, "Mr", RNG.choice(["Mrs", "Ms", "Miss"], ROWS)), "sex"),
        (np.where(MALE, np.nan, RNG.integers(0, 4, ROWS)), "sex"),
        (np.where(RNG.random(ROWS) < 0.3, 9, MALE + 1), "sex"),
        (np.where(RNG.random(ROWS) < 0.3, None, np.where(MALE, "M", "F")), "sex"),
        (np.where(RNG.random(ROWS) < 0.08, "Dr", np.where(MALE, "Mr", "Ms")), "sex"),
        (AGE, "age_group"),
        (2024 - AGE - RNG.random(ROWS), "age_group"),
        (RACE == 0, "race"),
    ],
)
def test_a_column_that_restates_a_group_is_left_out_unless_it_is_named(values, restated):
    assert f"restates {restated!r}" in fit(values).left_out["column"]
    assert not fit(values, names=["column"]).left_out
    assert not fit(values, keep=["COLUMN"]).left_out


@pytest.mark.parametrize("rows", [60, 120, 400])
def test_age_restates_many_bands_in_a_small_table(rows):
    rng = np.random.default_rng(rows)
    frame = pd.DataFrame({"age": rng.uniform(18, 80, rows), "x": rng.normal(size=rows)})
    decades = frame["age"].to_numpy().astype(int) // 10 - 1
    assert [*fit_features(frame, sensitive={"decade": decades}).left_out] == ["age"]


def test_a_copy_of_the_label_with_gaps_is_a_stop():
    with pytest.raises(InputError, match="'column' restates the label"):
        fit(np.where(RNG.random(ROWS) < 0.3, None, np.where(LABELS, "paid", "lost")))


def test_values_that_restate_a_group_become_one():
    schema = Schema(fit(ROLE).columns[1:], Label("y", ("0", "1")), Grouping(("sex",), ("F", "M")))
    schema = Schema.from_dict(schema.to_dict())
    husband, wife, child = schema.encode(pd.DataFrame({"column": ["Husband", "wife", "Child"]})).tolist()
    assert husband == wife == [0, 0, 1]
    assert child == [0, 1, 0]
    assert schema.position("column", "Wife") == 2
    assert "'Husband', 'Wife' restate the group" in describe_reading(schema, {})
    assert fit(ROLE, keep=["column"]).columns[1].categories == ("Alone", "Child", "Husband", "Wife")


def test_titles_become_one_beside_a_title_that_both_sexes_have():
    titles = np.where(RNG.random(ROWS) < 0.15, "Dr", np.where(MALE, "Mr", RNG.choice(["Mrs", "Ms"], ROWS)))
    assert fit(titles).columns[1].categories == ("Dr", "Mr or Mrs or Ms")


@pytest.mark.parametrize("seed", range(10))
def test_jobs_that_one_sex_mostly_holds_stay_apart(seed):
    rng = np.random.default_rng(seed)
    men, women = (np.array(shares) / sum(shares) for shares in ([300, 20, 10, 0, 670], [18, 400, 0, 10, 572]))
    jobs = ["welder", "nurse", "diver", "midwife", "clerk"]
    column = fit(np.where(MALE, rng.choice(jobs, ROWS, p=men), rng.choice(jobs, ROWS, p=women))).columns[1]
    assert {"welder", "nurse", "clerk"} <= set(column.categories)
    assert not column.merged


@pytest.mark.parametrize(
    "values",
    [
        RNG.normal(162 + 14 * MALE, 7),
        RNG.choice([f"town {number}" for number in range(200)], ROWS),
        RNG.random(ROWS) < 0.004,
        LABELS ^ (RNG.random(ROWS) < 0.08),
        LABELS + RNG.random(ROWS),
    ],
)
def test_strong_predictors_and_noise_are_inputs(values):
    assert not fit(values).left_out


@pytest.mark.parametrize(
    "values",
    [
        np.where(LABELS ^ SLIPS, "Repaid", "Defaulted"),
        np.where(LABELS, "Repaid", RNG.choice(["Late", "Written off"], ROWS)),
        2 - LABELS,
        np.where(LABELS, RNG.lognormal(size=ROWS), 0),
        np.where(LABELS, np.nan, RNG.lognormal(size=ROWS)),
    ],
)
def test_a_column_that_restates_the_label_is_a_stop_that_either_option_settles(values):
    with pytest.raises(InputError, match=r"(?s)'column' restates the label.*--data.exclude=\[column\]"):
        fit(values)
    assert len(fit(values, exclude=["column"]).columns) == len(fit(values, names=["column"]).columns) == 1
