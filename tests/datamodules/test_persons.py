import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.neighbors import KNeighborsClassifier

from lightning_fair.datamodules import LSATDataModule, TabularDataModule, population
from lightning_fair.errors import InputError
from lightning_fair.schema import Schema
from lightning_fair.schema.repeats import KeyCounts

SPLITS = ("train", "val", "test")


def strangers(rows, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "income": rng.lognormal(10, 1, rows).round(2),
            "age": rng.integers(18, 80, rows),
            "town": rng.choice(["Lyon", "Nice", "Paris"], rows),
            "sex": rng.choice(["F", "M"], rows),
            "hired": rng.integers(0, 2, rows),
        }
    )


def few_kinds(rows, seed=0, grades=30):
    rng = np.random.default_rng(seed)
    grade, years = rng.binomial(grades, 0.5, (2, rows))
    hired = grade + rng.normal(size=rows) > grades / 2
    return pd.DataFrame({"grade": grade, "years": years, "sex": rng.choice(["F", "M"], rows), "hired": hired})


@pytest.fixture
def visits():
    """400 people with one to eleven rows each, in any order. `row` is the place in the table."""
    rng = np.random.default_rng(1)
    table = strangers(400).assign(person_id=np.arange(400) + 1000)
    table = table.loc[rng.permutation(table.index.repeat(rng.integers(1, 12, 400)))].reset_index(drop=True)
    return table.assign(income=table["income"] + rng.normal(size=len(table)), row=table.index)


def build(table, **options):
    return TabularDataModule(table, "hired", "sex", verbose=False, **options)


def accuracy_of_memory(data):
    loaders = (data.train_dataloader(), [*data.val_dataloader(), *data.test_dataloader()])
    train, test = ([*map(torch.cat, zip(*loader, strict=True))] for loader in loaders)
    return KNeighborsClassifier(1).fit(*train[:2]).score(*test[:2])


@pytest.mark.parametrize("kind", ["named", "found", "coded", "index", "copied", "copied and numbered"])
def test_learning_people_by_heart_gains_nothing(visits, kind):
    visits, copies = visits.drop(columns="row"), pd.concat([strangers(400)] * 6)
    table, options = {
        "named": (visits.rename(columns={"person_id": "who"}), {"person": "Who"}),
        "found": (visits, {}),
        "coded": (visits.assign(kunde="K" + visits["person_id"].astype(str)).drop(columns="person_id"), {}),
        "index": (visits.set_index("person_id"), {}),
        "copied": (copies, {}),
        "copied and numbered": (copies.assign(id=range(2400)), {}),
    }[kind]
    data = build(table, **options)
    assert [column.name for column in data.schema.features] == ["income", "age", "town"]
    assert accuracy_of_memory(data) < 0.65
    assert accuracy_of_memory(build(table, person=False, features=["income", "age"])) > 0.9


@pytest.mark.parametrize("form", ["memory", "streamed", "more people than are remembered"])
@pytest.mark.parametrize("balance_by", ["weights", "cutting"])
def test_a_person_has_one_split_and_one_fold(visits, numbered, served, as_folder, monkeypatch, form, balance_by):
    exact = form != "more people than are remembered"
    monkeypatch.setattr(population, "STREAMED_KEYS", 1000 if exact else 100)
    data = numbered(visits if form == "memory" else as_folder(visits), balance="classes", balance_by=balance_by)
    data.carry(4)
    rows = pd.concat(served(data.evaluation_loader(split)).assign(split=split) for split in SPLITS)
    rows = rows.join(visits["person_id"])
    assert rows.index.is_unique
    assert (len(rows) == len(visits)) == (balance_by == "weights")
    assert (rows.groupby("person_id")[["split", "fold"]].nunique() == 1).all().all()
    assert rows.groupby("split")["person_id"].nunique().tolist() == pytest.approx([80, 240, 80], abs=2 if exact else 20)
    train = rows[rows["split"] == "train"]
    assert data.training_counts[:2].tolist() == pd.crosstab(train["group"], train["y"]).to_numpy().tolist()
    truth = visits.groupby("person_id")["row"].transform("size")[rows.index]
    assert (rows["repeats"] == truth).all() if exact else rows["repeats"].mean() == pytest.approx(truth.mean(), rel=0.1)


def test_people_are_found_when_no_file_repeats_one(as_folder):
    months = pd.concat(strangers(300).assign(customer_no=range(300), month=month) for month in range(3))
    assert "known by their 'customer_no'. Each has up to 3 rows" in build(as_folder(months)).reading_notes()


def test_a_file_that_is_in_a_folder_twice(as_folder):
    assert accuracy_of_memory(build(as_folder(pd.concat([strangers(600)] * 2), files=2))) < 0.62


def test_rows_without_an_identifier_are_not_one_person(visits, numbered, served):
    visits["person_id"] = visits["person_id"].astype(str).mask(visits.index % 2 == 0, "NA")
    data = numbered(visits)
    data.carry()
    rows = served(data.test_dataloader())
    assert set(rows["repeats"][rows.index % 2 == 0]) == {1}
    assert rows["repeats"].max() > 1


@pytest.mark.parametrize("seed", range(6))
def test_chance_repeats_change_no_split(seed):
    rng = np.random.default_rng(seed)
    table = few_kinds(2000, seed, grades=[1, 4, 30, 300, 3000, 30_000][seed])
    table["officer_id"], table["id"] = rng.integers(0, 200, 2000) * (seed > 3), range(2000)
    assert build(table).fingerprint == build(table, person=False).fingerprint


def test_lsat_has_no_people_who_repeat(real_data):
    table = LSATDataModule(data_dir=real_data).load_tables()
    for columns in (table.columns, ["lsat", "ugpa", "race", "pass_bar"]):
        data = TabularDataModule(table[:15_000][columns], "pass_bar", "race", test_path=table[15_000:][columns])
        assert "People are known" not in data.reading_notes()


def test_a_stored_run_repeats_its_own_split(visits):
    apart, mixed = build(visits), build(visits, person=False)
    format_1 = mixed.schema.to_dict()
    del format_1["by_person"]
    for trained, stored in [(apart, apart.schema.to_dict()), (mixed, format_1)]:
        again = build(visits)
        again.use_schema(Schema.from_dict(stored))
        assert again.fingerprint == trained.fingerprint
    assert apart.fingerprint != mixed.fingerprint


@pytest.mark.parametrize("argument", ["val_path", "test_path"])
@pytest.mark.parametrize("make", [strangers, few_kinds])
def test_a_held_out_table_that_holds_the_training_rows(make, argument, tmp_path):
    table, others = make(3000), make(3000, seed=1)
    table.sample(frac=1, random_state=0).iloc[:, ::-1].rename(columns=str.upper).to_csv(tmp_path / "copy.csv")
    for held in (tmp_path / "copy.csv", table[:2500], pd.concat([table, others[:100]])):
        with pytest.raises(InputError, match=f"of its rows are also in the training table. Give --data.{argument}"):
            build(table, **{argument: held}).setup()
    build(table, **{argument: others}).setup()
    build(table, person=False, **{argument: table}).setup()


def test_a_copy_of_a_table_with_very_few_kinds_of_row(as_folder):
    table = few_kinds(3000, grades=1)
    build(table, test_path=few_kinds(3000, seed=1, grades=1)).setup()
    with pytest.raises(InputError, match="100% of its rows"):
        build(as_folder(table), test_path=table).setup()


@pytest.mark.parametrize("person", [True, "patient_id"])
def test_a_held_out_table_of_the_same_people_a_year_on(person):
    first = strangers(300).assign(patient_id=range(300))
    later = first.assign(income=first["income"] * 1.1, patient_id=first["patient_id"].astype(str))
    with pytest.raises(InputError, match="100% of its people, by their 'patient_id'"):
        build(first, test_path=later, person=person).setup()
    build(first, test_path=strangers(300, seed=1), person=person).setup()


def test_held_out_rows_are_compared_with_other_peoples_rows():
    table = pd.concat([strangers(300).assign(person_id=range(300))] * 4)
    with pytest.raises(InputError, match="100% of its rows"):
        build(table, test_path=table[:100].drop(columns="person_id")).setup()
    build(table.drop(columns="person_id"), features=["age"], test_path=strangers(300, seed=1)).setup()


def test_tables_that_each_number_their_rows_from_0_share_nobody():
    build(strangers(300).assign(id=range(300)), test_path=strangers(300, seed=1).assign(id=range(300))).setup()


@pytest.mark.parametrize("most", [None, 7])
def test_key_counts_are_exact_for_the_keys_that_they_keep(most):
    rng = np.random.default_rng(0)
    keys, marks = rng.integers(0, 50, 400).astype(np.uint64), rng.integers(-1, 9, 400)
    counts = KeyCounts(most)
    for rows in np.array_split(np.arange(400), 30):
        counts.add(keys[rows], marks[rows])
    truth = pd.Series(marks).groupby(keys).agg(["size", "min", "max"]).iloc[:most]
    assert counts.keys.tolist() == truth.index.tolist()
    assert np.stack([counts.rows, counts.low, counts.high], 1).tolist() == truth.to_numpy().tolist()


@pytest.mark.parametrize(
    ("numbers", "is_input"),
    [
        (np.array([f"{chr(97 + i % 26)}{chr(97 + i // 26)}" for i in range(400)]), False),
        (np.arange(400) * 13 + 500, False),
        (4 * 10**15 + np.arange(400) ** 2, False),
        (np.arange(400) ** 1.5, True),
    ],
)
def test_people_are_found_under_any_name(visits, numbers, is_input):
    data = build(visits.assign(kunde=numbers[visits["person_id"] - 1000]).drop(columns=["person_id", "row"]))
    assert "their 'kunde'" in data.reading_notes()
    assert ("kunde" in [column.name for column in data.schema.features]) == is_input


def test_numbers_that_strangers_share_are_no_person():
    table = strangers(3000).assign(postcode=np.arange(3000) % 300 + 1000, weight=np.arange(3000) // 10)
    table = table.sort_values("sex").assign(batch=np.arange(3000) // 10)
    assert "their '" not in build(table.assign(rent=table["postcode"] ** 1.1)).reading_notes()


def test_a_first_name_is_no_person_and_no_input():
    table = strangers(1500)
    data = build(table.assign(name=table["sex"] + [chr(ord("a") + row % 26) for row in range(1500)]))
    assert "their 'name'" not in data.reading_notes()
    assert [column.name for column in data.schema.features] == ["income", "age", "town"]


@pytest.mark.parametrize("questions", [2, 3, 4, 5])
@pytest.mark.parametrize("held_out", [150, 500])
def test_tables_of_a_few_answers_are_not_taken_for_each_other(questions, held_out):
    for seed in range(5):
        answers = np.random.default_rng(seed).choice(list("abc"), (1500 + held_out, questions))
        table = pd.DataFrame(answers).add_prefix("q").join(strangers(len(answers), seed + 9)[["sex", "hired"]])
        build(table[:1500], test_path=table[1500:]).setup()


def test_coded_groups_are_no_people():
    table = strangers(1500).assign(sex=[f"g{row % 40}" for row in range(1500)])
    assert len(build(table).schema.grouping.names) == 40


def test_a_long_number_that_recurs_with_its_owner_is_no_input(visits):
    data = build(visits.assign(card=4 * 10**15 + visits["person_id"] ** 2).drop(columns="row"), person="person_id")
    assert [column.name for column in data.schema.features] == ["income", "age", "town"]


def test_a_copy_of_the_label_is_named_in_the_stop_for_the_groups():
    table = strangers(300)
    table = table.assign(outcome=table["hired"].map({0: "no", 1: "yes"}), sex=["F", "M", "NA"] * 100)
    with pytest.raises(InputError, match=r"(?s)'NA' in the sensitive.*'outcome' restates the label"):
        build(table).setup()


def test_an_index_that_a_file_holds_as_bounds_leaves_the_fingerprint_as_it_is(tmp_path):
    strangers(200).to_parquet(tmp_path / "plain.parquet")
    strangers(200).rename_axis("ref").to_parquet(tmp_path / "named.parquet")
    assert build(tmp_path / "plain.parquet").fingerprint == build(tmp_path / "named.parquet").fingerprint
