import re

import fsspec
import numpy as np
import pandas as pd
import pyarrow
import pytest
import yaml
from jsonargparse import ArgumentParser

from lightning_fair.datamodules import BaseTabularDataModule, TabularDataModule
from lightning_fair.errors import InputError
from lightning_fair.schema import Schema


def from_flags(table, tmp_path, *flags):
    table.to_csv(tmp_path / "people.csv", index=False)
    parser = ArgumentParser(exit_on_error=False)
    parser.add_subclass_arguments(BaseTabularDataModule, "data")
    common = [f"--data.path={tmp_path / 'people.csv'}", "--data.label=hired", "--data.sensitive=sex"]
    parsed = parser.parse_args(["--data=TabularDataModule", *common, *flags])
    return TabularDataModule(**parsed.data.init_args.as_dict())


def offered(stop):
    return [flag.replace("'", "") for flag in re.findall(r"--data\.\w+=(?:'.*?'|\w+)", str(stop.value))]


def test_a_label_of_many_numbers_is_cut_or_kept(people, tmp_path):
    people["hired"] = people["row"] % 17
    with pytest.raises(InputError, match="17 different numbers") as stop:
        from_flags(people, tmp_path).setup()
    cut, kept = (
        from_flags(people, tmp_path, flag, "--data.val_share=0", "--data.test_share=0") for flag in offered(stop)
    )
    assert cut.schema.label.classes == ("hired < 8", "hired >= 8")
    assert cut.training_counts[:, 1].sum() == (people["hired"] >= 8).sum()
    assert len(kept.schema.label.classes) == 17


def test_na_among_groups_is_settled_by_either_option(people, tmp_path):
    people.loc[:2, "sex"] = "NA"
    with pytest.raises(InputError, match="a missing value or a group") as stop:
        from_flags(people, tmp_path).setup()
    groups = [from_flags(people, tmp_path, flag).schema.grouping.names for flag in offered(stop)]
    assert groups == [("F", "M"), ("F", "M", "NA")]


@pytest.mark.parametrize(("flag", "person"), [("false", False), ("town", "town")])
def test_person_parses_from_a_command_line(people, tmp_path, flag, person):
    assert from_flags(people, tmp_path, f"--data.person={flag}").person == person


def test_one_stop_names_the_problems_of_label_groups_and_columns(people):
    people = people.astype({"income": object}).assign(hired=people["hired"].map({"yes": "in", "no": "out"}))
    people.loc[:50, ["sex", "income"]] = ["NA", "Exempt"]
    with pytest.raises(InputError, match=r"(?s)Which value of 'hired'.*Is 'NA' in.*Exempt"):
        TabularDataModule(people, "hired", "sex").setup()


def test_a_problem_is_named_once(tmp_path):
    with pytest.raises(InputError) as stop:
        TabularDataModule(tmp_path, "hired", "sex").setup()
    assert str(stop.value).count("no .parquet files") == 1


def test_missing_words_hold_in_every_column(people, as_folder):
    plain = people.copy()
    people["income"] = people["income"].astype(str)
    for start, column in enumerate(["income", "town", "sex", "hired"]):
        people.loc[start::50, column], plain.loc[start::50, column] = "Refused", None
    people["age"], plain["age"] = (np.where(people["row"] % 9, people["row"] % 40, gap) for gap in (-999, np.nan))
    expected = TabularDataModule(plain, "hired", "sex")
    data = TabularDataModule(people, "hired", "sex", missing=["refused", -999])
    assert data.reading_notes() == expected.reading_notes()
    assert (people["sex"] == "Refused").any()
    assert TabularDataModule(as_folder(people), "hired", "sex", missing=["refused", -999]).schema.width == 8


def test_a_tiny_group_is_counted_and_shown_until_it_is_merged(people):
    people.loc[:4, "sex"] = "X"
    assert "fewest first: 'X' 5, 'F' " in TabularDataModule(people, "hired", "sex").reading_notes()
    merged = TabularDataModule(people, "hired", "sex", merge={"not M": ["F", "X"]})
    assert f"'not M' {people['sex'].isin(['F', 'X']).sum()}, 'M' " in merged.reading_notes()


def test_escape_codes_are_shown_as_text(people):
    people = people.rename(columns={"town": "\x1b[2Jtown\x9b"}).rename(columns={"sex": "s\x1b]0;x\x07"})
    notes = TabularDataModule(people, "hired", "s\x1b]0;x\x07").reading_notes()
    assert notes.replace("\n", "").isprintable()
    assert r"\x1b[2Jtown\x9b" in notes


def test_arrow_frames(people):
    convert = pyarrow.Table.from_pandas
    data = TabularDataModule(convert(people[:900]), "hired", "sex", test_path=convert(people[900:]))
    assert data.schema == TabularDataModule(people[:900], "hired", "sex", test_path=people[900:]).schema
    yaml.safe_dump(data.arguments)


def test_a_remote_address_stays_one(people, tmp_path):
    address = f"memory://{tmp_path.name}/people.csv"
    with fsspec.open(address, "w") as file:
        people.to_csv(file, index=False)
    data = TabularDataModule(address, "hired", "sex")
    assert (data.arguments["path"], data.training_counts.sum()) == (address, 600)


@pytest.mark.parametrize(
    "setting",
    [
        {"positive": "no"},
        {"favourable": "no"},
        {"exclude": ["Town"]},
        {"features": ["income"]},
        {"features": ["income", "town", "row"]},
        {"categorical": ["income"]},
        {"sensitive_as_input": True},
        {"standardise": False},
        {"standardise": "plain"},
        {"merge": {"all": ["F", "M"]}},
        {"label_cuts": [1]},
        {"base_score": "income"},
        {"teacher": "income"},
    ],
)
def test_a_setting_that_contradicts_a_trained_model_is_refused(people, setting):
    schema = TabularDataModule(people, "hired", "sex", favourable="yes").schema
    with pytest.raises(InputError, match=f"--data.{next(iter(setting))} contradicts the trained model"):
        TabularDataModule(people, "hired", "sex", **setting).use_schema(schema)


def test_a_runs_own_settings_never_contradict_it(people):
    people["score"] = people["row"] / 1000
    settings = {"positive": 0, "features": ["town", "row", "income"], "exclude": ["row"], "categorical": ["town"]}
    settings |= {"sensitive_as_input": True, "merge": {"W": "f"}, "base_score": "score", "standardise": "plain"}
    trained, again = (TabularDataModule(people, "hired", "sex", **settings) for _ in range(2))
    again.use_schema(trained.schema)
    assert again.fingerprint == trained.fingerprint


def test_settings_that_add_to_a_trained_model_are_applied(people):
    schema = TabularDataModule(people[:900], "hired", "sex").schema
    new = people[900:].assign(income="Exempt", sex=["Declined"] * 10 + ["F"] * 90)
    data = TabularDataModule(
        people[:900], "hired", "sex", test_path=new, favourable="yes", missing=["Exempt", "Declined"]
    )
    data.use_schema(schema)
    assert data.schema.label.favourable == "yes"
    assert next(iter(data.test_dataloader()))[2].tolist() == [-1] * 10 + [0] * 90


def test_a_base_score_is_an_input_as_it_stands(people):
    people["score"] = np.random.default_rng(0).random(1000)
    data = TabularDataModule(people[:900], "hired", "sex", base_score="Score", test_path=people[900:])
    x, _, _ = next(iter(data.test_dataloader()))
    np.testing.assert_allclose(x[:, data.schema.span(data.schema.base_score)].ravel(), people["score"][900:], rtol=1e-6)
    with pytest.raises(InputError, match="for two classes"):
        TabularDataModule(people, "town", "sex", base_score="score").setup()
    people.loc[950, "score"] = None
    with pytest.raises(InputError, match=r"'score'.*row 51"):
        TabularDataModule(people[:900], "hired", "sex", base_score="score", test_path=people[900:]).setup()


@pytest.mark.parametrize("against", [None, "f"])
def test_poison_flips_its_share_and_never_a_test_row(people, table, numbered, served, against):
    def splits(**options):
        data = numbered(table, favourable="yes", poison_against=against, **options)
        data.carry()
        return data, [served(data.evaluation_loader(split)) for split in ("train", "val", "test")]

    (_, clean), (data, dirty) = splits(), splits(poison=0.25)
    for before, after, share in zip(clean, dirty, (0.25, 0.25, 0), strict=True):
        exposed = (before["group"] == 0) & (before["y"] == 1) | (against is None)
        flipped = before["y"] != after["y"]
        assert flipped.sum() == flipped[exposed].sum() == int(share * exposed.sum() + 0.5)
    assert data.training_counts.sum(0).tolist() == np.bincount(dirty[0]["y"]).tolist()
    assert splits(poison=0.25)[1][0].equals(dirty[0])


def test_poison_moves_a_label_to_any_other_class(people):
    clean, dirty = (TabularDataModule(people, "town", "sex", poison=share).training_sample(600)[1] for share in (0, 1))
    moves = pd.crosstab(clean, dirty).to_numpy()
    assert ((moves > 50) == ~np.eye(3, dtype=bool)).all()
    assert not moves.trace()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"poison": 1.5}, "between 0 and 1"),
        ({"poison": 0.1, "poison_against": "F"}, "needs `--data.favourable`"),
        ({"poison": 0.1, "poison_against": "Z", "favourable": 1}, "the groups are 'F', 'M'"),
        ({"person": "client"}, "no column 'client'"),
        ({"person": "sex"}, "too few people"),
        ({"base_score": "hired"}, "both the label and `base_score`"),
    ],
)
def test_bad_settings(people, options, message):
    with pytest.raises(InputError, match=message):
        TabularDataModule(people.dropna(), "hired", "sex", **options).setup()


def test_a_stored_run_opens_on_a_table_that_a_new_run_refuses(people):
    people = people.assign(hired=people["row"] % 17, sex=people["sex"].fillna("NA"), grade=people["row"] % 17)
    settled = {"keep_classes": True, "merge": {"NA": ["NA"]}, "features": ["income", "grade"], "person": False}
    trained = TabularDataModule(people, "hired", "sex", val_path=people, **settled)
    stored = trained.schema.to_dict()
    del stored["by_person"], stored["grouping"]["merged"]
    again = TabularDataModule(people, "hired", "sex", val_path=people)
    with pytest.raises(InputError):
        again.setup()
    again.use_schema(Schema.from_dict(stored))
    again.setup()
    assert again.fingerprint == trained.fingerprint
